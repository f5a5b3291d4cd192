"""The element types that a tensor can hold, and the shape and dtype of an array with no data."""

import math
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from duckgrad.errors import UnsupportedError

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

SUPPORTED = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()))  # noqa: SIM905


class Shaped(Protocol):
    """Anything that has a shape and a dtype: an array, a tensor, a `Spec` or a graph's variable."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...


class Spec(NamedTuple):
    """The shape and dtype of an array, without its elements."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def supported(dtype: DTypeLike) -> DType:
    """Return `dtype` in native byte order, or raise if a tensor cannot hold it."""
    native: DType = np.dtype(dtype)
    if native not in SUPPORTED and not native.isnative:
        native = native.newbyteorder("=")
    if native not in SUPPORTED:
        raise UnsupportedError(
            f"A tensor cannot hold dtype {np.dtype(dtype)} ({np.dtype(dtype).type.__name__}). "
            "Convert the data to a boolean, integer, float16/32/64 or complex64/128 dtype first."
        )
    return native


def is_inexact(dtype: DType) -> bool:
    """Whether values of `dtype` can carry a derivative."""
    return dtype.kind in "fc"


def real_dtype(dtype: DType) -> DType:
    """Return the dtype of the real part of an array of `dtype`."""
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def bounds(dtype: DType) -> tuple[Any, Any]:
    """Return the least and the greatest value of `dtype`: the identities of `max` and `min`."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)
