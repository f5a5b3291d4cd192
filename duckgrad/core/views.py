"""Reading and writing a tensor's elements through its cell, and making views of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from duckgrad.core import regions, tensor, windows
from duckgrad.core.levels import Array, Box, Params, Value, bind, detached
from duckgrad.core.modes import changed, current
from duckgrad.core.storage import FOREIGN, OWNED, SHARED, Cell
from duckgrad.dtypes import Shape
from duckgrad.errors import TapeError, user_line
from duckgrad.geometry import Geometry, contiguous

if TYPE_CHECKING:
    from duckgrad.core.primitive import Primitive
    from duckgrad.core.tensor import Tensor

#: A kept view is copied if its storage is at least this many times its size.
_SMALL_VIEW = 8


def cell_of(t: Tensor) -> Cell:
    """The cell of `t`, or the stand-in that the running trace has for it."""
    trace = current().trace
    cell: Cell = t._cell if trace is None else trace.shadow(t._cell)
    return cell


def geometry_of(t: Tensor) -> Geometry:
    return t._view or contiguous(t._cell.value.shape)


def storage_of(t: Tensor) -> Tensor:
    """A tensor of the whole cell of `t`."""
    kind = tensor.READ_ONLY if t._kind == tensor.READ_ONLY else tensor.ARRAY
    return tensor.make(t._cell, None, kind)


def read(t: Tensor) -> Value:
    """The value of `t`, to be used before the next write."""
    return _read(t, cell_of(t))


def _read(t: Tensor, cell: Cell) -> Value:
    return cell.value if t._view is None else bind(regions.view, (cell.value,), {"region": t._view})


def keep(t: Tensor) -> Value:
    """The value of `t`, safe from later writes."""
    cell = cell_of(t)
    if cell.state != SHARED:
        view = t._view
        size = math.prod(cell.value.shape)
        if view is not None and view.size * (1 if cell.state == FOREIGN else _SMALL_VIEW) <= size:
            return bind(regions.pick, (cell.value,), {"region": view})
        if cell.state == FOREIGN:
            return _read(t, Cell(bind(regions.copy, (cell.value,), {}), SHARED))
        cell.state = SHARED
    return _read(t, cell)


def wrap(value: Value, state: int = SHARED) -> Tensor:
    """A tensor for the result of an operation. If it is 0-d it acts as NumPy's scalars do."""
    return tensor.make(Cell(value, state), None, tensor.ARRAY if value.shape else tensor.SCALAR)


def expose(value: Value) -> Array:
    """A value as rules see it: an ndarray as it is, and a box in a tensor."""
    return wrap(value) if isinstance(value, Box) else value


def value_of(array: Array) -> Value:
    """The value of what a rule returned."""
    if isinstance(array, tensor.Tensor):
        return read(array)
    trace = current().trace
    return array if trace is None else trace.lift(array)


def in_order(t: Tensor, order: Sequence[int] | None) -> Tensor:
    """A fresh result `t`, laid out with its axes from slowest to fastest in `order`."""
    if order is None:
        return t
    value = read(t)
    base = bind(regions.view, (value,), {"region": contiguous(t.shape).transpose(order)})
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return tensor.make(Cell(base, SHARED), contiguous(base.shape).transpose(inverse), tensor.ARRAY)


def restride(t: Tensor, geometry: Geometry, writeable: bool = True) -> Tensor:
    """Another view of the storage of `t`."""
    cell = t._cell
    if t._kind >= tensor.SCALAR:  # a scalar has no storage to share
        cell = Cell(keep(t), SHARED)
        cell.square = t._cell.square
    kind = tensor.ARRAY if writeable and t._kind != tensor.READ_ONLY else tensor.READ_ONLY
    return tensor.make(cell, None if geometry == contiguous(cell.value.shape) else geometry, kind)


def like_numpy(t: Tensor, function: Callable[[NDArray[Any]], Any]) -> Tensor:
    """The view that `function` would make of an ndarray; see `Geometry.through`."""
    return restride(t, *geometry_of(t).through(function))


def reshape(t: Tensor, shape: Shape) -> Tensor:
    """A view if there can be one, or else a copy. `shape` holds no -1."""
    if (geometry := geometry_of(t).reshape(shape)) is not None:
        return restride(t, geometry)
    return restride(regions.copy(t), contiguous(shape))


def set_shape(t: Tensor, shape: Any) -> None:
    """``t.shape = shape``."""
    if t._cell.leaf is not None and t._view is None:
        raise TapeError("A leaf that requires a gradient keeps its shape. Use .reshape() instead.")
    reshaped = t.reshape(shape)
    if reshaped._cell is not t._cell:
        raise AttributeError(
            "Incompatible shape for in-place modification. "
            "Use `.reshape()` to make a copy with the desired shape."
        )
    t._view = reshaped._view


def write(t: Tensor, new: Tensor) -> None:
    """``t[...] = new``, for a tensor of the same dtype."""
    region = geometry_of(t)
    if new._cell is t._cell and geometry_of(new) == region:  # the last step of ``a[k] += b``
        check_writeable(t)
        return
    new = conformed(new, region.shape)
    if region.repeats:
        modify(t, regions.scatter, (read(new), region.addresses()), {"add": False})
    else:
        modify(t, regions.update, (read(new),), {"region": region, "add": False})


def conformed(new: Tensor, shape: Shape) -> Tensor:
    """The right-hand side of an assignment, in the shape of its target."""
    if new.shape == shape:
        return new
    geometry = geometry_of(new)
    while len(geometry.shape) > len(shape) and geometry.shape[0] == 1:
        geometry = geometry.select((0,))
    return restride(new, geometry.broadcast(shape))


def check_writeable(t: Tensor) -> None:
    if t._kind == tensor.READ_ONLY:
        raise ValueError("assignment destination is read-only; write to a .copy() of it")
    if t._cell.leaf is not None and current().floor < 0:
        raise TapeError(
            f"A leaf that requires a gradient was written in place ({user_line()}). "
            "Update it inside `with duckgrad.no_grad():`, or write to a .copy() of it."
        )


def modify(t: Tensor, primitive: Primitive, operands: Sequence[Value], params: Params) -> None:
    """Write to the storage of `t` by `update` or `scatter`."""
    advance(t, primitive, operands, params)
    windows.spread(t._cell)


def advance(t: Tensor, primitive: Primitive, operands: Sequence[Value], params: Params) -> None:
    """`modify`, for the cell of `t` alone."""
    check_writeable(t)
    mode, cell = current(), cell_of(t)
    if mode.trace is not None:
        mode.trace.before_write(cell)
    old = cell.value
    inplace = cell.state == FOREIGN or (cell.state == OWNED and mode.observer is None)
    params = {**params, "inplace": inplace}
    if mode.floor < 0:
        new = bind(primitive, (old, *operands), params)
    elif cell.leaf is not None:
        new = old.with_inner(bind(primitive, (old.inner, *operands), params))
    else:  # the region becomes a constant, and the rest keeps its derivative
        frozen = bind(regions.copy, (operands[0],), {})
        with changed(floor=-1):
            new = bind(primitive, (old, frozen, *operands[1:]), params)
    if isinstance(new, Box) and not (isinstance(old, Box) and old.level is new.level):
        box = new
        while isinstance(box, Box):
            if box.level.order > 0:
                box.level.admit(cell)
            box = box.inner
    cell.replace(new)
    if cell.state == SHARED:
        cell.state = OWNED


def stop_gradient(t: Tensor) -> Tensor:
    """A tensor with the present elements of `t` and no derivative."""
    kind = tensor.ARRAY if t._kind == tensor.READ_ONLY else t._kind
    return tensor.make(Cell(detached(keep(t)), SHARED), None, kind)
