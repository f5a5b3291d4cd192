"""Means, variances and standard deviations, of every element or of those that are not NaN."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckgrad.core import host
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import FLOAT32, FLOAT64, INT64, is_inexact, supported
from duckgrad.errors import warn
from duckgrad.functions.arguments import Axis
from duckgrad.functions.gaps import present
from duckgrad.functions.reductions import included, masked, sum_


def _count(a: Tensor, axis: Axis, keepdims: bool, mask: Array) -> Array:
    """How many elements each result is made from: a Python integer if there is no mask."""
    if mask is not True:
        return sum_(mask, axis, np.int32 if a.size < 2**31 else INT64, keepdims=keepdims)
    if axis is None:
        return a.size
    return math.prod(a.shape[k] for k in normalize_axis_tuple(axis, a.ndim))


def _warn_if(condition: Array, message: str) -> None:
    if isinstance(condition, Tensor):
        host.alert(condition, message=message, category=RuntimeWarning)
    elif condition:
        warn(message, RuntimeWarning)


def _per(total: Tensor, count: Array) -> Tensor:
    """total / count in the dtype of `total`. The callers warn of a count of zero."""
    dtype = np.promote_types(total.dtype, FLOAT32) if is_inexact(total.dtype) else FLOAT64
    with np.errstate(invalid="ignore", divide="ignore"):
        return as_tensor(as_tensor(total, dtype) / as_tensor(count, dtype), total.dtype)


def _mask(a: Tensor, dtype: Any, where: Array, skips: bool) -> Array:
    if not skips or not is_inexact(a.dtype):
        return included(a, where)
    if dtype is not None and not is_inexact(supported(dtype)):
        raise TypeError("If a is inexact, then dtype must be inexact")
    return present(a, where)


def _mean(skips: bool) -> Any:
    def mean(
        a: Array,
        axis: Axis = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        *,
        where: Array = True,
    ) -> Tensor:
        a = as_tensor(a)
        mask = _mask(a, dtype, where, skips)
        if dtype is None and a.dtype == np.float16:  # its sum would soon overflow
            return as_tensor(mean(a, axis, FLOAT32, None, keepdims, where=where), a.dtype)
        if dtype is None and not is_inexact(a.dtype):
            dtype = FLOAT64
        count = _count(a, axis, keepdims, mask)
        _warn_if(count == 0, "Mean of empty slice")
        return _per(sum_(a, axis, dtype, keepdims=keepdims, where=mask), count)

    return mean


def _spread(skips: bool, root: bool) -> Any:
    def spread(
        a: Array,
        axis: Axis = None,
        dtype: Any = None,
        out: None = None,
        ddof: Array = 0,
        keepdims: bool = False,
        *,
        where: Array = True,
        mean: Array = None,
        correction: Array = None,
    ) -> Array:
        if correction is not None:
            if ddof != 0:
                raise ValueError("ddof and correction can't be provided simultaneously.")
            ddof = correction
        a = as_tensor(a)
        mask = _mask(a, dtype, where, skips)
        has_gaps = skips and is_inexact(a.dtype)
        if dtype is None and not is_inexact(a.dtype):
            dtype = FLOAT64
        count, filled = _count(a, axis, True, mask), masked(a, mask, 0)
        if mean is None:
            mean = _per(sum_(filled, axis, dtype, keepdims=True), count)
        deviations = as_tensor(filled - mean, a.dtype if has_gaps else None)
        total = sum_(_squares(masked(deviations, mask, 0)), axis, dtype, keepdims=keepdims)
        variance = _per(total, _freedom(count, ddof, total, math.nan if has_gaps else 0))
        return as_tensor(np.sqrt(variance), variance.dtype) if root else variance

    return spread


def _squares(z: Array) -> Array:
    return np.square(z.real) + np.square(z.imag) if z.dtype.kind == "c" else np.square(z)


def _freedom(count: Array, ddof: Array, total: Tensor, exhausted: float) -> Array:
    """The degrees of freedom of each element of `total`, or `exhausted` if it has none."""
    if isinstance(count, Tensor):
        narrow = total.dtype.char in "efF"
        count = as_tensor(np.reshape(count, total.shape), FLOAT32 if narrow else FLOAT64)
    left = count - ddof
    _warn_if(left <= 0, "Degrees of freedom <= 0 for slice")
    if isinstance(left, Tensor):
        return np.where(left > 0, left, exhausted)
    return left if left > 0 else exhausted


composite(np.mean, direct=False)(_mean(skips=False))
composite(np.var, direct=False)(_spread(skips=False, root=False))
composite(np.std, direct=False)(_spread(skips=False, root=True))
composite(np.nanmean, direct=False)(_mean(skips=True))
composite(np.nanvar, direct=False)(_spread(skips=True, root=False))
composite(np.nanstd, direct=False)(_spread(skips=True, root=True))
