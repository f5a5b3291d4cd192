"""Forward mode: values that carry a tangent."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from duckgrad.core import regions, views
from duckgrad.core.elementwise import cast
from duckgrad.core.masks import either
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive
from duckgrad.core.tensor import expose
from duckgrad.core.values import (
    Array,
    Box,
    Level,
    Params,
    Result,
    TransformBox,
    Value,
    bind_any,
    detached,
    is_differentiated,
)
from duckgrad.dtypes import is_inexact
from duckgrad.geometry import contiguous
from duckgrad.levels import kinks


class Dual(TransformBox):
    """A value with its tangent."""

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
    """A value whose tangent is computed only if it is used.

    A `jvp` rule asks for this by giving a function, `fetch`, in place of a tangent.
    """

    __slots__ = ("fetch",)

    def __init__(self, level: Level, inner: Value, fetch: Callable[[], Array]) -> None:
        self.level, self.inner, self.fetch = level, inner, fetch
        self.shape, self.dtype = inner.shape, inner.dtype

    @property
    def tangent(self) -> Value:  # type: ignore[override]
        return views.value_of(self.fetch())


class Forward(Level):
    """A level that computes a tangent beside each result."""

    name = "jvp"
    differentiates = True
    #: By the address of a box, if an outer level records: the box, and its marks.
    _marks: dict[int, tuple[Value, kinks.Marks]] | None = None

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
        inner: list[Value] = []
        tangents: list[Array] = []
        for arg in args:
            if isinstance(arg, Dual) and arg.level is self:
                inner.append(arg.inner)
                tangents.append(expose(arg.tangent))
            else:
                inner.append(arg)
                tangents.append(None)
        out = bind_any(primitive, inner, params)
        rule, mode = primitive.jvp, current()
        if self.order <= mode.floor:
            return out
        if rule is None or (not isinstance(out, tuple) and not is_inexact(out.dtype)):
            if self.watch is not None:
                self.watch.has_compared = True
            return out
        result = tuple(map(expose, out)) if isinstance(out, tuple) else expose(out)
        if mode.observer is not None:
            rule = mode.observer.watching(primitive, rule, "tangent pass")
        with np.errstate(all="ignore"):  # masked lanes hold anything
            found = rule(tangents, result, *map(expose, inner), **params)
            if isinstance(out, tuple):
                boxed: Result = tuple(map(self._boxed, out, found))
            else:
                boxed = self._boxed(out, found)
            if self._marks is not None or self._starts_marks(primitive, out):
                marks = self._marks = self._marks or {}
                given = [marks.get(id(arg), (arg, kinks.Marks()))[1] for arg in args]
                for box in boxed if isinstance(boxed, tuple) else (boxed,):
                    own = kinks.marks_of(
                        primitive, given, tangents, inner, self._inside(box), params
                    )
                    if any(mask is not False for mask in own):
                        marks[id(box)] = box, own
        return boxed

    def _inside(self, value: Value) -> Value:
        return value.inner if isinstance(value, Dual) and value.level is self else value

    def _starts_marks(self, primitive: Primitive, out: Result) -> bool:
        """Whether a call may be at a kink, with a tangent that is to be differentiated."""
        if primitive.name not in kinks.STARTS or not isinstance(out, Box):
            return False
        return self.is_inner or (self.watch is not None and is_differentiated(out))

    def warn_of_kinks(self, results: Sequence[Value]) -> None:
        """Warn if a second derivative has passed through a kink on the way to these results."""
        found = (self._marks.get(id(value)) for value in results) if self._marks else ()
        marked = [np.any(each[1].kinked) for each in found if each and each[1].kinked is not False]
        if marked:
            kinks.tripwire.warn(either(marked))

    def _boxed(self, primal: Value, tangent: Array) -> Value:
        """Box a result with the tangent that a rule gave, cast and broadcast to fit it."""
        if tangent is None or not is_inexact(primal.dtype):
            return primal
        if callable(tangent):
            return Deferred(self, primal, tangent)
        if tangent.dtype != primal.dtype:
            tangent = cast(tangent, dtype=primal.dtype)
        if tangent.shape != primal.shape:
            tangent = regions.view(
                tangent, region=contiguous(tangent.shape).broadcast(primal.shape)
            )
        return Dual(self, primal, views.value_of(tangent))
