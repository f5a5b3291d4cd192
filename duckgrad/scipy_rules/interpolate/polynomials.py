"""Piecewise polynomials in the power basis, of which the cubic interpolators are made."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.interpolate import PPoly

from duckgrad import twins
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, doubles
from duckgrad.dtypes import FLOAT64
from duckgrad.scipy_rules.interpolate.objects import (
    interval_of,
    over,
    placed,
    replaces_method,
    require,
    store,
)
from duckgrad.twins import exposure

Extrapolate: TypeAlias = bool | str | None


def wrapped(x: Array, start: Array, end: Array) -> Array:
    """Return the points of one period that stand for `x`."""
    return start + (x - start) % (end - start)


def periodic_integral(
    integral: Callable[[Array, Array], Array], a: Array, b: Array, start: Array, end: Array
) -> Array:
    """Extend an integral between two points of one period to any limits."""
    turns = [np.floor((x - start) / (end - start)) for x in (a, b)]
    a, b = (x - n * (end - start) for x, n in zip((a, b), turns))
    return integral(a, b) + (turns[1] - turns[0]) * integral(start, end)


def _located(breaks: Tensor, x: Array) -> tuple[Array, Array, Array]:
    """Return each point's piece, its offset there, and whether it lies beyond the ends."""
    sign = np.where(breaks[-1] >= breaks[0], 1.0, -1.0)
    rising, along = sign * breaks.detach(), sign * x
    piece = interval_of(rising, along)
    return piece, x - breaks[piece], (along < rising[0]) | (along > rising[-1])


def _horner(c: Array, offset: Array, nu: int = 0) -> Array:
    """Return derivative `nu` of the polynomials whose coefficients run down the first axis."""
    terms = [c[k] * math.perm(len(c) - 1 - k, nu) if nu else c[k] for k in range(len(c) - nu)]
    total, offset = (
        terms[0] if terms else np.zeros_like(c[0]),
        over(offset, c.ndim - 1 - offset.ndim),
    )
    for term in terms[1:]:
        total = total * offset + term
    return total


def _raised(c: Array) -> Array:
    """Return the coefficients of each piece's integral from its start, but for the last, 0."""
    return c / over(np.arange(len(c), 0.0, -1), c.ndim - 1)


def _area(c: Array, offset: Array) -> Array:
    return _horner(_raised(c), offset) * over(offset, c.ndim - 1 - offset.ndim)


@replaces_method(PPoly, "__init__")
def _init(
    self: PPoly, c: Array, x: Array, extrapolate: Extrapolate = None, axis: int = 0
) -> object:
    """SciPy checks the shapes with other breakpoints, so that it reads no values."""
    if not exposure.any_followed([x]) or (x := as_tensor(x, FLOAT64)).ndim != 1:
        return NotImplemented
    twins.call(PPoly.__init__, self, c, np.arange(len(x)), extrapolate, axis)
    steps = np.diff(x)
    require(np.all(steps >= 0) | np.all(steps <= 0), "`x` must be increasing or decreasing.")
    store(self, x=x)
    return None


@replaces_method(PPoly, "__call__", "c", "x", "extrapolate", "axis")
def _call(
    self: PPoly,
    c: Array,
    breaks: Array,
    usual: Extrapolate,
    axis: int,
    /,
    x: Array,
    nu: int = 0,
    extrapolate: Extrapolate = None,
) -> Array:
    c, breaks, x = doubles(c), as_tensor(breaks), as_tensor(x, FLOAT64)
    if nu < 0:
        raise ValueError("The order of a derivative cannot be negative")
    if (extrapolate := usual if extrapolate is None else extrapolate) == "periodic":
        x = wrapped(x, breaks[0], breaks[-1])
    piece, offset, is_beyond = _located(breaks, x)
    is_lost = np.isnan(x) if extrapolate else np.isnan(x) | is_beyond
    values = np.where(over(is_lost, c.ndim - 2), np.nan, _horner(c[:, piece], offset, nu))
    return placed(values, x.ndim, axis)


@replaces_method(PPoly, "antiderivative", "c", "x", "extrapolate", "axis")
def _antiderivative(
    self: PPoly, c: Array, breaks: Array, extrapolate: Extrapolate, axis: int, /, nu: int = 1
) -> object:
    if nu <= 0:
        return NotImplemented
    c = doubles(c)
    for _ in range(nu):
        areas = _area(c, np.diff(breaks))
        starts = np.concatenate([np.zeros_like(areas[:1]), np.cumsum(areas[:-1], 0)])
        c = np.concatenate([_raised(c), starts[None]])
    return twins.call(
        self.construct_fast, c, breaks, extrapolate != "periodic" and extrapolate, axis
    )


@replaces_method(PPoly, "integrate", "c", "x", "extrapolate")
def _integrate(
    self: PPoly,
    c: Array,
    breaks: Array,
    usual: Extrapolate,
    /,
    a: Array,
    b: Array,
    extrapolate: Extrapolate = None,
) -> Array:
    c, breaks, a, b = doubles(c), as_tensor(breaks), doubles(a).reshape(()), doubles(b).reshape(())
    extrapolate = usual if extrapolate is None else extrapolate
    areas, pieces = _area(c, np.diff(breaks)), over(np.arange(c.shape[1]), c.ndim - 2)

    def integral(a: Array, b: Array) -> Array:
        (i, start, is_early), (j, end, is_late) = _located(breaks, a), _located(breaks, b)
        whole = np.where((pieces < i) != (pieces < j), areas, 0).sum(0) * np.sign(j - i)
        total = whole + _area(c[:, j], end) - _area(c[:, i], start)
        return total if extrapolate else np.where(is_early | is_late, np.nan, total)

    if extrapolate == "periodic":
        return periodic_integral(integral, a, b, breaks[0], breaks[-1])
    return integral(a, b)
