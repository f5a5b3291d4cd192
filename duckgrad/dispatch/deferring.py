"""Putting off elementwise calls on large arrays that record, so that they fuse.

A reduction computes all that it needs in one kernel, and so does a compiled backward pass. Any
other use of a pending array stores it. Only a call whose `bounds` rule out a floating-point error
is put off, so NumPy's warnings come when they always would.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from duckgrad import floating
from duckgrad.core import bounds, devices, tensor, views
from duckgrad.core.bounds import Bounds
from duckgrad.core.devices import LARGE
from duckgrad.core.elementwise import Elementwise
from duckgrad.core.modes import DEFAULT, current
from duckgrad.core.pending import Operand, Pending, Recipe
from duckgrad.core.primitive import Primitive
from duckgrad.core.storage import SHARED
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Box, Params, Value
from duckgrad.dispatch import operands
from duckgrad.levels import made_nans
from duckgrad.levels.deferral import Deferred, DeferredNode, stored
from duckgrad.levels.tape import NO_PARAMS, Tape, Taped

#: A pending array is stored once it needs more calls, or reads more large arrays, than this.
_MOST_CALLS, _MOST_ARRAYS = 24, 6
#: Or once so many kernels have computed it.
_MOST_PASSES = 2
_MASK = Bounds(0.0, 1.0)


def _tape(args: Sequence[Array]) -> Tape | None:
    """Return the one tape that the operands are on, if nothing else watches them."""
    level = None
    for arg in args:
        if type(arg) is Tensor and isinstance(box := arg._cell.value, Box):
            if not isinstance(box, Taped) or box.node.nans is not None:
                return None
            if level not in (None, box.level) or (
                type(box) is Taped and isinstance(box.inner, Box)
            ):
                return None
            level = box.level
    if level is None or not level.alive or level.is_inner or current() is not DEFAULT:
        return None
    return level if floating.ignores_underflow() else None


def _operand(value: Any) -> Operand:
    """Return what is in a box, or `value` itself. A pending array is stored if it is due."""
    if type(value) is not Deferred:
        return cast("Operand", value.inner if type(value) is Taped else value)
    pending = value.pending
    if type(pending.source) is Recipe and pending.passes < _MOST_PASSES:
        arrays = sum(number < 0 for number in pending.reach)
        if arrays <= _MOST_ARRAYS and len(pending.reach) - arrays <= _MOST_CALLS:
            return pending
    return cast("Operand", value.inner)


def _bounds(arg: Array, operand: Array) -> Bounds:
    """Return bounds on an operand. Views share those of their storage, if they are much of it."""
    if type(operand) is Pending:
        return operand.bounds
    if operand.dtype.kind == "b":
        return _MASK
    if not operand.shape:
        return bounds.of_number(float(operand))
    if type(arg) is Tensor and arg._view is not None and arg._cell.state == SHARED:
        whole = _operand(arg._cell.value)
        if type(whole) is np.ndarray and whole.size <= 4 * operand.size:
            operand = whole
    return devices.cpu().bounds(operand)


def elementwise(primitive: Elementwise, args: Sequence[Array], size: int) -> Tensor | None:
    """Record a call without computing it, or return None if it must be computed now.

    The operands have the dtypes that the primitive resolves, and the result has about this `size`.
    """
    if size < LARGE or primitive.name not in bounds.RULES or (level := _tape(args)) is None:
        return None
    shape, dtype = primitive.result_spec(*args)
    if dtype.char not in "fd" or any(arg.dtype.char not in "fd?" for arg in args):
        return None
    if math.prod(shape) < LARGE or not devices.cpu().admits(shape):
        return None
    values = [arg if isinstance(arg, np.generic) else operands.kept(arg) for arg in args]
    given = list(map(_operand, values))
    if primitive.name in made_nans.MASKING:
        given = list(map(stored, given))
    while (found := bounds.after(primitive.name, list(map(_bounds, args, given)), dtype)) is None:
        if Pending not in map(type, given):
            return None
        given = list(map(stored, given))  # which measures them
    reach: set[int] = set()
    for each in given:
        if type(each) is Pending:
            reach |= {id(each), *each.reach}
        elif type(each) is np.ndarray and each.size >= LARGE:
            reach.add(-id(each))
    pending = Pending(Recipe(primitive, given, NO_PARAMS), shape, dtype, found, frozenset(reach))
    node = _node(primitive, values, given, pending, NO_PARAMS)
    if level.watch is not None and primitive.name in made_nans.MASKING:
        for parent, value in zip(node.parents or (), given):
            if parent is not None:
                made_nans.note_search(level.watch, parent, stored(value))
    out = tensor.wrap(Deferred(level, pending, node))
    if primitive.squared is not None:
        out._cell.square = primitive.squared, values
    return out


def reduction(primitive: Primitive, t: Array, params: Params) -> Tensor | None:
    """Compute a sum or an extremum of a large tensor as a kernel, or return None."""
    dtype = t.dtype
    if dtype.char not in "fd" or params.get("dtype", dtype) != dtype or not params["axes"]:
        return None
    if (level := _tape((t,))) is None or not devices.cpu().admits(t.shape):
        return None
    value = views.keep(t) if primitive.keeps else views.read(t)
    operand = _operand(value)
    out: Array = devices.cpu().compute(Recipe(primitive, (operand,), params))
    if "dtype" in params and _sum_may_have_erred(operand, out):
        return None
    out = out if out.shape else out[()]
    return tensor.wrap(Taped(level, out, _node(primitive, (value,), (operand,), out, params)))


def _sum_may_have_erred(terms: Operand, total: Array) -> bool:
    """Whether a sum may have overflowed, or met both infinities."""
    count = math.prod(terms.shape) // total.size
    if type(terms) is Pending and bounds.can_sum(terms.bounds, count, total.dtype):
        return False
    if np.isfinite(total).all():
        return False
    return not bounds.can_sum(devices.cpu().bounds(stored(terms), False), count, total.dtype)


def _node(
    primitive: Primitive, values: Sequence[Value], given: Any, out: Any, params: Params
) -> DeferredNode:
    """Return the node of a call on `values`, which hold the operands that are `given`."""
    parents = [value.node if isinstance(value, Taped) else None for value in values]
    saved, result = primitive.save(given, out, tuple(parent is not None for parent in parents))
    return DeferredNode(primitive, parents, saved, result, params, out.shape, out.dtype)
