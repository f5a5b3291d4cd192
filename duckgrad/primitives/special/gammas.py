"""The gamma function and its kin."""

import math

import numpy as np

from duckgrad.core import host
from duckgrad.core.elementwise import Elementwise
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import inexact
from duckgrad.primitives.special.duals import Number, derivatives, exp, log
from duckgrad.primitives.special.rows import horner, require_real, row

#: B(2k) / 2k, for the series ψ(z) = log z - 1 / 2z - Σ B(2k) / (2k z^2k).
_PSI_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)


def psi_step(x: Array, step: Array) -> Array:
    """ψ(x + step) - ψ(x). The two may cancel, so their series are subtracted term by term.

    Those need large arguments, to which ψ(x + 1) = ψ(x) + 1 / x leads.
    """
    is_regular = (x > 0) & (x + step > 0) & (x + step < math.inf)
    start, gap = np.where(is_regular, x, 1), np.where(is_regular, step, 0)
    total = sum(gap / (start + k + gap) / (start + k) for k in range(12))
    a, b = 1 / (start + 12), 1 / (start + 12 + gap)
    series: Array = 0
    power = quotient = 1  # b^2k, and (a^2k - b^2k) / (a² - b²)
    for coefficient in _PSI_SERIES:
        series, power = series + coefficient * quotient, power * b * b
        quotient = quotient * a * a + power
    total = total + np.log1p(gap * a) + gap * b * a * (0.5 + (a + b) * series)
    return np.where(is_regular, total, psi(x + step) - psi(x))


def _rgamma_slope(x: Array, out: Array) -> Array:
    """-ψ(x) / Γ(x), by reflection on the left, where both have poles."""
    left = np.real(x) < 0.5
    mirror, angle = np.where(left, 1 - x, 1), math.pi * x
    reflected = gamma(mirror) * (np.cos(angle) - psi(mirror) * np.sin(angle) / math.pi)
    return np.where(left, reflected, -out * psi(np.where(left, 1, x)))


#: From here on, Stirling's series gives every digit.
STIRLING = 20


def stirling_rest(a: Array) -> Array:
    """log Γ(a) - ((a - ½) log a - a + log √2π), for a large `a`."""
    return horner((1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188), 1 / (a * a)) / a


#: B(2k) / (2k)!, for the Euler-Maclaurin formula.
_BERNOULLI = [
    number / math.factorial(2 * k)
    for k, number in enumerate(
        (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798), 1
    )
]


@derivatives
def _hurwitz(s: Number, q: Number) -> Number:
    """Σ (q + k)^-s: ten terms, and the Euler-Maclaurin formula for the others."""
    end = q + 10
    rest, term = end / (s - 1) + 0.5, s / end
    for k, coefficient in enumerate(_BERNOULLI, 1):
        rest = rest + coefficient * term
        term = term * ((s + (2 * k - 1)) / end) * ((s + 2 * k) / end)
    return sum((exp(-s * log(q + k)) for k in range(10)), exp(-s * log(end)) * rest)


def _riemann_slope(x: Array) -> Array:
    """On the left, ζ(x) = 2 (2π)^-s Γ(s) ζ(s) sin(πx / 2) for s = 1 - x."""
    require_real(x, "zeta", "exponent")
    left = x < -0.2
    s = np.where(left, 1 - x, 2)
    right = _hurwitz(0)(np.where(left, s, np.minimum(x, 2000)), np.ones_like(x))
    scale = 2 * np.exp(gammaln(s) - s * math.log(2 * math.pi))
    value, angle = riemann_zeta(s), np.where(left, x, 0) * (math.pi / 2)
    odd = value * (math.log(2 * math.pi) - psi(s)) - right
    return np.where(
        left, scale * (odd * np.sin(angle) + value * np.cos(angle) * (math.pi / 2)), right
    )


def _hurwitz_slope(s: Array, q: Array) -> Array:
    require_real(s, "zeta", "exponent")
    return np.where(s > 1, _hurwitz(0)(s, q), math.nan)


riemann_zeta = row("_riemann_zeta", _riemann_slope)
row("zetac", _riemann_slope)
zeta: Elementwise = row("_zeta", _hurwitz_slope, lambda x, y: -x * zeta(x + 1, y))
psi = row("psi", lambda x: zeta(2, x))
gamma = row("gamma", lambda x, out: out * psi(x))
gammaln = row("gammaln", lambda x: psi(x))
row("loggamma", lambda x: psi(x))
row("gammasgn", 0)
rgamma = row("rgamma", _rgamma_slope)
betaln = row("betaln", lambda x, y: -psi_step(x, y), lambda x, y: -psi_step(y, x))
row("beta", lambda x, y, out: -out * psi_step(x, y), lambda x, y, out: -out * psi_step(y, x))


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (x == np.floor(x))


def _poch_by_start(x: Array, y: Array, out: Array) -> Array:
    """Γ(x + y) / Γ(x) is 0 at a pole of Γ(x), or a product of `y` factors if both have poles."""
    both = _is_pole(x) & _is_pole(x + y)
    zero = _is_pole(x) & ~both
    top, bottom = np.where(zero, x + y, 1), np.where(zero, x, 1)
    at_zero = gamma(top) * (psi(top) * rgamma(bottom) + _rgamma_slope(bottom, rgamma(bottom)))
    x, y = np.where(zero, 1, x), np.where(zero, 0, y)
    left = (x <= 0) & (x + y < 1)  # where ψ(x) = ψ(1 - x) - π cot πx
    steps = psi_step(np.where(left, 1 - x, x), np.where(left, -y, y))
    x, y = np.where(left & ~both, x, 0.5), np.where(left & ~both, y, 0)
    turn = np.sin(math.pi * y) / (np.sin(math.pi * x) * np.sin(math.pi * (x + y)))
    return np.where(zero, at_zero, out * (steps + math.pi * turn))


def _binom_slope(by_top: bool, n: Array, k: Array, out: Array) -> Array:
    """Γ(n + 1) / (Γ(k + 1) Γ(n - k + 1)) is 0 at the poles of its divisors."""
    zero = _is_pole(k + 1) | _is_pole(n - k + 1)
    top, first, second = (np.where(zero, each + 1, 1) for each in (n, k, n - k))
    across = rgamma(first) * _rgamma_slope(second, rgamma(second))
    n, k = np.where(zero, 0, n), np.where(zero, 0, k)
    if by_top:
        at_zero, growth = psi(top) * rgamma(first) * rgamma(second) + across, psi_step(n - k + 1, k)
    else:
        at_zero = _rgamma_slope(first, rgamma(first)) * rgamma(second) - across
        growth = np.where(2 * k < n, psi_step(k + 1, n - 2 * k), -psi_step(n - k + 1, 2 * k - n))
    return np.where(zero, gamma(top) * at_zero, out * growth)


row("poch", _poch_by_start, lambda x, y, out: out * psi(x + y))
row(
    "binom",
    lambda n, k, out: _binom_slope(True, n, k, out),
    lambda n, k, out: _binom_slope(False, n, k, out),
)


def multigammaln(a: Array, d: int) -> Array:
    """The logarithm of the gamma function of dimension `d`."""
    a = inexact(a)
    if d != int(d):
        raise ValueError(f"The dimension d must be a whole number, not {d}.")
    message = f"multigammaln needs a > {(d - 1) / 2}."
    host.alert(a <= (d - 1) / 2, message=message, category=ValueError)
    terms = gammaln(a[..., None] - np.arange(d, dtype=a.dtype) / 2)
    return np.sum(terms, axis=-1) + d * (d - 1) / 4 * math.log(math.pi)
