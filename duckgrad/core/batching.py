"""Batching: values that stand for every member of a batch, along their leading axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from duckgrad.core import views
from duckgrad.core.levels import Box, Level, Params, Value, detached, example
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive
from duckgrad.errors import UnsupportedError, user_line


class Batched(Box):
    __slots__ = ()
    readable = False

    def __init__(self, level: Level, inner: Value) -> None:
        self.level = level
        self.inner = inner
        self.shape = inner.shape[1:]
        self.dtype = inner.dtype

    def peek(self) -> Value:
        members = example(self.inner)
        return members[0] if len(members) else np.zeros(self.shape, self.dtype)

    def read(self) -> Value:
        raise UnsupportedError(
            f"Python read the value of a tensor under vmap ({user_line()}), where it has one "
            "for each member of the batch. Use np.where in place of a branch, and "
            "`import duckgrad.numpy as np` to build arrays."
        )

    def detached(self) -> Value:
        return Batched(self.level, detached(self.inner))


class Batch(Level):
    name = "vmap"

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Value:
        if primitive.batch is None:
            raise UnsupportedError(f"{primitive.name} has no rule for vmap.")
        batched = [type(arg) is Batched and arg.level is self for arg in args]
        expose = views.expose if current().observer is None else views.wrap  # tensors are logged
        inner = [expose(arg.inner if has else arg) for arg, has in zip(args, batched)]
        out = primitive.batch(batched, *inner, **params)
        if primitive.multiple:
            return tuple(Batched(self, views.value_of(part)) for part in out)
        return Batched(self, views.value_of(out))
