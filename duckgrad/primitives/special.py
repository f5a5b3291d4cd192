"""SciPy's special functions: a row gives the partial derivatives and, if it fuses, a kernel.

SciPy computes the values, and is imported when the first one is needed.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np

from duckgrad import locks
from duckgrad.core import devices
from duckgrad.core.elementwise import Elementwise, Factors, Partial, over, per, positions
from duckgrad.core.primitive import Rule
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import libraries
from duckgrad.dtypes import FLOAT64
from duckgrad.errors import UnsupportedError
from duckgrad.kernels.expressions import Expr, apply, constant, where

_ROOT_2, _ROOT_2_PI, _ERF_SLOPE = math.sqrt(2), math.sqrt(2 * math.pi), 2 / math.sqrt(math.pi)


@cache
def scipy_ufunc(name: str) -> Any:
    try:
        with locks.loading:
            import scipy.special  # noqa: F401
    except ImportError as error:
        raise ImportError(f"duckgrad.special.{name} needs SciPy: pip install scipy") from error
    return libraries.scipy_ufunc(name)


def _widened(args: Sequence[Array]) -> list[Array] | None:
    """Return the operands in double precision, unless they are so or their device has none."""
    devices_ = (arg.device for arg in args if type(arg) is Tensor)
    if args[-1].dtype.char in "dD" or any(devices.default_float(d) != FLOAT64 for d in devices_):
        return None
    return [
        x.astype(np.promote_types(x.dtype, FLOAT64)) if x.dtype.kind in "fc" else x for x in args
    ]


def row(name: str, *partials: Partial | None, kernel: Rule | None = None) -> Elementwise:
    """Declare a ufunc of SciPy's. A partial is None for a parameter that has no formula."""

    def refuse() -> NoReturn:
        raise UnsupportedError(
            f"special.{name.lstrip('_')} has no derivative in its order or shape parameter. "
            "Pass that through duckgrad.stop_gradient, or supply one with duckgrad.custom_jvp."
        )

    def in_double(partial: Partial | None) -> Partial:
        """Compute a slope in double precision, as SciPy does the value, since terms may cancel."""
        if kernel is not None or not callable(partial):
            return refuse if partial is None else partial
        named = positions(partial)

        def slope(*known: Array) -> Array:
            if (wide := _widened(known[:-1])) is not None:
                known = (*wide, primitive(*wide) if -1 in named else None)
            return partial(*[known[k] for k in named])

        slope.reads = (*range(len(partials)), -1 if -1 in named else 0)  # type: ignore[attr-defined]
        return slope

    libraries.SCIPY_UFUNCS[name] = primitive = Elementwise(
        f"special.{name}",
        lambda *args: scipy_ufunc(name)(*args),
        lambda dtypes: scipy_ufunc(name).resolve_dtypes((*dtypes, None)),
        list(map(in_double, partials)),
        kernel,
    )
    return primitive


def _horner(coefficients: Sequence[float], x: Array) -> Array:
    """The polynomial whose coefficients begin with the constant term."""
    total: Array = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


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
row("exp1", lambda x: -np.exp(-x) / x)
row("expi", lambda x: np.exp(x) / x)
hyp1f1: Elementwise = row("hyp1f1", None, None, lambda x, y, z: x / y * hyp1f1(x + 1, y + 1, z))


def _exprel_slope(x: Array) -> Array:
    """(exp(x) - 1) / x is ₁F₁(1; 2; x), a form with no singularity at 0."""
    far = np.real(x) < -50  # where exp(x) is lost
    return np.where(far, (1 / x) ** 2, hyp1f1(2, 3, np.where(far, 0, x)) / 2)


row("exprel", _exprel_slope)
row("boxcox", lambda x, y: x ** (y - 1), lambda x, y: _boxcox_slope(np.log(x), y))
row("boxcox1p", lambda x, y: (1 + x) ** (y - 1), lambda x, y: _boxcox_slope(np.log1p(x), y))


def _boxcox_slope(logarithm: Array, power: Array) -> Array:
    """The slope in the power of log · exprel(power · log), which is -1 / power where log is -∞."""
    ended = np.real(logarithm) == -math.inf
    inner = np.where(ended, 0, logarithm)
    return np.where(ended, 1 / (power * power), inner * inner * _exprel_slope(power * inner))


# The error function and the normal distribution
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
    scaled = 2 / _ROOT_2_PI / erfcx(-lower / _ROOT_2)
    return np.where(left, scaled, np.exp(-upper * upper / 2 - np.where(left, 0, out)) / _ROOT_2_PI)


def _tail_ratio(x: Array) -> Array:
    """The normal distribution's tail beyond `x`, on the side away from 0, over its density."""
    return erfcx(np.where(x < 0, -x, x) / _ROOT_2) * (_ROOT_2_PI / 2)


row("erf", lambda x: _ERF_SLOPE * np.exp(-x * x))
row("erfc", lambda x: -_ERF_SLOPE * np.exp(-x * x))
row("erfi", lambda x: _ERF_SLOPE * np.exp(x * x))
erfcx = row("erfcx", _erfcx_slope)
row("erfinv", lambda out: np.exp(out * out) / _ERF_SLOPE)
row(
    "erfcinv",
    lambda x, out: Factors(-_tail_ratio(out * _ROOT_2) / _ROOT_2, np.where(out < 0, 2 - x, x)),
)
row("ndtr", lambda x: np.exp(-x * x / 2) / _ROOT_2_PI)
row("log_ndtr", _log_ndtr_slope)
row("ndtri", lambda x, out: Factors(_tail_ratio(out), np.where(out < 0, x, 1 - x)))
row("ndtri_exp", lambda x, out: Factors(_tail_ratio(out), np.where(out < 0, 1, np.expm1(-x))))


# The gamma function and its kin
#: B(2k) / 2k, for the series ψ(z) = log z - 1 / 2z - Σ B(2k) / (2k z^2k).
_PSI_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)


def _psi_step(x: Array, step: Array) -> Array:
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
_STIRLING = 20


def _stirling_rest(a: Array) -> Array:
    """log Γ(a) - ((a - ½) log a - a + log √2π), for a large `a`."""
    return _horner((1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188), 1 / (a * a)) / a


def _log_gamma_density(a: Array, x: Array) -> Array:
    """The logarithm of the gamma density. Near a large mean it is taken about that mean."""
    central = (a > _STIRLING) & (x > a / 2) & (x < 2 * a)
    mean = np.where(central, a, _STIRLING)
    gap = np.where(central, x - a, 0) / mean
    about = (mean - 1) * np.log1p(gap) - mean * gap - np.log(2 * math.pi * mean) / 2
    return np.where(central, about - _stirling_rest(mean), xlogy(a - 1, x) - x - gammaln(a))


def _gamma_density(a: Array, x: Array) -> Array:
    return np.exp(_log_gamma_density(a, x))


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    """For large shapes it is a ratio of gamma densities, in which no large terms cancel."""
    n, density = a + b, _log_gamma_density
    ratio = density(a, n * x) + density(b, n * (1 - x)) - density(n, n) + np.log(n)
    plain = xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)
    return np.exp(np.where(n > _STIRLING, ratio, plain))


def _t_density(df: Array, t: Array) -> Array:
    many = df > 2 * _STIRLING
    half = np.where(many, df / 2, _STIRLING)
    rest = half * np.log1p(0.5 / half) - 0.5 + _stirling_rest(half + 0.5) - _stirling_rest(half)
    peak = np.where(many, rest - math.log(_ROOT_2_PI), -betaln(df / 2, 0.5) - np.log(df) / 2)
    far = abs(t) > 1e100  # where its square may overflow
    size = np.where(far, 2 * np.log(abs(np.where(far, t, 1))) - np.log(df), np.log1p(t * t / df))
    return np.exp(peak - (df + 1) / 2 * size)


riemann_zeta = row("_riemann_zeta", None)
zeta: Elementwise = row("_zeta", None, lambda x, y: -x * zeta(x + 1, y))
psi = row("psi", lambda x: zeta(2, x))
gamma = row("gamma", lambda x, out: out * psi(x))
gammaln = row("gammaln", lambda x: psi(x))
row("loggamma", lambda x: psi(x))
row("gammasgn", 0)
row("rgamma", _rgamma_slope)
betaln = row("betaln", lambda x, y: -_psi_step(x, y), lambda x, y: -_psi_step(y, x))
row("beta", lambda x, y, out: -out * _psi_step(x, y), lambda x, y, out: -out * _psi_step(y, x))
row("gammainc", None, lambda x, y: _gamma_density(x, y))
row("gammaincc", None, lambda x, y: -_gamma_density(x, y))
row("chdtr", None, lambda x, y: _gamma_density(x / 2, y / 2) / 2)
row("chdtrc", None, lambda x, y: -_gamma_density(x / 2, y / 2) / 2)
row("betainc", None, None, lambda x, y, z: _beta_density(x, y, z))
row("betaincc", None, None, lambda x, y, z: -_beta_density(x, y, z))
row("stdtr", None, lambda x, y: _t_density(x, y))


# Bessel functions. Slopes come from the neighbouring orders, a form with no division by x.
def _scaled_slope(order: Array, x: Array, near: Array, *, grows: bool) -> Array:
    """The slope of exp(-|x|) I(x) or of exp(x) K(x). Far out the terms of `near` cancel.

    There both are Σ a(k) |x|^-(k + ½), with a(k + 1) = ±a(k) (4 order² - (2k + 1)²) / (8 (k + 1)).
    """
    if x.dtype.kind == "c":
        return near
    start = 50 + order * order
    far = (abs(x) if grows else x) > start
    inverse = 1 / abs(np.where(far, x, start))
    term, series = inverse * np.sqrt(inverse) * (1 / _ROOT_2_PI if grows else _ROOT_2_PI / 2), 0
    for k in range(16):
        series = series - (k + 0.5) * term
        term = (
            term
            * inverse
            * ((4 * order * order - (2 * k + 1) ** 2) / ((k + 1) * (-8 if grows else 8)))
        )
    return np.where(far, np.where((x < 0) & (order % 2 == 0), -series, series), near)


def _real_sign(x: Array) -> Array:
    if x.dtype.kind == "c":
        raise UnsupportedError("special.ive has no derivative for a complex argument; use iv.")
    return np.sign(x)


jv: Elementwise = row("jv", None, lambda x, y: (jv(x - 1, y) - jv(x + 1, y)) / 2)
yv: Elementwise = row("yv", None, lambda x, y: (yv(x - 1, y) - yv(x + 1, y)) / 2)
iv: Elementwise = row("iv", None, lambda x, y: (iv(x - 1, y) + iv(x + 1, y)) / 2)
kv: Elementwise = row("kv", None, lambda x, y: -(kv(x - 1, y) + kv(x + 1, y)) / 2)
ive: Elementwise = row(
    "ive",
    None,
    lambda x, y, out: _scaled_slope(
        x, y, (ive(x - 1, y) + ive(x + 1, y)) / 2 - _real_sign(y) * out, grows=True
    ),
)
kve: Elementwise = row(
    "kve",
    None,
    lambda x, y, out: _scaled_slope(x, y, out - (kve(x - 1, y) + kve(x + 1, y)) / 2, grows=False),
)
j0: Elementwise = row("j0", lambda x: -j1(x))
j1: Elementwise = row("j1", lambda x: (j0(x) - jv(2, x)) / 2)
y0: Elementwise = row("y0", lambda x: -y1(x))
y1: Elementwise = row("y1", lambda x, out: y0(x) - out / x)
i0: Elementwise = row("i0", lambda x: i1(x))
i1: Elementwise = row("i1", lambda x: (i0(x) + iv(2, x)) / 2)
k0: Elementwise = row("k0", lambda x: -k1(x))
k1: Elementwise = row("k1", lambda x, out: -k0(x) - out / x)
i0e: Elementwise = row(
    "i0e", lambda x, out: _scaled_slope(0, x, i1e(x) - np.sign(x) * out, grows=True)
)
i1e: Elementwise = row(
    "i1e",
    lambda x, out: _scaled_slope(1, x, (i0e(x) + ive(2, x)) / 2 - np.sign(x) * out, grows=True),
)
k0e: Elementwise = row("k0e", lambda x, out: _scaled_slope(0, x, out - k1e(x), grows=False))
k1e: Elementwise = row(
    "k1e", lambda x, out: _scaled_slope(1, x, out - k0e(x) - out / x, grows=False)
)
