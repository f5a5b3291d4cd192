"""What a traced function reads and writes outside itself, as its twins report it.

An object is *outside* if it was there before the trace. The function and its static arguments are,
and so is whatever is read from a global variable or from another outside object. Reading an outside
place adds a guard. Writing one is logged, so that it can be undone and made again by each replay.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from types import BuiltinMethodType, MethodType, MethodWrapperType
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from duckgrad.core.storage import FOREIGN, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.dtypes import SUPPORTED
from duckgrad.errors import user_line
from duckgrad.levels.tracing import Trace
from duckgrad.state import arrays
from duckgrad.state.feeds import Draw, Feed, Lookup, can_feed
from duckgrad.state.places import MISSING, Attribute, Contents, Element, Item, Keys, Length, Place
from duckgrad.state.snapshots import Stream

#: What holds a global variable or a class's attribute: it is outside for every trace.
ANYWHERE: Any = object()
#: The types of values that have no state.
ATOMS = frozenset({int, float, complex, bool, str, bytes, range, type(None), type(...), np.float64})
#: A container with more items is guarded as a whole, and none of them can become an input.
_ITEMISED = 256


class Control(Protocol):
    """What makes native loops and branches; see `duckgrad.capture.flow`."""

    ragged: Callable[[Any, Any], Any]  # see `Trace.ragged`

    def loop(
        self, site: Any, steps: Any, flag: str | None, is_nest: bool, is_private: bool
    ) -> Iterable[Any]:
        """Return the blocks of a loop over `steps`, or of a `while` loop if that is None."""

    def fork(self, site: Any, test: Any, raising: Sequence[bool]) -> Iterable[Any]:
        """Return the blocks of a branch on a traced `test`."""

    def selected(self, test: Tensor, one: object, other: object) -> Tensor | None:
        """Return the scalar that is `one` if `test` holds and else `other`, if there is one."""


class Block(Protocol):
    """The step of a loop, or the arm of a branch, that is being traced."""

    def promoted(self, array: NDArray[Any]) -> None:
        """Note that an ndarray from outside it has been promoted since it began."""

    def item_of(self, container: Any, index: Tensor) -> Any:
        """Return the item at a traced index of a list or a tuple of numbers."""

    def mirror(self, container: Any, is_needed: bool) -> Any:
        """Return what stands for a list from outside it, if something does or `is_needed`."""


class Journal:
    """The record of one trace, which is named "jit", "scan", "loop", "checkpoint" or "jacobian".

    Only the trace of `jit` is replayed in later calls, so only it has guards. It is the outermost.
    The places whose identities are in `live` have changed before, and become inputs of the graph.
    """

    def __init__(
        self, trace: Trace, outer: Journal | None, live: Collection[Hashable] = ()
    ) -> None:
        self.trace, self.outer, self.live = trace, outer, live
        self.is_replayed = trace.name == "jit"
        #: Whether the trace stands for many steps, or lies in one that does. It can have no effect.
        self.is_repeated: bool = trace.name in ("scan", "loop") or bool(outer and outer.is_repeated)
        self.outside: dict[int, object] = {id(MISSING): MISSING}
        self.guards: dict[Hashable, tuple[Place, str]] = {}  # each with the line that read it
        self.feeds: dict[Cell, Feed] = {}
        self.cells: dict[int, Cell] = {}  # over the memory of outside ndarrays, by their roots
        self.roots: dict[int, NDArray[Any]] = {}  # of every outside ndarray
        self.deferred: list[tuple[Callable[..., object], object]] = []  # calls such as `print`
        self.verdicts: dict[str, str] = {}  # what `explain` says of long loops, by their lines
        self.control: Control | None = None  # if the trace may have native loops and branches
        self.block: Block | None = None  # if it is named "loop"
        self.containers_read: set[int] = set()  # by a trace that `is_repeated`
        self.holders: dict[Hashable, object] = {}  # of the places that a block has written
        self.may_pass = False
        self.has_pickles = False  # some guard is `Pickled`
        self.lines: dict[Hashable, str] = {}  # of the writes
        self._fed: dict[Hashable, Tensor] = {}
        self._written: dict[Hashable, Place] = {}
        self._declared: set[Hashable] = set()  # variables that may or may not have been written
        self._before: dict[int, Contents] = {}  # each container, before its first write
        self._changed: set[int] = set()  # containers that a method has changed
        self._appended: dict[int, list[object]] = {}
        self._generators: dict[int, Any] = {}  # copies to draw from
        self._streams: dict[int, Stream] = {}
        self._deferred_before = len(self.top.deferred)
        self._around = [  # what each journal around this one had logged when it began
            (j, dict(j._written), set(j._declared), set(j._changed), j._counts())
            for j in (outer.all() if outer is not None and trace.name != "loop" else ())
        ]

    def _counts(self) -> dict[int, int]:
        return {key: len(items) for key, items in self._appended.items()}

    @property
    def top(self) -> Journal:
        """The journal of the outermost trace."""
        return self if self.outer is None else self.outer.top

    def refuse(self, reason: str) -> NoReturn:
        """Abandon the trace. The first sentence of `reason` gets the user's line."""
        self.trace.give_up(reason)

    def postpone(self, reason: str) -> NoReturn:
        """Abandon the trace for a reason that may pass, as when a cache is being filled."""
        self.may_pass = True
        self.refuse(reason)

    # What is outside

    def is_outside(self, thing: object) -> bool:
        """Whether `thing`, or for an ndarray its memory, was there before this trace."""
        if id(thing) in self.outside or thing is ANYWHERE or isinstance(thing, type):
            return True
        if isinstance(thing, np.ndarray) and id(arrays.root_of(thing)) in self.roots:
            return True
        return self.outer is not None and self.outer.is_outside(thing)

    def mark(self, thing: Any) -> None:
        """Note that `thing` is outside, with the parts that it can never exchange."""
        if type(thing) in ATOMS or id(thing) in self.outside:
            return
        self.outside[id(thing)] = thing
        if isinstance(thing, np.ndarray):
            root = arrays.root_of(thing)
            self.roots[id(root)] = root
            self._guard(arrays.Form(thing))
        elif isinstance(thing, np.void):  # a record of a structured array is a view of it
            self.mark(thing.base)
        elif type(thing) is Tensor:
            self._guard(Attribute(thing, "_cell"))
            self._guard(Attribute(thing, "_view"))
        for part in _parts(thing):
            self.mark(part)

    def _seeing(self, holder: object) -> Iterator[Journal]:
        """Yield this journal and those around it, while `holder` is outside for them."""
        journal: Journal | None = self
        while journal is not None and journal.is_outside(holder):
            yield journal
            journal = journal.outer

    def pass_on(self, holder: object, *parts: object) -> None:
        """Note that `parts` are outside wherever `holder` is."""
        for journal in self._seeing(holder):
            for part in parts:
                journal.mark(part)

    # Reads

    def _guard(self, place: Place) -> None:
        if self.is_replayed and place.identity not in self.guards:
            self.guards[place.identity] = place, user_line()

    def read(self, holder: object, place: Place, may_feed: bool = True) -> Any:
        """Report that a place in `holder` is read. Return what it holds, or an input for that."""
        value, identity = place.value, place.identity
        for journal in self._seeing(holder):
            if journal.is_repeated:
                journal.containers_read.add(id(place.holder))
            if id(place.holder) in journal._changed or id(place.holder) in journal._appended:
                journal._read_before(place.holder)
            elif (first := journal._written.get(identity)) is not None and (
                identity not in journal._declared or first.value is not value
            ):
                if journal.block is not None:
                    break  # those around a block learn of its writes only when it has ended
                continue  # the function wrote it
            elif may_feed and identity in journal.live and journal._can_feed(place):
                return journal._feed(place)
            else:
                journal.mark(value)
                journal._guard(place)
        return value

    def _can_feed(self, place: Place) -> bool:
        """Whether what `place` holds can be an input. An array that has two names cannot."""
        if place.identity in self._fed or not isinstance(value := place.value, np.ndarray | Tensor):
            return can_feed(place.value)
        others = (feed.place.value for feed in self.feeds.values() if isinstance(feed, Lookup))
        if any(other is value for other in others):
            self.refuse("it reads one changing array under two names")
        return can_feed(value) and id(value) not in self.outside

    def _feed(self, place: Place) -> Tensor:
        """Return the tensor that stands for what `place` will hold in each call."""
        if (found := self._fed.get(place.identity)) is None:
            feed = Lookup(place)
            found = self._fed[place.identity] = feed.stand_in(place.value)
            self.feeds[found._cell] = feed
        return found

    def _read_before(self, container: object) -> None:
        """Guard all that a container held before the function wrote to it."""
        self._guard(before := self._before[id(container)])
        for item in before.value:
            self.mark(item)

    def read_whole(self, container: Any, aspect: type[Place] = Contents) -> None:
        """Report that the `Contents`, `Keys` or `Length` of a container are read."""
        for journal in self._seeing(container):
            if journal.is_repeated:
                journal.containers_read.add(id(container))
            if id(container) in journal._before and journal.block is not None:
                if aspect is Contents:
                    journal.refuse(f"it reads all of a {type(container).__name__} that it changes")
            elif id(container) in journal._before:
                journal._read_before(container)
            else:
                journal._guard(place := aspect(container))
                if aspect is not Length:
                    for item in place.value:
                        journal.mark(item)

    def items(self, container: Any) -> Any:
        """Report that all of a container is read. Return it, or a copy that has some inputs."""
        if not self.is_outside(container):
            return container
        if type(container) not in (list, dict) or len(container) > _ITEMISED:
            self.read_whole(container)
            return container
        is_list = type(container) is list
        self.read_whole(container, Length if is_list else Keys)
        keys = range(len(container)) if is_list else list(container)
        found = [self.read(container, (Element if is_list else Item)(container, k)) for k in keys]
        if all(now is container[key] for key, now in zip(keys, found)):
            return container
        return found if is_list else dict(zip(keys, found))

    def read_elements(self, array: NDArray[Any]) -> None:
        """Report that NumPy itself computes with the elements of `array`."""
        top = self.top
        if not self.is_outside(array):
            return
        if array.dtype.kind == "O":
            self.pass_on(array, *array.flat)
        key = arrays.extent_of(array)
        if top.is_replayed and key not in top.guards and top.is_outside(array):
            top.guards[key] = arrays.bytes_of(array), user_line()

    def cell_over(self, root: NDArray[Any]) -> Cell | None:
        """Return the cell that makes an outside ndarray an input of the graph, if one can."""
        top = self.top
        if not top.is_replayed or id(root) not in top.roots or root.dtype not in SUPPORTED:
            return None
        if id(root) not in top.cells:
            if (memory := arrays.memory_of(root)) is None or not memory.flags.aligned:
                return None
            top.cells[id(root)] = Cell(memory.view(), FOREIGN)
        return top.cells[id(root)]

    def may_promote(self, array: NDArray[Any]) -> bool:
        """Whether this trace may write to `array`. Only that of `jit` can to an outside one.

        That of a sparse Jacobian may if the trace around it may, since it hands its writes on.
        """
        if self.trace.name == "jacobian" and self.outer is not None and self.is_outside(array):
            return self.outer.may_promote(array)
        return self.is_replayed or not self.is_outside(array)

    def stands_for_plain(self, cell: Cell) -> bool:
        """Whether `cell` is an input that stands for an outside ndarray or number."""
        return not self.feeds[cell].is_tensor if cell in self.feeds else cell in self.cells.values()

    # Writes

    def _writing(self, holder: object, what: object) -> list[Journal]:
        """Return the journals that must log a write to `holder`, or refuse it."""
        found = list(self._seeing(holder))
        if found and self.is_repeated:
            self.refuse(f"it changes {what}")
        return found

    def _keep(self, container: object) -> None:
        if id(container) not in self._before:
            self._before[id(container)] = Contents(container)

    def will_write(self, holder: object, place: Place, surely: bool = True) -> None:
        """Report that a place in `holder` is about to be written, or that it may be."""
        is_held = self.block is not None and self.is_outside(holder)
        if is_held:
            self.holders.setdefault(place.identity, holder)
        for journal in [self] if is_held else self._writing(holder, place):
            if type(place) in (Item, Element):
                journal._keep(place.holder)
            if place.identity not in journal._written:
                journal._written[place.identity] = place
                journal._declared |= set() if surely else {place.identity}
                journal.lines[place.identity] = user_line()
            elif surely:
                journal._declared.discard(place.identity)

    def will_change(self, container: object) -> None:
        """Report that a method is about to change a container in a way that depends on it."""
        for journal in self._writing(container, f"a {type(container).__name__}"):
            journal._keep(container)
            journal._read_before(container)
            journal._changed.add(id(container))
            journal.lines[id(container)] = user_line()

    def will_append(self, container: list[Any] | deque[Any], items: Sequence[object]) -> None:
        """Report that `items` are about to be added to the end of a list or a deque."""
        for journal in self._writing(container, f"a {type(container).__name__}"):
            journal._keep(container)
            journal._appended.setdefault(id(container), []).extend(items)
            journal.lines[id(container)] = user_line()

    def draw(self, method: Any, args: Sequence[object], kwargs: dict[str, object]) -> Any:
        """Draw from an outside generator. Under `jit`, the result is an input of the graph."""
        generator, top = method.__self__, self.top
        if self.is_repeated or (top.is_replayed and top is not self):
            self.refuse("it draws random numbers")
        if not self.is_replayed:
            for journal in self._seeing(generator):
                journal._streams.setdefault(id(generator), Stream(generator))
            return method(*args, **kwargs)
        feed = Draw(method, args, kwargs)
        if (example := feed.rehearse(self._generators)) is None:  # it only sets the state
            self.feeds[Cell(np.False_, FOREIGN)] = feed
            return None
        if not can_feed(example):
            self.refuse(f"it draws a {type(example).__name__}. Draw indices or numbers instead")
        found = feed.stand_in(example)
        self.feeds[found._cell] = feed
        return found

    def effects(self) -> list[tuple[Callable[..., object], object, str]]:
        """Return each change that a replay must make: a function, its argument, and the line."""
        found: list[tuple[Callable[..., object], object, str]] = []
        for identity, place in self._written.items():
            if identity in self._declared and place.get() is place.value:
                self._guard(place)  # it may have been given the value that it had
            elif id(place.holder) in self._appended:
                self.will_change(place.holder)
            elif id(place.holder) not in self._changed and not self._is_kept(place):
                found.append((place.put, place.get(), self.lines[identity]))
        for key in self._changed:
            found.append((self._before[key].put, self._before[key].get(), self.lines[key]))
        for key, items in self._appended.items():
            if key not in self._changed:
                found.append((self._before[key].holder.extend, items, self.lines[key]))
        return found

    def written(self) -> list[tuple[object, Place]]:
        """Return the places that a block has written, each after its holder."""
        return [(self.holders[identity], place) for identity, place in self._written.items()]

    def _is_kept(self, place: Place) -> bool:
        """Whether `place` has been given back the input that stood for it, as by ``a.b += c``."""
        return place.identity in self._fed and place.get() is self._fed[place.identity]

    def undo(self) -> None:
        """Take back what the function wrote, and nothing that another thread did."""
        for key, items in self._appended.items():
            container = self._before[key].holder
            if key in self._changed or getattr(container, "maxlen", None) is not None:
                self._before[key].restore()
            else:
                _remove(container, items)
        for key in self._changed:
            self._before[key].restore()
        for place in reversed(self._written.values()):
            if place.get() is not place.value:
                with suppress(IndexError):  # it lay in what was appended
                    place.restore()
        for stream in self._streams.values():
            stream.restore()
        for journal, written, declared, changed, appended in self._around:
            journal._written, journal._declared, journal._changed = written, declared, changed
            journal._appended = {key: journal._appended[key][:n] for key, n in appended.items()}
        if self.outer is not None:
            del self.top.deferred[self._deferred_before :]
        self._written, self._appended, self._changed, self._streams = {}, {}, set(), {}

    def all(self) -> Iterator[Journal]:
        """Yield this journal and those around it."""
        yield self
        if self.outer is not None:
            yield from self.outer.all()


def _remove(container: list[Any] | deque[Any], items: Sequence[object]) -> None:
    """Remove `items`, which were appended in this order, from near the end of `container`."""
    position = len(container)
    for item in reversed(items):
        position = next((k for k in range(position - 1, -1, -1) if container[k] is item), -1)
        if position < 0:
            return
        del container[position]


def _parts(thing: Any) -> Collection[object]:
    """Return the objects that `thing` holds for all of its life."""
    if isinstance(thing, tuple | frozenset):
        return thing
    if type(thing) is MethodType:
        return thing.__self__, thing.__func__
    if type(thing) in (BuiltinMethodType, MethodWrapperType):
        return (thing.__self__,)
    if isinstance(thing, functools.partial):
        return thing.func, thing.args, thing.keywords
    if isinstance(thing, property):
        return thing.fget, thing.fset, thing.fdel
    return (thing.__func__,) if isinstance(thing, staticmethod | classmethod) else ()
