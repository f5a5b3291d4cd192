"""The logarithms of the Bessel functions K and I, for their derivatives by the order.

Each leaves out a term that depends on the argument alone. That argument is positive, or is -ix for
a positive x, where K amounts to the Hankel function and I to J.
"""

import math

import numpy as np

from duckgrad.core.values import HostArray
from duckgrad.errors import UnsupportedError
from duckgrad.primitives.special.duals import (
    Dual,
    Number,
    Terms,
    continued_fraction,
    derivatives,
    exp,
    linearly,
    log,
    piecewise,
    value_of,
)

#: An integrand is followed until its logarithm has dropped by this much.
_DROP = 48
_NODES_AT_ONCE = 16
_HIGHEST_WAVE = 100_000


def _hyperbolic(y: Number, shift: HostArray, is_odd: bool = False) -> Number:
    """2 exp(shift) cosh(y), or the same of sinh, with no overflow in between."""
    if type(y) is Dual:
        value, slope = (_hyperbolic(y.value, shift, each) for each in (is_odd, not is_odd))
        return Dual(value, slope * y.slope)
    sign = np.where(y.real < 0, -1, 1)
    lesser = np.expm1(-2 * sign * y)
    return np.exp(sign * y + shift) * (-sign * lesser if is_odd else 2 + lesser)


def _integral(v: Number, z: Number) -> Number:
    """log ∫ exp(z - z cosh t) cosh(vt) dt by the midpoint rule, which here converges geometrically.

    For an imaginary `z` the path is t = s + i gd(s), on which only cosh(vt) oscillates.
    """
    is_wave = np.iscomplexobj(value_of(z))
    x = z * 1j if is_wave else z
    order, size = abs(value_of(v)), np.where(value_of(x).real > 0, value_of(x).real, np.nan)
    peak, bend = np.arcsinh(order / size), np.hypot(order, size)
    low = np.maximum(peak - _DROP / bend - np.sqrt(2 * _DROP / bend), 0)
    span = peak + 2 * np.arcsinh(np.sqrt(_DROP / 2 / bend)) - low
    needed = span * np.sqrt(bend + 10) / (0.35 if is_wave else 0.6)
    count = math.ceil(np.max(needed, where=np.isfinite(needed), initial=1))
    step, height = span / count, order * peak - 2 * size * np.sinh(peak / 2) ** 2
    total: Number = 0
    for start in range(0, count, _NODES_AT_ONCE):
        s = low + step * (np.arange(start, min(start + _NODES_AT_ONCE, count))[:, None] + 0.5)
        if is_wave:
            t, rise = s + 1j * np.arctan(np.sinh(s)), np.sinh(s) * np.tanh(s)
        else:
            t, rise = s, 2 * np.sinh(s / 2) ** 2
        terms = _hyperbolic(v * t, -size * rise - height)
        if type(x) is Dual:
            terms = terms * exp((size - x) * rise)
        if is_wave:
            terms = terms * (1 + 1j / np.cosh(s))
        total = total + linearly(lambda part: part.sum(0), terms)
    return log(total * step) + height


def _log_k_and_ratio(v: Number, z: Number) -> Terms:
    """log K(v), and K(v + 1) / K(v), for v ≥ 0. Waves are led up from an order below 1."""
    steps = np.floor(value_of(v).real) * np.iscomplexobj(value_of(z))
    if steps.max() > _HIGHEST_WAVE:
        raise UnsupportedError(
            f"special.jv and special.yv have no derivative in an order above {_HIGHEST_WAVE}."
        )
    v = v - steps
    found = _integral(v, z)
    ratio = exp(_integral(v + 1, z) - found)
    for n in range(1, int(steps.max()) + 1):
        goes = steps >= n
        found = found + log(ratio) * goes
        ratio = piecewise(
            goes, lambda r, gain: 1 / r + gain, lambda r, _: r, ratio, 2 * (v + n) / z
        )
    return found, ratio


@derivatives
def log_k(v: Number, z: Number) -> Number:
    return _log_k_and_ratio(v, z)[0] if np.iscomplexobj(value_of(z)) else _integral(v, z)


@derivatives
def log_i(v: Number, z: Number) -> Number:
    """For v ≥ 0, from I(v) K(v + 1) + I(v + 1) K(v) = 1 / z and Perron's continued fraction."""

    def terms(n: int, v: Number, z: Number) -> Terms:
        return -(2 * v + (2 * n + 1)) * z, 2 * (v + z) + (n + 2)

    found, ratio = _log_k_and_ratio(v, z)
    return -found - log(ratio + z / continued_fraction(2 * v + 2 + z, terms, v, z))
