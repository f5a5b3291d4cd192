"""Rolling a long `for` loop into one `scan`, in the place of a trace of every step.

The first steps and the last run as they are. In between, the loop's body runs once in a trace of
its own, on stand-ins for its counters and for the variables that it assigns. The arrays that it
writes are found as it runs. If that step did anything that another might do differently, nothing
of it is kept, and the loop goes on step by step.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from types import CellType, TracebackType
from typing import Any

import numpy as np

from duckgrad import twins
from duckgrad.capture.scan import bound
from duckgrad.capture.sequences import Items
from duckgrad.control.loops import Scan
from duckgrad.core import tensor, trees, views, writes
from duckgrad.core.graph import Graph, Var
from duckgrad.core.storage import SHARED, Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.values import Value, concrete
from duckgrad.dispatch import operands
from duckgrad.dtypes import FLOAT64
from duckgrad.errors import TraceTooLongError, dealt_with, user_line
from duckgrad.geometry import contiguous
from duckgrad.levels.tracing import Trace, UntraceableError, running
from duckgrad.state.feeds import can_feed
from duckgrad.state.journal import Journal
from duckgrad.state.places import MISSING, Variable
from duckgrad.twins import forecasts, items, promotion, sessions
from duckgrad.twins.rewriter import Pattern

#: A loop is unrolled if that takes no more operations than this, with the loops around it.
#: Its steps then fuse.
MOST_UNROLLED = 2000
#: So many steps run as they are before the rest is rolled, to let the types of its state settle.
_FIRST = 2
#: And so many at the end, which leave each variable as the very object that it would be. After the
#: first, one that carries a view is that view again; after the second, so is what is made of it.
_LAST = 2
#: A loop with fewer steps left than this is unrolled, whatever they cost.
_FEWEST = 8
#: How many ndarrays may be found to need promoting, each at the cost of one more try.
_TRIES = 32
_REMEDY = "Keep its state in variables and arrays of fixed shape, and use np.where"


class _Carried:
    """One array or number in a variable that the loop assigns, and its stand-in for one step."""

    def __init__(self, value: Any, is_widened: bool = False) -> None:
        self.given = value
        self.start = acting_as(value)
        if is_widened:
            self.start = tensor.wrap(views.keep(operands.astype(self.start, FLOAT64)))
        self.example = views.read(self.start)

    def stand_in(self, trace: Trace) -> Tensor:
        """Return the tensor that the traced step gets in the place of the value."""
        tracer = trace.input(self.example)
        self.input: Var = tracer.var
        self.inner = tensor.make(Cell(tracer, SHARED), None, self.start._kind)
        return self.inner


def acting_as(value: Any) -> Tensor:
    """Return a tensor that acts as a number or an array does."""
    if type(value := promotion.real(value)) is Tensor:
        return value
    made = operands.as_tensor(value)
    if not isinstance(value, np.ndarray):
        made._kind = tensor.SCALAR if isinstance(value, np.generic) else tensor.WEAK
    return made


def is_numeric(leaf: object) -> bool:
    """Whether a tensor can stand for `leaf`."""
    is_array = type(leaf) is Tensor or (type(leaf) is np.ndarray and leaf.dtype.kind in "biufc")
    return is_array or can_feed(leaf)


def append(container: list[Any], item: object, gate: Tensor | None) -> None:
    """Append `item` as a twin would, if `gate` is None or true."""
    journal = sessions.watching()
    if journal is not None and journal.holds_back(container):
        journal.appends.append((container, item, gate))
    elif gate is None or gate:
        twins.call(container.append, item)


def _flatten(value: object) -> tuple[list[Any], trees.Structure]:
    """Take apart nested tuples. Any other container can be changed, so its identity matters."""
    return trees.flatten(value, whole=lambda each: not isinstance(each, tuple))


class _Step:
    """One try at tracing the body of a loop, for `length` steps whose counters start as given."""

    def __init__(self, loop: Loop, upcoming: Items, length: int) -> None:
        self._loop, self._upcoming, self.length = loop, upcoming, length
        self._variables = [Variable(cell, "") for cell in loop.assigned]
        self._kept: list[Variable] = []  # those that still refer to the same array after a step
        self._carried: dict[Variable, tuple[list[_Carried], trees.Structure]] = {}
        for variable, earlier in zip(self._variables, loop.earlier):
            leaves, structure = _flatten(variable.value)
            is_number = can_feed(earlier) and not isinstance(earlier, np.ndarray | Tensor)
            is_number |= type(earlier) is Tensor and earlier._kind >= tensor.SCALAR
            is_same = variable.value is earlier and earlier is not MISSING
            if is_same and not is_number and id(variable.holder) not in loop.reassigned:
                self._kept.append(variable)
            elif leaves and all(map(is_numeric, leaves)):
                wide = [(id(variable.holder), k) in loop.widened for k in range(len(leaves))]
                self._carried[variable] = list(map(_Carried, leaves, wide)), structure
        self._counters = [_Carried(counter[0]) for counter in upcoming.counters]
        self.journal = Journal(Trace("loop"), sessions.watching())
        self.widened, self.reassigned = len(loop.widened), len(loop.reassigned)
        self.is_done = False  # the scan has been added, so there is no way back
        self._scope: twins.Scope[Trace] | None = None

    def begin(self) -> object:
        """Start the trace, put the stand-ins in the variables, and return the step's item."""
        trace, journal = self.journal.trace, self.journal
        self._scope = twins.Scope(trace, journal).__enter__()
        for cell in (*self._loop.assigned, *self._loop.others):
            journal.mark(cell)
            journal.mark(Variable(cell, "").value)
        for variable in self._variables:
            if variable in self._carried:
                leaves, structure = self._carried[variable]
                variable.put(trees.unflatten(structure, [each.stand_in(trace) for each in leaves]))
            elif variable not in self._kept and variable.value is not MISSING:
                variable.put(MISSING)  # a step that reads it before it assigns to it fails
        return self._upcoming.item([counter.stand_in(trace) for counter in self._counters])

    def end(self, error: BaseException | None = None) -> None:
        """End the trace, and give each variable back what it held."""
        if (scope := self._scope) is not None:
            self._scope = None
            for variable in self._variables:
                if variable.get() is not variable.value:
                    variable.restore()
            scope.__exit__(None if error is None else type(error), error, None)

    def _ends(self) -> dict[_Carried, Tensor]:
        """Return what each carried value has become, or raise if that is not like its start."""
        found = {}
        for counter, values in zip(self._counters, self._upcoming.counters):
            found[counter] = acting_as(np.add(counter.inner, values.step))
        if moved := [id(v.holder) for v in self._kept if v.get() is not v.value]:
            self._loop.reassigned.update(moved)
            raise UntraceableError("a variable is assigned in some steps only")
        for variable, (carried, structure) in self._carried.items():
            leaves, new_structure = _flatten(variable.get())
            if new_structure != structure or not all(map(is_numeric, leaves)):
                raise UntraceableError("a variable changes its type from step to step")
            for k, (each, end) in enumerate(zip(carried, map(acting_as, leaves))):
                is_number = each.start._kind == tensor.WEAK and each.start.dtype.kind in "if"
                is_double = end._kind >= tensor.SCALAR and end.dtype == FLOAT64
                if (
                    is_number
                    and is_double
                    and (end._kind, end.dtype) != (tensor.WEAK, each.start.dtype)
                ):
                    self._loop.widened.add((id(variable.holder), k))  # some later step makes it so
                    continue
                if is_double and each.start._kind == tensor.SCALAR:
                    end = tensor.wrap(views.keep(end))
                if (end.shape, end.dtype, end._kind) != (
                    each.start.shape,
                    each.start.dtype,
                    each.start._kind,
                ):
                    raise UntraceableError(
                        "a variable changes its shape or dtype from step to step"
                    )
                found[each] = end
        if len(self._loop.widened) > self.widened:
            raise UntraceableError("a variable changes its type from step to step")
        return found

    def _check_aliases(self, ends: dict[_Carried, Tensor], written: Sequence[Cell]) -> None:
        """Raise unless the carried arrays can be passed on by value, with no write going astray."""
        trace = self.journal.trace
        arrays = {each: end for each, end in ends.items() if end._kind < tensor.SCALAR}
        homes = {each: self._home(end) for each, end in arrays.items()}
        starts = {each.inner._cell: each for each in arrays}
        shared = {*written, *(trace.shadows[cell] for cell in written)}
        if any(map(writes.is_linked, trace.shadows)):
            raise UntraceableError("it uses a view at a computed index from before the loop")

        def is_new(each: _Carried) -> bool:
            """Whether the step gives `each` an array that it made itself, and names only so."""
            home = homes[each]
            is_own = home is views.cell_of(arrays[each]) and not trace.is_from_outside(home)
            return is_own and home not in starts and list(homes.values()).count(home) == 1

        for each, home in homes.items():
            is_view = home in shared or writes.origin(each.start._cell) in shared
            is_stray = home in starts and not is_new(starts[home])  # it is handed on, or round
            if is_view or is_stray or (each.inner._cell in trace.writes and not is_new(each)):
                raise UntraceableError("it carries an array that has another name too")

    def _may_be_start(self, each: _Carried, end: Tensor) -> bool:
        """Whether a branch may leave an array as it was, in every step."""
        is_selected = end._kind < tensor.SCALAR and self.journal.trace.is_from_outside(
            each.inner._cell
        )
        return is_selected and not self._loop.is_made(each.given)

    def _home(self, t: Tensor) -> Cell:
        """Return the cell that `t` is, or acts as, a view of."""
        return self.journal.trace.shadow(writes.origin(views.cell_of(t)))

    def _appended(self, ends: dict[_Carried, Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Return each item that the step appends, with the test of whether it does."""
        journal, trace, found = self.journal, self.journal.trace, []
        journal.check_appends()
        starts = {each.inner._cell: each for each in ends}
        homes = {each: self._home(end) for each, end in ends.items()}
        owners = {home: each for each, home in homes.items()} | starts
        is_written = any(cell in trace.writes for cell in starts)
        seen: set[Cell] = set()
        for _, given, gate in journal.appends:
            if not is_numeric(given):
                raise UntraceableError(f"it appends a {type(given).__name__} to a list")
            if gate is not None and not trace.is_readable():
                raise UntraceableError("it appends in some steps only, under vmap")
            if (item := acting_as(given))._kind < tensor.SCALAR:
                home = self._home(item)
                is_carried, made = home in owners, homes[starts[home]] if home in starts else home
                is_old = trace.is_from_outside(made) or made in starts or made in seen
                if is_old or (is_carried and (is_written or gate is not None)):
                    raise UntraceableError("it appends an array that may be written afterwards")
                seen.add(made)
            found.append((item, operands.as_tensor(True) if gate is None else gate))
        return found

    def _append(self, stacks: Sequence[Value], kinds: Sequence[int]) -> None:
        """Append the items of all the steps, as views. The tests that chose them become guards."""
        columns = []
        for (container, _, gate), stack, tests, kind in zip(
            self.journal.appends, stacks[::2], stacks[1::2], kinds
        ):
            cell, row = Cell(stack, SHARED), contiguous(stack.shape[1:])
            chosen = np.ones(self.length, bool) if gate is None else np.asarray(concrete(tests))
            columns.append((container, cell, row, kind, chosen.tolist()))
        for k in range(self.length if columns else 0):
            for container, cell, row, kind, is_chosen in columns:
                if is_chosen[k]:
                    append(
                        container, tensor.make(cell, row._replace(offset=k * row.size), kind), None
                    )

    def finish(self) -> None:
        """Add the loop to the trace around it, and leave the variables as its last step does."""
        trace = self.journal.trace
        for line, *_ in trace.reads:
            raise UntraceableError(f"Python reads a value in it ({line}), as a branch does")
        if trace.wrote_exported():
            raise UntraceableError("it writes to an array that a branch may or may not replace")
        ends = self._ends()
        values = {each: views.keep(end) for each, end in ends.items()}
        written = [cell for cell, shadow in trace.shadows.items() if shadow in trace.writes]
        outputs = [*values.values(), *(trace.shadows[cell].value for cell in written)]
        appended = self._appended(ends)
        graph = trace.finish([*outputs, *(views.keep(t) for pair in appended for t in pair)])
        used = {*graph.outputs, *(arg for call in trace.steps for arg in call.args)}
        live = [each for each in ends if each.input in used]
        if any(self._may_be_start(each, ends[each]) for each in live):
            raise UntraceableError("some steps leave in a variable an array from before the loop")
        self._check_aliases({each: ends[each] for each in live}, written)
        self.end()
        inputs = trace.shadow_inputs
        constants = [cell for cell in trace.shadows if cell not in written]
        carries = [*(each.input for each in live), *map(inputs.__getitem__, written)]
        results = [var for var, each in zip(graph.outputs, ends) if each in live]
        body = Graph.pruned(
            [*carries, *map(inputs.__getitem__, constants)],
            graph.steps,
            [*results, *graph.outputs[len(ends) :]],
        )
        if body.has_unknown_shapes:
            raise UntraceableError("it calls a function whose shapes may depend on its data")
        scan = Scan(body, len(carries), 0, self.length, False)
        args = [*(each.start for each in live), *map(of_cell, written)]
        found = (
            bound(scan, [*args, *map(of_cell, constants)]) if body.outputs or body.effect else []
        )
        self.is_done = True
        for cell, value in zip(written, found[len(live) :]):
            writes.write(of_cell(cell), tensor.wrap(value))
        for variable in self._variables:  # the last steps may not assign to each of these
            is_known = variable in self._carried or variable in self._kept
            if not is_known and variable.value is not MISSING:
                variable.put(MISSING)
        lasts = {e: tensor.make(Cell(v, SHARED), None, e.start._kind) for e, v in zip(live, found)}
        self._append(found[len(live) + len(written) :], [item._kind for item, _ in appended])
        for variable, (carried, structure) in self._carried.items():
            variable.put(trees.unflatten(structure, [lasts.get(e, e.given) for e in carried]))


class Loop:
    """One run of a `for` statement under a trace. The twin uses it so::

        while loop.is_running:
            with loop:
                for target in loop: ...

    The body is then entered again after a try at rolling has raised. `assigned` are the cells of
    the variables that the loop assigns, and `others` those of the rest that it names.
    """

    def __init__(
        self,
        iterable: Any,
        pattern: Pattern,
        assigned: Sequence[CellType],
        others: Sequence[CellType],
        is_private: bool,
    ) -> None:
        self.assigned, self.others, self._pattern = assigned, others, pattern
        self._iterator = iter(iterable)
        self._may_roll = is_private or self._iterator is not iterable
        self._reason = "its iterator has a name of its own"
        self._step: _Step | None = None
        self._steps = self._all_steps()
        before = [leaf for c in (*assigned, *others) for leaf in _flatten(Variable(c, "").value)[0]]
        self._cells_before = {leaf._cell for leaf in before if type(leaf) is Tensor}
        self._tries = 0
        self.reassigned: set[int] = set()  # the cells that only some steps assign
        #: The cells, and places in them, where a number of Python's is to start as NumPy's double.
        self.widened: set[tuple[int, int]] = set()
        self.earlier: list[object] = []  # what the assigned variables held one step ago
        self.is_running = True
        journal = sessions.watching()
        assert journal is not None
        self._top, self._rounds = journal.top, journal.top.rounds

    def __iter__(self) -> Iterator[Any]:
        if self._pattern is None:
            return self._steps
        return (items.unpacked(item, self._pattern) for item in self._steps)

    def __enter__(self) -> None:
        self._top.rounds = self._rounds * max(forecasts.length_of(self._iterator), 1)

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        step, self._step, self._top.rounds = self._step, None, self._rounds
        if step is not None:
            step.end(error)
        is_ours = isinstance(error, Exception) and not isinstance(error, TraceTooLongError)
        if step is None or step.is_done or not is_ours:
            self.is_running = False
            return False
        dealt_with(error)
        self._reason = step.journal.trace.failure or (
            str(error) if isinstance(error, UntraceableError) else f"tracing it raised {error!r}"
        )
        self._tries += 1
        self._may_roll = len(self.widened) > step.widened or len(self.reassigned) > step.reassigned
        if (array := step.journal.unpromoted) is not None and self._tries < _TRIES:
            self._may_roll = type(promotion.target(array, True)) is Tensor
        self._steps = self._later_steps()
        return True

    def is_made(self, value: object) -> bool:
        """Whether `value` is a tensor that one of the first steps made."""
        return type(value) is Tensor and value._cell not in self._cells_before

    def _all_steps(self) -> Iterator[Any]:
        trace, rate = running(), 0
        assert trace is not None
        for item in itertools.islice(self._iterator, _FIRST):
            self.earlier = [Variable(cell, "").value for cell in self.assigned]
            before = trace.work
            yield item
            rate = max(rate, trace.work - before)
        left = forecasts.length_of(self._iterator)
        self._is_long = left >= _FEWEST and rate * left * self._rounds > MOST_UNROLLED
        yield from self._later_steps()

    def _later_steps(self) -> Iterator[Any]:
        """Yield the items after the first few: one that stands for most of them, if one can."""
        if not self._is_long:
            yield from self._iterator
            return
        upcoming = None
        try:
            upcoming = Items(self._iterator) if self._may_roll else None
        except TypeError as error:
            self._reason = str(error)
        if upcoming is None:
            reason = f"{self._reason.partition('. ')[0]}. {_REMEDY}"
            yield from forecasts.measured(
                self._iterator, forecasts.length_of(self._iterator), reason
            )
            return
        step = self._step = _Step(self, upcoming, length := len(upcoming) - _LAST)
        yield step.begin()
        step.finish()
        self._step = None
        step.journal.top.verdicts.setdefault(user_line(), f"{length:,} steps are one scan.")
        for k in range(length, len(upcoming)):
            yield upcoming.item([counter[k] for counter in upcoming.counters])
        upcoming.skip(len(upcoming))
        yield from self._iterator  # it is at its end, or a strict `zip` raises
