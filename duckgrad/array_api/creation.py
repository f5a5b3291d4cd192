"""The standard's creation functions."""

from typing import Any

import numpy as np

from duckgrad.array_api.forwarding import forward, tensors
from duckgrad.array_api.interchange import asarray
from duckgrad.core import devices
from duckgrad.core.tensor import Tensor, requested
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.functions.arguments import shape_of
from duckgrad.functions.creation import filled

__all__ = [
    "arange", "empty", "empty_like", "eye", "full", "full_like", "linspace", "meshgrid", "ones",
    "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip

Device = str | None


def _float(dtype: Any, device: Device) -> Any:
    return devices.default_float(device) if dtype is None else dtype


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: Any = None,
    device: Device = None,
) -> Tensor:
    """Numbers from `start` up to `stop`, `step` apart.

    >>> dg.arange(1, 7, 2)
    Tensor([1, 3, 5])
    """
    return asarray(np.arange(start, stop, step, dtype=dtype), dtype, device=device, copy=True)


def linspace(
    start: Array,
    stop: Array,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: Device = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced numbers, which are differentiable in `start` and `stop`."""
    points = np.linspace(start, stop, num, endpoint=endpoint, dtype=dtype)
    return asarray(points, dtype, device=device, copy=True)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: Any = None,
    device: Device = None,
) -> Tensor:
    """A matrix with ones on its `k`-th diagonal."""
    dtype = _float(dtype, device)
    return asarray(np.eye(n_rows, n_cols, k, dtype), dtype, device=device, copy=True)


def full(shape: Any, fill_value: Array, *, dtype: Any = None, device: Device = None) -> Tensor:
    """A tensor of one value, which is differentiable if that is a tensor.

    >>> dg.full((2,), 1.5, dtype=dg.float32)
    Tensor([1.5, 1.5], dtype=float32)
    """
    return requested(filled(shape_of(shape), asarray(fill_value, dtype, device=device), None))


def zeros(shape: Any, *, dtype: Any = None, device: Device = None) -> Tensor:
    """A tensor of zeros, in the device's default float unless `dtype` is given."""
    return full(shape, 0, dtype=_float(dtype, device), device=device)


def ones(shape: Any, *, dtype: Any = None, device: Device = None) -> Tensor:
    """A tensor of ones, in the device's default float unless `dtype` is given."""
    return full(shape, 1, dtype=_float(dtype, device), device=device)


def empty(shape: Any, *, dtype: Any = None, device: Device = None) -> Tensor:
    """A tensor to be written to. Its elements are not specified."""
    return zeros(shape, dtype=dtype, device=device)


def full_like(
    x: Array, /, fill_value: Array, *, dtype: Any = None, device: Device = None
) -> Tensor:
    """`full`, with the shape of `x`, and by default its dtype and device."""
    x = as_tensor(x)
    dtype = x.dtype if dtype is None else dtype
    return full(x.shape, fill_value, dtype=dtype, device=device or x.device)


def zeros_like(x: Array, /, *, dtype: Any = None, device: Device = None) -> Tensor:
    """`zeros`, with the shape of `x`, and by default its dtype and device."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Array, /, *, dtype: Any = None, device: Device = None) -> Tensor:
    """`ones`, with the shape of `x`, and by default its dtype and device."""
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(x: Array, /, *, dtype: Any = None, device: Device = None) -> Tensor:
    """`empty`, with the shape of `x`, and by default its dtype and device."""
    return zeros_like(x, dtype=dtype, device=device)


def meshgrid(*arrays: Array, indexing: Any = "xy") -> tuple[Tensor, ...]:
    """Coordinate matrices from coordinate vectors."""
    return tuple(map(as_tensor, np.meshgrid(*tensors(*arrays), indexing=indexing)))


def tril(x: Array, /, *, k: int = 0) -> Tensor:
    """Matrices with zeros above their `k`-th diagonal."""
    return forward(np.tril, x, k=k)


def triu(x: Array, /, *, k: int = 0) -> Tensor:
    """Matrices with zeros below their `k`-th diagonal."""
    return forward(np.triu, x, k=k)
