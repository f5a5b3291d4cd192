"""Logistic functions, entropies, exponentials and logarithms."""

import math

import numpy as np

from duckgrad.core.elementwise import Elementwise, Factors, over, per
from duckgrad.core.values import Array
from duckgrad.kernels.expressions import Expr, apply, constant, where
from duckgrad.primitives.special.rows import row


# Kernels
def _expit(x: Expr) -> Expr:
    small = apply("exp", -abs(x))
    return where(x < 0, small, 1) / (1 + small)


def _logit(x: Expr) -> Expr:
    """log(greater / lesser) of x and 1 - x, by their exact difference near one half."""
    size = apply("log1p", abs(2 * x - 1) / apply("minimum", x, 1 - x))
    lowest = x < float(np.finfo(x.dtype).smallest_normal)  # the ratio overflows
    return where(lowest, apply("log", x), apply("copysign", size, x - 0.5))


def _times_log(x: Expr, y: Expr, logarithm: Expr) -> Expr:
    return where(x.eq(0) & y.eq(y), 0, x * logarithm)


def _entr(x: Expr) -> Expr:
    return where(x < 0, -math.inf, where(x.eq(0), 0, -x * apply("log", x)))


def _rel_entr(x: Expr, y: Expr) -> Expr:
    ratio = x / y
    normal = (ratio > float(np.finfo(x.dtype).smallest_normal)) & (ratio < math.inf)
    far = apply("log", where(normal, ratio, x)) - where(normal, 0, apply("log", y))
    inside = x * where((ratio > 0.5) & (ratio < 2), apply("log1p", (x - y) / y), far)
    outside = where(x.eq(0) & (y >= 0), constant(0, x.dtype), math.inf)
    return where(x.ne(x) | y.ne(y), x + y, where((x > 0) & (y > 0), inside, outside))


def _log_ratio(x: Array, y: Array) -> Array:
    """log(x / y), whose quotient may be out of range, and whose two logarithms may cancel."""
    near = (x < 2 * y) & (y < 2 * x)
    return np.log(np.where(near, x / y, x)) - np.log(np.where(near, 1, y))


# Logistic functions and entropies. By the zero rule, x / y is 0 where x is 0.
expit: Elementwise = row("expit", lambda x, out: out * expit(-x), kernel=_expit)
row("logit", lambda x: per(x * (1 - x)), kernel=_logit)
row(
    "log_expit",
    lambda x: expit(-x),
    kernel=lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))),
)
xlogy = row(
    "xlogy",
    lambda y: np.log(y),
    lambda x, y: Factors(x, y),
    kernel=lambda x, y: _times_log(x, y, np.log(y)),
)
xlog1py = row(
    "xlog1py",
    lambda y: np.log1p(y),
    lambda x, y: Factors(x, 1 + y),
    kernel=lambda x, y: _times_log(x, y, np.log1p(y)),
)
row("entr", lambda x: -np.log(x) - 1, kernel=_entr)
row(
    "rel_entr",
    lambda x, y: _log_ratio(x, y) + 1,
    lambda x, y: Factors(-x, y),
    kernel=_rel_entr,
)
row("kl_div", _log_ratio, lambda x, y: 1 - over(x, y))
row("huber", lambda x, y: np.maximum(abs(y) - x, 0), lambda x, y: np.minimum(np.maximum(y, -x), x))


def _pseudo_huber_by_width(x: Array, y: Array) -> Array:
    length = np.hypot(x, y)
    excess = y * (y / (length + x))  # length - x, which would cancel
    return excess * (excess / length)


row(
    "pseudo_huber",
    _pseudo_huber_by_width,
    lambda x, y: y * (x / np.hypot(x, y)),
)

# Exponentials and logarithms
row("log1p", lambda x: per(1 + x), kernel=np.log1p)
row("expm1", lambda x: np.exp(x), kernel=np.expm1)
row("exp2", lambda out: out * math.log(2), kernel=np.exp2)
row("exp10", lambda out: out * math.log(10))
row("cbrt", lambda out: 1 / (3 * out * out), kernel=np.cbrt)
row("cosm1", lambda x: -np.sin(x))
hyp1f1: Elementwise = row("hyp1f1", None, None, lambda x, y, z: x / y * hyp1f1(x + 1, y + 1, z))


def _exprel_slope(x: Array) -> Array:
    """(exp(x) - 1) / x is ₁F₁(1; 2; x), a form with no singularity at 0."""
    far = np.real(x) < -50  # where exp(x) is lost
    return np.where(far, (1 / x) ** 2, hyp1f1(2, 3, np.where(far, 0, x)) / 2)


exprel = row("exprel", _exprel_slope)
row("boxcox", lambda x, y: x ** (y - 1), lambda x, y: _boxcox_slope(np.log(x), y))
row("boxcox1p", lambda x, y: (1 + x) ** (y - 1), lambda x, y: _boxcox_slope(np.log1p(x), y))


def _boxcox_slope(logarithm: Array, power: Array) -> Array:
    """The slope in the power of log · exprel(power · log), which is -1 / power where log is -∞."""
    ended = np.real(logarithm) == -math.inf
    inner = np.where(ended, 0, logarithm)
    return np.where(ended, 1 / (power * power), inner * inner * _exprel_slope(power * inner))


def _inverse_boxcox_slope(y: Array, power: Array, x: Array) -> Factors:
    """The slope by the power of the `x` whose transform is `y`."""
    logarithm = y / exprel(np.log1p(y * power))
    return Factors(-x * _boxcox_slope(logarithm, power), 1 + y * power)


inv_boxcox = row(
    "inv_boxcox",
    lambda x, y, out: Factors(out, 1 + x * y),
    lambda x, y, out: _inverse_boxcox_slope(x, y, out),
)
row(
    "inv_boxcox1p",
    lambda x, y: Factors(inv_boxcox(x, y), 1 + x * y),
    lambda x, y: _inverse_boxcox_slope(x, y, inv_boxcox(x, y)),
)


# Lambert's function
def _lambertw_slope(x: Array, out: Array) -> Array:
    """W / (x (1 + W)), where W / x is exp(-W), a form with no singularity at 0."""
    near = abs(out) < 1
    share = np.where(near, np.exp(-np.where(near, out, 0)), out) / (1 + out)
    return Factors(share, np.where(near, 1, x))


lambertw = row("_lambertw", _lambertw_slope, 0, 0)
row("wrightomega", lambda out: out / (1 + out))
