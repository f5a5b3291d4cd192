"""Elementary functions as polynomials in the IR, since a library call cannot be vectorised.

The coefficients are Chebyshev interpolants on the reduced ranges, highest power first. Each
constant that a reduction subtracts is split into parts with so few bits that their products
with the quotient are exact, with or without a fused multiply-add.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from duckgrad.dtypes import FLOAT64, DType
from duckgrad.kernels.expressions import Expr, ExprLike, apply, bitcast, cast, constant, make, where

#: How far, in units in the last place, these functions may be from the exact result.
ULPS = 4


class _Format(NamedTuple):
    """The layout of one float dtype, and the constants and coefficients for its precision."""

    bits: DType  # the unsigned integer of the same width
    fraction: int  # bits
    bias: int
    log_2: Sequence[float]
    half_pi: Sequence[float]
    largest_angle: float  # that `half_pi` reduces exactly
    exp: Sequence[float]  # (exp(r) - 1 - r) / r², in r
    sin: Sequence[float]  # (sin(r) / r - 1) / r², in r²
    cos: Sequence[float]  # (cos(r) - 1 + r² / 2) / r⁴, in r²
    log: Sequence[float]  # (2 artanh(s) / s - 2) / s², in s²
    arctan: Sequence[float]  # (arctan(r) / r - 1) / r², in r²


_FORMATS = {
    "f": _Format(
        np.dtype(np.uint32), 23, 127,
        (0.693145751953125, 1.428606765330187e-06),
        (1.5703125, 0.0004837512969970703, 7.549533620476723e-08, 2.5633440682570896e-12),
        8192.0,
        (0.0013926325618133463, 0.008363292753030603, 0.041666553762567636, 0.16666576305560638,
         0.5),
        (-0.00019586882765702045, 0.008332743595181824, -0.16666664638209855),
        (2.4546931841332072e-05, -0.0013888298350940012, 0.04166666463535246),
        (0.2958039828148471, 0.39988770673510876, 0.6666668506375033),
        (-0.06449835224591496, 0.1074309966767457, -0.14263897112598675, 0.1999953879477192,
         -0.3333333175381697),
    ),
    "d": _Format(
        np.dtype(np.uint64), 52, 1023,
        (0.693147180559663, 2.8235290563031577e-13),
        (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21),
        1e6,
        (2.5100569275813683e-08, 2.762032742826824e-07, 2.75572680728901e-06,
         2.4801520792572694e-05, 0.00019841269863303223, 0.0013888888917538296,
         0.008333333333330011, 0.04166666666662348, 0.16666666666666669, 0.5000000000000001),
        (1.59175674789068e-10, -2.505112403138208e-08, 2.7557316064986773e-06,
         -0.00019841269836686008, 0.008333333333330901, -0.16666666666666666),
        (-1.1382280957702634e-11, 2.0876141380294955e-09, -2.7557317248229367e-07,
         2.480158729872029e-05, -0.0013888888888887367, 0.041666666666666664),
        (0.1461703754879165, 0.1533167403016786, 0.18182890556695602, 0.2222221111514416,
         0.2857142862609589, 0.3999999999989924, 0.666666666666667),
        (-0.019162068915902577, 0.03921955253255129, -0.05085030492810941, 0.058580687568615106,
         -0.06664502215671447, 0.07692182535116648, -0.09090904549884611, 0.11111111014561013,
         -0.14285714284657894, 0.1999999999999548, -0.3333333333333333),
    ),
}  # fmt: skip


def _fma(*args: ExprLike) -> Expr:
    return apply("fma", *args)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Evaluate a polynomial in `x` by Horner's rule. The highest power comes first."""
    total = constant(coefficients[0], x.dtype)
    for coefficient in coefficients[1:]:
        total = _fma(total, x, coefficient)
    return total


def _reduce(x: Expr, parts: Sequence[float], bias: int = 0) -> tuple[Expr, Expr]:
    """Split `x` as n · Σ parts + r, where n is the nearest whole number.

    Returns an integer whose low bits are those of n + bias, and r.
    """
    form = _FORMATS[x.dtype.char]
    magic = 1.5 * 2.0**form.fraction + bias  # adding it rounds to a whole number
    shifted = _fma(x, 1 / math.fsum(parts), magic)
    n = shifted - magic
    for part in parts:
        x = _fma(n, -part, x)
    return bitcast(shifted, form.bits), x


def _at_most(x: Expr, limit: float) -> Expr:
    """Cap `x` at `limit`."""
    return where(x > limit, limit, x)  # NaN passes


def exp(x: Expr) -> Expr:
    form = _FORMATS[x.dtype.char]
    vanishes = x < -(form.bias + form.fraction + 1) * math.log(2)  # and skips slow subnormals
    limit = (form.bias + 2) * math.log(2)
    n, r = _reduce(_at_most(where(vanishes, 0, x), limit), form.log_2, 2 * form.bias)
    near_one = _polynomial(r, (*form.exp, 1, 1))
    half = n >> 1  # two factors reach the subnormals and the overflow, which one could not
    scales = [bitcast(power << form.fraction, x.dtype) for power in (half, n - half)]
    return where(vanishes, 0, near_one * scales[0] * scales[1])


def _expm1(x: Expr) -> Expr:
    """Return exp(x) - 1, for |x| up to 80."""
    form = _FORMATS[x.dtype.char]
    n, r = _reduce(x, form.log_2, form.bias)
    scale = bitcast(n << form.fraction, x.dtype)
    return _fma(scale, _fma(r * r, _polynomial(r, form.exp), r), scale - 1)


def expm1(x: Expr) -> Expr:
    found = where(x.eq(0), x, _expm1(where(x < -80, -80, x)))
    return make("rarely", (x > 80, found, x), x.dtype, "expm1")


def tanh(x: Expr) -> Expr:
    grown = _expm1(_at_most(abs(x) * 2, 40))
    return apply("copysign", grown / (grown + 2), x)


def sinh(x: Expr) -> Expr:
    grown = _expm1(abs(x))
    found = apply("copysign", (grown + grown / (grown + 1)) * 0.5, x)
    return make("rarely", (abs(x) > 80, where(abs(x) < 1e-20, x, found), x), x.dtype, "sinh")


def cosh(x: Expr) -> Expr:
    grown = _expm1(abs(x)) + 1
    return make("rarely", (abs(x) > 80, (grown + 1 / grown) * 0.5, x), x.dtype, "cosh")


def arctan(x: Expr) -> Expr:
    """Return the arctangent of `x`.

    The angle is within π/8 of 0, π/4 or π/2, and r is the tangent of the difference.
    """
    size = abs(x)
    low, high = size < math.sqrt(2) - 1, size > math.sqrt(2) + 1
    r = where(low, size, where(high, -1, size - 1)) / where(low, 1, where(high, size, size + 1))
    rest = _fma(r * r * r, _polynomial(r * r, _FORMATS[x.dtype.char].arctan), r)
    nearest = where(low, 0, where(high, constant(math.pi / 2, x.dtype), math.pi / 4))
    return apply("copysign", nearest + rest, x)


def _split(x: Expr) -> tuple[Expr, Expr]:
    """Split `x` as 2^e · m, with m between √½ and √2, and return e and log(m)."""
    form = _FORMATS[x.dtype.char]
    subnormal = x < 2.0 ** (1 - form.bias)
    bits = bitcast(where(subnormal, x * 2.0**form.fraction, x), form.bits)
    root, one, whole = (
        bitcast(constant(c, x.dtype), form.bits) for c in (math.sqrt(0.5), 1, 2.0**form.fraction)
    )
    bits = bits + (one - root)
    f = bitcast((bits & ((1 << form.fraction) - 1)) + root, x.dtype) - 1
    offset = constant(2.0**form.fraction + form.bias, x.dtype)
    e = bitcast((bits >> form.fraction) | whole, x.dtype)
    s = f / (f + 2)
    rest = s * s * _polynomial(s * s, form.log)
    return e - where(subnormal, offset + form.fraction, offset), _fma(s, rest - f, f)


def _logarithm(x: Expr, usual: Expr) -> Expr:
    """Return `usual` where `x` is positive and finite, and else what any logarithm gives."""
    unusual = where(x.eq(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), usual, unusual)


def _log(x: Expr) -> Expr:
    """Return the natural logarithm, for a positive and finite `x`."""
    (e, log_m), (high, low) = _split(x), _FORMATS[x.dtype.char].log_2
    return _fma(e, high, _fma(e, low, log_m))


def log(x: Expr) -> Expr:
    return _logarithm(x, _log(x))


def log2(x: Expr) -> Expr:
    e, log_m = _split(x)
    return _logarithm(x, _fma(log_m, 1 / math.log(2), e))


def log1p(x: Expr) -> Expr:
    rounded = x + 1
    found = _log(rounded) + (x - (rounded - 1)) / rounded
    return where(rounded.eq(1), x, _logarithm(rounded, found))


def _circular(x: Expr, name: str) -> Expr:
    """Return the "sin" or the "cos" of `x`. A very large angle goes to the library."""
    form = _FORMATS[x.dtype.char]
    quadrant, r = _reduce(x, form.half_pi)
    sine = r * _polynomial(r * r, (*form.sin, 1))
    cosine = _polynomial(r * r, (*form.cos, -0.5, 1))
    even = (quadrant & 1).eq(0)
    if name == "cos":
        quadrant, sine, cosine = quadrant + 1, cosine, sine
    sign = (quadrant & 2) << (8 * x.dtype.itemsize - 2)
    found = bitcast(bitcast(where(even, sine, cosine), form.bits) ^ sign, x.dtype)
    return make("rarely", (abs(x) > form.largest_angle, found, x), x.dtype, name)


#: The expansion of each function of one argument that has one.
INLINE: dict[str, Callable[[Expr], Expr]] = {
    **{function.__name__: function for function in (exp, expm1, log, log2, log1p)},
    **{function.__name__: function for function in (sinh, cosh, tanh, arctan)},
    "sin": lambda x: _circular(x, "sin"),
    "cos": lambda x: _circular(x, "cos"),
}


def _single_power(x: Expr, y: Expr) -> Expr:
    """Return ``x ** y`` in single precision, with the special cases left to the library.

    In double precision, exp(y log x) has bits to spare for a single-precision result.
    """
    found = cast(exp(cast(y, FLOAT64) * _log(cast(x, FLOAT64))), x.dtype)
    usual = (x > 0) & (x < math.inf) & (abs(y) < math.inf)
    return make("rarely", (~usual, found, x, y), x.dtype, "power")


def expanded(expr: Expr) -> Expr:
    """Replace an elementary function by its expansion, if it has one. A rule for `rewrite`."""
    if expr.op == "power" and expr.dtype.char == "f":
        return _single_power(*expr.args)
    return INLINE[expr.op](*expr.args) if expr.op in INLINE else expr
