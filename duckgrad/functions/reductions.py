"""Sums, products and extrema."""

from typing import Any

import numpy as np

from duckgrad.core.levels import Array
from duckgrad.core.operands import as_tensor
from duckgrad.core.overrides import composite
from duckgrad.functions.arguments import Axis, axes_of
from duckgrad.primitives import reductions


@composite(np.sum, direct=False)
def sum_(
    a: Array, axis: Axis = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> Array:
    a = as_tensor(a)
    if dtype is None:
        dtype = a.dtype if a.dtype.kind in "fc" else np.uint64 if a.dtype.kind == "u" else np.int64
    return reductions.total(a, axes=axes_of(axis, a.ndim), keepdims=keepdims, dtype=np.dtype(dtype))


@composite(np.max, np.amax, "max", direct=False)
def max_(a: Array, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    a = as_tensor(a)
    return reductions.greatest(a, axes=axes_of(axis, a.ndim), keepdims=keepdims)


@composite(np.all, direct=False)
def all_(a: Array, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    a = as_tensor(a, bool)
    return reductions.least(a, axes=axes_of(axis, a.ndim), keepdims=keepdims)
