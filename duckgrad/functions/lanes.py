"""Calling a Python function along the axes of an array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.functions.joins import stack


@composite(np.apply_along_axis, direct=False)
def apply_along_axis(
    func1d: Callable[..., Array], axis: int, arr: Array, *args: Any, **kwargs: Any
) -> Array:
    arr = as_tensor(arr)
    axis = normalize_axis_index(axis, arr.ndim)
    lanes = np.moveaxis(arr, axis, -1)
    outer = lanes.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    # Each result is copied at once, since the function may reuse its memory.
    results = [
        as_tensor(func1d(lanes[(*index, ...)], *args, **kwargs)).copy()
        for index in np.ndindex(outer)
    ]
    first = results[0]
    joined: Array = stack(
        [np.broadcast_to(as_tensor(r, first.dtype), first.shape) for r in results]
    )
    inner = range(len(outer), len(outer) + first.ndim)
    return np.moveaxis(joined.reshape(outer + first.shape), inner, range(axis, axis + first.ndim))


@composite(np.apply_over_axes, direct=False)
def apply_over_axes(func: Callable[..., Array], a: Array, axes: Any) -> Array:
    a = as_tensor(a)
    for given in np.atleast_1d(axes).tolist():
        axis = given if given >= 0 else given + a.ndim
        result = as_tensor(func(a, axis))
        if result.ndim not in (a.ndim, a.ndim - 1):
            raise ValueError("function is not returning an array of the correct shape")
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a
