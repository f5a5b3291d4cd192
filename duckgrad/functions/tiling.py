"""Repeating, rolling and trimming, by views and joins so that they fuse."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckgrad.core import host, regions, views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import conversions
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import Shape
from duckgrad.functions.arguments import along, indices_of, shape_of
from duckgrad.functions.joins import concatenate, lined_up
from duckgrad.functions.shapes import broadcast_to, with_rank


def _stretched(a: Tensor, through: Shape, shape: Shape) -> Tensor:
    """A copy of `a`, broadcast to one shape and then given another."""
    return views.reshape(regions.copy(broadcast_to(a, through)), shape)


@composite(np.tile)
def tile(A: Array, reps: Any) -> Tensor:
    counts = shape_of(reps)
    a = with_rank(as_tensor(A), len(counts))
    pairs = list(zip((1,) * (a.ndim - len(counts)) + counts, a.shape))
    spaced = a[(None, slice(None)) * a.ndim]
    return _stretched(spaced, sum(pairs, ()), tuple(map(math.prod, pairs)))


@composite(np.repeat)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    a, axis = lined_up(with_rank(as_tensor(a), 1), axis)
    size, before, after = a.shape[axis], a.shape[:axis], a.shape[axis + 1 :]
    if not isinstance(repeats, int | np.integer):
        sources = host.call(lambda counts: np.repeat(np.arange(size), counts), indices_of(repeats))
        return a[along(axis, sources)]
    if (count := int(repeats)) < 0:
        raise ValueError("repeats may not contain negative values.")
    spaced = a[along(axis + 1, None)]
    return _stretched(spaced, (*before, size, count, *after), (*before, size * count, *after))


@composite(np.resize)
def resize(a: Array, new_shape: Any) -> Array:
    a, shape = np.ravel(as_tensor(a)), shape_of(new_shape)
    if any(n < 0 for n in shape):
        raise ValueError("all elements of `new_shape` must be non-negative")
    size = math.prod(shape)
    if not a.size or not size:
        return np.zeros_like(a, shape=shape)
    return views.reshape(tile(a[:size], -(-size // a.size))[:size], shape)


@composite(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Tensor:
    a = as_tensor(a)
    if axis is None:
        return views.reshape(roll(views.reshape(a, (a.size,)), shift, 0), a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    if np.ndim(shift) > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    shifts = list(shift) if np.ndim(shift) else [shift]
    (count,) = np.broadcast_shapes((len(shifts),), (len(axes),))
    rolled = a
    for k in range(count if a.size else 0):
        step, along_axis = shifts[k % len(shifts)], axes[k % len(axes)]
        size = a.shape[along_axis]
        if isinstance(step, Tensor):  # by index, so that one program serves every shift
            rolled = rolled[along(along_axis, (np.arange(size) - indices_of(step)) % size)]
        elif cut := -int(step) % size:
            halves = slice(cut, None), slice(cut)
            rolled = concatenate([rolled[along(along_axis, half)] for half in halves], along_axis)
    return np.copy(a) if rolled is a else rolled  # type: ignore[return-value]


def _extent(filt: Any) -> Any:
    """For each axis, the first position of an element that is not zero and one past the last."""
    found = np.argwhere(filt)
    if not found.size:
        return np.zeros((filt.ndim, 2), int)
    return np.stack([found.min(0), found.max(0) + 1], 1)


@composite(np.trim_zeros, direct=False)
def trim_zeros(filt: Array, trim: str = "fb", axis: Any = None) -> Tensor:
    filt, trim = as_tensor(filt), trim.lower()
    if trim not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    axes = range(filt.ndim) if axis is None else normalize_axis_tuple(axis, filt.ndim, "axis")
    extent = conversions.elements(host.call(_extent, filt))
    for k in axes:
        start, stop = map(operator.index, extent[k])
        ends = start if "f" in trim else None, stop if "b" in trim or not stop else None
        filt = filt[along(k, slice(*ends))]
    return filt  # type: ignore[no-any-return]
