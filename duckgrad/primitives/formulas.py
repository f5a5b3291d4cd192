"""Kernel expressions for the ufuncs that are not operations of the IR. None means no kernel."""

import math

import numpy as np

from duckgrad.core.primitive import Rule
from duckgrad.dtypes import BOOL
from duckgrad.kernels.expressions import Expr, apply, bitcast, cast, constant
from duckgrad.kernels.expressions import where as where


def floats(kernel: Rule) -> Rule:
    return lambda x: kernel(x) if x.dtype.kind == "f" else None


def truth(x: Expr) -> Expr:
    return cast(x, BOOL)


def isinf(x: Expr) -> Expr:
    return abs(x).eq(math.inf) if x.dtype.kind == "f" else constant(False, BOOL)


def signbit(x: Expr) -> Expr:
    return bitcast(x, np.dtype(f"i{x.dtype.itemsize}")) < 0


def sign(x: Expr) -> Expr:
    return where(apply("isnan", x), x, cast(x > 0, x.dtype) - cast(x < 0, x.dtype))


def heaviside(x: Expr, y: Expr) -> Expr:
    return where(x.eq(0), y, where(apply("isnan", x), x, cast(x > 0, x.dtype)))


def logaddexp(x: Expr, y: Expr, exp: Rule, scale: float) -> Expr:
    gap = where(x.eq(y), 0, abs(x - y))  # equal infinities have no difference
    return apply("maximum", x, y) + apply("log1p", exp(-gap)) * scale


def power(x: Expr, y: Expr) -> Expr | None:
    """Small whole powers are products, which stay within a few ulps of the library's."""
    if y.op == "constant" and abs(float(y.data)) <= 16 and float(y.data).is_integer():
        n = int(y.data)
        if n < 0 and x.dtype.kind != "f":
            return None
        result, factor, left = constant(1, x.dtype), x if n >= 0 else 1 / x, abs(n)
        while left:
            result, factor, left = (
                result * factor if left & 1 else result,
                factor * factor,
                left >> 1,
            )
        return result
    return apply("power", x, y) if x.dtype.kind == "f" else None


def _divisor(y: Expr) -> Expr:
    """An integer divisor that cannot trap. The callers know the results for 0 and -1."""
    return where(y.eq(0) | y.eq(-1) if y.dtype.kind == "i" else y.eq(0), 1, y)


def fmod(x: Expr, y: Expr) -> Expr:
    return apply("fmod", x, y if x.dtype.kind == "f" else _divisor(y))


def _rounds_up(rest: Expr, y: Expr) -> Expr:
    """Whether truncation gave a quotient above the floor."""
    return rest.ne(0) & ((rest < 0) ^ (y < 0))


def remainder(x: Expr, y: Expr) -> Expr:
    rest = fmod(x, y)
    moved = where(_rounds_up(rest, y), rest + y, rest)
    return where(rest.eq(0), apply("copysign", 0, y), moved) if x.dtype.kind == "f" else moved


def floor_divide(x: Expr, y: Expr) -> Expr:
    rest = fmod(x, y)
    excess = cast(_rounds_up(rest, y), x.dtype)
    if x.dtype.kind != "f":
        quotient = apply("quotient", x, _divisor(y)) - excess
        if x.dtype.kind == "i":
            quotient = where(y.eq(-1), -x, quotient)
        return where(y.eq(0), 0, quotient)
    near = (x - rest) / y - excess  # a whole number but for rounding
    floor = apply("floor", near)
    signed_zero = apply("copysign", 0, x / y)
    whole = where(near.eq(0), signed_zero, floor + cast(near - floor > 0.5, x.dtype))
    return where(y.eq(0), x / y, whole)


def _shifts(y: Expr) -> Expr:
    return (y >= 0) & (y < 8 * y.dtype.itemsize)


def left_shift(x: Expr, y: Expr) -> Expr:
    return where(_shifts(y), x << where(_shifts(y), y, 0), 0)


def right_shift(x: Expr, y: Expr) -> Expr:
    return where(_shifts(y), x >> where(_shifts(y), y, 0), -cast(x < 0, x.dtype))


def bitwise_count(x: Expr) -> Expr:
    bits = cast(abs(x) if x.dtype.kind == "i" else x, np.dtype(f"u{x.dtype.itemsize}"))
    width, full = 1, np.iinfo(bits.dtype).max
    while width < 8 * bits.dtype.itemsize:  # add neighbouring fields of `width` bits
        fields = full // ((1 << width) + 1)
        bits, width = (bits & fields) + ((bits >> width) & fields), 2 * width
    return cast(bits, np.dtype(np.uint8))
