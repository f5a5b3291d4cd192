"""The objects that build an array from an index expression: `r_`, `c_`, `mgrid` and `ogrid`."""

from typing import Any

import numpy as np

from duckgrad.core.values import Array
from duckgrad.dispatch import operands
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.errors import UnsupportedError
from duckgrad.functions import constructors, grids, shapes
from duckgrad.numpy.mirrors import adopted


def _has_tensor(key: Any) -> bool:
    items = key if isinstance(key, tuple) else (key,)
    return holds_tensor([(k.start, k.stop, k.step) if type(k) is slice else k for k in items])


def _spaced(span: slice) -> Array:
    """A slice as a range. An imaginary step is a number of points, both ends included."""
    start = 0 if span.start is None else span.start
    if np.iscomplexobj(span.step):
        return as_tensor(grids.linspace(start, span.stop, int(abs(span.step))))
    return constructors.arange(start, span.stop, span.step)


class Concatenator:
    """Joins what is in its brackets along `axis`.

    Each item is first raised to `ndmin` axes, with its own starting at `place`.
    """

    def __init__(self, original: Any, axis: int, ndmin: int, place: int) -> None:
        self._original, self._defaults = original, (axis, ndmin, place)
        self.__doc__ = original.__doc__

    def __getitem__(self, key: Any) -> Any:
        if not _has_tensor(key):
            return adopted(self._original[key])
        items, settings = list(key) if isinstance(key, tuple) else [key], self._defaults
        if isinstance(items[0], str):
            if (directive := items.pop(0)) in ("r", "c"):
                raise UnsupportedError(f"The directive {directive!r} makes a numpy.matrix.")
            given = tuple(map(int, directive.split(",")))
            settings = (*given, *settings[len(given) :])  # type: ignore[assignment]
        axis, ndmin, place = settings
        parts = operands.promote(*(_spaced(k) if type(k) is slice else k for k in items))
        return np.concatenate([_raised(part, ndmin, place) for part in parts], axis)


def _raised(part: Array, ndmin: int, place: int) -> Array:
    added = max(ndmin - part.ndim, 0)
    before = place if place >= 0 else place + added + 1
    return np.expand_dims(part, [k if k < before else k + part.ndim for k in range(added)])


class Grid:
    """Coordinates over the slices in its brackets: dense and stacked, or open."""

    def __init__(self, original: Any) -> None:
        self._original, self.__doc__ = original, original.__doc__

    def __getitem__(self, key: Any) -> Any:
        if not _has_tensor(key):
            return adopted(self._original[key])
        if type(key) is slice:
            return _spaced(key)
        lines = operands.promote(*map(_spaced, key))
        found = grids.meshgrid(*lines, indexing="ij", sparse=True)
        return found if self._original.sparse else np.stack(shapes.broadcast_arrays(*found))


r_ = Concatenator(np.r_, axis=0, ndmin=1, place=-1)
c_ = Concatenator(np.c_, axis=-1, ndmin=2, place=0)
mgrid = Grid(np.mgrid)
ogrid = Grid(np.ogrid)
