"""Joining arrays and splitting them."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckgrad.core import host, views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import operands
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import Shape, supported
from duckgrad.functions.arguments import along, indices_of
from duckgrad.functions.shapes import atleast_3d, with_rank
from duckgrad.geometry import Geometry, memory_order
from duckgrad.primitives import joins


@composite(np.concatenate, direct=False)
def concatenate(
    arrays: Sequence[Array],
    /,
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Tensor:
    parts = [as_tensor(part) for part in arrays]
    if not parts:
        raise ValueError("need at least one array to concatenate")
    if axis is None:
        if dtype is None:  # Python's numbers adapt to the arrays
            parts = list(operands.promote(*arrays))
        parts, axis = [views.reshape(part, (part.size,)) for part in parts], 0
    first = parts[0].shape
    if not first:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(axis, len(first))
    dtype = np.result_type(*{part.dtype for part in parts}) if dtype is None else supported(dtype)
    for k, part in enumerate(parts):
        shape = part.shape
        if (len(shape), shape[:axis], shape[axis + 1 :]) != (
            len(first),
            first[:axis],
            first[axis + 1 :],
        ):
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match "
                f"exactly, but array 0 has shape {first} and array {k} has shape {shape}"
            )
        if not np.can_cast(part.dtype, dtype, casting):
            raise TypeError(f"Cannot cast from {part.dtype} to {dtype} by the rule {casting!r}")
    joined: Tensor = joins.concatenate(*(operands.astype(p, dtype) for p in parts), axis=axis)
    return views.in_order(joined, _shared_order(parts, joined.shape))


def _shared_order(parts: Sequence[Tensor], shape: Shape) -> list[int] | None:
    """The layout of a join, which departs from C order only where the parts agree to."""
    if len(shape) < 2 or all(part._view is None or part._view.is_contiguous for part in parts):
        return None
    layouts = {views.geometry_of(part).broadcast(part.shape).strides for part in parts}
    return memory_order(shape, [Geometry(shape, strides) for strides in layouts])


@composite(np.stack, direct=False)
def stack(
    arrays: Sequence[Array],
    axis: int = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Tensor:
    parts = [as_tensor(part) for part in arrays]
    if not parts:
        raise ValueError("need at least one array to stack")
    shape = parts[0].shape
    if any(part.shape != shape for part in parts):
        raise ValueError("all input arrays must have the same shape")
    axis = normalize_axis_index(axis, len(shape) + 1)
    raised = [views.reshape(part, (*shape[:axis], 1, *shape[axis:])) for part in parts]
    return concatenate(raised, axis, dtype=dtype, casting=casting)


@composite(np.vstack, direct=False)
def vstack(tup: Sequence[Array], *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    return concatenate([with_rank(as_tensor(a), 2) for a in tup], dtype=dtype, casting=casting)


@composite(np.hstack, direct=False)
def hstack(tup: Sequence[Array], *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    parts = [with_rank(as_tensor(a), 1) for a in tup]
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype, casting=casting)


@composite(np.dstack, direct=False)
def dstack(tup: Sequence[Array]) -> Tensor:
    return concatenate([atleast_3d(a) for a in tup], 2)


@composite(np.column_stack, direct=False)
def column_stack(tup: Sequence[Array]) -> Tensor:
    return concatenate([a if a.ndim > 1 else with_rank(a, 2).T for a in map(as_tensor, tup)], 1)


@composite(np.block, direct=False)
def block(arrays: Any) -> Array:
    def measure(item: Any) -> tuple[int, int]:
        """How deep the lists go, and the most axes of any block."""
        if isinstance(item, tuple):
            raise TypeError("np.block arranges blocks by lists only, and a tuple is not one")
        if not isinstance(item, list):
            return 0, as_tensor(item).ndim
        if not item:
            raise ValueError("np.block: a list cannot be empty")
        depths, ranks = zip(*map(measure, item))
        if len(set(depths)) > 1:
            raise ValueError(f"np.block: list depths are mismatched, {sorted(set(depths))}")
        return depths[0] + 1, max(ranks)

    def join(item: Any, depth: int) -> Tensor:
        if not depth:
            return with_rank(as_tensor(item), rank)
        return concatenate([join(each, depth - 1) for each in item], -depth)

    depth, rank = measure(arrays)
    rank = max(rank, depth)
    return join(arrays, depth) if depth else np.copy(as_tensor(arrays))


@composite(np.append, direct=False)
def append(arr: Array, values: Array, axis: int | None = None) -> Tensor:
    parts = as_tensor(arr), as_tensor(values)
    if axis is None:
        return concatenate([np.ravel(part) for part in parts])
    return concatenate(parts, axis)


def lined_up(a: Array, axis: int | None) -> tuple[Tensor, int]:
    """An array and its axis, not negative, where the axis None means the flattened array."""
    a = as_tensor(a)
    if axis is None:
        return views.reshape(a, (a.size,)), 0
    return a, normalize_axis_index(axis, a.ndim)


def _positions(function: Any, obj: Any, size: int) -> Array:
    """``function(np.arange(size), obj)``, where `obj` may be a tensor."""
    if not operands.holds_tensor(obj):
        return function(np.arange(size), obj)
    return host.call(lambda places: function(np.arange(size), places), as_tensor(obj))


@composite(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = lined_up(arr, axis)
    kept = _positions(np.delete, obj, arr.shape[axis])
    if isinstance(obj, int | np.integer):
        gap = int(obj) % arr.shape[axis]
        return concatenate([arr[along(axis, s)] for s in (slice(gap), slice(gap + 1, None))], axis)
    return arr[along(axis, kept)]


def _merged(old: Any, places: Any, count: int) -> Any:
    """The order of `old` positions followed by `count` new ones, once those are inserted."""
    return np.insert(old, places, np.arange(len(old), len(old) + count))


@composite(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Tensor:
    arr, axis = lined_up(arr, axis)
    size, values = arr.shape[axis], as_tensor(values, arr.dtype)
    if isinstance(obj, slice):
        obj = np.arange(size)[obj]
    places: Array = as_tensor(obj)
    if places.ndim > 1:
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    places = np.flatnonzero(places) if places.dtype.kind == "b" else indices_of(obj)
    count = places.size
    if count == 1:  # one place takes any number of values
        values = with_rank(values, arr.ndim)
        values = values if places.ndim else np.moveaxis(values, 0, axis)
        count = values.shape[axis]
    values = views.conformed(values, (*arr.shape[:axis], count, *arr.shape[axis + 1 :]))
    if isinstance(obj, int | np.integer):
        if not -size <= obj <= size:
            raise IndexError(f"index {obj} is out of bounds for axis {axis} with size {size}")
        before, after = (arr[along(axis, s)] for s in (slice(obj), slice(obj, None)))
        return concatenate([before, values, after], axis)
    order = _positions(lambda old, at: _merged(old, at, count), places, size)
    return concatenate([arr, values], axis)[along(axis, order)]


@composite(np.array_split, direct=False)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    ary = as_tensor(ary)
    axis = normalize_axis_index(axis, ary.ndim)
    size = ary.shape[axis]
    if np.ndim(indices_or_sections):
        edges = [0, *map(operator.index, indices_or_sections), size]
    elif (sections := int(indices_or_sections)) > 0:
        each, extra = divmod(size, sections)
        edges = [k * each + min(k, extra) for k in range(sections + 1)]
    else:
        raise ValueError("number sections must be larger than 0.")
    return [ary[along(axis, slice(*span))] for span in itertools.pairwise(edges)]


@composite(np.split, direct=False)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    ary = as_tensor(ary)
    if not np.ndim(indices_or_sections) and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _splitting(function: Any, axis: int, least: int) -> None:
    @composite(function, direct=False)
    def implementation(ary: Array, indices_or_sections: Any) -> list[Tensor]:
        if (ary := as_tensor(ary)).ndim < least:
            raise ValueError(
                f"{function.__name__} only works on arrays of {least} or more dimensions"
            )
        return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


_splitting(np.vsplit, 0, 2)
_splitting(np.hsplit, 1, 1)
_splitting(np.dsplit, 2, 3)


@composite(np.unstack, direct=False)
def unstack(x: Array, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    x = as_tensor(x)
    if not x.ndim:
        raise ValueError("Input array must be at least 1-d.")
    axis = normalize_axis_index(axis, x.ndim)
    return tuple(x[along(axis, k)] for k in range(x.shape[axis]))
