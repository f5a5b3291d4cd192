"""Interpolation on a rectangular grid in any number of dimensions."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import NdBSpline, RegularGridInterpolator

from duckgrad import twins
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, doubles
from duckgrad.dtypes import FLOAT64
from duckgrad.scipy_rules.interpolate.bases import Basis, basis, combined, through_grid
from duckgrad.scipy_rules.interpolate.objects import (
    interval_of,
    over,
    replaces_method,
    require,
)
from duckgrad.scipy_rules.table import refuse, replaces
from duckgrad.twins import exposure

_DEGREES = {"slinear": 1, "cubic": 3, "quintic": 5}
_ONE_AXIS_AT_A_TIME = ("pchip", "slinear_legacy", "cubic_legacy", "quintic_legacy")


def _any(conditions: Any) -> Array:
    return functools.reduce(operator.or_, conditions)


def _coordinates(xi: Array, rank: int) -> list[Array]:
    """Return an array for each axis, all of one shape, from any of the ways to give points."""
    if isinstance(xi, tuple) and len(xi) != 1:
        found = list(np.broadcast_arrays(*(as_tensor(each, FLOAT64) for each in xi)))
    else:
        xi = as_tensor(xi[0] if isinstance(xi, tuple) else xi, FLOAT64)
        found = list(np.moveaxis(xi.reshape(-1, rank) if xi.ndim == 1 else xi, -1, 0))
    if len(found) != rank:
        raise ValueError(f"The points have {len(found)} coordinates, but the grid has {rank} axes")
    return found


def _spline_at(
    knots: Sequence[Array], c: Array, degrees: Sequence[int], points: Sequence[Array], nu: Array
) -> Array:
    orders = [0] * len(points) if nu is None else list(nu)
    if len(orders) != len(points):
        raise ValueError(f"nu must have an order for each of the {len(points)} axes")
    return combined(c, [basis(*each) for each in zip(knots, map(int, degrees), points, orders)])


@replaces_method(NdBSpline, "__call__", "t", "c", "k", "extrapolate")
def _call_spline(
    self: object,
    knots: Sequence[Array],
    c: Array,
    degrees: Sequence[int],
    usual: bool,
    /,
    xi: Array,
    *,
    nu: Array = None,
    extrapolate: bool | None = None,
) -> Array:
    xi = as_tensor(xi, FLOAT64)
    points = list(np.moveaxis(xi, -1, 0))
    if len(points) != len(knots):
        raise ValueError(f"The points must have {len(knots)} coordinates, not {len(points)}")
    values = _spline_at(knots, c, degrees, points, nu)
    if usual if extrapolate is None else extrapolate:
        return values
    is_beyond = _any((x < t[k]) | (x > t[-k - 1]) for x, t, k in zip(points, knots, degrees))
    return np.where(over(is_beyond, c.ndim - len(knots)), np.nan, values)


@replaces_method(RegularGridInterpolator, "_construct_spline", "grid", "values")
def _fit(
    self: object, grid: Sequence[Array], values: Array, /, method: str, *_: Any, **options: Any
) -> Any:
    """The system is solved directly, an axis at a time, whichever solver was asked for."""
    degree = _DEGREES[method]
    if any(len(x) <= degree for x in grid):
        raise ValueError(f"The method {method} needs at least {degree + 1} points on each axis")
    return twins.call(NdBSpline, *through_grid(grid, doubles(values), [degree] * len(grid)), degree)


def _line(grid: Array, x: Array) -> Basis:
    """Return the weights of the two grid points around each of `x`."""
    grid = as_tensor(grid)
    first = interval_of(grid, x)
    if len(grid) == 1:
        return Basis(first, [np.ones(x.shape)])
    share = (x - grid[first]) / (grid[first + 1] - grid[first])
    return Basis(first, [1 - share, share])


@replaces_method(
    RegularGridInterpolator, "__call__", "grid", "values", "method", "bounds_error", "fill_value"
)
def _call(
    self: Any,
    grid: Sequence[Array],
    values: Array,
    usual: str,
    raises: bool,
    fill: Array,
    /,
    xi: Array,
    method: str | None = None,
    *,
    nu: Array = None,
) -> Array:
    method, points, values = method or usual, _coordinates(xi, len(grid)), as_tensor(values)
    if nu is not None and method not in _DEGREES:
        raise ValueError(f"The method {method} gives no derivatives `nu`")
    for axis, (x, line) in enumerate(zip(points, grid)) if raises else ():
        message = f"One of the requested xi is out of bounds in dimension {axis}"
        require((line[0] <= x) & (x <= line[-1]), message)
    if method == "linear":
        found = combined(values, list(map(_line, grid, points)))
    elif method == "nearest":
        lines = map(_line, grid, points)
        found = values[tuple(first + (shares[0] < shares[-1]) for first, shares in lines)]
    elif method in _DEGREES:
        is_usual = method == usual
        made = (getattr, self, "_spline") if is_usual else (self._construct_spline, method)
        found = twins.call(twins.call(*made), np.stack(points, -1), nu=nu)
    elif method in _ONE_AXIS_AT_A_TIME:
        rows = np.stack(points, -1).reshape(-1, len(grid))
        found = exposure.exposed(twins.call(self._evaluate_spline, rows, method))
        found = found.reshape(points[0].shape + values.shape[len(grid) :])
    else:
        raise ValueError(f"Method {method!r} is not defined")
    rest = values.ndim - len(grid)
    if not raises and fill is not None:
        is_beyond = _any((x < line[0]) | (x > line[-1]) for x, line in zip(points, grid))
        found = np.where(over(is_beyond, rest), as_tensor(fill, found.dtype), found)
    return np.where(over(_any(map(np.isnan, points)), rest), np.nan, found)


@replaces(interpolate.interpn)
def _interpn(
    points: Sequence[Array],
    values: Array,
    xi: Array,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Array = np.nan,
) -> Array:
    if method == "splinef2d":
        refuse("interpolate.interpn", "method='splinef2d'; 'cubic' gives the same spline")
    made = twins.call(RegularGridInterpolator, points, values, method, bounds_error, fill_value)
    return twins.call(made, np.stack(_coordinates(xi, len(points)), -1))
