"""The functions that write to their first argument."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckgrad.core import host, views
from duckgrad.core.tensor import WEAK, Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import conversions, operands
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite, name_of
from duckgrad.functions.arguments import lowered
from duckgrad.functions.indices import in_range, lane_key
from duckgrad.functions.tiling import resize

Writer = Callable[..., None]


def _writer(function: Any) -> Callable[[Writer], Writer]:
    """Register the write to a tensor. An ndarray is written by NumPy, if no gradient is lost."""

    def elements(t: Tensor) -> Any:
        array = conversions.implicit(t, f"{name_of(function)} into an ndarray")
        return array.item() if t._kind == WEAK else array

    def register(write: Writer) -> Writer:
        target = next(iter(inspect.signature(write).parameters))

        @composite(function, direct=False)
        @functools.wraps(write)
        def implementation(*args: Any, **kwargs: Any) -> None:
            if isinstance(args[0] if args else kwargs[target], Tensor):
                write(*args, **kwargs)
            else:
                function(*lowered(args, elements), **lowered(kwargs, elements))

        return write

    return register


def _cast(source: Array, target: Tensor, casting: Any) -> Tensor:
    """`source` in the dtype of `target`, if the rule `casting` allows."""
    weak = isinstance(operands.promotion_type(source), type)
    dtype = operands.result_type(target, source) if weak else as_tensor(source).dtype
    if not np.can_cast(dtype, target.dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {dtype!r} to {target.dtype!r} "
            f"according to the rule {casting!r}"
        )
    return as_tensor(source, target.dtype)


@_writer(np.copyto)
def copyto(dst: Tensor, src: Array, casting: Any = "same_kind", where: Array = True) -> None:
    new = views.conformed(_cast(src, dst, casting), dst.shape)
    if where is not True:
        if isinstance(where, Tensor | np.ndarray) and where.dtype.kind != "b":
            raise TypeError(f"where= must be boolean, not {where.dtype}")
        new = np.where(np.broadcast_to(as_tensor(where, bool), dst.shape), new, dst)  # type: ignore[assignment]
    dst[...] = new


@_writer(np.put)
def put(a: Tensor, ind: Array, v: Array, mode: str = "raise") -> None:
    a.flat[np.ravel(in_range(ind, a.size, mode))] = v


@_writer(np.put_along_axis)
def put_along_axis(arr: Tensor, indices: Array, values: Array, axis: int | None) -> None:
    if axis is None:
        (key,) = lane_key((arr.size,), indices, 0)
        arr.flat[key] = views.conformed(as_tensor(values, arr.dtype), key.shape)
    else:
        arr[lane_key(arr.shape, indices, normalize_axis_index(axis, arr.ndim))] = values


def _mask_for(a: Tensor, mask: Array, name: str) -> Tensor:
    if (mask := as_tensor(mask, bool)).size != a.size:
        raise ValueError(f"{name}: mask and data must be the same size")
    return views.reshape(mask, a.shape)


def _values_for(a: Tensor, values: Array) -> Tensor:
    """Arrays must cast safely; lists and numbers are converted."""
    is_array = isinstance(values, Tensor | np.ndarray) and values.ndim
    return _cast(values, a, "safe") if is_array else as_tensor(values, a.dtype)


@_writer(np.putmask)
def putmask(a: Tensor, /, mask: Array, values: Array) -> None:
    mask, values = _mask_for(a, mask, "putmask"), _values_for(a, values)
    if values.size:
        a[...] = np.where(mask, resize(values, a.shape), a)


@_writer(np.place)
def place(arr: Tensor, mask: Array, vals: Array) -> None:
    mask, vals = _mask_for(arr, mask, "place"), np.ravel(_values_for(arr, vals))
    if not vals.size:
        host.alert(mask, message="Cannot insert from an empty array!", category=ValueError)
        return
    turns = np.reshape((np.cumsum(mask) - 1) % vals.size, arr.shape)
    arr[...] = np.where(mask, vals[turns], arr)


@_writer(np.fill_diagonal)
def fill_diagonal(a: Tensor, val: Array, wrap: bool = False) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    step = sum(math.prod(a.shape[k + 1 :]) for k in range(a.ndim))
    a.flat[: None if wrap or a.ndim > 2 else a.shape[1] ** 2 : step] = val
