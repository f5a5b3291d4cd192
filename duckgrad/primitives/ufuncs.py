"""NumPy's elementwise ufuncs: a row gives the partial derivatives and, if need be, a kernel."""

import math
from typing import Any

import numpy as np

from duckgrad.core.elementwise import Elementwise, Factors, Partial, common, per, times
from duckgrad.core.primitive import Primitive, Rule, linear, same_spec
from duckgrad.core.values import Array
from duckgrad.dispatch.ufuncs import declare
from duckgrad.dtypes import DType, real_dtype
from duckgrad.primitives import formulas as low

_LOG_2, _LOG_10, _DEGREE = math.log(2), math.log(10), math.pi / 180


def row(
    ufunc: np.ufunc,
    *partials: Partial,
    kernel: Rule | None = None,
    squared: Elementwise | None = None,
) -> Elementwise:
    """Declare an elementwise ufunc. One with no partials gives no float that depends on a float."""
    primitive = Elementwise(
        ufunc.__name__,
        ufunc,
        lambda dtypes: ufunc.resolve_dtypes((*dtypes, None)),
        partials,
        kernel,
        squared=squared,
    )
    declare(ufunc, primitive)
    return primitive


def _complex(x: Array) -> bool:
    return bool(x.dtype.kind == "c")


def _ratio(x: Array, length: Array) -> Array:
    """x / length, and at the kink where both are zero, the subgradient of least norm."""
    kink = length == 0
    return np.where(kink, 0, x / np.where(kink, 1, length))


def _share(wins: Array, x: Array, y: Array) -> Array:
    """The slope of a choice between `x` and `y`. A tie shares it equally."""
    return np.where(x == y, real_dtype(x.dtype).type(0.5), wins)


def larger(x: Array, y: Array) -> Array:
    """The slope of `np.maximum` in `x`."""
    return _share((x > y) | np.isnan(x), x, y)


def smaller(x: Array, y: Array) -> Array:
    """The slope of `np.minimum` in `x`."""
    return _share((x < y) | np.isnan(x), x, y)


def _log_of_sum(ufunc: np.ufunc, exp: Rule, log_base: float) -> None:
    """Declare log(exp(x) + exp(y)). Its slope is a logistic function of the difference.

    That slope is a primitive, since exp(x - out) loses the digits that `out` rounds away, and
    its own slope w (1 - w) would cancel. Equal infinities tie.
    """

    def logistic(where: Rule, tie: Array, x: Array, y: Array) -> Array:
        return 1 / (1 + exp(where(tie, 0, y - x)))

    weight: Elementwise = Elementwise(
        f"{ufunc.__name__}_weight",
        lambda x, y: logistic(np.where, x == y, x, y),
        common,
        (
            lambda x, y, out: out * weight(y, x) * log_base,
            lambda x, y, out: out * weight(y, x) * -log_base,
        ),
        lambda x, y: logistic(low.where, x.eq(y), x, y),
    )
    row(
        ufunc,
        lambda x, y: weight(x, y),
        lambda x, y: weight(y, x),
        kernel=lambda x, y: low.logaddexp(x, y, exp, 1 / log_base),
    )


def _one_plus(x: Array) -> Array:
    """1 + x, keeping the sign of a zero imaginary part, which picks the side of a branch cut."""
    return x - -1


def _one_minus(x: Array) -> Array:
    return _one_plus(-x) if _complex(x) else 1 - x


def _inverse_root(a: Array, b: Array) -> Array:
    """1 / sqrt(a b), with the branch cuts of the inverse functions."""
    return 1 / (np.sqrt(a) * np.sqrt(b))


def _power_slope(x: Array, y: Array) -> Array:
    """y x ** (y - 1). For a negative `y`, that power may be out of range where x ** y is not."""
    falls = np.real(y) < 0
    if isinstance(falls, np.bool_):
        return Factors(times(y, x**y), x) if falls else times(y, x ** (y - 1))
    return Factors(times(y, x ** np.where(falls, y, y - 1)), np.where(falls, x, 1))


def _arcsinh_slope(x: Array) -> Array:
    if not _complex(x):
        return per(np.hypot(1, x))
    # The factors of 1 + x² neither cancel nor overflow. A zero real part picks the side of the cut.
    flipped = np.signbit(x.real)
    turned = np.where(flipped, -x, x) * 1j
    return _inverse_root(_one_minus(turned), _one_plus(turned))


def _sech_squared_by_exp(x: Array) -> Array:
    small = np.exp(-2 * abs(x))
    return 4 * small / ((1 + small) * (1 + small))


def _sech_squared_value(x: Array) -> Array:
    if _complex(x):  # its cosh overflows to an infinity with a NaN
        return np.where(abs(x.real) > np.log(np.finfo(x.dtype).max), 0, (1 / np.cosh(x)) ** 2)
    return (1 / np.cosh(x)) ** 2 if x.size < 1024 else _sech_squared_by_exp(x)


#: The slope of tanh, since 1 - tanh² keeps no digit of it in the tails.
_sech_squared = Elementwise(
    "sech_squared",
    _sech_squared_value,
    common,
    (lambda x, out: -2 * out * np.tanh(x),),
    _sech_squared_by_exp,
)


def _squared(name: str, *partials: Partial) -> Elementwise:
    """Declare the square of a root. The root is the last operand, after the root's own operands.

    The derivative goes through those, and so is right where the root is zero.
    """
    return Elementwise(
        f"squared_{name}",
        lambda *args: np.square(args[-1]),
        lambda dtypes: tuple(map(np.dtype, (*dtypes, dtypes[-1]))),
        (*partials, 0),
        lambda *args: args[-1] * args[-1],
    )


# Arithmetic
row(np.add, 1, 1)
row(np.subtract, 1, -1)
row(np.multiply, lambda y: y, lambda x: x)
row(np.divide, lambda y: per(y), lambda y, out: Factors(-out, y))
row(np.negative, -1)
row(np.positive, 1, kernel=lambda x: x)
row(np.reciprocal, lambda x, out: Factors(-out, x), kernel=low.floats(lambda x: 1 / x))
row(np.square, lambda x: 2 * x, kernel=lambda x: x * x)
# The root of a negative number is NaN, and so is the slope of its square.
row(np.sqrt, lambda out: 0.5 / out, squared=_squared("sqrt", lambda y: np.where(np.isnan(y), y, 1)))
row(np.cbrt, lambda out: 1 / (3 * out * out))
for _power in (np.power, np.float_power):
    row(
        _power,
        _power_slope,
        lambda x, out: times(out, np.log(x)),
        kernel=low.power,
    )
row(np.fmod, 1, lambda x, y, out: -np.rint((x - out) / y), kernel=low.fmod)
row(np.remainder, 1, lambda x, y: -(x // y), kernel=low.remainder)
row(np.ldexp, lambda y, out: np.ldexp(out.dtype.type(1), y), 0)
row(np.nextafter, 1, 0)

# Magnitudes and signs
_squared_absolute = _squared("absolute", lambda x: 2 * np.conj(x))
row(
    np.absolute,
    lambda x, out: _ratio(np.conj(x), out) if _complex(x) else np.sign(x),
    kernel=lambda x: x if x.dtype.kind in "bu" else abs(x),
    squared=_squared_absolute,
)
row(np.fabs, lambda x: np.sign(x), kernel=abs, squared=_squared_absolute)
row(
    np.hypot,
    lambda x, out: _ratio(x, out),
    lambda y, out: _ratio(y, out),
    squared=_squared("hypot", lambda x: 2 * x, lambda y: 2 * y),
)
row(np.copysign, lambda x, out: np.sign(x) * np.sign(out), 0)
row(np.heaviside, 0, lambda x: x == 0, kernel=low.heaviside)
#: Of a real number; `np.sign` of a complex one is z / |z|.
sign = Elementwise("sign", np.sign, lambda d: np.sign.resolve_dtypes((*d, None)), (0,), low.sign)

# Choices
row(np.maximum, larger, lambda x, y: _share(~(x > y) & ~np.isnan(x), x, y))
row(np.minimum, smaller, lambda x, y: _share(~(x < y) & ~np.isnan(x), x, y))
row(
    np.fmax,
    lambda x, y: _share((x > y) | np.isnan(y), x, y),
    lambda x, y: _share(~(x > y) & ~np.isnan(y), x, y),
    kernel=lambda x, y: low.where((x >= y) | np.isnan(y), x, y),
)
row(
    np.fmin,
    lambda x, y: _share((x < y) | np.isnan(y), x, y),
    lambda x, y: _share(~(x < y) & ~np.isnan(y), x, y),
    kernel=lambda x, y: low.where((x <= y) | np.isnan(y), x, y),
)

# Exponentials and logarithms
row(np.exp, lambda out: out)
row(np.exp2, lambda out: out * _LOG_2)
row(np.expm1, lambda x: np.exp(x))
row(np.log, lambda x: per(x))
row(np.log2, lambda x: Factors(x.dtype.type(1 / _LOG_2), x))
row(np.log10, lambda x: Factors(x.dtype.type(1 / _LOG_10), x))
row(np.log1p, lambda x: per(1 + x))
_log_of_sum(np.logaddexp, np.exp, 1)
_log_of_sum(np.logaddexp2, np.exp2, _LOG_2)

# Trigonometric and hyperbolic functions
row(np.sin, lambda x: np.cos(x))
row(np.cos, lambda x: -np.sin(x))
row(np.tan, lambda x, out: _sech_squared(x * 1j) if _complex(x) else 1 + out * out)
row(np.arcsin, lambda x: _inverse_root(_one_minus(x), _one_plus(x)))
row(np.arccos, lambda x: -_inverse_root(_one_minus(x), _one_plus(x)))
row(np.arctan, lambda x: Factors(1 / (x + 1j), x - 1j) if _complex(x) else 1 / (1 + x * x))
row(
    np.arctan2,
    lambda x, y: _ratio(_ratio(y, np.hypot(x, y)), np.hypot(x, y)),
    lambda x, y: _ratio(_ratio(-x, np.hypot(x, y)), np.hypot(x, y)),
)
row(np.sinh, lambda x: np.cosh(x))
row(np.cosh, lambda x: np.sinh(x))
row(np.tanh, lambda x: _sech_squared(x))
row(np.arcsinh, _arcsinh_slope)
row(np.arccosh, lambda x: _inverse_root(x - 1, _one_plus(x)))
row(np.arctanh, lambda x: Factors(1 / (1 - x), 1 + x))
_ufunc: np.ufunc
for _ufunc in (np.deg2rad, np.radians):
    row(_ufunc, _DEGREE, kernel=lambda x: x * _DEGREE)
for _ufunc in (np.rad2deg, np.degrees):
    row(_ufunc, 1 / _DEGREE, kernel=lambda x: x * (1 / _DEGREE))

# Steps
for _ufunc in (np.floor, np.ceil, np.trunc, np.rint):
    row(_ufunc, 0, kernel=lambda x, step=_ufunc: step(x) if x.dtype.kind == "f" else x)
row(np.floor_divide, 0, 0, kernel=low.floor_divide)
row(np.spacing, 0)

# Tests, logic and bits
for _ufunc in (np.equal, np.not_equal, np.less, np.less_equal, np.isnan):
    row(_ufunc)
row(np.greater, kernel=lambda x, y: x > y)
row(np.greater_equal, kernel=lambda x, y: x >= y)
row(np.isinf, kernel=low.isinf)
row(np.isfinite, kernel=lambda x: abs(x) < math.inf if x.dtype.kind == "f" else x.eq(x))
row(np.signbit, kernel=low.signbit)
row(np.logical_and, kernel=lambda x, y: low.truth(x) & low.truth(y))
row(np.logical_or, kernel=lambda x, y: low.truth(x) | low.truth(y))
row(np.logical_xor, kernel=lambda x, y: low.truth(x) ^ low.truth(y))
row(np.logical_not, kernel=lambda x: ~low.truth(x))
for _ufunc in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.gcd, np.lcm):
    row(_ufunc)
row(np.left_shift, kernel=low.left_shift)
row(np.right_shift, kernel=low.right_shift)
row(np.bitwise_count, kernel=low.bitwise_count)


# The parts of a complex number
def _to_real(dtypes: tuple[Any, ...]) -> tuple[DType, ...]:
    dtype = common(dtypes)[0]
    return dtype, real_dtype(dtype)


real = Elementwise("real", lambda x: x.real.copy(), _to_real, (1,))
imag = Elementwise("imag", lambda x: x.imag.copy(), _to_real, (-1j,))
angle = Elementwise("angle", np.angle, _to_real, (lambda x: _ratio(-1j, x),))
conjugate: Primitive = linear(
    "conjugate",
    np.conjugate,
    transpose=lambda g, x: conjugate(g),
    batch=lambda batched, x: conjugate(x),
    infer=same_spec,
)
