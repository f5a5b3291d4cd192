"""The incomplete gamma and beta functions, the distributions made of them, and their inverses.

The smaller tail of a distribution is an elementary factor over a continued fraction. Its slope by a
shape is the tail times the slopes of their logarithms, so it is as exact far out as in the middle.
"""

import math
from collections.abc import Sequence

import numpy as np

from duckgrad.core.elementwise import Elementwise, Factors, per, times
from duckgrad.core.primitive import Rule
from duckgrad.core.values import Array
from duckgrad.primitives.special.duals import Number, Terms, continued_fraction, derivatives, log
from duckgrad.primitives.special.elementary import xlog1py, xlogy
from duckgrad.primitives.special.gammas import (
    STIRLING,
    betaln,
    gammaln,
    psi,
    psi_step,
    stirling_rest,
)
from duckgrad.primitives.special.rows import ROOT_2_PI, row


def _log_gamma_density(a: Array, x: Array) -> Array:
    """The logarithm of the gamma density. Near a large mean it is taken about that mean."""
    central = (a > STIRLING) & (x > a / 2) & (x < 2 * a)
    mean = np.where(central, a, STIRLING)
    gap = np.where(central, x - a, 0) / mean
    about = (mean - 1) * np.log1p(gap) - mean * gap - np.log(2 * math.pi * mean) / 2
    return np.where(central, about - stirling_rest(mean), xlogy(a - 1, x) - x - gammaln(a))


def _gamma_density(a: Array, x: Array) -> Array:
    ended = x == math.inf
    return np.where(ended, 0, np.exp(_log_gamma_density(a, np.where(ended, 1, x))))


def _log_power(power: Array, x: Array, y: Array) -> Array:
    """log(x ** power), from whichever is the more exact of `x` and `y` = 1 - x."""
    return np.where(x < 0.5, xlogy(power, x), xlog1py(power, -y))


def _beta_density(a: Array, b: Array, x: Array, y: Array) -> Array:
    """`y` is 1 - x. For large shapes it is a ratio of gamma densities, so no large terms cancel."""
    n, density = a + b, _log_gamma_density
    ratio = density(a, n * x) + density(b, n * y) - density(n, n) + np.log(n)
    plain = _log_power(a - 1, x, y) + _log_power(b - 1, y, x) - betaln(a, b)
    return np.exp(np.where(n > STIRLING, ratio, plain))


def _t_density(df: Array, t: Array) -> Array:
    many = df > 2 * STIRLING
    half = np.where(many, df / 2, STIRLING)
    rest = half * np.log1p(0.5 / half) - 0.5 + stirling_rest(half + 0.5) - stirling_rest(half)
    peak = np.where(many, rest - math.log(ROOT_2_PI), -betaln(df / 2, 0.5) - np.log(df) / 2)
    far = abs(t) > 1e100  # where its square may overflow
    size = np.where(far, 2 * np.log(abs(np.where(far, t, 1))) - np.log(df), np.log1p(t * t / df))
    return np.exp(peak - (df + 1) / 2 * size)


# The gamma distribution
@derivatives
def _lower_gamma(a: Number, x: Number) -> Number:
    """log(P(a, x) Γ(a + 1) exp(x) / x^a), for x < a + 1."""
    rest = continued_fraction(a - x + 1, lambda n, x, gap: (n * x, gap + n), x, a - x + 1)
    return log(1 + x / rest)


@derivatives
def _upper_gamma(a: Number, x: Number) -> Number:
    """log(Q(a, x) Γ(a) exp(x) / x^a), for x ≥ a + 1."""
    gap = x - a + 1
    return -log(continued_fraction(gap, lambda n, a, gap: (n * (a - n), gap + 2 * n), a, gap))


def _gamma_by_shape(a: Array, x: Array) -> Array:
    """The slope of `gammainc` by `a`."""
    ended = (x == 0) | (x == math.inf)
    left = x < a + 1
    x = np.where(ended, math.nan, x)  # which costs nothing to compute with
    low, high = np.where(left, x, math.nan), np.where(left, math.nan, x)
    lower = gammainc(a, low) * (np.log(low) - psi(a + 1) + _lower_gamma(0)(a, low))
    upper = gammaincc(a, high) * (psi(a) - np.log(high) - _upper_gamma(0)(a, high))
    return np.where(ended, 0, np.where(left, lower, upper))


def _distribution(names: str, density: Rule, *by_shapes: Rule) -> list[Elementwise]:
    """Declare a distribution function, its complement, and the inverse of each; "-" skips one.

    `density` and `by_shapes` are its slopes. All take the shapes and then the point.
    """

    def negated(slope: Rule) -> Rule:
        return lambda *args: -slope(*args)

    def inverted(by_shape: Rule) -> Rule:
        return lambda *args, out: Factors(-by_shape(*args[:-1], out), density(*args[:-1], out))

    moved = list(map(inverted, by_shapes))
    partials: list[Sequence[Rule]] = [
        (*by_shapes, density),
        list(map(negated, (*by_shapes, density))),
        (*moved, lambda *args, out: per(density(*args[:-1], out))),
        (*moved, lambda *args, out: per(-density(*args[:-1], out))),
    ]
    return [row(name, *each) for name, each in zip(names.split(), partials) if name != "-"]


gammainc, gammaincc, *_ = _distribution(
    "gammainc gammaincc gammaincinv gammainccinv", _gamma_density, _gamma_by_shape
)
_distribution(
    "chdtr chdtrc - chdtri",
    lambda df, x: _gamma_density(df / 2, x / 2) / 2,
    lambda df, x: _gamma_by_shape(df / 2, x / 2) / 2,
)
_distribution(
    "gdtr gdtrc",
    lambda rate, a, x: rate * _gamma_density(a, rate * x),
    lambda rate, a, x: times(x, _gamma_density(a, rate * x)),
    lambda rate, a, x: _gamma_by_shape(a, rate * x),
)
row(
    "gdtrix",
    lambda x, out: Factors(-out, x),
    lambda rate, a, p, out: Factors(
        -_gamma_by_shape(a, rate * out), rate * _gamma_density(a, rate * out)
    ),
    lambda rate, a, p, out: per(rate * _gamma_density(a, rate * out)),
)
row("pdtr", 0, lambda k, mean: -_gamma_density(np.floor(k) + 1, mean))
row("pdtrc", 0, lambda k, mean: _gamma_density(np.floor(k) + 1, mean))


# The beta distribution. Throughout, y is 1 - x, given apart because either may be tiny.
@derivatives
def _beta_fraction(a: Number, b: Number, x: Number, y: Number) -> Number:
    """log(x^a y^b / (a B(a, b) I(a, b, x))), for x < (a + 1) / (a + b + 2)."""

    def terms(n: int, a: Number, b: Number, x: Number, y: Number, gap: Number) -> Terms:
        share = x / (a + (2 * n - 1))
        step = n * (b - n) * share
        above = step * share * (a + b + (n - 1))
        below = n + step + (a + n) / (a + (2 * n + 1)) * (gap + n * (1 + y))
        return (above if n == 1 else above * (a + (n - 1))), below

    gap = a * y - b * x + 1
    return log(continued_fraction(gap / (a + 1), terms, a, b, x, y, gap))


def _is_left(a: Array, b: Array, x: Array, y: Array) -> Array:
    return x * (b + 1) < y * (a + 1)


def _log_tail_slope(k: int, a: Array, b: Array, x: Array, y: Array) -> Array:
    """The slope of log I(a, b, x) by shape `k`, on the left."""
    if k:
        return _log_power(1, y, x) + psi_step(b, a) - _beta_fraction(1)(a, b, x, y)
    steps = np.where(b < 0.5, psi_step(a + 1, b) - 1 / (a + b), psi_step(a + 1, b - 1))
    return _log_power(1, x, y) + steps - _beta_fraction(0)(a, b, x, y)


def _beta_by_shape(k: int, a: Array, b: Array, x: Array, y: Array) -> Array:
    """The slope of `betainc` by shape `k`."""

    def side(k: int, a: Array, b: Array, x: Array, y: Array, is_used: Array) -> Array:
        x = np.where(is_used, x, math.nan)
        near = x > 0.9
        lower = betainc(a, b, np.where(near, math.nan, x))
        tail = np.where(near, betaincc(b, a, np.where(near, y, math.nan)), lower)
        return tail * _log_tail_slope(k, a, b, x, y)

    left = _is_left(a, b, x, y)
    found = np.where(left, side(k, a, b, x, y, left), -side(1 - k, b, a, y, x, ~left))
    return np.where((x == 0) | (y == 0), 0, found)


betainc, betaincc, *_ = _distribution(
    "betainc betaincc betaincinv betainccinv",
    lambda a, b, x: _beta_density(a, b, x, 1 - x),
    lambda a, b, x: _beta_by_shape(0, a, b, x, 1 - x),
    lambda a, b, x: _beta_by_shape(1, a, b, x, 1 - x),
)


def _as_beta(m: Array, n: Array, f: Array) -> tuple[Array, Array, Array, Array]:
    """The shapes, x and y of the beta variable that a variable of the F distribution amounts to."""
    ended = f == math.inf
    odds = np.where(ended, 1, f) * (m / n)
    return m / 2, n / 2, np.where(ended, 1, odds / (1 + odds)), np.where(ended, 0, 1 / (1 + odds))


def _f_density(m: Array, n: Array, f: Array) -> Array:
    a, b, x, y = _as_beta(m, n, f)
    return times(_beta_density(a, b, x, y), y) * y * (m / n)


def _f_by_freedom(k: int, m: Array, n: Array, f: Array) -> Array:
    a, b, x, y = _as_beta(m, n, f)
    moved = times(x * y, _beta_density(a, b, x, y))
    return _beta_by_shape(k, a, b, x, y) / 2 + moved / (-n if k else m)


_distribution(
    "fdtr fdtrc fdtri",
    _f_density,
    lambda m, n, f: _f_by_freedom(0, m, n, f),
    lambda m, n, f: _f_by_freedom(1, m, n, f),
)


def _t_by_freedom(df: Array, t: Array) -> Array:
    """The middle of the t distribution is I(½, df / 2, x), and its tails are I(df / 2, ½, y)."""
    half, a, x, y = _as_beta(np.ones_like(df), df, t * t)
    left = _is_left(half, a, x, y)
    moved = t * _t_density(df, t)
    inner, outer = np.where(left, x, math.nan), np.where(left, math.nan, y)
    middle = moved * np.exp(-_beta_fraction()(half, a, inner, y))
    middle = middle * _log_tail_slope(1, half, a, inner, y)
    far = abs(t) > 1e100  # where y may underflow
    size = np.log(df) - 2 * np.log(abs(np.where(far, t, 1))) + psi_step(a + 1, -half)
    growth = np.where(far, size, _log_tail_slope(0, a, half, outer, x))
    tails = -np.sign(t) * stdtr(df, -abs(t)) * growth
    return np.where(np.isinf(t) | np.isinf(df), 0, (np.where(left, middle, tails) - moved / df) / 2)


stdtr, _ = _distribution("stdtr - stdtrit", _t_density, _t_by_freedom)
