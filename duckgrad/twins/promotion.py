"""Promotion: letting an ndarray hold values that a transform is following.

When such a value is first written to an ndarray, the memory behind it gets a cell. The ndarray and
all its views stay what they are, and the hooks turn them into tensors over that cell at each use.
Meanwhile floats in the memory are replaced by a marked NaN, so that code which reads them unseen
gives no plausible number, and a write to them shows. The elements go back when the transform ends.
"""

from __future__ import annotations

import sys
import weakref
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import regions, tensor, views
from duckgrad.core.modes import current
from duckgrad.core.storage import FOREIGN, OWNED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Box, TransformBox, boxes, example, payload, records
from duckgrad.dispatch import indexing
from duckgrad.dtypes import SUPPORTED
from duckgrad.errors import GradientLostError, user_line
from duckgrad.geometry import contiguous, is_aligned
from duckgrad.levels.tracing import Tracer
from duckgrad.state import arrays
from duckgrad.state.journal import Journal
from duckgrad.twins.sessions import (
    ALERT,
    Promotion,
    Session,
    around,
    as_plain,
    is_followed,
    running,
    watching,
)

#: The bits of the marked NaN, by the size of a float. Widening or narrowing keeps the mark.
_MARKS = {8: 0x7FFD_0C6A_C000_0000, 4: 0x7FE8_6356, 2: 0x7F43}
#: A smaller outside array stays a constant of the graph until it is seen to change.
_LIVE_BYTES = 4096

#: What `differentiable` left promoted, by root: the cell, and the bytes that were written back.
_RESTING: dict[int, tuple[weakref.ref[NDArray[Any]], Cell, bytes]] = {}


def _bits(memory: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """Return floats as unsigned integers, and the marked NaN as one."""
    size = memory.real.itemsize
    return np.ascontiguousarray(memory).reshape(-1).view(f"u{size}"), _MARKS[size]


def has_mark(array: NDArray[Any]) -> bool:
    """Whether an element of `array` came from the memory of a promoted ndarray."""
    if array.dtype.kind not in "fc":
        return False
    bits, mark = _bits(array)
    return bool(np.any(bits << 1 == bits.dtype.type(mark) << 1))  # but for the sign


def _memory(root: NDArray[Any]) -> NDArray[Any] | None:
    """Return all the memory of `root` in a writeable array, if a cell can stand for it."""
    if root.dtype not in SUPPORTED or (memory := arrays.memory_of(root)) is None:
        return None
    return memory if memory.flags.writeable else None


def _enter(session: Session, root: NDArray[Any], cell: Cell) -> Promotion:
    """Record that `cell` has the elements of `root`, and mark the memory unless it is an input."""
    if len(session.promoted) >= session.prune_at:
        _prune(session)
    found, key = Promotion(), id(root)
    memory = arrays.memory_of(root)
    assert memory is not None
    found.root, found.cell, found.original = root, cell, None
    found.memory, found.address = memory.view(), arrays.address_of(memory)
    if not _is_input(session, root) and root.dtype.kind in "fc":
        bits, mark = _bits(memory)
        bits[...], session.has_marked = mark, True
    session.promoted[key] = session.homes[cell] = found
    session.converted = True
    ALERT.add(session)
    return found


def _prune(session: Session) -> None:
    """Drop the promotions of the arrays that nothing else refers to. This only saves memory."""
    probe = Promotion()
    probe.root = np.empty(0)
    probe.memory = probe.root.view()
    for key, found in list(session.promoted.items()):
        if sys.getrefcount(found.root) <= sys.getrefcount(probe.root):
            _end(session, key)
    session.prune_at = 2 * len(session.promoted) + 8


def _end(session: Session, key: int) -> None:
    """Forget the promotion of a marked array, and note whether it has been written unseen."""
    found = session.promoted.pop(key)
    session.homes.pop(found.cell, None)
    if found.memory.dtype.kind in "fc":
        bits, mark = _bits(found.memory)
        session.was_written |= bool(np.any(bits != mark))


def _is_input(session: Session, root: NDArray[Any]) -> bool:
    """Whether `root` is an input of the graph, whose memory only a replay may write."""
    return session.journal is not None and id(root) in session.journal.top.cells


def _over(cell: Cell, address: int, array: NDArray[Any]) -> Tensor | None:
    """Return the tensor that lies in `cell` as `array` does in the memory at `address`."""
    if array.dtype != cell.value.dtype or (place := arrays.geometry_in(address, array)) is None:
        return None
    kind = tensor.ARRAY if array.flags.writeable else tensor.READ_ONLY
    return tensor.make(cell, None if place == contiguous(cell.value.shape) else place, kind)


def promotion_of(array: NDArray[Any]) -> Promotion | None:
    """Return the promotion of the memory of `array`, if it has one."""
    if (session := running()) is None or session not in ALERT:
        return None
    root = arrays.root_of(array)
    found, journal = session.promoted.get(id(root)), session.journal
    if journal is not None and id(root) in journal.top.roots and journal.top.is_replayed:
        if found is not None and not _is_input(session, root):
            journal.top.postpone("it reads an outside ndarray that holds a gradient")
        is_live = found is None and (arrays.ArrayBytes, id(root)) in journal.top.live
        if is_live and (cell := journal.cell_over(root)) is not None:
            found = _enter(session, root, cell)
    return found


def tensor_of(array: NDArray[Any]) -> Tensor | None:
    """Return the tensor that has the elements of `array`, or None if it is not promoted."""
    if (found := promotion_of(array)) is None:
        return None
    if (t := _over(found.cell, found.address, array)) is None:
        raise GradientLostError(
            f"An array that holds a gradient was used through a view of dtype {array.dtype} "
            f"({user_line()}). Take that view after the write, or write to a .copy()."
        )
    return t


def real(thing: Any) -> Any:
    """Return `thing`, or its tensor if it is a plain ndarray that has been promoted."""
    if type(thing) is np.ndarray and (found := tensor_of(thing)) is not None:
        return found
    return thing


def operand(array: NDArray[Any], beside_tensor: bool) -> Any:
    """Return what to compute with in the place of `array`, and report that it is read.

    Under `jit`, a large outside array that meets a tensor is an input of the graph.
    """
    if (found := tensor_of(array)) is not None:
        return found
    if (session := running()) is None or (journal := session.journal) is None:
        return array
    if beside_tensor and array.nbytes > _LIVE_BYTES and array.dtype.kind != "b":
        cell = journal.cell_over(arrays.root_of(array))
        if (
            cell is not None
            and not isinstance(cell.value, Box)
            and (found := _over(cell, arrays.address_of(np.asarray(cell.value)), array)) is not None
        ):
            return found
    journal.read_elements(array)
    return array


def to_view(array: NDArray[Any], key: object) -> Tensor | None:
    """If ``array[key]`` is a view at a traced place, return a tensor that sees every write."""
    items = key if type(key) is tuple else (key,)
    is_traced = any(indexing.is_traced(item) or indexing.has_traced_bound(item) for item in items)
    if not is_traced or not array.flags.writeable or (journal := watching()) is None:
        return None
    fixed = [
        item for item in items if type(item) is not slice and item is not None and item is not ...
    ]
    if any(getattr(item, "ndim", 0) for item in fixed) or len(items) == len(fixed) == array.ndim:
        return None  # it is a copy, or a scalar
    if tensor_of(array) is None and (cell := journal.cell_over(arrays.root_of(array))) is not None:
        journal.trace.aliases.lenders[cell] = partial(target, array, True)
        return _over(cell, arrays.address_of(np.asarray(cell.value)), array)
    is_fixed = _memory(arrays.root_of(array)) is None or not _owner(journal, array).may_promote(
        array
    )
    return None if is_fixed or type(found := target(array, True)) is not Tensor else found


def target(array: NDArray[Any], followed: bool) -> Any:
    """Return what to write to in the place of `array`: its tensor, if it needs one.

    `followed` says that what will be written is, or is chosen by, a followed tensor.
    """
    if (found := tensor_of(array)) is not None:
        _check_trace(array)
        return found
    if (session := running()) is None or not array.flags.writeable:
        return array
    root, journal = arrays.root_of(array), session.journal
    memory = _memory(root)
    fits = memory is not None and array.dtype == root.dtype and is_aligned(array)
    if journal is not None and journal.is_outside(array):
        _check_trace(array)
        if journal.block is not None:
            return _promote_around(journal, array)
        if not fits or (cell := journal.cell_over(root)) is None:
            journal.refuse(f"it writes to an outside array of dtype {array.dtype}")
        _enter(session, root, cell)
    elif followed and fits and memory is not None:
        cell, original = Cell(memory.copy(), OWNED), None
        if (trace := current().trace) is not None:
            original = memory.copy()
            trace.adopt(cell)
        _enter(session, root, cell).original = original
    else:
        return array
    return tensor_of(array)


def _owner(journal: Journal, array: NDArray[Any]) -> Journal:
    """Return the journal of the innermost trace that is no block, or that made `array`."""
    while journal.block is not None and journal.outer is not None and journal.is_outside(array):
        journal = journal.outer
    return journal


def _check_trace(array: NDArray[Any]) -> None:
    """Refuse a write, in a `scan` or a `checkpoint`, to an array from outside it."""
    if (journal := watching()) is not None and not _owner(journal, array).may_promote(array):
        journal.refuse("it writes to an outside array")


def _promote_around(journal: Journal, array: NDArray[Any]) -> Any:
    """Promote an array from outside a block, in the trace that it belongs to."""
    with around(_owner(journal, array)):
        found = target(array, True)
    if type(found) is not Tensor or journal.block is None:
        journal.refuse(f"it writes to an array of dtype {array.dtype}, or to one with gaps")
    journal.block.promoted(array)
    return found


def revert(array: NDArray[Any]) -> None:
    """End the promotion of an array that nothing has written since."""
    session, key = running(), id(arrays.root_of(array))
    if session is not None and (found := session.promoted.get(key)) is not None:
        if found.original is None:
            release_inputs(session, {key: found.cell})
        else:
            _end(session, key)
            found.memory[...] = found.original


def hosted(t: Tensor) -> NDArray[Any]:
    """Return an ndarray that stands for `t` and shares its cell, to be given a class of its own."""
    session = running()
    if session is None or not is_followed(t):
        return np.asarray(as_plain(t))
    if t._kind >= tensor.SCALAR:
        t = t[...]
    if (home := session.homes.get(t._cell)) is None:
        home = _enter(session, np.zeros(t._cell.value.shape, t.dtype), t._cell)
    array = home.memory.view() if t._view is None else regions.strided(home.memory, t._view)
    if t._kind == tensor.READ_ONLY:
        array = array.view()
        array.flags.writeable = False
    return array


def settle(session: Session, is_last: bool) -> None:
    """Give their elements back to the arrays whose transforms have ended, or with `is_last` all."""
    for key, found in list(session.promoted.items()):
        root = found.root
        bottom, is_input = payload(found.cell.value), _is_input(session, root)
        if type(bottom) is Tracer and bottom.level.has_ended:
            elements = found.original
        elif is_input or (session.journal is not None and not is_last):
            continue
        else:
            value = views.present_value(tensor.of_cell(found.cell))
            if not is_last and any(isinstance(box, TransformBox) for box in boxes(value)):
                continue
            elements = np.asarray(example(value))
        _end(session, key)
        memory = found.memory
        if elements is not None:
            memory[...] = elements
        if not isinstance(found.cell.value, Box):  # its tensors go on sharing the array's memory
            found.cell.replace(memory.view())
            found.cell.state = FOREIGN
        elif is_last and type(bottom) is not Tracer and records(found.cell.value):
            gone = weakref.ref(root, partial(_RESTING.pop, key))
            _RESTING[key] = gone, found.cell, memory.tobytes()


def release_inputs(session: Session, cells: dict[int, Cell]) -> None:
    """End the promotions of the outside arrays that were inputs of a trace."""
    for key, cell in cells.items():
        if session.homes.pop(cell, None) is not None:
            del session.promoted[key]


def revive(session: Session) -> None:
    """Promote again what an earlier `differentiable` call left, unless it has changed since."""
    while _RESTING:
        reference, cell, elements = _RESTING.popitem()[1]
        if (
            (root := reference()) is not None
            and (memory := _memory(root)) is not None
            and records(cell.value)
            and memory.tobytes() == elements
        ):
            _enter(session, root, cell)
