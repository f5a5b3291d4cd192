"""Complex operations as formulas in real ones. They follow NumPy's but for rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from duckgrad.kernels.expressions import Expr, apply, constant, where


class Pair(NamedTuple):
    """The real and the imaginary part of a complex expression."""

    real: Expr
    imag: Expr


def chosen(test: Expr, x: Pair, y: Pair) -> Pair:
    """Return `x` where `test` holds, and else `y`."""
    return Pair(where(test, x.real, y.real), where(test, x.imag, y.imag))


def _number(value: float, like: Pair) -> Pair:
    return Pair(constant(value, like.real.dtype), constant(0, like.real.dtype))


def _is_zero(z: Pair) -> Expr:
    return z.real.eq(0) & z.imag.eq(0)


def _multiply(x: Pair, y: Pair) -> Pair:
    return Pair(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def _times(x: Pair, y: Pair) -> Pair:
    return chosen(_is_zero(x) | _is_zero(y), _number(0, x), _multiply(x, y))


def _divide(x: Pair, y: Pair) -> Pair:
    """Smith's method, which divides by the larger part of `y` so that nothing overflows."""
    is_wide = abs(y.real) >= abs(y.imag)
    large, small = chosen(is_wide, y, Pair(y.imag, y.real))
    ratio = small / large
    scale = 1 / (large + small * ratio)
    wide = Pair(x.real + x.imag * ratio, x.imag - x.real * ratio)
    real, imag = chosen(is_wide, wide, Pair(x.real * ratio + x.imag, x.imag * ratio - x.real))
    by_zero = Pair(x.real * math.inf, x.imag * math.inf)
    return chosen(_is_zero(y), by_zero, Pair(real * scale, imag * scale))


def _absolute(z: Pair) -> Expr:
    return apply("hypot", *z)


def _turned(angle: Expr, along: Expr, across: Expr) -> Pair:
    """Return ``along * cos(angle) + 1j * across * sin(angle)``, in which a zero factor wins."""
    cosine, sine = apply("cos", angle), apply("sin", angle)
    return Pair(
        where(along.eq(0) & apply("isnan", cosine), along, along * cosine),
        where(
            angle.eq(0) & ~(abs(across) < math.inf),
            angle,
            where(across.eq(0) & apply("isnan", sine), across, across * sine),
        ),
    )


def _exp(z: Pair) -> Pair:
    return _turned(z.imag, size := apply("exp", z.real), size)


def _log(z: Pair) -> Pair:
    size, parts = _absolute(z), (abs(z.real), abs(z.imag))
    large, small = apply("maximum", *parts), apply("minimum", *parts)
    near_one = 0.5 * apply("log1p", (large - 1) * (large + 1) + small * small)
    real = where((size > 0.7) & (size < 1.4), near_one, apply("log", size))
    return Pair(real, apply("arctan2", z.imag, z.real))


def _sqrt(z: Pair) -> Pair:
    large = apply("maximum", abs(z.real), abs(z.imag))
    scale = where(large > 1, constant(0.25, large.dtype), 4)  # against overflow and underflow
    size = _absolute(Pair(z.real * scale, z.imag * scale))
    root = apply("sqrt", 0.5 * (abs(z.real * scale) + size)) * where(
        large > 1, constant(2, large.dtype), 0.5
    )
    other = where(root.eq(0), z.imag, z.imag / (2 * root))
    found = chosen(
        z.real >= 0, Pair(root, other), Pair(abs(other), apply("copysign", root, z.imag))
    )
    return chosen(abs(z.imag).eq(math.inf), Pair(abs(z.imag), z.imag), found)


def _sinh(z: Pair) -> Pair:
    return _turned(z.imag, apply("sinh", z.real), apply("cosh", z.real))


def _cosh(z: Pair) -> Pair:
    return _turned(z.imag, apply("cosh", z.real), apply("sinh", z.real))


def _tanh(z: Pair) -> Pair:
    """Kahan's formula, and its limit where the hyperbolic sine would overflow."""
    tangent, sine = apply("tan", z.imag), apply("sinh", z.real)
    secant = 1 + tangent * tangent
    below = 1 + secant * sine * sine
    near = Pair(secant * apply("sqrt", 1 + sine * sine) * sine / below, tangent / below)
    tail = 4 * tangent / secant * apply("exp", -2 * abs(z.real))
    return chosen(abs(z.real) > 20, Pair(apply("copysign", 1, z.real), tail), near)


def _rotated(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """Return the function ``-1j * function(1j * z)``."""

    def rotated(z: Pair) -> Pair:
        real, imag = function(Pair(-z.imag, z.real))
        return Pair(imag, -real)

    return rotated


def _power(x: Pair, y: Pair) -> Pair:
    if y.real.op == y.imag.op == "constant" and y.imag.data == 0 and y.real.data in range(-16, 17):
        found = _number(1, x) if y.real.data == 0 else x
        for bit in f"{abs(int(y.real.data)):b}"[1:]:
            found = _multiply(found, found)
            found = _multiply(found, x) if bit == "1" else found
        found = _divide(_number(1, x), found) if y.real.data < 0 else found
    else:
        found = _exp(_multiply(y, _log(x)))
    nan = constant(math.nan, x.real.dtype)
    of_zero = chosen(y.real > 0, _number(0, x), Pair(nan, nan))
    return chosen(_is_zero(y), _number(1, x), chosen(_is_zero(x), of_zero, found))


#: The operations on complex operands whose result is complex.
COMPLEX: dict[str, Callable[..., Pair]] = {
    "add": lambda x, y: Pair(x.real + y.real, x.imag + y.imag),
    "subtract": lambda x, y: Pair(x.real - y.real, x.imag - y.imag),
    "negative": lambda z: Pair(-z.real, -z.imag),
    "positive": lambda z: z,
    "conjugate": lambda z: Pair(z.real, -z.imag),
    "multiply": _multiply,
    "times": _times,
    "square": lambda z: _multiply(z, z),
    "divide": _divide,
    "power": _power,
    "exp": _exp,
    "log": _log,
    "sqrt": _sqrt,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _rotated(_sinh),
    "cos": lambda z: _cosh(Pair(-z.imag, z.real)),
    "tan": _rotated(_tanh),
}
#: Those whose result is real or boolean.
REAL: dict[str, Callable[..., Expr]] = {
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "absolute": _absolute,
    "angle": lambda z: apply("arctan2", z.imag, z.real),
    "equal": lambda x, y: x.real.eq(y.real) & x.imag.eq(y.imag),
    "not_equal": lambda x, y: x.real.ne(y.real) | x.imag.ne(y.imag),
    "isnan": lambda z: apply("isnan", z.real) | apply("isnan", z.imag),
    "isinf": lambda z: abs(z.real).eq(math.inf) | abs(z.imag).eq(math.inf),
    "isfinite": lambda z: (abs(z.real) < math.inf) & (abs(z.imag) < math.inf),
}
