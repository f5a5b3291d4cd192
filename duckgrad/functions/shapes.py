"""Views with other shapes and axes, and copies with other layouts and dtypes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckgrad.core import devices, regions, tensor, transfers, views
from duckgrad.core.tensor import SCALAR, Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import operands
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import supported
from duckgrad.functions.arguments import copy_of, shape_of
from duckgrad.geometry import contiguous, memory_order


def _restriding(function: Any) -> None:
    """Register a function that only rearranges strides: NumPy's own works out the view."""

    @composite(function, direct=False)
    def implementation(*args: Any, **kwargs: Any) -> Tensor:
        if not args:
            args = (kwargs.pop(next(k for k, v in kwargs.items() if isinstance(v, Tensor))),)
        return views.like_numpy(as_tensor(args[0]), lambda a: function(a, *args[1:], **kwargs))


_function: Any
for _function in (np.swapaxes, np.moveaxis, np.rollaxis, np.squeeze, np.expand_dims):
    _restriding(_function)
for _function in (np.fliplr, np.flipud, np.rot90, np.diagonal, np.linalg.diagonal):
    _restriding(_function)
_restriding(np.lib.stride_tricks.sliding_window_view)


def _each(raise_rank: Callable[[Tensor], Tensor], arrays: Sequence[Array]) -> Any:
    raised = tuple(raise_rank(as_tensor(a)) for a in arrays)
    return raised[0] if len(raised) == 1 else raised


def with_rank(a: Tensor, ndim: int) -> Tensor:
    """`a` with leading axes of length one, up to `ndim` axes."""
    return a if a.ndim >= ndim else a[(None,) * (ndim - a.ndim)]


@composite(np.atleast_1d, direct=False)
def atleast_1d(*arys: Array) -> Any:
    return _each(lambda a: with_rank(a, 1), arys)


@composite(np.atleast_2d, direct=False)
def atleast_2d(*arys: Array) -> Any:
    return _each(lambda a: with_rank(a, 2), arys)


@composite(np.atleast_3d, direct=False)
def atleast_3d(*arys: Array) -> Any:
    return _each(lambda a: a if a.ndim >= 3 else with_rank(a, 2)[..., None], arys)


@composite(np.flip, direct=False)
def flip(m: Array, axis: Any = None) -> Array:
    m = as_tensor(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


@composite(np.transpose, direct=False)
def transpose(a: Array, axes: Any = None) -> Tensor:
    a = as_tensor(a)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    return a if a._kind >= SCALAR else views.restride(a, views.geometry_of(a).transpose(order))


@composite(np.matrix_transpose, np.linalg.matrix_transpose, direct=False)
def matrix_transpose(x: Array) -> Tensor:
    if (ndim := as_tensor(x).ndim) < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {ndim}")
    return transpose(x, (*range(ndim - 2), ndim - 1, ndim - 2))


@composite(np.broadcast_to, direct=False)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Tensor:
    array = as_tensor(array)
    return views.restride(array, views.geometry_of(array).broadcast(shape_of(shape)), False)


@composite(np.broadcast_arrays, direct=False)
def broadcast_arrays(*args: Array, subok: bool = False) -> tuple[Array, ...]:
    """Text and objects stay ndarrays: matplotlib broadcasts its styles along with the data."""

    def stretched(a: Array) -> Array:
        if not operands.holds_tensor(a) and np.asarray(a).dtype.kind not in "biufc":
            return np.broadcast_to(a, common)
        a = as_tensor(a)
        return a if a.shape == common else views.restride(a, views.geometry_of(a).broadcast(common))

    args = tuple(as_tensor(a) if operands.holds_tensor(a) else a for a in args)
    common = np.broadcast_shapes(*map(np.shape, args))
    return tuple(map(stretched, args))


def is_fortran(a: Tensor) -> bool:
    geometry = views.geometry_of(a)
    return geometry.is_fortran and not geometry.is_contiguous


def axis_order(a: Tensor, order: str | None) -> list[int] | None:
    """The axes from slowest to fastest that NumPy's `order` means for `a`; None for C order."""
    letter = "K" if order is None else order.upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if letter == "K":
        return None if a._view is None else memory_order(a.shape, [a._view])
    fortran = letter == "F" or (letter == "A" and is_fortran(a))
    return list(range(a.ndim))[::-1] if fortran and a.ndim > 1 else None


@composite(np.reshape, direct=False)
def reshape(a: Array, shape: Any, order: str | None = "C", *, copy: bool | None = None) -> Tensor:
    a, sizes, copy = as_tensor(a), shape_of(shape), copy_of(copy)
    known = math.prod(n for n in sizes if n >= 0)
    if (unknown := sum(n < 0 for n in sizes)) > 1:
        raise ValueError("can only specify one unknown dimension")
    if (not known or a.size % known) if unknown else known != a.size:
        raise ValueError(f"cannot reshape array of size {a.size} into shape {sizes}")
    sizes = tuple(n if n >= 0 else a.size // known for n in sizes)
    if order not in ("C", None):
        if order in ("K", "k"):
            raise ValueError("order 'K' is not permitted for reshaping")
        if order in ("F", "f") or axis_order(a, order):
            return transpose(reshape(transpose(a), sizes[::-1], copy=copy))
    if copy is False and views.geometry_of(a).reshape(sizes) is None:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return views.reshape(regions.copy(a) if copy else a, sizes)


@composite(np.ravel, direct=False)
def ravel(a: Array, order: str = "C") -> Tensor:
    a = as_tensor(a)
    if (axes := axis_order(a, order or "C")) is not None:
        a = transpose(a, axes)
    return views.reshape(a.contiguous(), (a.size,))


@composite(np.copy, direct=False)
def copy(a: Array, order: str = "K", subok: bool = False) -> Tensor:
    a = as_tensor(a)
    if (axes := axis_order(a, order)) is None:
        return views.restride(regions.copy(a), contiguous(a.shape))
    return transpose(regions.copy(transpose(a, axes)), np.argsort(axes).tolist())


@composite("astype", direct=False)
def _astype_method(
    a: Tensor,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Array:
    if np.dtype(dtype).kind not in "biufc" and not a.requires_grad:  # such as text or dates
        return a.numpy().astype(dtype, order, casting)  # type: ignore[call-overload]
    dtype, axes = supported(dtype), axis_order(a, order)
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {a.dtype!r} to {dtype!r} "
            f"according to the rule {casting!r}"
        )
    if dtype != a.dtype:
        return views.in_order(operands.astype(a, dtype), axes)
    return a if not copy and axes == axis_order(a, "K") else a.copy(order)


@composite(np.astype, direct=False)
def astype(x: Tensor, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Tensor:
    converted: Tensor = _astype_method(x, supported(dtype), copy=copy)
    return converted if device is None else converted.to_device(device)


@composite("to_device", direct=False)
def to_device(a: Tensor, device: str, *, stream: None = None) -> Tensor:
    if stream is not None:
        raise ValueError("to_device takes no stream: duckgrad has one for each device.")
    if device == a.device:
        return a
    devices.require_dtype(a.dtype, device)
    return tensor.wrap(transfers.send(views.keep(a), device))
