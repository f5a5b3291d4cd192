"""The parts of `interp1d` that would branch on values."""

from typing import Any

import numpy as np
from scipy.interpolate import interp1d, make_interp_spline

from duckgrad import twins
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.scipy_rules.interpolate.objects import over, replaces_method, require, store
from duckgrad.twins import exposure

_DEGREES = {"quadratic": 2, "cubic": 3}


def _read(self: object, name: str) -> Array:
    return exposure.exposed(twins.call(getattr, self, name), True)


@replaces_method(interp1d, "__init__")
def _init(
    self: object, x: Array, y: Array, kind: str | int = "linear", *more: Any, **options: Any
) -> object:
    """With a degree above 1, a NaN anywhere in `y` makes every result NaN."""
    degree = _DEGREES.get(kind, 0) if isinstance(kind, str) else kind
    if degree < 2:
        return NotImplemented
    twins.call(interp1d.__init__, self, x, y, "linear", *more, **options)
    y = _read(self, "_y")
    y = y + np.where(np.isnan(y).any(), np.nan, 0.0)
    spline = twins.call(make_interp_spline, _read(self, "x"), y, degree, check_finite=False)
    store(self, _kind="spline", _spline=spline, _call=interp1d._call_spline)
    return None


@replaces_method(interp1d, "_call_linear_np", "x", "y")
def _linear(self: object, x: Array, y: Array, /, x_new: Array) -> Array:
    """The line is carried on beyond its ends, or `np.interp` would halve its slope at them."""
    if len(x) > 1:
        with np.errstate(invalid="ignore"):
            x, y = (np.concatenate([2 * a[:1] - a[1:2], a, 2 * a[-1:] - a[-2:-1]]) for a in (x, y))
    return np.interp(x_new, x, y)


@replaces_method(interp1d, "_evaluate", "x", "_y", "_extrapolate", "bounds_error")
def _evaluate(
    self: object, x: Array, y: Array, extrapolates: bool, raises: bool, /, x_new: Array
) -> Array:
    x_new = as_tensor(x_new)
    values = twins.read(twins.call(twins.call(getattr, self, "_call"), self, x_new))
    if extrapolates:
        return values
    for side, is_beyond in (("below", x_new < x[0]), ("above", x_new > x[-1])):
        if raises:
            require(~is_beyond, f"A value in x_new is {side} the interpolation range.")
        else:
            fill = as_tensor(_read(self, f"_fill_value_{side}"), values.dtype)
            values = np.where(over(is_beyond, values.ndim - 1), fill, values)
    return values
