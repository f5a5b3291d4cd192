"""Reading a tensor's value through its cell, and making views of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import regions, tensor
from duckgrad.core.modes import current
from duckgrad.core.storage import FOREIGN, SHARED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Value, bind, detached, outlived
from duckgrad.dtypes import Shape
from duckgrad.geometry import Geometry, contiguous

#: A kept view is copied if its storage is at least this many times its size.
SMALL_VIEW = 8


def cell_of(t: Tensor) -> Cell:
    """Return the cell of `t`, or under a trace the cell that stands in for it."""
    trace = current().trace
    return t._cell if trace is None else trace.shadow(t._cell)


def present_value(t: Tensor) -> Value:
    """Return the value of the whole cell of `t`, after dropping from it what has `outlived`."""
    cell = cell_of(t)
    if (value := outlived(cell.value)) is not cell.value:
        cell.replace(value)
        cell.state = SHARED
    return value


def geometry_of(t: Tensor) -> Geometry:
    """Return where the elements of `t` lie in its storage."""
    return t._view or contiguous(t._cell.value.shape)


def storage_of(t: Tensor) -> Tensor:
    """Return a tensor that shows all of the storage of `t`."""
    kind = tensor.READ_ONLY if t._kind == tensor.READ_ONLY else tensor.ARRAY
    return tensor.make(t._cell, None, kind)


def read(t: Tensor) -> Value:
    """Return the value of `t` with no copy. The next write to `t` may change it."""
    return _read(t, cell_of(t))


def _read(t: Tensor, cell: Cell) -> Value:
    return cell.value if t._view is None else bind(regions.view, (cell.value,), {"region": t._view})


def keep(t: Tensor) -> Value:
    """Return the value of `t` in a form that no later write can change."""
    cell = cell_of(t)
    if cell.state != SHARED:
        view = t._view
        size = math.prod(cell.value.shape)
        if view is not None and view.size * (1 if cell.state == FOREIGN else SMALL_VIEW) <= size:
            return bind(regions.pick, (cell.value,), {"region": view})
        if cell.state == FOREIGN:
            return _read(t, Cell(bind(regions.copy, (cell.value,), {}), SHARED))
        cell.state = SHARED
    return _read(t, cell)


def value_of(array: Array) -> Value:
    """Return the value of a tensor or an ndarray that a rule gave. It undoes `expose`."""
    if isinstance(array, Tensor):
        return read(array)
    value: Value = array
    trace = current().trace
    return value if trace is None else trace.lift(value)


def copied(value: Value) -> Value:
    """Return `value` in memory of its own. A NumPy scalar cannot be written, and needs none."""
    return value if isinstance(value, np.generic) else bind(regions.copy, (value,), {})


def in_order(t: Tensor, order: Sequence[int] | None) -> Tensor:
    """Give a fresh result the layout whose axes, from slowest to fastest, are `order`."""
    if order is None:
        return t
    value = read(t)
    base = bind(regions.view, (value,), {"region": contiguous(t.shape).transpose(order)})
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return tensor.make(Cell(base, SHARED), contiguous(base.shape).transpose(inverse), tensor.ARRAY)


def restride(t: Tensor, geometry: Geometry, writeable: bool = True) -> Tensor:
    """Return the view of the storage of `t` that has this `geometry`."""
    cell = t._cell
    if t._kind >= tensor.SCALAR:  # a scalar has no storage to share
        cell = Cell(keep(t), SHARED)
        cell.square, geometry = t._cell.square, geometry._replace(offset=0)
    kind = tensor.ARRAY if writeable and t._kind != tensor.READ_ONLY else tensor.READ_ONLY
    return tensor.make(cell, None if geometry == contiguous(cell.value.shape) else geometry, kind)


def like_numpy(t: Tensor, function: Callable[[NDArray[Any]], NDArray[Any]]) -> Tensor:
    """Return the view of `t` that `function` would make of an ndarray; see `Geometry.through`."""
    return restride(t, *geometry_of(t).through(function))


def reshape(t: Tensor, shape: Shape) -> Tensor:
    """Give `t` a shape that has no -1: as a view if there can be one, or else as a copy."""
    if (geometry := geometry_of(t).reshape(shape)) is not None:
        return restride(t, geometry)
    return restride(regions.copy(t), contiguous(shape))


def conformed(new: Tensor, shape: Shape) -> Tensor:
    """Broadcast the right-hand side of an assignment to the `shape` of its target."""
    if new.shape == shape:
        return new
    geometry = geometry_of(new)
    while len(geometry.shape) > len(shape) and geometry.shape[0] == 1:
        geometry = geometry.select((0,))
    return restride(new, geometry.broadcast(shape))


def detach(t: Tensor) -> Tensor:
    """Return a tensor with the present elements of `t` and no derivative."""
    kind = tensor.ARRAY if t._kind == tensor.READ_ONLY else t._kind
    return tensor.make(Cell(detached(keep(t)), SHARED), None, kind)
