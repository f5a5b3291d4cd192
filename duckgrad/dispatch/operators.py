"""Python's operators on a tensor, each as its ufunc."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from duckgrad import tracebacks
from duckgrad.core import tensor
from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import libraries, numbers, shortcuts, ufuncs

Binary: TypeAlias = Callable[[Any, Any], Tensor]


def _apply(ufunc: np.ufunc, *args: Any) -> Any:
    """Call `ufunc` for an operator, or do as Python does where NumPy would leave it to Python."""
    if all(map(numbers.is_number, args)):
        return numbers.apply(ufunc, args)
    if ufunc is np.multiply:
        for sequence, count in (args, args[::-1]):
            is_scalar = isinstance(sequence, list | tuple | str) and count._kind >= tensor.SCALAR
            if is_scalar and count.dtype.kind in "iu":
                return sequence * int(count)
    return ufuncs.plain(ufunc, args)


def _unary(ufunc: np.ufunc) -> Callable[[Any], Tensor]:
    """Make the method of a unary operator, such as `__neg__`."""

    def unary(self: Tensor) -> Any:
        try:
            quick = shortcuts.unary(ufunc, self, True)
            return _apply(ufunc, self) if quick is None else quick
        except Exception as error:
            tracebacks.shorten(error)
            raise

    return unary


def _binary(ufunc: np.ufunc) -> Binary:
    """Make the method of a binary operator whose left operand is the tensor, such as `__lt__`."""

    def forward(self: Tensor, other: object) -> Any:
        try:
            if (quick := shortcuts.binary(ufunc, self, other, True)) is not None:
                return quick
            if libraries.is_wrapper(type(other)):
                return libraries.defer(ufunc, (self, other), {}, [type(other)])
            return (
                NotImplemented if libraries.is_sparse(type(other)) else _apply(ufunc, self, other)
            )
        except Exception as error:
            tracebacks.shorten(error)
            raise

    return forward


def _equality(ufunc: np.ufunc) -> Binary:
    """Make `__eq__` or `__ne__`. No element equals None, an ellipsis, a string or a slice."""
    forward = _binary(ufunc)

    def compare(self: Tensor, other: object) -> Any:
        if other is None or other is ... or isinstance(other, str | slice):
            return np.full_like(self, ufunc is np.not_equal, dtype=bool)
        return forward(self, other)

    return compare


def _arithmetic(ufunc: np.ufunc) -> tuple[Binary, Binary, Binary]:
    """Make the three methods of an operator, such as `__add__`, `__radd__` and `__iadd__`."""
    forward = _binary(ufunc)

    def reflected(self: Tensor, other: object) -> Any:
        try:
            if (quick := shortcuts.binary(ufunc, other, self, True)) is not None:
                return quick
            if libraries.is_wrapper(type(other)):
                return libraries.defer(ufunc, (other, self), {}, [type(other)])
            return _apply(ufunc, other, self)
        except Exception as error:
            tracebacks.shorten(error)
            raise

    def in_place(self: Tensor, other: object) -> Any:
        try:
            if self._kind >= tensor.SCALAR or libraries.is_sparse(type(other)):
                return forward(self, other)
            if shortcuts.in_place(ufunc, self, other) is not None:
                return self
            if libraries.is_wrapper(type(other)):
                return ufunc(self, other, out=(self,))
            return ufuncs.with_keywords(ufunc, (self, other), out=(self,))
        except Exception as error:
            tracebacks.shorten(error)
            raise

    return forward, reflected, in_place


_any_power = _binary(np.power)


def _power(self: Tensor, other: object) -> Tensor:
    """Return ``self ** other``.

    An ndarray's ``** 2`` is `np.square`, whose dtype for booleans is not that of `np.power`.
    """
    if type(other) is int and other == 2 and self.dtype.kind == "b" and self._kind < tensor.SCALAR:
        return self.astype(np.int8)
    return _any_power(self, other)


class Operators:
    """The operator methods that `protocols` sets on `Tensor`."""

    __slots__ = ()

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __pow__, (__rpow__, __ipow__) = _power, _arithmetic(np.power)[1:]
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __divmod__, __rdivmod__ = _arithmetic(np.divmod)[:2]

    __eq__ = _equality(np.equal)  # type: ignore[assignment]
    __ne__ = _equality(np.not_equal)  # type: ignore[assignment]
    __lt__ = _binary(np.less)
    __le__ = _binary(np.less_equal)
    __gt__ = _binary(np.greater)
    __ge__ = _binary(np.greater_equal)

    __neg__ = _unary(np.negative)
    __pos__ = _unary(np.positive)
    __abs__ = _unary(np.absolute)
    __invert__ = _unary(np.invert)
