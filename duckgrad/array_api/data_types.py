"""The standard's data type functions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duckgrad.array_api.interchange import asarray
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import DType

__all__ = ["astype", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]


@dataclass(frozen=True)
class FloatLimits:
    """The limits of a float dtype as Python numbers, which never widen a tensor that they meet."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal


def _dtype_of(given: Any) -> Any:
    return given.dtype if isinstance(given, Tensor | np.ndarray) else given


def astype(
    x: Array, dtype: Any, /, *, copy: bool = True, device: str | None = None, **keywords: Any
) -> Tensor:
    """`x` in another dtype. It also takes the `order` and `casting` of `ndarray.astype`.

    >>> dg.astype(dg.asarray([1.5, -2.5]), dg.int8)
    Tensor([ 1, -2], dtype=int8)
    """
    x = as_tensor(x)
    if device not in (None, x.device):
        return asarray(x, dtype, device=device)
    converted: Tensor = x.astype(dtype, copy=copy, **keywords)
    return converted


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether promotion may turn one dtype, or a tensor's, into another."""
    return bool(np.can_cast(_dtype_of(from_), to))


def finfo(type: Any, /) -> FloatLimits:
    """The limits of a float or complex dtype, or of a tensor's."""
    found = np.finfo(_dtype_of(type))
    limits = found.eps, found.max, found.min, found.smallest_normal
    eps, most, least, normal = map(float, limits)
    return FloatLimits(found.bits, eps, most, least, normal, found.dtype)


def iinfo(type: Any, /) -> Any:
    """The limits of an integer dtype, or of a tensor's."""
    return np.iinfo(_dtype_of(type))


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is of a kind, such as ``"real floating"``, or of one of a tuple of kinds."""
    return np.isdtype(dtype, kind)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype to which tensors, dtypes and Python numbers promote."""
    return np.result_type(*arrays_and_dtypes)
