"""Writing to a tensor, so that its views and its derivative see the write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol, cast
from weakref import WeakKeyDictionary, WeakSet

from duckgrad.core import regions, tensor, views, windows
from duckgrad.core.modes import changed, current
from duckgrad.core.primitive import Primitive
from duckgrad.core.storage import FOREIGN, OWNED, SHARED, Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.values import Box, Params, Value, bind, boxes, payload
from duckgrad.errors import TapeError, user_line
from duckgrad.geometry import Geometry


class _LeafBox(Protocol):
    """The value of a leaf, which keeps its place on the tape when its elements change."""

    inner: Value

    def with_inner(self, inner: Value) -> Value: ...


class _Link(NamedTuple):
    """Where the elements of a linked copy came from."""

    source: Cell
    addresses: Value  # or the start of a window
    region: Geometry | None  # of that window

    def read(self) -> Value:
        """Return the elements that the source has there now."""
        operands = views.read(of_cell(self.source)), self.addresses
        if self.region is None:
            return bind(regions.gather, operands, {})
        return bind(windows.read, operands, {"region": self.region})

    def write(self, new: Value) -> None:
        """Put `new` in the source."""
        params = {} if self.region is None else {"region": self.region}
        primitive = regions.scatter if self.region is None else windows.write
        _modify_cell(
            of_cell(self.source), primitive, (new, self.addresses), params | {"add": False}
        )


_replacement = Primitive("replacement", lambda old, new: new)
_LINKS: WeakKeyDictionary[Cell, _Link] = WeakKeyDictionary()  # by the copy
_COPIES: WeakKeyDictionary[Cell, WeakSet[Cell]] = WeakKeyDictionary()  # by the source


def check_writeable(t: Tensor) -> None:
    """Raise if `t` is read-only, or is a leaf outside `no_grad`."""
    if t._kind == tensor.READ_ONLY:
        raise ValueError("assignment destination is read-only; write to a .copy() of it")
    if t._cell.leaf is not None and current().floor < 0:
        raise TapeError(
            f"A leaf that requires a gradient was written in place ({user_line()}). "
            "Update it inside `with duckgrad.no_grad():`, or write to a .copy() of it."
        )


def write(t: Tensor, new: Tensor) -> None:
    """Do ``t[...] = new``, for a tensor `new` of the same dtype."""
    region = views.geometry_of(t)
    if new._cell is t._cell and views.geometry_of(new) == region:  # how ``a[k] += b`` ends
        check_writeable(t)
        return
    value = views.read(views.conformed(new, region.shape))
    if region.repeats:
        modify(t, regions.scatter, (value, region.addresses()), {"add": False})
    else:
        modify(t, regions.update, (value,), {"region": region, "add": False})


def replace(t: Tensor, value: Value) -> None:
    """Under a trace, make `value` all the storage of `t`. Unlike a write, that adds no step."""
    modify(t, _replacement, (value,), {})


def modify(t: Tensor, primitive: Primitive, operands: Sequence[Value], params: Params) -> None:
    """Write to the storage of `t` with a primitive that writes, and keep linked copies in step."""
    _modify_cell(t, primitive, operands, params)
    if _LINKS:
        _follow_links(t._cell)


def _modify_cell(
    t: Tensor, primitive: Primitive, operands: Sequence[Value], params: Params
) -> None:
    check_writeable(t)
    mode, cell = current(), views.cell_of(t)
    if mode.trace is not None:
        mode.trace.before_write(t._cell)
    old = cell.value
    is_ours = cell.state == FOREIGN or (cell.state == OWNED and mode.observer is None)
    params = primitive.in_place(params, is_ours)
    if primitive is _replacement:
        new = operands[0]
    elif mode.floor < 0:
        new = bind(primitive, (old, *operands), params)
    elif cell.leaf is not None:
        leaf = cast("_LeafBox", old)
        new = leaf.with_inner(bind(primitive, (leaf.inner, *operands), params))
    else:  # the region becomes a constant, and the rest keeps its derivative
        frozen = bind(regions.copy, (operands[0],), {})
        with changed(floor=-1):
            new = bind(primitive, (old, frozen, *operands[1:]), params)
    if isinstance(new, Box) and not (isinstance(old, Box) and old.level is new.level):
        for box in boxes(new):
            if box.level.order > 0:
                box.level.admit(cell)
    cell.replace(new)
    if cell.state == SHARED:
        cell.state = OWNED


def link(copy: Tensor, source: Tensor, addresses: Value, region: Geometry | None = None) -> None:
    """Make `copy`, which was gathered from `addresses` of `source`, act as a view of them.

    Under `jit` and `vmap`, Python does not know the index in ``a[np.argmax(x)]``, so no geometry
    can say where that view lies. It is a copy instead, which every write keeps in step. With
    a `region` it is a window, and `addresses` is the start of that.
    """
    _LINKS[copy._cell] = _Link(source._cell, addresses, region)
    _COPIES.setdefault(source._cell, WeakSet()).add(copy._cell)
    copy._kind = views.storage_of(source)._kind


def origin(cell: Cell) -> Cell:
    """Return the cell that `cell` is a linked copy of, through any others; or else `cell`."""
    while (found := _LINKS.get(cell)) is not None:
        cell = found.source
    return cell


def has_links() -> bool:
    """Whether there is any linked copy at all."""
    return bool(_LINKS)


def has_copies(cell: Cell) -> bool:
    """Whether `cell` has linked copies."""
    return bool(_COPIES.get(cell))


def window_of(cell: Cell) -> tuple[Cell, Value, Geometry] | None:
    """Return the source, start and region of a linked copy of a window, while its trace lasts."""
    if (found := _LINKS.get(cell)) is None or found.region is None:
        return None
    bottom = payload(found.addresses)
    is_over = isinstance(bottom, Box) and getattr(bottom.level, "has_ended", False)
    return None if is_over else (found.source, found.addresses, found.region)


def is_linked(cell: Cell) -> bool:
    """Whether `cell` is a linked copy that was made before the running trace began."""
    found = _LINKS.get(cell)
    bottom = None if found is None else payload(found.addresses)
    running: object = current().trace
    return found is not None and not (isinstance(bottom, Box) and bottom.level is running)


def _is_live(found: _Link) -> bool:
    """Whether the transform that hid the index of a linked copy is still running."""
    bottom = payload(found.addresses)
    if isinstance(bottom, Box) and bottom.level.order < 0:
        running: object = current().trace
        if bottom.level is not running:
            return False
    return not isinstance(found.addresses, Box) or found.addresses.level.alive


def _follow_links(cell: Cell) -> None:
    """Pass a write to `cell` back to the storage that it copies, and then on to every copy."""
    while (found := _LINKS.get(cell)) is not None and _is_live(found):
        found.write(views.read(of_cell(cell)))
        cell = found.source
    pending = [cell]
    with changed(floor=-1):
        while pending:
            source = pending.pop()
            for copy in list(_COPIES.get(source, ())):
                if _is_live(found := _LINKS[copy]):
                    copy.replace(found.read())
                    copy.state = SHARED
                    pending.append(copy)
