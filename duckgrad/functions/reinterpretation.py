"""A tensor's memory seen as another dtype, and writes to one part of a complex tensor."""

import inspect
from typing import Any

import numpy as np

from duckgrad.core import host, views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import conversions
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import real_dtype, supported
from duckgrad.errors import UnsupportedError
from duckgrad.primitives import joins


@composite("view", direct=False)
def view(a: Tensor, dtype: Any = None, type: Any = None) -> Array:
    """With another dtype the result is a read-only copy, since storage has a single dtype."""
    if type is not None or (inspect.isclass(dtype) and issubclass(dtype, np.ndarray)):
        raise UnsupportedError("A tensor cannot be viewed as an ndarray class; use t.numpy().")
    if dtype is None or (dtype := supported(dtype)) == a.dtype:
        return views.restride(a, views.geometry_of(a))
    last = np.empty(a.shape[-1:], a.dtype).view(dtype).shape  # NumPy checks that the sizes fit
    made: Array
    if dtype == real_dtype(a.dtype):
        made = np.stack([a.real, a.imag], -1).reshape(a.shape[:-1] + last)
    elif a.dtype == real_dtype(dtype):
        made = joins.compose(a[..., ::2], a[..., 1::2])
    else:
        conversions.check_droppable(a, f"Viewing {a.dtype} as {dtype}")
        made = host.call(lambda x: np.array(x, order="C").view(dtype), a)
    return views.restride(made, views.geometry_of(made), False) if made.ndim else made


@composite("real=", direct=False)
def set_real(z: Tensor, value: Array) -> None:
    part = views.conformed(as_tensor(value, real_dtype(z.dtype)), z.shape)
    z[...] = joins.compose(part, z.imag) if z.dtype.kind == "c" else part


@composite("imag=", direct=False)
def set_imag(z: Tensor, value: Array) -> None:
    if z.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    z[...] = joins.compose(z.real, views.conformed(as_tensor(value, real_dtype(z.dtype)), z.shape))
