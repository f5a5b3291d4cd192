"""Where the elements of a strided view lie in its storage."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from duckgrad.dtypes import Shape


class Geometry(NamedTuple):
    """The shape of a view, and where its elements lie in its storage.

    Element ``i`` of the view is element ``offset + i · strides`` of the storage, counted in C
    order. That number is its *address*. Strides and addresses count elements, not bytes.
    """

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements follow one another in C order, with no gaps."""
        dense = contiguous(self.shape).strides
        return 0 in self.shape or all(
            n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense)
        )

    @property
    def is_fortran(self) -> bool:
        """Whether the elements follow one another in Fortran order, with no gaps."""
        return self.transpose(range(len(self.shape))[::-1]).is_contiguous

    @property
    def repeats(self) -> bool:
        """Whether two elements may share an address."""
        if len(self.shape) == 1:
            return self.shape[0] > 1 and not self.strides[0]
        reach = 0
        for stride, n in sorted((abs(s), n) for s, n in zip(self.strides, self.shape) if n > 1):
            if stride <= reach:
                return 0 not in self.shape
            reach += stride * (n - 1)
        return False

    @property
    def span(self) -> tuple[int, int]:
        """The lowest address and one past the highest."""
        if 0 in self.shape:
            return 0, 0
        moves = [stride * (n - 1) for n, stride in zip(self.shape, self.strides)]
        low = self.offset + sum(move for move in moves if move < 0)
        return low, low + sum(map(abs, moves)) + 1

    def select(self, key: Sequence[Any]) -> Geometry:
        """Apply a basic index: integers, slices, ``None`` and at most one ellipsis."""
        used = sum(item is not None and item is not ... for item in key)
        if used > len(self.shape):
            raise IndexError(
                f"too many indices for array: array is {len(self.shape)}-dimensional, "
                f"but {used} were indexed"
            )
        shape: list[int] = []
        strides: list[int] = []
        offset, axis, skipped = self.offset, 0, False
        for item in key:
            if item is None:
                shape.append(1)
                strides.append(0)
            elif item is ...:
                if skipped:
                    raise IndexError("an index can only have a single ellipsis ('...')")
                stop, skipped = axis + len(self.shape) - used, True
                shape += self.shape[axis:stop]
                strides += self.strides[axis:stop]
                axis = stop
            else:
                n, stride = self.shape[axis], self.strides[axis]
                if type(item) is slice:
                    chosen = range(*item.indices(n))
                    shape.append(len(chosen))
                    strides.append(stride * chosen.step if len(chosen) > 1 else stride)
                    offset += stride * chosen.start if chosen else 0
                elif -n <= (position := operator.index(item)) < n:
                    offset += stride * (position % n)
                else:
                    raise IndexError(f"index {item} is out of bounds for axis {axis} with size {n}")
                axis += 1
        return Geometry((*shape, *self.shape[axis:]), (*strides, *self.strides[axis:]), offset)

    def transpose(self, axes: Sequence[int]) -> Geometry:
        """Put the axes in the order `axes`. One that is left out is fixed at its first element."""
        shape, strides = self.shape, self.strides
        return Geometry(tuple(shape[a] for a in axes), tuple(strides[a] for a in axes), self.offset)

    def broadcast(self, shape: Shape) -> Geometry:
        """Broadcast the view to `shape`, or raise `ValueError` if NumPy would."""
        extra = len(shape) - len(self.shape)
        if (
            extra < 0
            or any(n < 0 for n in shape)
            or any(old not in (1, new) for old, new in zip(self.shape, shape[extra:]))
        ):
            raise ValueError(f"could not broadcast from shape {self.shape} into shape {shape}")
        kept = (0 if n == 1 else stride for n, stride in zip(self.shape, self.strides))
        return Geometry(shape, (0,) * extra + tuple(kept), self.offset)

    def reshape(self, shape: Shape) -> Geometry | None:
        """Give the same elements, in C order, a new shape. Returns None if that needs a copy."""
        if self.size <= 1:
            return Geometry(shape, contiguous(shape).strides, self.offset)
        old = [(n, stride) for n, stride in zip(self.shape, self.strides) if n != 1]
        strides: list[int] = []
        left, stride = 1, old[-1][1]  # what is left of the evenly spaced run being handed out
        for n in reversed(shape):
            while left % n:
                more, outer = old.pop()
                if left == 1:
                    stride = outer
                elif outer != stride * left:
                    return None
                left *= more
            strides.append(stride)
            left, stride = left // n, stride * n
        return Geometry(shape, tuple(reversed(strides)), self.offset)

    def compose(self, region: Geometry) -> Geometry | None:
        """Return where `region` of this view lies in the view's own storage.

        `region` counts the elements of this view in C order. The result is None if strides cannot
        say that: when the region runs across the axes of a view that is not contiguous.
        """
        if 0 in region.shape or self.is_contiguous:
            return Geometry(region.shape, region.strides, self.offset + region.offset)
        if (found := coordinates(region, self.shape)) is None:
            return None
        start, *strides = (
            sum(map(operator.mul, index, self.strides)) for index in (found.start, *found.steps)
        )
        return Geometry(region.shape, tuple(strides), self.offset + start)

    def through(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> tuple[Geometry, bool]:
        """Return the view that a NumPy function makes of this one, and whether it is writeable.

        The function sees an array of zero-byte elements, so it cannot touch memory. It must only
        rearrange strides: to reshape, use `reshape`.
        """
        phantom = as_strided(np.empty(1, np.dtype([])), self.shape, self.strides)
        made = function(phantom)
        moved = made.__array_interface__["data"][0] - phantom.__array_interface__["data"][0]
        offset = self.offset + moved if made.size else 0
        return Geometry(made.shape, made.strides, offset), made.flags.writeable

    def addresses(self) -> NDArray[np.int64]:
        """Return the address of each element, in an array of the view's shape."""
        total = np.array(self.offset, np.int64)
        for n, stride in zip(self.shape, self.strides):
            total = total[..., None] + np.arange(n) * stride
        return total


@lru_cache(maxsize=4096)
def contiguous(shape: Shape) -> Geometry:
    """Return the geometry of a whole array of this shape in C order."""
    strides, stride = [], 1
    for n in reversed(shape):
        strides.append(stride)
        stride *= max(n, 1)
    return Geometry(shape, tuple(reversed(strides)))


def layout(array: NDArray[Any]) -> Geometry:
    """Return the geometry of an ndarray within the stretch of memory that it spans."""
    found = Geometry(array.shape, tuple(stride // array.itemsize for stride in array.strides))
    return found._replace(offset=-found.span[0])


def spanned(array: NDArray[Any], geometry: Geometry) -> NDArray[Any]:
    """Return a flat view of the memory that `array` spans. `geometry` is its `layout`."""
    lowest = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)]
    return as_strided(lowest, (geometry.span[1],), (array.itemsize,))


class Coordinates(NamedTuple):
    """A view as a map of indices: its element ``i`` is ``base[start + Σ i[k] · steps[k]]``."""

    start: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]


@lru_cache(maxsize=4096)
def coordinates(view: Geometry, base: Shape) -> Coordinates | None:
    """Express a non-empty `view` by the indices of a C-ordered array of shape `base`.

    Returns None if the view runs across the axes of that array, as `ravel` does.
    """
    dense = contiguous(base).strides

    def unravel(address: int) -> tuple[int, ...]:
        return tuple(address // stride % n for n, stride in zip(base, dense))

    start = unravel(view.offset)
    moves = tuple(
        tuple(map(operator.sub, unravel(view.offset + (stride if n > 1 else 0)), start))
        for n, stride in zip(view.shape, view.strides)
    )
    for axis, extent in enumerate(base):
        low, high = Geometry(view.shape, tuple(move[axis] for move in moves), start[axis]).span
        if low < 0 or high > extent:
            return None
    return Coordinates(start, moves)


def memory_order(shape: Shape, operands: Sequence[Geometry]) -> list[int] | None:
    """Return the axes of an elementwise result from slowest to fastest, or None for C order.

    This is NumPy's order "K". It decides whether a later reshape is a view or a copy.
    """
    strides = [operand.broadcast(shape).strides for operand in operands]
    order: list[int] = []  # fastest first
    for axis in reversed(range(len(shape))):
        place = len(order)
        for position in reversed(range(len(order))):
            other = order[position]
            votes = [abs(s[other]) > abs(s[axis]) for s in strides if s[other] and s[axis]]
            if votes and not all(votes):
                break
            if votes:
                place = position
        order.insert(place, axis)
    order.reverse()
    moving = [axis for axis in order if shape[axis] > 1]
    return None if moving == sorted(moving) else order


def is_aligned(array: NDArray[Any]) -> bool:
    """Whether a `Geometry`, whose strides count whole elements, can describe `array`."""
    return array.flags.aligned and not any(stride % array.itemsize for stride in array.strides)
