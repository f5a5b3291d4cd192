"""Formulas for the distributions whose own are compiled, use masks, or single out a parameter.

A branch for one value, such as a skew of 0, has the right result there and the wrong slope.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import stats

from duckgrad.core.elementwise import Elementwise, times
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.scipy_rules import ufuncs as special
from duckgrad.scipy_rules.stats.private import private
from duckgrad.scipy_rules.stats.standard import (
    Distribution,
    Function,
    own,
    slope,
    standard,
    with_slopes,
)
from duckgrad.scipy_rules.table import replaces
from duckgrad.twins.calls import rule_for

_LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


def _method(*paths: str) -> Callable[[Function], Function]:
    """Register a method in the place of SciPy's."""
    return replaces(*private(*paths))


def _formula(path: str, function: Function) -> None:
    """Register a function of the point and the shape parameters in the place of a method."""
    _method(path)(lambda _, *operands: function(*operands))


def _value_from_scipy(path: str, *slopes: Function | None) -> Elementwise:
    """Register a method that keeps SciPy's value, with these slopes; see `with_slopes`."""
    name, method = path.split("._")
    primitive = with_slopes(f"{name}.{method}", getattr(getattr(stats, name), method), slopes)
    _formula(path, primitive)
    return primitive


def _by_logarithm(dist: Distribution, method: str, position: int) -> Function:
    """Return the slope of a density, which is itself times the slope of its logarithm."""
    logarithm = partial(own, dist, method)
    return lambda *known: times(known[-1], slope(logarithm, position, *known[:-1]))


def _density(dist: Distribution, sign: int = 1) -> Function:
    """Return the slope of `cdf` by the point, or with a `sign` of -1 that of `sf`."""
    return lambda *known: sign * standard(dist, "_pdf", *known[:-1])


# What any distribution inherits
def _log_of(method: str, complement: str, dist: Distribution, *operands: Array) -> Array:
    p, rest = own(dist, method, *operands), own(dist, complement, *operands)
    with np.errstate(all="ignore"):
        return np.where(p < 0.5, np.log(p), np.log1p(-rest))


# These serve plain operands too: SciPy's own search for the median cannot follow a user's state.
rule_for(*private("rv_continuous._logcdf", "nbinom._logcdf"))(
    lambda _, args, kwargs: (_log_of, "_cdf", "_sf", *args)
)
rule_for(*private("rv_continuous._logsf"))(lambda _, args, kwargs: (_log_of, "_sf", "_cdf", *args))


@_method("rv_discrete._cdf")
def _summed(dist: Distribution, x: Array, *shapes: Array) -> Array:
    """Sum the probabilities up to each point, over one range that serves them all."""
    if not x.size:
        return np.zeros(x.shape)
    first, last = own(dist, "_get_support", *shapes)
    is_bounded = type(x) is Tensor and type(last) is not Tensor and np.all(np.less(last, 10_000))
    steps = np.arange(int(np.min(first)), int(np.max(last if is_bounded else x)) + 1)[:, None]
    terms = standard(dist, "_pmf", steps, *shapes)
    return np.sum(np.where((steps >= first) & (steps <= x), terms, 0), axis=0)


# Counts. The slopes by the probability or the mean are differences, so they hold at its limits.
def _binomial_slope(k: Array, n: Array, p: Array, _: Array) -> Array:
    fewer = np.maximum(n - 1, 0)
    return n * (_binomial(k - 1, fewer, p) - _binomial(k, fewer, p))


_binomial: Elementwise = _value_from_scipy("binom._pmf", None, None, _binomial_slope)
_poisson: Elementwise = _value_from_scipy(
    "poisson._pmf", None, lambda k, mu, out: _poisson(k - 1, mu) - out
)
_value_from_scipy("nbinom._pmf", *(_by_logarithm(stats.nbinom, "_logpmf", k) for k in range(3)))
_skellam: Elementwise = _value_from_scipy(
    "skellam._pmf",
    None,
    lambda k, mu1, mu2, out: _skellam(k - 1, mu1, mu2) - out,
    lambda k, mu1, mu2, out: _skellam(k + 1, mu1, mu2) - out,
)
_value_from_scipy(
    "skellam._cdf",
    None,
    lambda k, mu1, mu2, _: -_skellam(np.floor(k), mu1, mu2),
    lambda k, mu1, mu2, _: _skellam(np.floor(k) + 1, mu1, mu2),
)
_formula("binom._cdf", lambda k, n, p: special.betaincc(np.floor(k) + 1, n - np.floor(k), p))
_formula("binom._sf", lambda k, n, p: special.betainc(np.floor(k) + 1, n - np.floor(k), p))
_formula("nbinom._cdf", lambda k, n, p: special.betainc(n, np.floor(k) + 1, p))
_formula("nbinom._sf", lambda k, n, p: special.betaincc(n, np.floor(k) + 1, p))
_formula("poisson._cdf", lambda k, mu: special.gammaincc(np.floor(k) + 1, mu))
_formula("poisson._sf", lambda k, mu: special.gammainc(np.floor(k) + 1, mu))

# The beta distribution and its kin
_value_from_scipy("beta._pdf", *(_by_logarithm(stats.beta, "_logpdf", k) for k in range(3)))
_formula("powerlaw._sf", lambda x, a: -np.expm1(a * np.log(x)))
_formula("f._cdf", lambda x, m, n: special.betainc(m / 2, n / 2, m * x / (n + m * x)))
_formula("f._sf", lambda x, m, n: special.betainc(n / 2, m / 2, n / (n + m * x)))

#: log(Γ(a + ½) / Γ(a))
_log_half_step = with_slopes(
    "t.logpdf",
    lambda a: np.log(special.poch(a, 0.5)),
    [lambda a, _: -slope(lambda a: special.betaln(a, 0.5), 0, a)],
)


@_method("t._logpdf")
def _t_logpdf(_: Distribution, x: Array, df: Array) -> Array:
    peak = _log_half_step(df / 2) - np.log(math.pi * df) / 2
    found = peak - (df + 1) / 2 * np.log1p(x * x / df)
    return np.where(df == np.inf, _normal_logpdf(x), found)


# SciPy writes these with |x|, which has no slope at 0.
def _mirrored(name: str, tails: Function) -> None:
    """Register `cdf` and `sf` of a symmetric distribution, whose `tails` lie beyond ±x."""
    for method, sign in (("_cdf", 1), ("_sf", -1)):
        _value_from_scipy(
            f"{name}.{method}",
            _density(getattr(stats, name), sign),
            lambda x, c, _, sign=sign: times(-sign / 2 * np.sign(x), slope(tails, 1, abs(x), c)),
        )


_mirrored("gennorm", lambda x, beta: special.gammaincc(1 / beta, x**beta))
_mirrored("dgamma", lambda x, a: special.gammaincc(a, x))
_mirrored("dweibull", lambda x, c: np.exp(-(x**c)))
_formula(
    "genlogistic._logpdf", lambda x, c: np.log(c) + c * special.log_expit(x) + special.log_expit(-x)
)
_formula("cauchy._logpdf", lambda x: -math.log(math.pi) - 2 * np.log(np.hypot(1, x)))
_formula("logistic._logpdf", lambda x: special.log_expit(x) + special.log_expit(-x))


# The noncentral χ², whose slopes come from the density with two more degrees of freedom
def _noncentral_ratio(x: Array, df: Array, nc: Array, logpdf: Array) -> Array:
    return np.exp(_noncentral(x, df + 2, nc) - logpdf)


_noncentral: Elementwise = _value_from_scipy(
    "ncx2._logpdf",
    lambda x, df, nc, out: (df - 2 - x + nc * _noncentral_ratio(x, df, nc, out)) / (2 * x),
    None,
    lambda *known: (_noncentral_ratio(*known) - 1) / 2,
)
_formula("ncx2._pdf", lambda *operands: np.exp(_noncentral(*operands)))
_noncentral_cdf, _ = (
    _value_from_scipy(
        f"ncx2.{method}",
        _density(stats.ncx2, sign),
        None,
        lambda x, df, nc, _, sign=sign: -sign * np.exp(_noncentral(x, df + 2, nc)),
    )
    for method, sign in (("_cdf", 1), ("_sf", -1))
)
_formula("rice._cdf", lambda x, b: _noncentral_cdf(x * x, np.float64(2), b * b))


# The normal distribution's kin
def _normal_logpdf(x: Array) -> Array:
    return -x * x / 2 - _LOG_ROOT_2_PI


_formula("skewnorm._pdf", lambda x, a: 2 * np.exp(_normal_logpdf(x)) * special.ndtr(a * x))
_formula("skewnorm._logpdf", lambda x, a: math.log(2) + _normal_logpdf(x) + special.log_ndtr(a * x))
_value_from_scipy(
    "skewnorm._cdf",
    _density(stats.skewnorm),
    lambda x, a, _: -np.exp(-x * x * (1 + a * a) / 2) / (math.pi * (1 + a * a)),
)


def _log_mass(a: Array, b: Array) -> Array:
    """The logarithm of the normal probability between `a` and `b`, taken from the nearer tail."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    upper = special.log_ndtr(high)
    tail = upper + np.log(-np.expm1(special.log_ndtr(low) - upper))
    return np.where(high <= 0, tail, np.log1p(-special.ndtr(low) - special.ndtr(-high)))


def _truncated_logcdf(x: Array, a: Array, b: Array) -> Array:
    whole = _log_mass(a, b)
    below = _log_mass(a, x) - whole
    return np.where(below > -0.1, np.log1p(-np.exp(_log_mass(x, b) - whole)), below)


_formula("truncnorm._logpdf", lambda x, a, b: _normal_logpdf(x) - _log_mass(a, b))
_formula("truncnorm._logcdf", _truncated_logcdf)
_formula("truncnorm._logsf", lambda x, a, b: _truncated_logcdf(-x, -b, -a))

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)


def _von_mises_slope(x: Array, kappa: Array, _: Array) -> Array:
    """Integrate the density's slope by `kappa` from 0. Over a whole turn, or a tail, that is 0."""
    x, kappa = x[..., None], kappa[..., None]
    reach = 16 / np.sqrt(np.maximum(kappa, 1))
    angle = x - 2 * math.pi * np.round(x / (2 * math.pi))
    end = np.where(abs(angle) > reach, 0, angle)
    drop, scaled = special.cosm1(end * (_NODES + 1) / 2), special.i0e(kappa)
    terms = (drop + 1 - special.i1e(kappa) / scaled) * np.exp(kappa * drop) / scaled
    return np.sum(end * _WEIGHTS * terms, axis=-1) / (4 * math.pi)


_value_from_scipy("vonmises._cdf", _density(stats.vonmises), _von_mises_slope)


# Those whose `cdf` integrates a compiled density
def _log_bessel(order: Array, x: Array) -> Array:
    return np.log(special.kve(order, x)) - x


@_method("geninvgauss._logpdf")
def _inverse_gaussian_logpdf(_: Distribution, x: Array, p: Array, b: Array) -> Array:
    found = (p - 1) * np.log(x) - b * (x + 1 / x) / 2 - math.log(2) - _log_bessel(p, b)
    return np.where(x > 0, found, -np.inf)


def _hyperbolic_logpdf(x: Array, p: Array, a: Array, b: Array) -> Array:
    root, radius = np.sqrt((a + b) * (a - b)), np.hypot(1, x)
    peak = p * np.log(root) - _log_bessel(p, root) - _LOG_ROOT_2_PI
    return peak + (p - 0.5) * np.log(radius / a) + _log_bessel(p - 0.5, a * radius) + b * x


_formula("genhyperbolic._logpdf", _hyperbolic_logpdf)
_formula("genhyperbolic._pdf", lambda *operands: np.exp(_hyperbolic_logpdf(*operands)))
_value_from_scipy("genhyperbolic._cdf", _density(stats.genhyperbolic), None, None, None)
_value_from_scipy("genhyperbolic._sf", _density(stats.genhyperbolic, -1), None, None, None)
_value_from_scipy("geninvgauss._cdf", _density(stats.geninvgauss), None, None)
_value_from_scipy("studentized_range._pdf", None, None, None)
_value_from_scipy("studentized_range._cdf", _density(stats.studentized_range), None, None)


# Extreme values
def _log1p_over(x: Array, c: Array) -> Array:
    """log(1 + c x) / c, which is smooth at c = 0."""
    u = times(c, x)
    near = abs(u) < 0.03
    small, series = np.where(near, u, 0), 0
    for k in range(14, 0, -1):
        series = 1 / k - small * series
    return np.where(near, x * series, np.log1p(u) / c)


@_method("genextreme._logpdf")
def _extreme_logpdf(_: Distribution, x: Array, c: Array) -> Array:
    y = _log1p_over(x, -c)
    at_end = np.where((c == 1) & (x == 1), 0, -np.inf)
    return np.where(np.isinf(y), at_end, (c - 1) * y - np.exp(-y))


_formula("genextreme._logcdf", lambda x, c: -np.exp(-_log1p_over(x, -c)))
_formula("genpareto._logpdf", lambda x, c: -times(c + 1, _log1p_over(x, c)))
_formula("genpareto._logsf", lambda x, c: -_log1p_over(x, c))
_formula("genpareto._sf", lambda x, c: np.exp(-_log1p_over(x, c)))
_formula("genpareto._cdf", lambda x, c: -np.expm1(-_log1p_over(x, c)))
