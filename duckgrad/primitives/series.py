"""`sinc` and `i0`, each with a primitive for every derivative, summed from a power series."""

import math
from functools import cache
from typing import Any

import numpy as np

from duckgrad.core.elementwise import Elementwise, common
from duckgrad.core.primitive import Rule
from duckgrad.kernels import expressions


def _sinc_derivative(x: Any, order: int, where: Rule) -> Any:
    """A derivative of `np.sinc`, on ndarrays or in kernel expressions."""
    y = x * math.pi
    is_near = abs(y) <= max(order, 1e-4)
    near, far = where(is_near, y, 0), where(is_near, 1, y)
    # Near zero, the Taylor series: the sum over j of cos((j + order) π/2) y^j / j! (j + order + 1).
    series, square = near * 0, near * near
    for j in reversed(range(order % 2, 4 * order + 18 if order else 4, 2)):
        sign = (-1) ** ((j + order) // 2)
        series = series * square + sign / (math.factorial(j) * (j + order + 1))
    # Further out, y f(y) = sin y differentiated n times; it loses nothing while n < |y|.
    waves = np.sin(far), np.cos(far)
    closed = waves[0] / far
    for n in range(1, order + 1):
        closed = (waves[n % 2] * (-1) ** (n // 2) - closed * n) / far
    return where(is_near, series * near if order % 2 else series, closed) * math.pi**order


@cache
def sinc(order: int) -> Elementwise:
    """The primitive for a derivative of `np.sinc`; order 0 is the function."""
    return Elementwise(
        f"sinc_{order}",
        (lambda x: _sinc_derivative(x, order, np.where)) if order else np.sinc,
        common,
        (lambda x: sinc(order + 1)(x),),
        lambda x: _sinc_derivative(x, order, expressions.where),
    )


def _i0_derivative(x: Any, order: int) -> Any:
    """I₀ = Σ (x/2)^2k / k!², differentiated term by term. Terms share a sign, so none cancel."""
    wide = x.astype(np.float64)
    first = (order + 1) // 2
    scale = math.perm(2 * first, order) / (4**first * math.factorial(first) ** 2)
    total = term = scale * wide ** (2 * first - order)
    reach = min(np.fmax.reduce(np.abs(wide), None, initial=0), 720)  # beyond it, all overflow
    square = wide * wide
    for k in range(first + 1, first + int(reach / 2 + 5 * math.sqrt(reach)) + 10):
        growth = math.perm(2 * k, order) / (math.perm(2 * k - 2, order) * 4 * k * k)
        term = term * (square * growth)
        total = total + term
    return total.astype(x.dtype)


@cache
def i0(order: int) -> Elementwise:
    """The primitive for a derivative of `np.i0`; order 0 is the function."""
    return Elementwise(
        f"bessel_i0_{order}",
        (lambda x: _i0_derivative(x, order)) if order else np.i0,
        common,
        (lambda x: i0(order + 1)(x),),
    )
