"""One trace of the step of a loop, or of the arm of a branch, which leaves nothing changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, NamedTuple, cast

import numpy as np

from duckgrad import twins
from duckgrad.capture.flow import forms
from duckgrad.core import tensor, views, writes
from duckgrad.core.graph import Graph, Var
from duckgrad.core.modes import current
from duckgrad.core.storage import Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.values import Value, payload
from duckgrad.errors import TraceTooLongError, dealt_with, quoted
from duckgrad.levels.tracing import Trace, UntraceableError
from duckgrad.state.journal import ATOMS, Journal
from duckgrad.state.journal import Block as BlockOfJournal
from duckgrad.state.places import MISSING, Place, Variable
from duckgrad.twins import promotion, sessions
from duckgrad.twins.branches import Site
from duckgrad.twins.maybes import Maybe

#: What a scan counts for among the operations of a trace, since each is compiled by itself.
SCAN_WORK = 400


@dataclass
class Progress:
    """What the loops and branches of one function know of each other."""

    unfit: dict[Hashable, str] = field(default_factory=dict)  # left to Python, and why
    failures: Counter[Hashable] = field(default_factory=Counter)
    optional: set[Hashable] = field(default_factory=set)  # native, though Python would do as well
    rounds: int = 1  # how often the unrolled loops that are running will run what is traced now


class Slot(NamedTuple):
    """A variable, an attribute or an entry that a block assigns to."""

    holder: object
    place: Place
    is_own: bool  # it is a variable of the block's function, and so may hold a `Maybe`

    def read(self, journal: Journal) -> Any:
        """Return what it holds now."""
        return self.place.get() if self.is_own else journal.read(self.holder, _again(self.place))

    def write(self, journal: Journal, value: object) -> None:
        """Make it hold `value`, as an assignment in the user's code would."""
        if value is not self.place.get():
            journal.will_write(self.holder, _again(self.place))
            if not self.is_own:
                sessions.note_store(self.holder, (value,))
            self.place.put(value)


def _again(place: Place) -> Place:
    """Return a new object for `place`, which remembers what that holds now."""
    found = object.__new__(type(place))
    vars(found).update(vars(place), value=place.get())
    return found


def own_slots(site: Site) -> dict[Hashable, Slot]:
    """Return the variables that a block assigns to and that may be read afterwards, by identity."""
    places = (Variable(site.cells[name], name) for name in site.live)
    return {place.identity: Slot(place.holder, place, True) for place in places}


class Runner:
    """What a twin gets for a loop or a branch. Each pass is plain, or traces a `block`."""

    def __init__(self, progress: Progress, site: Site) -> None:
        journal = sessions.watching()
        assert journal is not None
        self.progress, self.site, self.journal = progress, site, journal
        self.slots = own_slots(site)
        self.block: Block | None = None
        self.promoted: list[Any] = []  # the ndarrays that its blocks have had promoted
        self.mirrors: dict[int, Any] | None = None  # of a loop, by the address of their lists
        self.expected_steps = 1
        self.reason = progress.unfit.get(site.code)  # why it is left to Python
        self._notes = len(journal.trace.aliases)

    def __enter__(self) -> None:
        if self.block is not None:
            self.block.open()

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        block, self.block = self.block, None
        return block is not None and block.close(error)

    def start_over(self) -> None:
        """Forget the doubts that blocks which are not kept have raised."""
        self.journal.trace.aliases.truncate(self._notes)

    def give_up(self, reason: str | None) -> None:
        """Take back all that its blocks have caused. With a `reason`, that was a failure."""
        self.start_over()
        while self.promoted:
            promotion.revert(self.promoted.pop())
        self.reason = reason

    def note_failure(self) -> None:
        """Spare the tries at a site that keeps failing, unless an outer block may be to blame."""
        if self.reason is not None and self.journal.block is None:
            self.progress.failures[self.site.code] += 1
            if self.progress.failures[self.site.code] > 2:
                self.progress.unfit[self.site.code] = self.reason

    def fail_around(self) -> None:
        """Before Python reads a traced value: fail any block around, for the same reason."""
        if self.reason is not None and self.journal.block is not None:
            self.journal.trace.failure = self.reason
            raise UntraceableError(self.reason)

    def after_plain_pass(self) -> None:
        """Note that what has happened so far is real."""
        self._notes = len(self.journal.trace.aliases)


class Block:
    """The trace, and the `ends`: what it has left in each slot of its runner."""

    def __init__(self, runner: Runner, is_arm: bool) -> None:
        self.runner, self.trace = runner, Trace("loop")
        self.trace.is_arm = is_arm
        self.journal = Journal(self.trace, runner.journal)
        self.journal.block = cast("BlockOfJournal", self)  # its subclass has the rest
        self.ends: dict[Hashable, Any] = {}
        self.error: Exception | None = None
        self.is_spoiled = False  # it took for a constant what it has since changed
        self.appended: list[tuple[list[Any], list[Any]]] = []  # lists, each with its items then
        self._scope = twins.Scope(self.trace, self.journal)

    def open(self) -> None:
        """Start the trace."""
        self._scope.__enter__()
        site = self.runner.site
        for name, cell in site.cells.items():
            self.journal.mark(cell)
            value = (place := Variable(cell, name)).value
            self.journal.mark(value.value if type(value) is Maybe else value)
            if name in site.assigned:
                self.journal.will_write(cell, place)

    def close(self, error: BaseException | None) -> bool:
        """End the trace and undo its assignments. Return whether `error` is dealt with."""
        runner = self.runner
        own = {id(runner.site.cells[name]) for name in runner.site.assigned}
        try:
            for holder, place in self.journal.written() if error is None else ():
                if id(holder) not in own:
                    runner.slots.setdefault(place.identity, Slot(holder, _again(place), False))
                if place.identity in runner.slots:
                    self.ends[place.identity] = self.kept(place.get())
        except UntraceableError as refusal:
            error = refusal
        finally:
            self.journal.undo()
            self._scope.__exit__(None if error is None else type(error), error, None)
        if self.trace.unfit is not None or runner.journal.trace.failure is not None:
            raise UntraceableError(self.trace.failure or runner.journal.trace.failure)
        if error is None and self.trace.failure is not None:
            error = UntraceableError(self.trace.failure)
        if not isinstance(error, Exception) or isinstance(error, TraceTooLongError):
            return False
        dealt_with(error)
        self.error = error
        return True

    @property
    def reason(self) -> str:
        """Why it has failed."""
        is_ours = isinstance(self.error, UntraceableError)
        return self.trace.failure or (
            str(self.error) if is_ours else f"it raised {quoted(self.error)}"
        )

    def kept(self, value: Any, around: Sequence[object] = ()) -> Any:
        """Return `value` with a tensor for each array of its own, whose promotions are to end."""
        if any(value is each for each in around):
            raise UntraceableError("it makes a list that contains itself")
        if self.journal.is_outside(value):
            return value
        if type(value) is np.ndarray:
            return promotion.target(value, True)
        if not isinstance(form := forms.Same(value).opened(), forms.Group):
            return value
        if form.kind is list:
            if any(value is each for each, _ in self.appended):
                raise UntraceableError("it keeps a new list under two names")
            self.appended.append((value, list(value)))
        items = [forms.Same(self.kept(item, [*around, value])) for item in value]
        return forms.Group(form.kind, items).built(iter(()))

    def check(self, form: forms.Form, value: Any) -> None:
        """Raise unless one built by `form` can stand for `value`, which this block has left."""
        value = value.value if type(value) is Maybe else value
        form = form.inner if isinstance(form, forms.Optional) else form
        if isinstance(form, forms.Group) and value is not None and value is not MISSING:
            if form.kind is list and self.journal.is_outside(value):
                raise UntraceableError("a variable is one list or another")
            for each in zip(form.items, value):
                self.check(*each)
        elif isinstance(form, forms.Same) and not self._is_constant(form.value):
            raise UntraceableError(f"it keeps a new {type(form.value).__name__} in a variable")

    def _is_constant(self, value: object) -> bool:
        if type(value) is tuple:
            return all(map(self._is_constant, value))
        return (
            type(value) in ATOMS or isinstance(value, np.generic) or self.journal.is_outside(value)
        )

    def opened(self, form: forms.Form) -> forms.Form:
        """Return `form` with leaves for all the tensors that this block has made."""
        if isinstance(form, forms.Optional):
            return forms.Optional(self.opened(form.inner), form.absent)
        if isinstance(form, forms.Same) and self._is_constant(form.value):
            return form
        if isinstance(found := form.opened(), forms.Group):
            return forms.Group(found.kind, list(map(self.opened, found.items)))
        return self.opened(found) if isinstance(found, forms.Optional) else found

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """Add to the trace again, inside this `with` statement."""
        with twins.Scope(self.trace, self.journal):
            yield

    # What twins tell it

    def outermost(self, thing: object, is_loop: bool) -> Block | None:
        """Return the outermost block, or loop, that `thing` is outside."""
        found, journal = None, self.journal
        while isinstance(block := journal.block, Block) and journal.is_outside(thing):
            found = found if is_loop and block.trace.is_arm else block
            journal = block.runner.journal
        return found

    def promoted(self, array: Any) -> None:
        """Note that an ndarray from outside has been promoted; see `journal.Block`."""
        if (loop := self.outermost(array, True)) is not None:
            loop.is_spoiled = True
        if (block := self.outermost(array, False)) is not None:
            block.runner.promoted.append(array)

    # Its arrays

    def homes(self, t: Tensor) -> set[Cell]:
        """Return the cells whose memory `t` may show, in the plain call."""
        if t._kind >= tensor.SCALAR:
            return set()
        cell = writes.origin(t._cell)
        return {cell, *self.trace.aliases.partners(cell)}

    def has_made(self, cell: Cell) -> bool:
        """Whether `cell` belongs to this block's trace."""
        return getattr(payload(cell.value), "level", None) is self.trace


def written_by(trace: Trace) -> list[Cell]:
    """Return the cells from outside that a block writes, or raise if a scan cannot carry them."""
    found = [cell for cell, shadow in trace.shadows.items() if shadow in trace.writes]
    origins = Counter(map(writes.origin, trace.shadows))
    if any(origins[writes.origin(cell)] > 1 for cell in found):
        raise UntraceableError("it writes to an array that it also sees through a view")
    if found and (current().floor >= 0 or any(cell.leaf is not None for cell in found)):
        raise UntraceableError("it writes to an array under no_grad")
    if trace.wrote_exported() or not (trace.outer or trace).can_write(found):
        raise UntraceableError("it writes to a tensor that shares memory with an ndarray")
    if not trace.is_arm and not trace.aliases.pinned.keys().isdisjoint(found):
        raise UntraceableError("it writes to an array that it has appended to a list")
    return found


def graph_of(
    trace: Trace, outputs: Sequence[Value], written: Sequence[Cell]
) -> tuple[Graph, list[Cell]]:
    """Return the graph that gives `outputs` and the `written` cells, and the others it reads.

    Its inputs are the trace's own, then those cells, then the others.
    """
    whole = trace.finish([*outputs, *(trace.shadows[cell].value for cell in written)])
    used = {*whole.outputs, *(arg for call in whole.steps for arg in call.args)}
    given = trace.shadow_inputs
    read = [cell for cell, var in given.items() if var in used and cell not in written]
    shadows = set(given.values())
    inputs: list[Var] = [var for var in trace.inputs if var not in shadows]
    inputs += [given[cell] for cell in (*written, *read)]
    return Graph(inputs, whole.steps, whole.outputs), read


def commit(written: Sequence[Cell], values: Sequence[Value]) -> None:
    """Give the cells that a block has written their new values."""
    for cell, value in zip(written, values, strict=True):
        writes.replace(of_cell(cell), value)


def values_of(tensors: Sequence[Tensor]) -> list[Value]:
    """Return the value of each tensor."""
    return list(map(views.keep, tensors))
