"""The commonest elementwise calls, recorded without the general machinery.

For an array of a few elements the bookkeeping is the whole cost. These functions give exactly what
`dispatch.elementwise` gives, or None if the call needs more than they do: a cast, a view, a nested
level, a device or a mode.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from duckgrad.core import tape, tensor, ufuncs
from duckgrad.core.levels import Box
from duckgrad.core.modes import DEFAULT, current
from duckgrad.core.storage import FOREIGN, OWNED, SHARED, Cell

if TYPE_CHECKING:
    from duckgrad.core.elementwise import Elementwise
    from duckgrad.core.tensor import Tensor

_RAW = frozenset({np.ndarray, np.float64, np.float32})
_new = object.__new__


def call(ufunc: np.ufunc, args: Sequence[Any]) -> Tensor | None:
    if len(args) == 1:
        return unary(ufunc, args[0])
    return binary(ufunc, *args) if len(args) == 2 else None


def unary(ufunc: np.ufunc, a: Tensor) -> Tensor | None:
    primitive, x = ufuncs.UFUNCS.get(ufunc), a._cell.value
    if a._cell.square is not None and ufunc is np.square:
        return None
    if primitive is None or a._view is not None or a._kind == tensor.WEAK:
        return None
    if x.dtype not in primitive.closed or current() is not DEFAULT:
        return None
    if type(x) in _RAW:
        return _wrapped(primitive.value(x), OWNED)
    if type(x) is not tape.Taped or type(x.inner) not in _RAW or not x.level.alive:
        return None
    if primitive.keeps and not _kept(a._cell):
        return None
    return _recorded(primitive, x.level, (x.inner,), (x.node,), (True,))


def binary(ufunc: np.ufunc, a: Any, b: Any) -> Tensor | None:
    if ufunc is np.power:
        return unary(np.square, a) if type(b) in (int, float) and b == 2 else None
    if (primitive := ufuncs.UFUNCS.get(ufunc)) is None or current() is not DEFAULT:
        return None
    if a is b and a._cell.square is not None:
        return None
    first = a if type(a) is tensor.Tensor else b
    dtype = first._cell.value.dtype
    if dtype not in primitive.closed:
        return None
    level: Any = None
    values, parents = [], []
    for operand in (a, b):
        kind, parent = type(operand), None
        if kind is tensor.Tensor:
            x = operand._cell.value
            if operand._view is not None or operand._kind == tensor.WEAK or x.dtype is not dtype:
                return None
            if isinstance(x, Box):
                if type(x) is not tape.Taped or (level is not None and level is not x.level):
                    return None
                level, parent, x = x.level, x.node, x.inner
                if type(x) not in _RAW or not level.alive:
                    return None
        elif kind is float or kind is int:
            x = dtype.type(operand)
        elif kind is dtype.type or (
            kind is np.ndarray and operand.dtype is dtype and operand.ndim == 1
        ):
            x = operand
        else:
            return None
        values.append(x)
        parents.append(parent)
    if level is None:
        return _wrapped(primitive.value(*values), OWNED)
    if primitive.keeps:
        for k, operand in enumerate((a, b)):
            if type(operand) is np.ndarray:
                values[k] = operand.copy()
            elif type(operand) is tensor.Tensor and not _kept(operand._cell):
                return None
    return _recorded(
        primitive, level, values, parents, (parents[0] is not None, parents[1] is not None)
    )


def _kept(cell: Cell) -> bool:
    if cell.state == FOREIGN:
        return False
    cell.state = SHARED
    return True


def _recorded(primitive: Elementwise, level: Any, values: Any, parents: Any, wanted: Any) -> Tensor:
    out = primitive.value(*values)
    saved, result = primitive.save(values, out, wanted)
    node = tape.Node(primitive, parents, saved, result, tape.NO_PARAMS, out.shape, out.dtype)
    return _wrapped(tape.Taped(level, out, node), SHARED)


def _wrapped(value: Any, state: int) -> Tensor:
    t = _new(tensor.Tensor)
    t._cell, t._view, t._kind = (
        Cell(value, state),
        None,
        tensor.ARRAY if value.shape else tensor.SCALAR,
    )
    return t
