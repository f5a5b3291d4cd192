"""Forward mode: values that carry a tangent."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from duckgrad.core import regions, views
from duckgrad.core.elementwise import cast
from duckgrad.core.levels import Array, Box, Level, Params, Value, bind, detached
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive
from duckgrad.dtypes import is_inexact


class Dual(Box):
    __slots__ = ("tangent",)

    def __init__(self, level: Level, inner: Value, tangent: Value) -> None:
        self.level = level
        self.inner = inner
        self.tangent = tangent
        self.shape = inner.shape
        self.dtype = inner.dtype

    @property
    def records(self) -> bool:
        return True

    def detached(self) -> Value:
        return detached(self.inner)


class Deferred(Dual):
    """A value whose rule gave a function for its tangent, to be called if the tangent is used."""

    __slots__ = ("fetch",)

    def __init__(self, level: Level, inner: Value, fetch: Callable[[], Array]) -> None:
        self.level, self.inner, self.fetch = level, inner, fetch
        self.shape, self.dtype = inner.shape, inner.dtype

    @property
    def tangent(self) -> Value:
        return views.value_of(self.fetch())


class Forward(Level):
    name = "jvp"
    differentiates = True

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Value:
        inner, tangents = [], []
        for arg in args:
            mine = isinstance(arg, Dual) and arg.level is self
            inner.append(arg.inner if mine else arg)
            tangents.append(views.expose(arg.tangent) if mine else None)
        out = bind(primitive, inner, params)
        rule, mode = primitive.jvp, current()
        if rule is None or self.order <= mode.floor:
            return out
        if not primitive.multiple and not is_inexact(out.dtype):
            return out
        result = tuple(map(views.expose, out)) if primitive.multiple else views.expose(out)
        if mode.observer is not None:
            rule = mode.observer.watching(primitive, rule, "tangent pass")
        with np.errstate(all="ignore"):  # masked lanes hold anything
            found = rule(tangents, result, *map(views.expose, inner), **params)
            if primitive.multiple:
                return tuple(map(self._pair, out, found))
            return self._pair(out, found)

    def _pair(self, primal: Value, tangent: Array) -> Value:
        if tangent is None or not is_inexact(primal.dtype):
            return primal
        if callable(tangent):
            return Deferred(self, primal, tangent)
        if tangent.dtype != primal.dtype:
            tangent = cast(tangent, dtype=primal.dtype)
        if tangent.shape != primal.shape:
            tangent = regions.view(tangent, region=regions.whole(tangent).broadcast(primal.shape))
        return Dual(self, primal, views.value_of(tangent))
