"""Applying a primitive to tensors: promotion, layout, and keeping operands safe for the tape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import devices, regions, tensor, views
from duckgrad.core.devices import LARGE
from duckgrad.core.elementwise import Elementwise, cast
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive
from duckgrad.core.storage import OWNED, SHARED
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Box, Params, Value, bind, bind_any, detached, records
from duckgrad.dispatch import deferring, operands, placement
from duckgrad.dtypes import INT64, DType
from duckgrad.geometry import contiguous, layout, memory_order


def _values(primitive: Primitive, args: Sequence[object]) -> list[Value]:
    """Return the values of a call's operands, safe from later writes if they may be kept.

    The tape keeps them if the primitive's rules read them, and `find_nans` always does.
    """
    mode = current()
    keeps = mode.observer is not None
    if primitive.keeps and primitive.vjp is not None:
        for arg in args:
            if type(arg) is Tensor and isinstance(arg._cell.value, Box):
                keeps = True
                break
    values = []
    for arg in args:
        if type(arg) is Tensor:
            values.append(views.keep(arg) if keeps else views.read(arg))
        elif isinstance(arg, np.generic):
            values.append(arg)
        else:
            values.append(operands.kept(arg) if keeps else operands.host_array(arg))
    return values


def _result(primitive: Primitive, value: Value) -> Tensor:
    """Put a result in a tensor, which owns the memory if nothing else can refer to it."""
    fresh = not isinstance(value, Box) and not primitive.aliases
    return tensor.wrap(value, OWNED if fresh and current().observer is None else SHARED)


def apply(primitive: Primitive, args: Sequence[object], params: Params) -> Array:
    """Apply a primitive to arguments of which at least one is a tensor, and return tensors."""
    if devices.gpus:
        args = placement.together(args)
    first = args[0]
    is_large = primitive.reduces and type(first) is Tensor and first.size >= LARGE
    if is_large and (fused := deferring.reduction(primitive, first, params)) is not None:
        return fused
    out = bind_any(primitive, _values(primitive, args), params)
    if isinstance(out, tuple):
        return tuple(tensor.wrap(value) for value in out)
    return _result(primitive, out)


def elementwise(
    primitive: Elementwise, args: Sequence[Any], dtypes: Sequence[DType] | None = None
) -> Tensor:
    """Apply an elementwise primitive with NumPy's promotion, or with operands cast to `dtypes`."""
    args = [
        arg
        if type(arg) is Tensor or type(arg) in operands.PYTHON_SCALARS
        else (operands.as_tensor(arg) if operands.holds_tensor(arg) else operands.host_array(arg))
        for arg in args
    ]
    if dtypes is None:
        kinds = [operands.promotion_type(arg) for arg in args]
        if kinds[0] is int and kinds[-1] is int:  # NumPy would compare them as Python's objects
            kinds[0] = INT64
        dtypes = primitive.resolve(tuple(kinds))
    if devices.gpus:
        args, dtypes = placement.together_with_dtypes(args, dtypes)
    order = _order(args)
    args = list(map(_converted, args, dtypes))
    if (
        deferred := deferring.elementwise(primitive, args, math.prod([a.size for a in args]))
    ) is not None:
        return views.in_order(deferred, order)
    values = _values(primitive, args)
    out = _result(primitive, bind(primitive, values, {}))
    if order is not None:
        return views.in_order(out, order)
    if primitive.squared is not None and isinstance(out._cell.value, Box):
        out._cell.square = primitive.squared, values
    return out


def _converted(arg: Any, dtype: DType) -> Array:
    """Cast an operand to `dtype`. A Python number or a 0-d ndarray becomes a NumPy scalar."""
    if type(arg) is Tensor:
        if arg.dtype == dtype:
            return arg
        return operands.astype(arg, dtype) if dtype.kind in "iu" else cast(arg, dtype=dtype)
    if type(arg) is np.ndarray:
        return arg.astype(dtype, copy=False) if arg.ndim else dtype.type(arg)
    return dtype.type(arg)


def _order(args: Sequence[Any]) -> list[int] | None:
    """Return the `memory_order` that NumPy would give the result, or None for C order."""
    for arg in args:
        if type(arg) is Tensor:
            if arg._view is not None and len(arg._view.shape) > 1:
                break
        elif type(arg) is np.ndarray and arg.ndim > 1 and not arg.flags.c_contiguous:
            break
    else:
        return None
    layouts = [
        views.geometry_of(arg) if type(arg) is Tensor else layout(arg)
        for arg in args
        if type(arg) not in operands.PYTHON_SCALARS
    ]
    return memory_order(np.broadcast_shapes(*(each.shape for each in layouts)), layouts)


def square_of_root(t: Tensor) -> Tensor | None:
    """Return the square of `t` if `t` is a root that is being recorded, or else None.

    A root is a result of `sqrt`, `abs` or the like. Its square is differentiated straight by the
    root's operands, so the derivative is right where the root is zero.
    """
    cell = t._cell
    if cell.square is None or views.cell_of(t) is not cell:
        return None
    primitive, values = cell.square
    if not records(cell.value):
        return None
    root = detached(cell.value)
    if t._view is not None:
        stretched = [contiguous(value.shape).broadcast(root.shape) for value in values]
        values = [bind(regions.view, (v,), {"region": r}) for v, r in zip(values, stretched)]
        root, *values = (bind(regions.view, (v,), {"region": t._view}) for v in (root, *values))
    return tensor.wrap(bind(primitive, (*values, root), {}))
