"""Derivatives that have no closed form, found by running an algorithm on dual numbers.

The algorithm sees ndarrays, so it may loop until it converges. Each of its derivatives is one
primitive, so no tape or trace holds those loops.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from duckgrad.core.elementwise import Elementwise, common
from duckgrad.core.primitive import Rule
from duckgrad.core.values import Array

#: A number, an ndarray or a `Dual`.
Number: TypeAlias = Any
Terms: TypeAlias = tuple[Number, Number]

#: So many elements are computed at a time, which keeps the temporaries in the cache.
_BLOCK = 4096
_MOST_TERMS = 200_000


class Dual:
    """A value and its slope. For a higher derivative, each of them is a `Dual` or a constant."""

    __slots__ = ("slope", "value")
    __array_ufunc__ = None  # so that an ndarray leaves its operators to this class

    def __init__(self, value: Number, slope: Number) -> None:
        self.value, self.slope = value, slope

    def __neg__(self) -> Dual:
        return Dual(-self.value, -self.slope)

    def __add__(self, other: Number) -> Dual:
        if type(other) is Dual:
            return Dual(self.value + other.value, self.slope + other.slope)
        return Dual(self.value + other, self.slope)

    def __sub__(self, other: Number) -> Dual:
        return self.__add__(-other)

    def __rsub__(self, other: Number) -> Dual:
        return Dual(other - self.value, -self.slope)

    def __mul__(self, other: Number) -> Dual:
        if type(other) is Dual:
            slope = self.slope * other.value + self.value * other.slope
            return Dual(self.value * other.value, slope)
        return Dual(self.value * other, self.slope * other)

    def __truediv__(self, other: Number) -> Dual:
        if type(other) is Dual:
            ratio = self.value / other.value
            return Dual(ratio, (self.slope - ratio * other.slope) / other.value)
        return Dual(self.value / other, self.slope / other)

    def __rtruediv__(self, other: Number) -> Dual:
        ratio = other / self.value
        return Dual(ratio, -ratio * self.slope / self.value)

    __radd__, __rmul__ = __add__, __mul__


def log(x: Number) -> Number:
    return Dual(log(x.value), x.slope / x.value) if type(x) is Dual else np.log(x)


def exp(x: Number) -> Number:
    if type(x) is not Dual:
        return np.exp(x)
    value = exp(x.value)
    return Dual(value, value * x.slope)


def sqrt(x: Number) -> Number:
    if type(x) is not Dual:
        return np.sqrt(x)
    root = sqrt(x.value)
    return Dual(root, x.slope / (2 * root))


def value_of(x: Number) -> Any:
    """Return `x` without its slopes."""
    return value_of(x.value) if type(x) is Dual else x


def linearly(function: Callable[[NDArray[Any]], NDArray[Any]], x: Number) -> Number:
    """Apply a linear function, such as a sum or an index, to a value and each of its slopes."""
    if type(x) is Dual:
        return Dual(linearly(function, x.value), linearly(function, x.slope))
    return function(x)


def _taken(x: Number, chosen: NDArray[Any]) -> Number:
    return linearly(lambda part: part[chosen] if np.ndim(part) else part, x)


def _parts(x: Number, like: Number) -> Iterator[Number]:
    """The value and all slopes of `x`, with zeros where only `like` has one."""
    if type(like) is not Dual:
        yield x
        return
    x = x if type(x) is Dual else Dual(x, 0.0)
    yield from _parts(x.value, like.value)
    yield from _parts(x.slope, like.slope)


def _merged(condition: NDArray[Any], x: Number, y: Number) -> Number:
    if type(x) is Dual or type(y) is Dual:
        x, y = (each if type(each) is Dual else Dual(each, 0.0) for each in (x, y))
        return Dual(_merged(condition, x.value, y.value), _merged(condition, x.slope, y.slope))
    found = np.empty(len(condition), np.result_type(x, y))
    found[condition], found[~condition] = x, y
    return found


def piecewise(condition: NDArray[Any], if_true: Rule, if_false: Rule, *args: Number) -> Number:
    """Give each of two algorithms only the elements of `args` that `condition` chooses for it."""
    if condition.all() or not condition.any():
        return (if_true if condition[0] else if_false)(*args)
    first = if_true(*(_taken(x, condition) for x in args))
    return _merged(condition, first, if_false(*(_taken(x, ~condition) for x in args)))


def continued_fraction(first: Number, terms: Callable[..., Terms], *args: Number) -> Number:
    """Return ``first + a₁ / (b₁ + a₂ / (b₂ + …))``, where ``terms(n, *args)`` gives aₙ and bₙ.

    It is summed as a series, by Steed's method. An element leaves once it and its slopes settle.
    """
    above, below = terms(1, *args)
    ratio = 1 / below
    step = above * ratio
    total = first + step
    places = np.arange(len(value_of(total)))
    found = linearly(lambda _: np.full_like(value_of(total), np.nan), total)
    for n in range(2, _MOST_TERMS):
        above, below = terms(n, *args)
        carried = above * ratio
        ratio = 1 / (below + carried)
        step = -(step * carried * ratio)
        total = total + step
        if n % 6:
            continue
        sums = list(_parts(total, found))
        moving = np.zeros(len(places), bool)
        for change, part in zip(_parts(step, found), sums):
            moving |= abs(change) > 1e-17 * abs(part)
        if not moving.all():
            for target, part in zip(_parts(found, found), sums):
                target[places[~moving]] = _taken(part, ~moving)
            places = places[moving]
            if not len(places):
                break
            ratio, step, total = (_taken(x, moving) for x in (ratio, step, total))
            args = tuple(_taken(x, moving) for x in args)
    return found


def _derivative(function: Rule, by: tuple[int, ...], args: list[Number]) -> Number:
    for k in by:
        args = [
            Dual(x, float(j == k)) if j == k or type(x) is Dual else x for j, x in enumerate(args)
        ]
    found = function(*args)
    for _ in by:
        found = found.slope if type(found) is Dual else 0.0
    return found


def derivatives(function: Rule) -> Callable[..., Elementwise]:
    """Turn an algorithm on `Number`s into a function that gives the primitive of each derivative.

    ``derivatives(f)(0, 1)`` is the second derivative of `f`, by its first two operands. `f` gets
    vectors in double precision. They are finite: elsewhere the result is NaN.
    """
    operands = range(function.__code__.co_argcount)

    def value(by: tuple[int, ...], *args: Array) -> Array:
        arrays = np.broadcast_arrays(*args)
        flat = [x.astype(np.promote_types(x.dtype, float), copy=False).ravel() for x in arrays]
        found = np.full(len(flat[0]), np.nan, np.result_type(*args))
        wanted = np.flatnonzero(np.logical_and.reduce(list(map(np.isfinite, flat))))
        with np.errstate(all="ignore"):
            for start in range(0, len(wanted), _BLOCK):
                block = wanted[start : start + _BLOCK]
                found[block] = _derivative(function, by, [x[block] for x in flat])
        return found.reshape(arrays[0].shape)[()]

    def partial(by: tuple[int, ...]) -> Rule:
        def slope(*args: Array) -> Array:
            return primitive(*sorted(by))(*args)

        slope.reads = operands  # type: ignore[attr-defined]
        return slope

    @cache
    def primitive(*by: int) -> Elementwise:
        name = "_".join([function.__name__.lstrip("_"), *map(str, by)])
        partials = [partial((*by, k)) for k in operands]
        return Elementwise(name, lambda *args: value(by, *args), common, partials)

    return primitive
