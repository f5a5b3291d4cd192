"""The error function and the normal distribution."""

import math

import numpy as np

from duckgrad.core.elementwise import Factors, times
from duckgrad.core.values import Array
from duckgrad.primitives.special.rows import ROOT_2, ROOT_2_PI, row

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _erfcx_slope(x: Array, out: Array) -> Array:
    """2 x erfcx(x) - 2 / √π, whose terms cancel for large x.

    There the ratios of successive derivatives, q(n) = 2 n / (q(n + 1) - 2 x), converge quickly.
    """
    far = np.real(x) > 8
    twice, ratio = 2 * np.where(far, x, 8), 0
    for n in range(14, 0, -1):
        ratio = 2 * n / (ratio - twice)
    return np.where(far, ratio * out, 2 * x * out - _ERF_SLOPE)


def _log_ndtr_slope(x: Array, out: Array) -> Array:
    """The density over the distribution; on the left, in a form where neither underflows."""
    left = np.real(x) < 0
    lower, upper = np.where(left, x, 0), np.where(left, 0, x)
    scaled = 2 / ROOT_2_PI / erfcx(-lower / ROOT_2)
    return np.where(left, scaled, np.exp(-upper * upper / 2 - np.where(left, 0, out)) / ROOT_2_PI)


def _tail_ratio(x: Array) -> Array:
    """The normal distribution's tail beyond `x`, on the side away from 0, over its density."""
    return erfcx(np.where(x < 0, -x, x) / ROOT_2) * (ROOT_2_PI / 2)


erf = row("erf", lambda x: _ERF_SLOPE * np.exp(-x * x))
row("erfc", lambda x: -_ERF_SLOPE * np.exp(-x * x))
row("erfi", lambda x: _ERF_SLOPE * np.exp(x * x))
erfcx = row("erfcx", _erfcx_slope)
row("erfinv", lambda out: np.exp(out * out) / _ERF_SLOPE)
row(
    "erfcinv",
    lambda x, out: Factors(-_tail_ratio(out * ROOT_2) / ROOT_2, np.where(out < 0, 2 - x, x)),
)
row("ndtr", lambda x: np.exp(-x * x / 2) / ROOT_2_PI)
row("log_ndtr", _log_ndtr_slope)
row("ndtri", lambda x, out: Factors(_tail_ratio(out), np.where(out < 0, x, 1 - x)))
row("ndtri_exp", lambda x, out: Factors(_tail_ratio(out), np.where(out < 0, 1, np.expm1(-x))))
row(
    "owens_t",
    lambda h, a: np.exp(-h * h / 2) * erf(times(a, h) / ROOT_2) / (-2 * ROOT_2_PI),
    lambda h, a: Factors(np.exp(-(h * h + times(a, h) ** 2) / 2) / (2 * math.pi), 1 + a * a),
)
