"""The gamma function and its kin."""

import math

import numpy as np

from duckgrad.core.elementwise import Elementwise
from duckgrad.core.values import Array
from duckgrad.primitives.special.rows import horner, row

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


riemann_zeta = row("_riemann_zeta", None)
zeta: Elementwise = row("_zeta", None, lambda x, y: -x * zeta(x + 1, y))
psi = row("psi", lambda x: zeta(2, x))
gamma = row("gamma", lambda x, out: out * psi(x))
gammaln = row("gammaln", lambda x: psi(x))
row("loggamma", lambda x: psi(x))
row("gammasgn", 0)
row("rgamma", _rgamma_slope)
betaln = row("betaln", lambda x, y: -psi_step(x, y), lambda x, y: -psi_step(y, x))
row("beta", lambda x, y, out: -out * psi_step(x, y), lambda x, y, out: -out * psi_step(y, x))
