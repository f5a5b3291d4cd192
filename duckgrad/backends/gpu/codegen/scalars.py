"""Scalar operations in the C++ of a GPU. A float16 is held as a float, and rounded at each step."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from duckgrad.backends.gpu.codegen.dialects import Dialect
from duckgrad.dtypes import BOOL, DType
from duckgrad.kernels.expressions import Expr, apply, bitcast, cast, constant, where

FLOAT16 = np.dtype(np.float16)

_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "quotient": "/", "fmod": "%",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
    "left_shift": "<<", "right_shift": ">>",
}  # fmt: skip
_HELPERS = {"isnan", "equal", "less", "less_equal", "maximum", "minimum", "times"}


def value_type(dtype: DType) -> str:
    """Return the C++ type of a variable that holds a value of `dtype`."""
    if dtype.kind in "iu":
        return f"{dtype.kind}{8 * dtype.itemsize}"
    return "bool" if dtype == BOOL else "double" if dtype.itemsize == 8 else "float"


def stored_type(dtype: DType) -> str:
    """Return the C++ type of an element of `dtype` in memory."""
    return "u8" if dtype == BOOL else "u16" if dtype == FLOAT16 else value_type(dtype)


def loaded(text: str, dtype: DType) -> str:
    """Return the text that converts `text`, an element in memory, to its `value_type`."""
    return f"({text} != 0)" if dtype == BOOL else f"dg_widen({text})" if dtype == FLOAT16 else text


def stored(text: str, dtype: DType) -> str:
    """Return the text that converts the value `text` to what is stored in memory."""
    return f"dg_narrow({text})" if dtype == FLOAT16 else text


def from_bits(text: str, dtype: DType) -> str:
    """Return the text of the value of `dtype` whose bits are the low ones of the integer `text`."""
    if dtype.kind != "f":
        return f"({value_type(dtype)}){text}"
    return f"{'dg_widen' if dtype == FLOAT16 else 'dg_float'}((u{8 * dtype.itemsize}){text})"


def _bits(text: str, dtype: DType) -> str:
    """Return the text of an integer that has the bits of the value `text`."""
    return f"dg_bits({text})" if dtype.kind == "f" and dtype != FLOAT16 else stored(text, dtype)


def _hidden(text: str) -> str:
    """Wrap the float `text` so that the compiler knows nothing of it, though it is unchanged.

    Its bits are xored with `zero`, which is read at run time.
    """
    return f"dg_float(dg_bits({text}) ^ zero)"


def operation(op: str, args: Sequence[str], dtype: DType, dialect: Dialect) -> str:
    """Return the text of `op` on operands of `dtype`, with no rounding to float16."""
    x, y = args[0], args[-1]
    if dtype.kind == "b":
        op = {"add": "bitwise_or", "multiply": "bitwise_and"}.get(op, op)
    if op == "not_equal":
        return f"!dg_equal({x}, {y})"
    if op == "times" and dtype.kind != "f":
        return operation("multiply", args, dtype, dialect)
    if op in _HELPERS:
        return f"dg_{op}({', '.join(args)})"
    if op == "fma":
        product = operation("multiply", args[:2], dtype, dialect)
        return operation("add", (product, y), dtype, dialect)
    return _float(op, args, dtype, dialect) if dtype.kind == "f" else _integer(op, x, y, dtype)


def _float(op: str, args: Sequence[str], dtype: DType, dialect: Dialect) -> str:
    """Return the text of an operation on floats, hidden from the optimiser under fast maths."""
    x, y = args[0], args[-1]
    sign = "((u64)1 << 63)" if dtype.itemsize == 8 else "0x80000000u"
    by_bits = {
        "negative": f"dg_bits({x}) ^ {sign}",
        "absolute": f"dg_bits({x}) & ~{sign}",
        "copysign": f"(dg_bits({x}) & ~{sign}) | (dg_bits({y}) & {sign})",
    }
    if op in by_bits:
        return f"dg_float({by_bits[op]})"
    if dialect.fast_math and len(args) == 2 and x == y:  # x - x is not always 0
        args = (x, _hidden(y))
    if op in dialect.functions:
        text = f"{dialect.functions[op]}({', '.join(args)})"
    else:
        text = f"({args[0]} {_OPERATORS[op]} {args[1]})"
    return _hidden(text) if dialect.fast_math else text


def _integer(op: str, x: str, y: str, dtype: DType) -> str:
    """Return the text of an operation on integers or booleans, which wraps on overflow."""
    wrapping = "(u64)" if dtype.itemsize == 8 else "(u32)"  # signed overflow is undefined
    if op == "invert":
        text = f"!{x}" if dtype == BOOL else f"~{x}"
    elif op in ("negative", "absolute"):
        text = f"{x} > 0 ? {wrapping}{x} : " * (op == "absolute") + f"0 - {wrapping}{x}"
    elif op in ("add", "subtract", "multiply", "left_shift"):
        text = f"{wrapping}{x} {_OPERATORS[op]} {wrapping}{y}"
    else:
        text = f"{x} {_OPERATORS[op]} {y}"
    return f"({value_type(dtype)})({text})"


def spelled(expr: Expr, args: Sequence[str], dialect: Dialect) -> str:
    """Return the text of the operation `expr` on the variables `args`, rounded to its dtype."""
    source, dtype = expr.args[0].dtype, expr.dtype
    if expr.op == "where":
        return "{} ? {} : {}".format(*args)
    if expr.op == "bitcast":
        return from_bits(_bits(args[0], source), dtype)
    if expr.op == "cast":
        by_way = "(i64)" if source.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 8 else ""
        text = f"({value_type(dtype)}){by_way}{args[0]}"
    else:
        text = operation(expr.op, args, source, dialect)
    return loaded(stored(text, dtype), dtype) if dtype == FLOAT16 else text


def _expm1(x: Expr) -> Expr:
    """Return exp(x) - 1 in Kahan's form: the rounding of exp(x) cancels between two factors."""
    u = apply("exp", x)
    near = where(u.eq(1), x, (u - 1) * (x / apply("log", u)))
    return where(abs(x) < 1, near, u - 1)


def _log1p(x: Expr) -> Expr:
    u = x + 1
    log = apply("log", u)
    return where(abs(x) < 1, where(u.eq(1), x, log * (x / (u - 1))), log)


def _cbrt(x: Expr) -> Expr:
    rough = apply("copysign", apply("power", abs(x), 1 / 3), x)
    newton = rough - (rough - x / (rough * rough)) / 3
    return where(x.eq(0) | abs(x).eq(math.inf), x, newton)


def _hypot(x: Expr, y: Expr) -> Expr:
    large, small = (apply(choice, abs(x), abs(y)) for choice in ("maximum", "minimum"))
    ratio = where(large.eq(0), 0, small / large)
    infinite = abs(x).eq(math.inf) | abs(y).eq(math.inf)
    return where(infinite, math.inf, large * apply("sqrt", ratio * ratio + 1))


def _nextafter(x: Expr, y: Expr) -> Expr:
    whole = np.dtype(f"i{x.dtype.itemsize}")
    step = where((x < y) ^ (x < 0), constant(1, whole), -1)
    least = apply("copysign", bitcast(constant(1, whole), x.dtype), y)
    moved = where(x.eq(0), least, bitcast(bitcast(x, whole) + step, x.dtype))
    return where(apply("isnan", x) | apply("isnan", y), x + y, where(x.eq(y), y, moved))


_FORMULAS: dict[str, Callable[..., Expr]] = {
    "expm1": _expm1,
    "log1p": _log1p,
    "cbrt": _cbrt,
    "hypot": _hypot,
}


def expanded(expr: Expr, dialect: Dialect) -> Expr:
    """Replace the operation `expr` by a formula, if the dialect's library lacks it."""
    if expr.op == "nextafter":
        return _nextafter(*expr.args)
    if expr.op not in _FORMULAS or expr.op in dialect.functions:
        return expr
    wide = np.promote_types(expr.dtype, np.float32)
    return cast(_FORMULAS[expr.op](*(cast(arg, wide) for arg in expr.args)), expr.dtype)
