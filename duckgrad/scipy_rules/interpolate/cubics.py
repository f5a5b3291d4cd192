"""Building the cubic interpolators with no branch on the values of their data."""

from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import Akima1DInterpolator, CubicHermiteSpline, PchipInterpolator

from duckgrad import twins
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import doubles, promote
from duckgrad.scipy_rules.interpolate.objects import over, replaces_method, require, store
from duckgrad.scipy_rules.interpolate.polynomials import Extrapolate
from duckgrad.scipy_rules.table import replaces
from duckgrad.twins import exposure
from duckgrad.twins.calls import rule_for
from duckgrad.twins.steps import Args, Keywords, Step, done


def _prepared(x: Array, y: Array, axis: int, dydx: Array = None, xp: object = None) -> Any:
    """Check the data. Return `x`, its steps, `y`, the axis and `dydx`, with that axis first."""
    x, y = doubles(x), doubles(y)
    if x.dtype.kind == "c" or x.ndim != 1 or len(x) < 2:
        raise ValueError("`x` must be real and 1-d, with at least 2 elements.")
    if not y.ndim or y.shape[axis := axis % y.ndim] != len(x):
        raise ValueError(f"`y` must be as long as `x` along axis {axis}.")
    if dydx is not None:
        y, dydx = promote(y, doubles(dydx))
        if dydx.shape != y.shape:
            raise ValueError("`y` and `dydx` must have the same shape.")
        require(np.isfinite(dydx), "`dydx` must contain only finite values.")
        dydx = np.moveaxis(dydx, axis, 0)
    require(np.isfinite(x), "`x` must contain only finite values.")
    require(np.isfinite(y), "`y` must contain only finite values.")
    require((steps := np.diff(x)) > 0, "`x` must be strictly increasing.")
    return x, steps, np.moveaxis(y, axis, 0), axis, dydx


def _periodic_ends(callee: object, args: Args, kwargs: Keywords) -> Step | None:
    if not (isinstance(args[0], str) and args[0] == "periodic" and exposure.any_followed(args)):
        return None
    y = exposure.exposed(args[1])
    is_closed = np.isclose(y[0], y[-1], rtol=1e-15, atol=1e-15)
    require(is_closed, "The first and last `y` must be identical when bc_type='periodic'.")
    return done((["periodic"] * 2, args[1]))


if prepare := getattr(getattr(interpolate, "_cubic", None), "prepare_input", None):
    replaces(prepare)(_prepared)
if validate := getattr(interpolate.CubicSpline, "_validate_bc", None):
    rule_for(validate)(_periodic_ends)


def _secants(x: Array, y: Array, axis: int) -> tuple[Array, Array, Array, Array, int]:
    x, steps, y, axis, _ = _prepared(x, y, axis)
    if y.dtype.kind == "c":
        raise ValueError("This interpolator takes only real values for `y`.")
    steps = over(steps, y.ndim - 1)
    return x, y, steps, np.diff(y, axis=0) / steps, axis


def _end_slope(h0: Array, h1: Array, m0: Array, m1: Array) -> Array:
    """Return the slope of the parabola through three points, limited so as not to overshoot."""
    slope = ((2 * h0 + h1) * m0 - h0 * m1) / (h0 + h1)
    is_steep = (np.sign(m0) != np.sign(m1)) & (abs(slope) > 3 * abs(m0))
    return np.where(np.sign(slope) != np.sign(m0), 0.0, np.where(is_steep, 3 * m0, slope))


@replaces_method(PchipInterpolator, "__init__")
def _pchip(
    self: object, x: Array, y: Array, axis: int = 0, extrapolate: Extrapolate = None
) -> None:
    x, y, h, m, axis = _secants(x, y, axis)
    if len(x) == 2:
        slopes = np.concatenate([m, m])
    else:
        is_monotone = np.sign(m[:-1]) * np.sign(m[1:]) > 0
        left, right = np.where(is_monotone, m[:-1], 1.0), np.where(is_monotone, m[1:], 1.0)
        w1, w2 = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
        inner = np.where(is_monotone, (w1 + w2) * left * (right / (w1 * right + w2 * left)), 0.0)
        first, last = _end_slope(h[0], h[1], m[0], m[1]), _end_slope(h[-1], h[-2], m[-1], m[-2])
        slopes = np.concatenate([first[None], inner, last[None]])
    twins.call(CubicHermiteSpline.__init__, self, x, y, slopes, 0, extrapolate)
    store(self, axis=axis)


@replaces_method(Akima1DInterpolator, "__init__")
def _akima(
    self: object,
    x: Array,
    y: Array,
    axis: int = 0,
    *,
    method: str = "akima",
    extrapolate: Extrapolate = None,
) -> None:
    if method not in ("akima", "makima"):
        raise NotImplementedError(f"The method must be 'akima' or 'makima', not {method!r}")
    x, y, _, m, axis = _secants(x, y, axis)
    if len(x) == 2:
        slopes = np.concatenate([m, m])
    else:
        for _ in range(2):
            m = np.concatenate([2 * m[:1] - m[1:2], m, 2 * m[-1:] - m[-2:-1]])
        bends = abs(np.diff(m, axis=0))
        bends = bends + 0.5 * abs(m[1:] + m[:-1]) if method == "makima" else bends
        total = bends[2:] + bends[:-2]
        is_bent = total > 1e-9 * np.max(total, initial=0)
        weighted = m[1:-2] + bends[:-2] / np.where(is_bent, total, 1.0) * (m[2:-1] - m[1:-2])
        slopes = np.where(is_bent, weighted, 0.5 * (m[3:] + m[:-3]))
    twins.call(CubicHermiteSpline.__init__, self, x, y, slopes, 0, extrapolate or False)
    store(self, axis=axis)
