"""`Tensor.flat`: the elements of any view, numbered in C order."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from duckgrad.core import views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import indexing, operands
from duckgrad.dtypes import Shape
from duckgrad.geometry import contiguous


class FlatIterator:
    """Stands in for `numpy.flatiter`."""

    def __init__(self, base: Tensor) -> None:
        self.base = base
        self.index = 0

    @property
    def coords(self) -> tuple[int, ...]:
        """The index in `base` of the next element."""
        if self.index >= self.base.size:  # as in NumPy, the first axis runs past its end
            return (*self.base.shape[:1], *[0] * (self.base.ndim - 1))
        return tuple(map(int, np.unravel_index(self.index, self.base.shape)))

    def copy(self) -> Array:
        """Return a copy of all the elements, with one axis."""
        return self.base.flatten()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.copy(), dtype)

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> FlatIterator:
        return self

    def __next__(self) -> Tensor:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def __getitem__(self, key: Any) -> Tensor:
        if (line := self._line()) is None:
            return indexing.read_at(self.base, self._addresses(key))
        chosen = line[key]
        return chosen.copy() if chosen._cell is line._cell else chosen

    def __setitem__(self, key: Any, values: object) -> None:
        """Assign to the chosen elements. Too few values are repeated, and extra ones dropped."""
        new = operands.assigned(values, self.base)
        line = self._line()
        if line is not None and type(key) in (int, slice):
            target = line[key, ...]
            if new.size:
                target[...] = _cycled(new, target.shape)
            return
        where = self._addresses(key)
        if new.size:
            indexing.write_at(self.base, where, _cycled(new, where.shape), add=False)

    def _line(self) -> Tensor | None:
        """Return the elements as a view with one axis, or None if they are not evenly spaced."""
        geometry = views.geometry_of(self.base).reshape((len(self),))
        return None if geometry is None else views.restride(self.base, geometry)

    def _addresses(self, key: Any) -> Array:
        """Return the addresses, in the storage of `base`, of the elements that `key` selects."""
        positions = indexing.locate_in(contiguous((len(self),)), key)
        geometry = views.geometry_of(self.base)
        if (line := geometry.reshape((len(self),))) is not None:
            return positions * line.strides[0] + line.offset
        axes = zip(contiguous(geometry.shape).strides, geometry.shape, geometry.strides)
        return sum((positions // run % n * stride for run, n, stride in axes), geometry.offset)


def _cycled(values: Array, shape: Shape) -> Array:
    """Repeat or cut `values` to fill `shape`. A single value is left to be broadcast."""
    return values.reshape(()) if values.size == 1 else np.resize(values, shape)
