"""The scalar expressions that kernels compute. Equal expressions are one object."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias, final
from weakref import WeakValueDictionary

import numpy as np

from duckgrad.dtypes import BOOL, DType
from duckgrad.traversal import walk

#: Operations that mean what NumPy's ufunc of the same name means, on operands of one dtype.
ARITHMETIC = frozenset({
    "add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "copysign",
    "floor", "ceil", "trunc", "rint", "maximum", "minimum",
    "bitwise_and", "bitwise_or", "bitwise_xor", "invert",
    "left_shift", "right_shift",  # by fewer places than the dtype has bits
    "fmod",  # of integers: the divisor is neither 0 nor -1
})  # fmt: skip
PREDICATES = frozenset({"equal", "not_equal", "less", "less_equal", "isnan"})
#: The same, for floats only; a maths library has them.
LIBRARY = frozenset({
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "cbrt", "hypot",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2",
    "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "nextafter",
})  # fmt: skip
# On complex operands, the operations are those of `duckgrad.kernels.complexes`. The others:
#   constant       `data` is a NumPy scalar
#   load, within, position, previous, number   see `ir`
#   where          NumPy's
#   cast, bitcast  NumPy's `astype` and `view`
#   times          a product in which zero wins over NaN and infinity
#   quotient       of integers, rounded towards zero; the divisor is neither 0 nor -1
#   fma            a * b + c, rounded once or twice
#   rarely         (test, fast, *operands): `fast`, or where `test` the library function `data`

#: An operand: an expression, or a number that takes the dtype of the expression beside it.
ExprLike: TypeAlias = "Expr | float | np.generic"

_interned: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()


@final
class Expr:
    """An operation on other expressions, which gives one scalar at each index of a loop.

    Python's operators, `eq`, `ne` and NumPy's ufuncs build these. A number takes the dtype of the
    other operand.
    """

    __slots__ = ("__weakref__", "args", "data", "dtype", "op")
    op: str
    args: tuple[Expr, ...]
    dtype: DType
    data: Any  # its type depends on `op`

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: ExprLike) -> Expr:
        return apply(ufunc.__name__, *args)

    def __add__(self, other: ExprLike) -> Expr:
        return apply("add", self, other)

    def __sub__(self, other: ExprLike) -> Expr:
        return apply("subtract", self, other)

    def __rsub__(self, other: ExprLike) -> Expr:
        return apply("subtract", other, self)

    def __mul__(self, other: ExprLike) -> Expr:
        return apply("multiply", self, other)

    def __truediv__(self, other: ExprLike) -> Expr:
        return apply("divide", self, other)

    def __rtruediv__(self, other: ExprLike) -> Expr:
        return apply("divide", other, self)

    def __neg__(self) -> Expr:
        return apply("negative", self)

    def __abs__(self) -> Expr:
        return apply("absolute", self)

    def __lt__(self, other: ExprLike) -> Expr:
        return apply("less", self, other)

    def __le__(self, other: ExprLike) -> Expr:
        return apply("less_equal", self, other)

    def __gt__(self, other: ExprLike) -> Expr:
        return apply("less", other, self)

    def __ge__(self, other: ExprLike) -> Expr:
        return apply("less_equal", other, self)

    def __and__(self, other: ExprLike) -> Expr:
        return apply("bitwise_and", self, other)

    def __or__(self, other: ExprLike) -> Expr:
        return apply("bitwise_or", self, other)

    def __xor__(self, other: ExprLike) -> Expr:
        return apply("bitwise_xor", self, other)

    def __invert__(self) -> Expr:
        return apply("invert", self)

    def __lshift__(self, other: ExprLike) -> Expr:
        return apply("left_shift", self, other)

    def __rshift__(self, other: ExprLike) -> Expr:
        return apply("right_shift", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def eq(self, other: ExprLike) -> Expr:
        """Build the test for equality, since `==` compares the expressions themselves."""
        return apply("equal", self, other)

    def ne(self, other: ExprLike) -> Expr:
        """Build the test for inequality, since `!=` compares the expressions themselves."""
        return apply("not_equal", self, other)

    def __repr__(self) -> str:
        return str(self.data) if self.op == "constant" else f"<{self.op} {self.dtype}>"


def make(op: str, args: tuple[Expr, ...], dtype: DType, data: Any = None) -> Expr:
    """Return the one expression that has these fields, without simplifying it."""
    key = (op, args, dtype.char, data.tobytes() if op == "constant" else data)
    if (expr := _interned.get(key)) is None:
        expr = Expr()
        expr.op, expr.args, expr.dtype, expr.data = op, args, dtype, data
        expr = _interned.setdefault(key, expr)  # only once it is whole: other threads may see it
    return expr


def constant(value: float | np.generic, dtype: DType) -> Expr:
    """Return `value` as a constant of `dtype`."""
    return make("constant", (), dtype, dtype.type(value))


def _operands(args: tuple[ExprLike, ...]) -> tuple[Expr, ...]:
    """Turn the numbers among `args` into constants with the dtype of the first expression."""
    dtype = next(arg.dtype for arg in args if type(arg) is Expr)
    return tuple([arg if type(arg) is Expr else constant(arg, dtype) for arg in args])


def _is(expr: Expr, value: float) -> bool:
    """Whether `expr` is the constant `value`."""
    return expr.op == "constant" and bool(expr.data == value)


_LOGICAL = {"add": "bitwise_or", "maximum": "bitwise_or"}
_LOGICAL |= {"multiply": "bitwise_and", "minimum": "bitwise_and"}


def apply(op: str, *operands: ExprLike) -> Expr:
    """Apply an operation to operands of one dtype, and simplify where that changes no bit."""
    args = _operands(operands)
    x, y, dtype = args[0], args[-1], args[0].dtype
    if op == "times":
        return _times(x, y)
    if op not in ("quotient", "fma") and all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            value = getattr(np, op)(*(arg.data for arg in args))
        return constant(value, value.dtype)
    if dtype == BOOL:
        op = _LOGICAL.get(op, op)
        if op in ("bitwise_and", "bitwise_or") and (x is y or "constant" in (x.op, y.op)):
            fixed, other = (x, y) if x.op == "constant" else (y, x)
            return other if x is y or fixed.data == (op == "bitwise_and") else fixed
    if op == "isnan" and dtype.kind not in "fc":
        return constant(False, BOOL)
    if op in ("invert", "negative") and x.op == op:
        return x.args[0]
    if op in ("multiply", "divide") and _is(y, 1):
        return x
    if op == "multiply" and _is(x, 1):
        return y
    return make(op, args, BOOL if op in PREDICATES else dtype)


def _times(x: Expr, y: Expr) -> Expr:
    """Return the product in which zero wins, as a plain product where that is the same."""
    if _is(x, 0) or _is(y, 0):
        return constant(0, x.dtype)
    for a, b in ((x, y), (y, x)):
        if a.dtype.kind not in "fc" or (a.op == "constant" and np.isfinite(a.data)):
            return a * b
    for a, b in ((x, y), (y, x)):  # a mask moves outwards, where it often meets its like
        if a.op == "where" and _is(a.args[2], 0):
            return where(a.args[0], _times(a.args[1], b), 0)
        if a.op == "where" and _is(a.args[1], 0):
            return where(a.args[0], 0, _times(a.args[2], b))
    return make("times", (x, y), x.dtype)


def where(condition: Expr, x: ExprLike, y: ExprLike) -> Expr:
    """Choose `x` where `condition` holds and else `y`, dropping choices that are already made."""
    x, y = _operands((x, y))
    if condition.op == "invert":
        condition, x, y = condition.args[0], y, x
    if condition.op == "constant":
        return x if condition.data else y
    if x.op == "where" and x.args[0] is condition:
        x = x.args[1]
    if y.op == "where" and y.args[0] is condition:
        y = y.args[2]
    return x if x is y else make("where", (condition, x, y), x.dtype)


def cast(x: Expr, dtype: DType) -> Expr:
    """Convert `x` to `dtype`, as `astype` does."""
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return x.ne(0)
    if x.op == "constant":
        with np.errstate(all="ignore"):
            return constant((x.data if dtype.kind == "c" else x.data.real).astype(dtype), dtype)
    return make("cast", (x,), dtype)


def bitcast(x: Expr, dtype: DType) -> Expr:
    """Read the bits of `x` as `dtype`, which has the same size, as `view` does."""
    if x.op == "constant":
        return constant(x.data.view(dtype), dtype)
    return make("bitcast", (x,), dtype)


def rebuild(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    """Apply the operation of `expr` to other arguments, and simplify the result."""
    if args == expr.args:
        return expr
    if expr.op == "where":
        return where(*args)
    if expr.op == "cast":
        return cast(args[0], expr.dtype)
    if expr.op in ("load", "bitcast", "rarely") or args[0].dtype.kind == "c":
        return make(expr.op, args, expr.dtype, expr.data)
    return apply(expr.op, *args)


def rewrite(
    roots: Iterable[Expr], rule: Callable[[Expr], Expr], done: dict[Expr, Expr] | None = None
) -> list[Expr]:
    """Apply `rule` to each expression, from the leaves up. `done` carries results across calls."""
    roots, done = list(roots), {} if done is None else done
    for expr in walk(roots, done):
        done[expr] = rule(rebuild(expr, tuple([done[arg] for arg in expr.args])))
    return [done[root] for root in roots]
