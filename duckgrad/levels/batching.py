"""Batching: values that stand for every member of a batch, along their leading axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from duckgrad import floating
from duckgrad.core import regions, tensor, views
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Level, Params, Result, TransformBox, Value, bind, detached, example
from duckgrad.errors import UnsupportedError, user_line
from duckgrad.geometry import contiguous


class Batched(TransformBox):
    """A box that acts as one member of a batch. `inner` has every member, along its first axis."""

    __slots__ = ()
    readable = False

    def __init__(self, level: Level, inner: Value) -> None:
        self.level = level
        self.inner = inner
        self.shape = inner.shape[1:]
        self.dtype = inner.dtype

    def peek(self) -> Value:
        members = np.asarray(example(self.inner))
        return members[0] if len(members) else np.zeros(self.shape, self.dtype)

    def read(self) -> Value:
        raise UnsupportedError(
            f"Python read the value of a tensor under vmap ({user_line()}), where it has one "
            "for each member of the batch. Use np.where in place of a branch, or of a mask, and "
            "index an array, not a list, with a number that differs across the batch."
        )

    def remains(self) -> Value:
        """Return the last member, as a Python loop over the batch would leave."""
        if not self.inner.shape[0]:
            return np.zeros(self.shape, self.dtype)
        last = contiguous(self.inner.shape).select((-1,))
        return bind(regions.pick, (self.inner,), {"region": last})

    def detached(self) -> Value:
        return Batched(self.level, detached(self.inner))


class Batch(Level):
    """A level that runs each primitive once for a whole batch, by its batching rule."""

    name = "vmap"

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
        if primitive.batch is None:
            raise UnsupportedError(f"{primitive.name} has no rule for vmap.")
        batched = [type(arg) is Batched and arg.level is self for arg in args]
        expose = tensor.expose if current().observer is None else tensor.wrap  # tensors are logged
        inner = [expose(a.inner if type(a) is Batched and a.level is self else a) for a in args]
        if primitive.multiple:
            out = primitive.batch(batched, *inner, **params)
            return tuple(Batched(self, views.value_of(part)) for part in out)
        out = floating.run(primitive.batch, batched, *inner, **params)
        return Batched(self, views.value_of(out))
