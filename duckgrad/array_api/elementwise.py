"""The standard's elementwise functions. NumPy has each under the same name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckgrad.array_api.forwarding import forward, published, tensors
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, result_type

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "ceil", "clip", "conj", "copysign", "cos", "cosh", "divide", "equal", "exp", "expm1", "floor",
    "floor_divide", "greater", "greater_equal", "hypot", "imag", "isfinite", "isinf", "isnan",
    "less", "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "multiply", "negative",
    "nextafter", "not_equal", "positive", "pow", "real", "reciprocal", "remainder", "round", "sign",
    "signbit", "sin", "sinh", "sqrt", "square", "subtract", "tan", "tanh", "trunc",
]  # fmt: skip


def _unary(name: str) -> Callable[[Array], Tensor]:
    function = getattr(np, name)

    def unary(x: Array, /) -> Any:
        return function(as_tensor(x))

    return published(unary, name, function)


def _binary(name: str) -> Callable[[Array, Array], Tensor]:
    function = getattr(np, name)

    def binary(x1: Array, x2: Array, /) -> Any:
        return function(*tensors(x1, x2))

    return published(binary, name, function)


abs = _unary("abs")
acos = _unary("acos")
acosh = _unary("acosh")
asin = _unary("asin")
asinh = _unary("asinh")
atan = _unary("atan")
atanh = _unary("atanh")
bitwise_invert = _unary("bitwise_invert")
ceil = _unary("ceil")
conj = _unary("conj")
cos = _unary("cos")
cosh = _unary("cosh")
exp = _unary("exp")
floor = _unary("floor")
imag = _unary("imag")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
log = _unary("log")
log1p = _unary("log1p")
log2 = _unary("log2")
log10 = _unary("log10")
logical_not = _unary("logical_not")
negative = _unary("negative")
positive = _unary("positive")
real = _unary("real")
reciprocal = _unary("reciprocal")
signbit = _unary("signbit")
sin = _unary("sin")
sinh = _unary("sinh")
sqrt = _unary("sqrt")
square = _unary("square")
tan = _unary("tan")
trunc = _unary("trunc")

add = _binary("add")
atan2 = _binary("atan2")
bitwise_and = _binary("bitwise_and")
bitwise_left_shift = _binary("bitwise_left_shift")
bitwise_or = _binary("bitwise_or")
bitwise_right_shift = _binary("bitwise_right_shift")
bitwise_xor = _binary("bitwise_xor")
copysign = _binary("copysign")
divide = _binary("divide")
equal = _binary("equal")
greater = _binary("greater")
greater_equal = _binary("greater_equal")
hypot = _binary("hypot")
less = _binary("less")
less_equal = _binary("less_equal")
logaddexp = _binary("logaddexp")
logical_and = _binary("logical_and")
logical_or = _binary("logical_or")
logical_xor = _binary("logical_xor")
maximum = _binary("maximum")
minimum = _binary("minimum")
multiply = _binary("multiply")
nextafter = _binary("nextafter")
not_equal = _binary("not_equal")
pow = _binary("pow")
remainder = _binary("remainder")
subtract = _binary("subtract")


def clip(x: Array, /, min: Array = None, max: Array = None) -> Tensor:
    """`x` kept within bounds. Unlike NumPy's, the result has the precision of `x`.

    >>> dg.clip(dg.asarray([-1, 5], dtype=dg.int8), np.array(0), 3)
    Tensor([0, 3], dtype=int8)
    """
    x = as_tensor(x)
    clipped = forward(np.clip, x, min, max)
    return as_tensor(clipped, x.dtype) if clipped.dtype.kind == x.dtype.kind else clipped


def round(x: Array, /, decimals: int = 0) -> Tensor:
    """The nearest whole number, or number of so many `decimals`; halves go to the even one."""
    return forward(np.round, x, decimals=decimals)


def expm1(x: Array, /) -> Tensor:
    """``exp(x) - 1``, accurate near 0. Complex infinities follow the standard, not NumPy."""
    x = as_tensor(x)
    if x.dtype.kind != "c":
        return forward(np.expm1, x)
    near = np.abs(x) < 1
    small = np.expm1(np.where(near, x, 0)) + complex(0.0, -0.0)  # only a real -0 becomes +0
    return forward(np.where, near, small, np.exp(x) - 1)[()]


def sign(x: Array, /) -> Tensor:
    """``x / abs(x)``, which is +0 at every zero."""
    z: Array = as_tensor(x)
    out = forward(np.sign, z)
    return forward(np.where, z == 0, 0, out)[()] if z.dtype.kind == "c" else out


def tanh(x: Array, /) -> Tensor:
    """The hyperbolic tangent. At a complex infinity, the sign of its 0j is the standard's."""
    z: Array = as_tensor(x)
    out = np.tanh(z)
    if z.dtype.kind != "c":
        return as_tensor(out)
    turned = np.isinf(z.real) & (np.signbit(out.imag) != np.signbit(z.imag))
    return forward(np.where, turned, np.conj(out), out)[()]


def floor_divide(x1: Array, x2: Array, /) -> Tensor:
    """The floor of the quotient. Infinities follow the standard, where ``//`` follows NumPy.

    >>> dg.floor_divide(1.0, -np.inf), dg.asarray(1.0) // -np.inf
    (Tensor(-0.), Tensor(-1.))
    """
    x1, x2 = tensors(x1, x2)
    if result_type(x1, x2).kind != "f":
        return forward(np.floor_divide, x1, x2)
    infinite = np.isinf(x1) | np.isinf(x2)
    limit = np.floor(x1 / x2)
    finite = np.where(infinite, limit.dtype.type(0), x1) // x2
    return forward(np.where, infinite, limit, finite)[()]
