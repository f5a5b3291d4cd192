"""What the hooks know about the transforms that are running in this thread or task."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from duckgrad.core import storage, tensor, views
from duckgrad.core.modes import changed, current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import outlived
from duckgrad.levels.tracing import is_transformed
from duckgrad.state.journal import ATOMS, Journal

#: The sessions in which a plain ndarray or float may be more than it seems. While there are none,
#: the hooks take short cuts.
ALERT: set[Session] = set()

_NUMBER_TYPES = {"b": bool, "i": int, "f": float, "c": complex}


class Promotion:
    """An ndarray whose elements are, for now, those of a cell; see `duckgrad.twins.promotion`."""

    __slots__ = ("address", "cell", "memory", "original", "root")
    root: np.ndarray[Any, Any]
    memory: np.ndarray[Any, Any]  # a view of all of it, whose shape and flags nobody can change
    address: int
    cell: storage.Cell
    original: np.ndarray[Any, Any] | None  # what the memory held, if a trace must put that back


class Session:
    """The state of one outermost call of a transform, which the transforms inside it share."""

    def __init__(self) -> None:
        storage.era += 1
        self.era = storage.era
        self.journal: Journal | None = None
        self.promoted: dict[int, Promotion] = {}  # by the address of the root ndarray
        self.homes: dict[storage.Cell, Promotion] = {}  # the same, by cell
        self.holders: dict[int, object] = {}  # what tensors may have been stored in
        self.dropped: dict[int, tuple[object, str]] = {}  # numbers from `.item()`, with its line
        self.seeded: dict[int, object] = {}  # the random generators that were made with a seed
        #: The tensors that stand for pandas objects, each with one that has its labels.
        self.labelled: dict[int, tuple[Tensor, Any]] = {}
        self.missed: dict[int, object] = {}  # by dict: a recording key that it has been given
        self.prune_at = 8  # how many promotions there may be before the dead ones are dropped
        self.warned: set[str] = set()
        self.converted = False  # a twin has kept a tensor where the plain call has none
        self.has_marked = False  # the memory of some ndarray has held marked NaNs
        self.was_written = False  # such memory has been written unseen
        self.follows_leaves = False  # `differentiable` is running
        self.batches = 0  # calls of `vmap` under way


SESSION: ContextVar[Session | None] = ContextVar("duckgrad_session", default=None)
running = SESSION.get


def watching() -> Journal | None:
    """Return the journal of the trace that is under way, if there is one."""
    return None if (session := running()) is None else session.journal


@contextmanager
def around(journal: Journal) -> Iterator[None]:
    """Go back to the trace of `journal`, which is around the running one, inside this block."""
    session = running()
    assert session is not None
    inner, session.journal = session.journal, journal
    try:
        with changed(trace=journal.trace):
            yield
    finally:
        session.journal = inner


def note_conversion() -> None:
    """Note that a twin has kept a tensor where the plain call has an ndarray or a number."""
    if (session := running()) is not None:
        session.converted = True


def note_holder(holder: object) -> None:
    """Note that something which may hold a tensor has been stored in `holder`."""
    if (session := running()) is not None:
        session.holders[id(holder)] = holder


def note_store(holder: object, things: Collection[object]) -> None:
    """Note that `things` are stored in `holder`, if a tensor may be among them."""
    if _may_hold_tensor(things, 4):
        note_holder(holder)


def _may_hold_tensor(things: Collection[object], depth: int) -> bool:
    """Whether a tensor is in these nested containers, or they are too large to search."""
    if not depth or len(things) > 64:
        return True
    for thing in things:
        if type(thing) is Tensor:
            return True
        if type(thing) not in ATOMS and isinstance(thing, list | tuple | dict | deque | set):
            if type(thing) not in (list, tuple, dict):
                return True
            if _may_hold_tensor(thing.values() if type(thing) is dict else thing, depth - 1):
                return True
    return False


def is_followed(thing: object) -> bool:
    """Whether `thing` is a tensor that a transform or a trace is following."""
    if type(thing) is not Tensor:
        return False
    return current().trace is not None or is_transformed(outlived(thing._cell.value))


def stands_in(thing: object) -> bool:
    """Whether `thing` is a tensor where the plain call has an ndarray or a number."""
    if type(thing) is not Tensor or (session := running()) is None:
        return False
    return thing._cell.born >= session.era and thing._cell.leaf is None


def plain_type(t: Tensor) -> type:
    """Return the class of the ndarray or number that `t` stands for."""
    if t._kind == tensor.WEAK:
        return _NUMBER_TYPES[t.dtype.kind]
    return t.dtype.type if t._kind == tensor.SCALAR else np.ndarray


def as_plain(t: Tensor) -> Any:
    """Return the ndarray or number that `t` stands for. No derivative goes with it."""
    views.present_value(t)
    if t._kind == tensor.WEAK:
        return t.item()
    return t.numpy()[()] if t._kind == tensor.SCALAR else t.numpy()
