"""Exponential, trigonometric and Fresnel integrals, whose slopes are their integrands."""

import math

import numpy as np

from duckgrad.core.elementwise import Elementwise
from duckgrad.core.values import Array
from duckgrad.primitives.special.rows import horner, row


def _over_argument(x: Array, *, is_hyperbolic: bool) -> Array:
    """sin(x) / x or sinh(x) / x, by its series near 0."""
    near = abs(x) < 1
    inner, outer = np.where(near, x, 0), np.where(near, 1, x)
    square = inner * inner if is_hyperbolic else -inner * inner
    series = horner([1 / math.factorial(k) for k in range(1, 23, 2)], square)
    return np.where(near, series, (np.sinh if is_hyperbolic else np.sin)(outer) / outer)


def _spence_slope(x: Array) -> Array:
    """log(x) / (1 - x), by its series near 1."""
    near = abs(x - 1) < 0.1
    inner, outer = np.where(near, 1 - x, 0), np.where(near, 2, x)
    series = horner([-1 / k for k in range(1, 21)], inner)
    return np.where(near, series, np.log(outer) / (1 - outer))


def _expn_slope(n: Array, x: Array, out: Array) -> Array:
    """-E(n - 1, x). SciPy has no order below 0, where E(0, x) is exp(-x) / x."""
    lowest = n < 1
    lower = expn(np.where(lowest, n, n - 1), x)
    return -np.where(lowest, out * (1 + 1 / np.where(lowest, x, 1)), lower)


row("exp1", lambda x: -np.exp(-x) / x)
row("expi", lambda x: np.exp(x) / x)
expn: Elementwise = row("expn", 0, _expn_slope)
row("spence", _spence_slope)
row("sici", lambda x: _over_argument(x, is_hyperbolic=False), result=0)
row("sici", lambda x: np.cos(x) / x, result=1)
row("shichi", lambda x: _over_argument(x, is_hyperbolic=True), result=0)
row("shichi", lambda x: np.cosh(x) / x, result=1)
row("fresnel", lambda x: np.sin(math.pi / 2 * x * x), result=0)
row("fresnel", lambda x: np.cos(math.pi / 2 * x * x), result=1)
