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
from duckgrad.primitives.special.duals import (
    Number,
    Terms,
    continued_fraction,
    derivatives,
    log,
    piecewise,
    value_of,
)
from duckgrad.primitives.special.elementary import xlog1py, xlogy
from duckgrad.primitives.special.gammas import (
    STIRLING,
    betaln,
    gammaln,
    psi,
    psi_step,
    stirling_rest,
)
from duckgrad.primitives.special.rows import ROOT_2_PI, row, whole


def _log_gamma_density(a: Array, x: Array) -> Array:
    """The logarithm of the gamma density. Near a large mean it is taken about that mean."""
    central = (a > STIRLING) & (x > a / 2) & (x < 2 * a)
    mean = np.where(central, a, STIRLING)
    gap = np.where(central, x - a, 0) / mean
    about = (mean - 1) * np.log1p(gap) - mean * gap - np.log(2 * math.pi * mean) / 2
    return np.where(central, about - stirling_rest(mean), xlogy(a - 1, x) - x - gammaln(a))


def _gamma_density(a: Array, x: Array) -> Array:
    ended = (a == math.inf) | (x == math.inf)
    inside = _log_gamma_density(np.where(ended, 1, a), np.where(ended, 1, x))
    return np.where(ended, 0, np.exp(inside))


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
    df = np.where(df == math.inf, 1e30, df)  # which is as normal as rounding can tell
    many = df > 2 * STIRLING
    half = np.where(many, df / 2, STIRLING)
    rest = half * np.log1p(0.5 / half) - 0.5 + stirling_rest(half + 0.5) - stirling_rest(half)
    peak = np.where(many, rest - math.log(ROOT_2_PI), -betaln(df / 2, 0.5) - np.log(df) / 2)
    far = abs(t) > 1e100  # where its square may overflow
    size = np.where(far, 2 * np.log(abs(np.where(far, t, 1))) - np.log(df), np.log1p(t * t / df))
    return np.exp(peak - (df + 1) / 2 * size)


# The gamma distribution
def _lower_gamma(a: Number, x: Number) -> Number:
    gap = a - x + 1
    return log(1 + x / continued_fraction(gap, lambda n, x, gap: (n * x, gap + n), x, gap))


def _upper_gamma(a: Number, x: Number) -> Number:
    gap = x - a + 1
    return -log(continued_fraction(gap, lambda n, a, gap: (n * (a - n), gap + 2 * n), a, gap))


@derivatives
def _gamma_fraction(a: Number, x: Number, left: Number) -> Number:
    """log(P Γ(a + 1) exp(x) / x^a) on the `left`, and else log(Q Γ(a) exp(x) / x^a)."""
    return piecewise(value_of(left) != 0, _lower_gamma, _upper_gamma, a, x)


def _gamma_by_shape(a: Array, x: Array) -> Array:
    """The slope of `gammainc` by `a`."""
    ended, outside = (x == 0) | (x == math.inf), (x < 0) | (a < 0)
    a, x = np.where(outside, 1, a), np.where(ended | outside, 1, x)
    left = x < a + 1
    growth = np.log(x) - psi(np.where(left, a + 1, a)) + _gamma_fraction(0)(a, x, left)
    found = np.where(left, gammainc(a, x), -gammaincc(a, x)) * growth
    return np.where(outside, math.nan, np.where(ended, 0, found))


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


def _log_tail_slopes(a: Array, b: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """The slopes of log I(a, b, x) by `a` and `b`, on the left."""
    small = b < 0.5  # so b - 1 would lose its digits
    steps = psi_step(a + 1, np.where(small, b, b - 1)) - np.where(small, 1 / (a + b), 0)
    by_a = _log_power(1, x, y) + steps - _beta_fraction(0)(a, b, x, y)
    return by_a, _log_power(1, y, x) + psi_step(b, a) - _beta_fraction(1)(a, b, x, y)


def _beta_by_shape(k: int, a: Array, b: Array, x: Array, y: Array) -> Array:
    """The slope of `betainc` by shape `k`. On the right, I(a, b, x) is 1 - I(b, a, y)."""
    ended, outside = (x == 0) | (y == 0), (x < 0) | (y < 0) | (a < 0) | (b < 0)
    a, b = (np.where(outside, 1, each) for each in (a, b))
    x, y = (np.where(ended | outside, 0.5, each) for each in (x, y))
    left = _is_left(a, b, x, y)
    a, b, x, y = (np.where(left, *pair) for pair in ((a, b), (b, a), (x, y), (y, x)))
    near = x > 0.9
    lower = betainc(a, b, np.where(near, 0, x))
    tail = np.where(near, betaincc(b, a, np.where(near, y, 0)), lower)
    slopes = _log_tail_slopes(a, b, x, y)
    found = tail * np.where(left, slopes[k], -slopes[1 - k])
    return np.where(outside, math.nan, np.where(ended, 0, found))


betainc, betaincc = _distribution(
    "betainc betaincc",
    lambda a, b, x: _beta_density(a, b, x, 1 - x),
    lambda a, b, x: _beta_by_shape(0, a, b, x, 1 - x),
    lambda a, b, x: _beta_by_shape(1, a, b, x, 1 - x),
)


def _beta_inverse(name: str, sign: int, mirror: Rule) -> Elementwise:
    """Declare an inverse. Where its result nears 1, ``mirror(b, a, p)`` has the digits of y."""

    def partial(k: int) -> Rule:
        def slope(a: Array, b: Array, p: Array, out: Array) -> Factors:
            near = out > 0.9
            y = np.where(near, mirror(b, a, np.where(near, p, 0.5)), 1 - out)
            density = _beta_density(a, b, out, y)
            return (
                per(sign * density)
                if k == 2
                else Factors(-_beta_by_shape(k, a, b, out, y), density)
            )

        return slope

    return row(name, *map(partial, range(3)))


betaincinv: Elementwise = _beta_inverse("betaincinv", 1, lambda *args: betainccinv(*args))
betainccinv: Elementwise = _beta_inverse("betainccinv", -1, betaincinv)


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
    ended, far = np.isinf(t) | np.isinf(df), abs(t) > 1e100  # where y may underflow
    df, t = np.where(df > 0, np.where(ended, 1, df), math.nan), np.where(ended, 1, t)
    half, a, x, y = _as_beta(np.ones_like(df), df, np.where(far, 1e100, t) ** 2)
    left = _is_left(half, a, x, y)
    swapped = [np.where(left, *pair) for pair in ((half, a), (a, half), (x, y), (y, x))]
    by_first, by_second = _log_tail_slopes(*swapped)
    moved = t * _t_density(df, t)
    middle = moved * np.exp(-_beta_fraction()(*swapped)) * by_second
    beyond = 2 * np.log(np.where(far, abs(t) / 1e100, 1))
    tails = -np.sign(t) * stdtr(df, -abs(t)) * (by_first - beyond)
    return np.where(ended, 0, (np.where(left, middle, tails) - moved / df) / 2)


stdtr = _distribution("stdtr - stdtrit", _t_density, _t_by_freedom)[0]


# Counts, by the chance of a success
def _binomial_slope(k: Array, n: Array, p: Array) -> Array:
    k, n = np.floor(k), whole(n, p)
    return np.where(k == n, 0, _beta_density(k + 1, np.where(k == n, 1, n - k), p, 1 - p))


def _negative_binomial_slope(k: Array, n: Array, p: Array) -> Array:
    return _beta_density(whole(n, p), whole(k, p) + 1, p, 1 - p)


row("bdtr", 0, 0, lambda k, n, p: -_binomial_slope(k, n, p))
row("bdtrc", 0, 0, _binomial_slope)
row("nbdtr", 0, 0, _negative_binomial_slope)
row("nbdtrc", 0, 0, lambda k, n, p: -_negative_binomial_slope(k, n, p))
