"""`BSpline`, and the one that passes through given points."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy.interpolate import BSpline, make_interp_spline

from duckgrad import twins
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, doubles
from duckgrad.dtypes import FLOAT64
from duckgrad.scipy_rules.interpolate.bases import basis, collocated, combined, not_a_knot
from duckgrad.scipy_rules.interpolate.objects import (
    over,
    placed,
    replaces_method,
    require,
    store,
)
from duckgrad.scipy_rules.interpolate.polynomials import Extrapolate, periodic_integral, wrapped
from duckgrad.scipy_rules.table import refuse, replaces
from duckgrad.twins import exposure

#: The derivative that each named condition sets to zero at an end.
_VANISHING = {"clamped": 1, "natural": 2}


@replaces_method(BSpline, "__init__")
def _init(
    self: BSpline, t: Array, c: Array, k: int, extrapolate: Extrapolate = True, axis: int = 0
) -> object:
    """SciPy checks the shapes with other knots, so that it reads no values."""
    if not exposure.any_followed([t]) or (t := as_tensor(t, FLOAT64)).ndim != 1:
        return NotImplemented
    twins.call(BSpline.__init__, self, np.arange(len(t)), c, k, extrapolate, axis)
    require(np.isfinite(t), "Knots must be finite.")
    require(np.diff(t) >= 0, "Knots must be in a non-decreasing order.")
    require(t[k] < t[-k - 1], "A spline needs at least two distinct inner knots.")
    store(self, t=t)
    return None


@replaces_method(BSpline, "__call__", "t", "c", "k", "extrapolate", "axis")
def _call(
    self: BSpline,
    t: Array,
    c: Array,
    k: int,
    usual: Extrapolate,
    axis: int,
    /,
    x: Array,
    nu: int = 0,
    extrapolate: Extrapolate = None,
) -> Array:
    x, start, end = as_tensor(x, FLOAT64), t[k], t[-k - 1]
    if (extrapolate := usual if extrapolate is None else extrapolate) == "periodic":
        x = wrapped(x, start, end)
    values = combined(doubles(c), [basis(t, k, x, nu)])
    if nu > k + 1:  # SciPy gives zeros at once, wherever the points are
        values = np.zeros_like(values)
    elif not extrapolate:
        values = np.where(over((x < start) | (x > end), c.ndim - 1), np.nan, values)
    return placed(values, x.ndim, axis)


def integral(t: Array, c: Array, k: int, a: Array, b: Array, extrapolate: Extrapolate) -> Array:
    """Return the integral of a spline. Without `extrapolate`, that is zero beyond its ends."""
    t, c, a, b = doubles(t), doubles(c), doubles(a).reshape(()), doubles(b).reshape(())
    n, start, end = len(t) - k - 1, t[k], t[-k - 1]
    areas = c[:n] * over((t[k + 1 :] - t[:n]) / (k + 1), c.ndim - 1)
    sums = np.concatenate([np.zeros_like(areas[:1]), np.cumsum(areas, 0)])
    knots = np.concatenate([t[:1], t, t[-1:]])

    def between(*limits: Array) -> Array:
        low, high = combined(sums, [basis(knots, k + 1, np.stack(limits))])
        return high - low

    if extrapolate == "periodic":
        return periodic_integral(between, a, b, start, end)
    return between(a, b) if extrapolate else between(*(held(x, start, end) for x in (a, b)))


def held(x: Array, start: Array, end: Array) -> Array:
    """Return `x` clipped to a range, with the whole of its derivative at the ends."""
    return np.where(x < start, start, np.where(x > end, end, x))


@replaces_method(BSpline, "integrate", "t", "c", "k", "extrapolate")
def _integrate(
    self: BSpline,
    t: Array,
    c: Array,
    k: int,
    usual: Extrapolate,
    /,
    a: Array,
    b: Array,
    extrapolate: Extrapolate = None,
) -> Array:
    return integral(t, c, k, a, b, usual if extrapolate is None else extrapolate)


def _conditions(end: Any, y: Array, k: int) -> list[tuple[int, Array]]:
    """Return the order and the value of each derivative that is given at one end."""
    if isinstance(end, str):
        if end not in _VANISHING:
            raise ValueError(f"Unknown boundary condition: {end}")
        return [(_VANISHING[end], np.zeros(y[:1].shape))]
    pairs = [(operator.index(nu), doubles(value).reshape(y[:1].shape)) for nu, value in end or ()]
    if not all(0 <= nu <= k for nu, _ in pairs):
        raise ValueError(f"A boundary condition must be on a derivative from 0 to {k}")
    return pairs


def _periodic(x: Array, y: Array, k: int) -> tuple[Array, Array]:
    if (n := len(x) - 1) < k:
        refuse("interpolate.make_interp_spline", "bc_type='periodic' and no more points than k")
    sites = x if k % 2 else np.concatenate([x[:1], (x[1:-1] + x[:-2]) / 2, x[-1:]])
    period = x[-1] - x[0]
    t = np.concatenate([sites[n - k : n] - period, sites, sites[1 : k + 1] + period])
    c = collocated([basis(t, k, x[:-1])], y[:-1])
    return t, np.concatenate([c, c[:k]])


def interpolating(x: Array, y: Array, k: int, t: Array = None, ends: Any = (None, None)) -> Array:
    """Return the knots and coefficients of the spline through `y`, along its first axis."""
    if x.shape != y.shape[:1]:
        raise ValueError(f"The shapes of x {x.shape} and y {y.shape} do not agree")
    require(np.diff(x) > 0, "x must be strictly increasing.")
    is_free = ends == "periodic" or all(end is None for end in ends)
    if k < 0 or (k == 0 and t is not None) or (k < 2 and t is None and not is_free):
        raise ValueError(f"A spline of degree {k} cannot have these knots or conditions")
    if k < 2 and t is None:
        return np.concatenate([x[:k], x, x[-1:]]), y.copy()
    if ends == "periodic":
        if t is not None:
            raise NotImplementedError("A periodic spline makes its own knots")
        return _periodic(x, y, k)
    if t is None:
        t = not_a_knot(x, k) if is_free else np.pad(x, k, "edge")
    left, right = (_conditions(end, y, k) for end in ends)
    if t.shape != (needed := len(x) + len(left) + len(right) + k + 1,) or len(t) < 2 * k + 2:
        raise ValueError(f"The points and conditions need {needed} knots, not {len(t)}")
    require(np.diff(t) >= 0, "The knots must be sorted.")
    require((x[0] >= t[k]) & (x[-1] <= t[-k]), "x lies beyond the knots.")
    rows = [(x[:1], *pair) for pair in left] + [(x, 0, y)] + [(x[-1:], *pair) for pair in right]
    values = np.concatenate([values for *_, values in rows])
    return t, collocated([basis(t, k, at, nu) for at, nu, _ in rows], values)


@replaces(make_interp_spline)
def _make_interp_spline(
    x: Array,
    y: Array,
    k: int = 3,
    t: Array = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> Any:
    x, y, t = doubles(x), doubles(y), None if t is None else doubles(t)
    y = np.moveaxis(y, axis := normalize_axis_index(axis, y.ndim), 0)
    for each in (x, y) if check_finite else ():
        require(np.isfinite(each), "The arrays must not contain infs or NaNs.")
    if bc_type == "periodic":
        require(np.isclose(y[0], y[-1], atol=1e-15), "A periodic spline must end as it starts.")
    elif bc_type is None or isinstance(bc_type, str):
        bc_type = (None if bc_type == "not-a-knot" else bc_type,) * 2
    t, c = interpolating(x, y, k, t, bc_type)
    extrapolate = "periodic" if bc_type == "periodic" and k > 1 else True
    return twins.call(BSpline.construct_fast, t, c, k, extrapolate, axis)
