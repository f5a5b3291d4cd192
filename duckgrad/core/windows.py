"""Views at an index that Python does not know, as ``a[np.argmax(x)]`` is under jit and vmap.

No geometry can say where such a view lies, so it holds a copy that every write keeps in step.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from duckgrad.core import regions, tensor, views
from duckgrad.core.levels import Value, bind, payload
from duckgrad.core.modes import changed, current
from duckgrad.core.storage import SHARED, Cell

if TYPE_CHECKING:
    from duckgrad.core.tensor import Tensor


class _Window(NamedTuple):
    source: Cell
    addresses: Value


_WINDOWS: WeakKeyDictionary[Cell, _Window] = WeakKeyDictionary()
_ONTO: WeakKeyDictionary[Cell, WeakSet[Cell]] = WeakKeyDictionary()


def link(copy: Tensor, source: Tensor, addresses: Value) -> None:
    """Make `copy`, which was gathered from `addresses` of `source`, act as a view of them."""
    _WINDOWS[copy._cell] = _Window(source._cell, addresses)
    _ONTO.setdefault(source._cell, WeakSet()).add(copy._cell)
    copy._kind = views.storage_of(source)._kind


def _whole(cell: Cell) -> Tensor:
    return tensor.make(cell, None, tensor.ARRAY)


def _is_open(window: _Window) -> bool:
    """Whether the transform that hid the index is still running."""
    level = getattr(window.addresses, "level", None)
    tracer = getattr(payload(window.addresses), "level", None)
    if tracer is not None and tracer.order < 0 and tracer is not current().trace:
        return False
    return level is None or bool(level.alive)


def spread(cell: Cell) -> None:
    """Pass a write to `cell` on to the storage that it shows, and to all that show that storage."""
    if not _WINDOWS:
        return
    while (window := _WINDOWS.get(cell)) is not None and _is_open(window):
        operands = views.read(_whole(cell)), window.addresses
        views.advance(_whole(window.source), regions.scatter, operands, {"add": False})
        cell = window.source
    pending = [cell]
    with changed(floor=-1):
        while pending:
            source = pending.pop()
            for shown in list(_ONTO.get(source, ())):
                if _is_open(window := _WINDOWS[shown]):
                    arguments = views.read(_whole(source)), window.addresses
                    shown.replace(bind(regions.gather, arguments, {}))
                    shown.state = SHARED
                    pending.append(shown)
