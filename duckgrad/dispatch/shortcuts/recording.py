"""How a shortcut takes the ndarray out of an operand, and adds a node for its result."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from duckgrad import floating
from duckgrad.core import regions, storage
from duckgrad.core.devices import LARGE
from duckgrad.core.nodes import Node, Pull, serials
from duckgrad.core.primitive import Primitive
from duckgrad.core.storage import FOREIGN, OWNED, SHARED, Cell
from duckgrad.core.tensor import ARRAY, SCALAR, Tensor
from duckgrad.core.values import Array, Params
from duckgrad.core.views import SMALL_VIEW
from duckgrad.dtypes import DType, Spec
from duckgrad.geometry import Geometry, memory_order
from duckgrad.levels.tape import NO_PARAMS, RAW, READS, Tape, Taped

#: An operand's elements, and its box if it records. The elements are None if no shortcut suits.
Operand: TypeAlias = tuple[Array, Taped | None]
UNFIT: Operand = None, None
#: Up to this size it costs less to hold every operand than to work out which the rules read.
SMALL = 2048
# These make objects in half the time that their constructors take.
_new, _tuple = object.__new__, tuple.__new__


@lru_cache(1024)
def _is_in_order(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return memory_order(shape, [Geometry(shape, strides)]) is None


def unboxed(t: Tensor, keeps: bool, any_order: bool = False) -> Operand:
    """Take apart a small float tensor. With `keeps`, its elements are safe from later writes.

    Unless it may be in `any_order`, a view that would pass on a layout other than C's is unfit.
    """
    cell = t._cell
    x: Array = cell.value
    box = None
    if type(x) is Taped:
        box, x = x, x.inner
        if not box.level.alive:
            return UNFIT
    view = t._view
    if type(x) is not ndarray:
        return (x, box) if type(x) in RAW and view is None else UNFIT
    if view is None:
        if x.size >= LARGE:
            return UNFIT
        if keeps and cell.state != SHARED:
            if cell.state == FOREIGN:
                return x.copy(), box
            cell.state = SHARED
        return x, box
    if len(view.shape) > 1 and not (any_order or _is_in_order(view.shape, view.strides)):
        return UNFIT
    part = regions.strided(x, view)
    if part.size >= LARGE:
        return UNFIT
    if keeps and cell.state != SHARED:
        if cell.state == FOREIGN or part.size * SMALL_VIEW <= x.size:
            part = part.copy("K")
        else:
            cell.state = SHARED
    return part, box and read(regions.view, box, view, part)


def converted(x: Any, dtype: DType, keeps: bool, any_order: bool = False) -> Operand:
    """Take apart any operand that has `dtype`, or that NumPy would give it beside such an array."""
    kind = type(x)
    if kind is Tensor:
        return unboxed(x, keeps, any_order) if x._cell.value.dtype is dtype else UNFIT
    if (
        kind is float
        or kind is int
        or kind is dtype.type
        or (kind is np.int64 and dtype.char == "d")
    ):
        return dtype.type(x), None
    if kind is not ndarray or x.dtype is not dtype or x.size >= LARGE:
        return UNFIT
    if x.ndim > 1 and not (any_order or x.flags.c_contiguous):
        return UNFIT
    return x.copy("K") if keeps else x, None


def read(primitive: Primitive, box: Taped, region: Geometry, out: Array) -> Taped:
    """Record that `out` is a `region` of the array in `box`, and return it boxed."""
    node, boxed, shape, dtype = _new(Node), _new(Taped), region.shape, box.dtype
    node.shape = boxed.shape = shape
    node.dtype = boxed.dtype = dtype
    node.primitive = primitive
    node.parents = (box.node,)
    node.saved = (_tuple(Spec, (box.shape, dtype)),)
    node.params = {"region": region}
    node.serial = next(serials)
    node.out = node.nans = None
    node.pulls = READS if box.shape and (not shape or (out.size and not region.repeats)) else None
    if box.node.nans is not None:
        box.level.note_nans(node, (box.inner,), out)
    boxed.level, boxed.inner, boxed.node = box.level, out, node
    return boxed


def recorded(
    primitive: Primitive,
    level: Tape,
    parents: Sequence[Node | None],
    args: Sequence[Array],
    out: Array,
    pulls: Sequence[Pull] | None,
    saves_all: bool,
    params: Params = NO_PARAMS,
) -> Tensor:
    """Add a node for a call to the tape `level`, and return its result `out` as a tensor.

    With `saves_all` the node holds every operand, which is for `SMALL` arrays.
    """
    node, box, cell, t = _new(Node), _new(Taped), _new(Cell), _new(Tensor)
    node.shape = box.shape = shape = out.shape
    node.dtype = box.dtype = out.dtype
    node.primitive = primitive
    node.parents = parents
    node.params = params
    node.pulls = pulls
    node.serial = next(serials)
    node.nans = cell.leaf = cell.square = t._view = None
    if saves_all:
        node.saved, node.out = args, out
    else:
        node.saved, node.out = primitive.save(args, out, tuple([p is not None for p in parents]))
    if level.calm != floating.invalid_count:
        level.note_nans(node, args, out)
    box.level, box.inner, box.node = level, out, node
    cell.value, cell.state, cell.born = box, SHARED, storage.era
    t._cell, t._kind = cell, ARRAY if shape else SCALAR
    return t


def unrecorded(out: Array) -> Tensor:
    """Return a new result that records nothing as a tensor."""
    return holding(out, OWNED, ARRAY if out.shape else SCALAR)


def holding(value: Array, state: int, kind: int) -> Tensor:
    """Return a tensor of this `kind`, on a new cell that holds `value`."""
    cell, t = _new(Cell), _new(Tensor)
    cell.value, cell.state, cell.born = value, state, storage.era
    cell.leaf = cell.square = t._view = None
    t._cell, t._kind = cell, kind
    return t


def result(
    primitive: Primitive,
    operands: Sequence[Operand],
    out: Array,
    pulls: Sequence[Pull] | None,
    saves_all: bool,
    params: Params = NO_PARAMS,
) -> Tensor | None:
    """Return `out`, recorded if one of the `operands` records. None means that two tapes do."""
    level, args = None, []
    parents: list[Node | None] = []
    for x, box in operands:
        args.append(x)
        if box is None:
            parents.append(None)
        elif level is None or level is box.level:
            level = box.level
            parents.append(box.node)
        else:
            return None
    if level is None:
        return unrecorded(out)
    return recorded(primitive, level, parents, args, out, pulls, saves_all, params)
