"""The sums, products and extrema that skip NaNs."""

import math
from typing import Any

import numpy as np

from duckgrad.core import host, views
from duckgrad.core.modes import current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import is_inexact
from duckgrad.functions import reductions
from duckgrad.functions.arguments import Axis
from duckgrad.functions.reductions import (
    accumulating,
    any_,
    check_start,
    included,
    masked,
    start_of,
)
from duckgrad.levels import origins

_ALL_NAN = "All-NaN slice encountered"


def about_to_skip(a: Tensor) -> None:
    """Note that the NaNs of `a` are to be passed over, which hides any that compiled code made."""
    if current().trace is not None:
        origins.check_skipped(views.read(a))


def skipped(a: Tensor) -> Array:
    """The mask of the NaNs of `a`, which are to be passed over."""
    about_to_skip(a)
    return np.isnan(a)


def present(a: Tensor, where: Array = True) -> Array:
    """The mask of the elements that `where` includes and that are not NaN, or True."""
    if not is_inexact(a.dtype):
        return included(a, where)
    numbers = ~skipped(a)
    return numbers if where is True else numbers & included(a, where)


def _skipping(reduce: Any) -> Any:
    def skipping(
        a: Array,
        axis: Axis = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        a = as_tensor(a)
        return reduce(a, axis, dtype, None, keepdims, initial, present(a, where))

    return skipping


def _running(accumulate: Any, identity: int) -> Any:
    def running(a: Array, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
        a = as_tensor(a)
        return accumulate(masked(a, present(a), identity), axis, dtype)

    return running


def extreme_number(
    ufunc: np.ufunc, a: Tensor, axis: Axis, keepdims: bool, initial: Array, where: Array
) -> Array:
    """``ufunc.reduce`` for `np.fmax` or `np.fmin`."""
    check_start(ufunc.__name__, a, axis, initial, where)
    extremum, worst = (Tensor.max, -math.inf) if ufunc is np.fmax else (Tensor.min, math.inf)
    if not is_inexact(a.dtype):
        return extremum(a, axis, None, keepdims, initial, where)
    mask = present(a, where)
    best = extremum(masked(a, mask, worst), axis, None, keepdims)
    found = masked(best, any_(mask, axis, None, keepdims), math.nan)
    return found if initial is None else ufunc(start_of(initial, a.dtype), found)


def _extremum(ufunc: np.ufunc) -> Any:
    def extremum(
        a: Array,
        axis: Axis = None,
        out: None = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        found = extreme_number(ufunc, as_tensor(a), axis, keepdims, initial, where)
        host.alert(np.isnan(found), message=_ALL_NAN, category=RuntimeWarning)
        return found

    return extremum


def _position(find: Any, worst: float) -> Any:
    def position(
        a: Array, axis: int | None = None, out: None = None, *, keepdims: bool = False
    ) -> Array:
        a = as_tensor(a)
        mask = present(a)
        if mask is not True and a.size:
            host.alert(~any_(mask, axis), message=_ALL_NAN, category=ValueError)
        return find(masked(a, mask, worst), axis, keepdims=keepdims)

    return position


accumulating(np.nansum)(_skipping(reductions.sum_))
accumulating(np.nanprod)(_skipping(reductions.prod))
accumulating(np.nancumsum)(_running(reductions.cumsum, 0))
accumulating(np.nancumprod)(_running(reductions.cumprod, 1))
composite(np.nanmax)(_extremum(np.fmax))
composite(np.nanmin)(_extremum(np.fmin))
composite(np.nanargmax)(_position(reductions.argmax, -math.inf))
composite(np.nanargmin)(_position(reductions.argmin, math.inf))
