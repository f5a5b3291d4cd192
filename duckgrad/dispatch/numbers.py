"""Python's operators on tensors that stand for Python's own numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from duckgrad.core import host, tensor
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import operands, ufuncs
from duckgrad.dtypes import FLOAT64, INT64
from duckgrad.levels import integers

_NUMBERS = (bool, int, float, complex)
#: For booleans alone, these give a boolean. Every other operator counts them as integers.
_LOGICAL = {np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert}
#: The operators whose integer result may not fit, each with a float that is about as large.
_GROWING: dict[np.ufunc, Callable[[Array, Array], Array]] = {
    **{ufunc: ufunc for ufunc in (np.add, np.subtract, np.multiply, np.power)},
    np.left_shift: lambda x, y: x * 2**y,
}
_DIVISIONS = {np.divide, np.floor_divide, np.remainder, np.divmod}
#: Integers up to this size are safe from overflow in one step.
LARGEST = 2**62


def is_number(x: object) -> bool:
    """Whether `x` is one of Python's numbers, or a tensor that stands for one."""
    return x._kind == tensor.WEAK if type(x) is Tensor else type(x) in _NUMBERS


def as_number(t: Tensor) -> Tensor:
    """Return a scalar tensor as the Python number that ``.item()`` gives, with its derivative."""
    if t.dtype.kind != "b" and t.device == "cpu":
        t = operands.astype(t, INT64 if t.dtype.kind in "iu" else np.promote_types(t.dtype, float))
    number = t[()] if t._kind < tensor.SCALAR else t
    return tensor.make(number._cell, number._view, tensor.WEAK)


def _is_whole(x: Array) -> bool:
    return x.dtype.kind in "bi" if type(x) is Tensor else type(x) in (bool, int)


def apply(ufunc: np.ufunc, args: Sequence[Array]) -> Array:
    """Apply an operator to numbers as Python does. An integer that would wrap raises instead."""
    found = _on_integers(ufunc, args) if all(map(_is_whole, args)) else ufuncs.plain(ufunc, args)
    for result in found if isinstance(found, tuple) else (found,):
        result._kind = tensor.WEAK
    return found


def _cannot_overflow(ufunc: np.ufunc, x: Tensor, y: Tensor) -> bool:
    """Whether a trace can prove that the result of an operator fits."""
    rule, known = integers.RULES.get(ufunc.__name__), list(map(integers.known_of, (x, y)))
    return rule is not None and None not in known and rule(None, *known).is_modest


def _on_integers(ufunc: np.ufunc, args: Sequence[Array]) -> Array:
    given = [operands.as_tensor(arg) for arg in args]
    if ufunc not in _LOGICAL or any(t.dtype.kind != "b" for t in given):
        given = [operands.astype(t, INT64) for t in given]
    x, y = (tensor.make(t._cell, t._view, tensor.SCALAR) for t in (given[0], given[-1]))
    is_natural = (known := integers.known_of(y)) is not None and known.low >= 0
    if ufunc is np.power and not is_natural and args[1] < 0:  # the result's type depends on this
        return ufuncs.plain(ufunc, (operands.astype(x, FLOAT64), args[1]))
    if ufunc in _DIVISIONS and not ((known := integers.known_of(y)) and known.low > 0):
        host.alert(y == 0, message="division by zero", category=ZeroDivisionError)
    if ufunc in (np.left_shift, np.right_shift):
        host.alert(y < 0, message="negative shift count", category=ValueError)
    if ufunc in _GROWING and not _cannot_overflow(ufunc, x, y):
        size = abs(_GROWING[ufunc](operands.astype(x, FLOAT64), operands.astype(y, FLOAT64)))
        host.alert(size >= LARGEST, message="an integer needs over 62 bits", category=OverflowError)
    return _power(x, y) if ufunc is np.power else ufuncs.plain(ufunc, (x, y)[: len(args)])


def _power(base: Array, exponent: Array) -> Array:
    """Return a power that fits in 62 bits, by squaring, since `np.power` has no integer kernel."""
    exponent = np.minimum(exponent, 62 + (exponent & 1))  # beyond, the base is -1, 0 or 1
    found = 1 + (base - 1) * (exponent & 1)
    for bit in range(1, 6):
        base = np.square(base)  # which wraps, in silence, only if it is not used
        found = found * (1 + (base - 1) * (exponent >> bit & 1))
    return found
