"""The shortcuts for ufuncs and operators."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray, power, square  # which are found sooner than `np`'s attributes

from duckgrad import floating
from duckgrad.core.devices import LARGE
from duckgrad.core.elementwise import Elementwise, Factors, Partial, chain, has_nan
from duckgrad.core.modes import DEFAULT, current
from duckgrad.core.nodes import Node, Pull
from duckgrad.core.tensor import WEAK, Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import ufuncs
from duckgrad.dispatch.shortcuts.recording import SMALL, converted, recorded, unboxed, unrecorded
from duckgrad.dtypes import FLOAT64, DType
from duckgrad.floating import strict
from duckgrad.levels import made_nans
from duckgrad.levels.tape import Tape, Taped

_NUMBERS, _SCALARS, _WHOLE = (int, float), (np.float64, np.float32), frozenset(range(3, 17))
#: On NumPy's scalars these give what their ufuncs do, ten times sooner.
_OPERATORS: dict[np.ufunc, Callable[..., Array]] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul,
    np.divide: operator.truediv, np.negative: operator.neg, np.absolute: operator.abs,
    np.less: operator.lt, np.less_equal: operator.le, np.equal: operator.eq,
    np.greater: operator.gt, np.greater_equal: operator.ge, np.not_equal: operator.ne,
    np.square: lambda x: x * x,
}  # fmt: skip
#: The shortcuts of ufuncs that are not elementwise.
PRODUCTS: dict[np.ufunc, Callable[[object, object], Tensor | None]] = {}


#: How a shortcut does one ufunc: its primitive; the function that computes it; the dtypes that its
#: operands may have; its pulls, which are empty if it has no derivative; whether the operands are
#: kept; and whether it is *plain*, and so neither a root nor a search for NaNs.
_Plan: TypeAlias = tuple[
    Elementwise, Callable[..., Array], frozenset[DType], Sequence[Pull], bool, bool
]
_plans: dict[np.ufunc, _Plan] = {}


def _plan(ufunc: np.ufunc) -> _Plan | None:
    """Work out the plan of a ufunc, or return None if it has no elementwise primitive."""
    if (primitive := ufuncs.UFUNCS.get(ufunc)) is None:
        return None
    pulls = tuple(map(_pull, primitive.partials, primitive.reads))
    if ufunc is power:
        pulls = _power_pull(pulls[0]), pulls[1]
    loops = {code: f"{code * ufunc.nin}->{code if pulls else '?'}" for code in "fd"}
    dtypes = frozenset(np.dtype(code) for code, loop in loops.items() if loop in ufunc.types)
    is_root, compute = primitive.squared is not None, _OPERATORS.get(ufunc, ufunc)
    is_plain = not is_root and primitive.name not in made_nans.MASKING
    _plans[ufunc] = primitive, compute, dtypes, pulls, primitive.keeps or is_root, is_plain
    return _plans[ufunc]


def call(ufunc: np.ufunc, args: Sequence[Any]) -> Tensor | None:
    """Return ``ufunc(*args)`` if a shortcut covers it, or else None."""
    if len(args) == 1:
        return unary(ufunc, args[0])
    return binary(ufunc, *args) if len(args) == 2 else None


def unary(ufunc: np.ufunc, a: Tensor, is_operator: bool = False) -> Tensor | None:
    """Return ``ufunc(a)`` if `a` is a small float tensor, or else None."""
    if (plan := _plans.get(ufunc) or _plan(ufunc)) is None or current() is not DEFAULT:
        return None
    primitive, compute, dtypes, pulls, keeps, is_plain = plan
    cell = a._cell
    if cell.value.dtype not in dtypes or (cell.square is not None and ufunc is square):
        return None
    x, box = unboxed(a, keeps)
    if x is None:
        return None
    try:
        out = strict().run(compute, x)
    except FloatingPointError:
        out = floating.run(ufunc, x)
    if box is None or not pulls:
        found = unrecorded(out)
        if box is not None and (watch := box.level.watch) is not None:
            watch.has_compared = True
            if not is_plain:
                made_nans.note_search(watch, box.node, x)
    else:
        found = recorded(primitive, box.level, (box.node,), (x,), out, pulls, x.size <= SMALL)
        if not is_plain and primitive.squared is not None:
            found._cell.square = primitive.squared, (box.with_inner(x),)
    if is_operator and a._kind == WEAK:
        found._kind = WEAK
    return found


def binary(ufunc: np.ufunc, a: Any, b: Any, is_operator: bool = False) -> Tensor | None:
    """Return ``ufunc(a, b)`` for small operands of one float dtype, or else None.

    At least one of them must be a tensor. An operator gives a number if both are numbers.
    """
    if (plan := _plans.get(ufunc) or _plan(ufunc)) is None or current() is not DEFAULT:
        return PRODUCTS[ufunc](a, b) if ufunc in PRODUCTS else None
    primitive, compute, dtypes, pulls, keeps, is_plain = plan
    is_swapped = type(a) is not Tensor
    if is_swapped:
        a, b = b, a
    dtype, kind = a._cell.value.dtype, type(b)
    if dtype not in dtypes or not is_plain or (a._kind == WEAK and dtype is not FLOAT64):
        return None
    if ufunc is power and not is_swapped and kind is not Tensor and kind is not ndarray:
        if kind is not int and kind is not float:
            return None
        if b == 2 or b == 0.5:
            return unary(square if b == 2 else np.sqrt, a, is_operator)
        if b in _WHOLE and a.size > SMALL and type(a._cell.value) is Taped:
            compute = _whole_power  # NumPy takes 40 times as long over negative elements
    if kind is Tensor:
        if b._cell.value.dtype is not dtype or (a is b and a._cell.square is not None):
            return None
        y, other = unboxed(b, keeps)
    elif kind is float or kind is int:
        y, other = dtype.type(b), None
    else:
        y, other = converted(b, dtype, keeps)
    x, box = unboxed(a, keeps)
    if x is None or y is None:
        return None
    size = x.size * y.size
    if size > SMALL and (size := x.size if x.shape == y.shape else _broadcast_size(x, y)) >= LARGE:
        return None
    if is_swapped:
        x, y, box, other = y, x, other, box
    level: Tape | None
    parents: tuple[Node | None, Node | None]
    if other is None:
        level, parents = (None, (None, None)) if box is None else (box.level, (box.node, None))
    elif box is None:
        level, parents = other.level, (None, other.node)
    elif (level := box.level) is other.level:
        parents = box.node, other.node
    else:
        return None
    try:
        out = strict().run(compute, x, y)
    except FloatingPointError:
        out = floating.run(ufunc, x, y)
    if level is not None and pulls:
        found = recorded(primitive, level, parents, (x, y), out, pulls, size <= SMALL)
    else:
        found = unrecorded(out)
        if level is not None and level.watch is not None:
            level.watch.has_compared = True
    if (
        a._kind == WEAK
        and is_operator
        and (b._kind == WEAK if kind is Tensor else kind in _NUMBERS)
    ):
        found._kind = WEAK
    return found


def _broadcast_size(x: Array, y: Array) -> int:
    """Return the size of the result of a ufunc, or `LARGE` if the operands do not fit."""
    if not x.shape or not y.shape:
        return int(x.size * y.size)
    try:
        return np.broadcast(x, y).size
    except ValueError:
        return LARGE


def _whole_power(x: Array, exponent: Array) -> Array:
    """Return `x` to a power that is whole and positive, by multiplication."""
    if exponent == 1:
        return x
    half = _whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _power_pull(general: Pull) -> Pull:
    """Make the pull of a power's base, which is quick for a small whole exponent."""

    def pull(g: Array, saved: Array, out: Array) -> Array:
        x, y = saved
        if type(y) is not ndarray and y in _WHOLE:
            part = g * (y * _whole_power(x, int(y) - 1))
            if not has_nan(part):
                return part
        assert general is not None
        return general(g, saved, out)

    return pull


def _pull(partial: Partial, reads: tuple[int, ...]) -> Pull:
    """Make the function that computes one operand's cotangent from its `partial` derivative.

    That is one term of the primitive's `vjp`, for real ndarrays under the zero rule. `reads` has
    the positions of the operands that `partial` takes, with -1 for the result.
    """
    if not callable(partial):
        if partial == 0:
            return lambda g, saved, out: np.zeros_like(g)
        if partial == -1:
            return lambda g, saved, out: -g
        return None if partial == 1 else lambda g, saved, out: g * partial
    slope_of: Callable[..., Array] = partial
    only = reads[0] if len(reads) == 1 else None

    def pull(g: Array, saved: Array, out: Array) -> Array:
        if only is None:
            slope = slope_of(*[out if k < 0 else saved[k] for k in reads])
        else:
            slope = slope_of(out if only < 0 else saved[only])
        part = g * slope
        if type(part) is not ndarray:
            if part == part:
                return part
        elif (type(slope) in _SCALARS and slope and isfinite(slope)) or not has_nan(part):
            return part
        return slope.pulled(g) if type(slope) is Factors else chain(g, slope)

    return pull
