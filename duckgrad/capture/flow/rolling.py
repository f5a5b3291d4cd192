"""Rolling a loop into one `scan`, in the place of a trace of every step.

Its body is traced on stand-ins for its counters and for all that it assigns to, and again until
the forms of those have settled. The arrays that it writes are found as it runs. If a step does
anything that another might do differently, nothing of it is kept, and the loop goes on in Python.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Hashable, Iterator
from types import TracebackType
from typing import Any

import numpy as np

from duckgrad.capture.flow import forms, ragged
from duckgrad.capture.flow.blocks import (
    SCAN_WORK,
    Progress,
    Runner,
    commit,
    graph_of,
    values_of,
    written_by,
)
from duckgrad.capture.flow.mirrors import Mirror, MirroringBlock
from duckgrad.capture.flow.overlaps import Carried, Overlaps
from duckgrad.capture.flow.sequences import Items
from duckgrad.capture.scan import bound
from duckgrad.control import trimming
from duckgrad.control.loops import ENDLESS, Scan
from duckgrad.core import tensor, views
from duckgrad.core.graph import Graph, Var
from duckgrad.core.storage import Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.values import Value, example, payload
from duckgrad.dtypes import BOOL, INT64
from duckgrad.errors import is_installed, user_line
from duckgrad.levels import integers
from duckgrad.levels.tracing import Tracer, UntraceableError
from duckgrad.state.places import MISSING, Variable
from duckgrad.twins import branches, forecasts
from duckgrad.twins.branches import Site
from duckgrad.twins.maybes import Maybe
from duckgrad.twins.spans import Span

#: A loop is unrolled if that takes no more operations than this, with the unrolled loops around
#: it. Its steps then fuse.
MOST_UNROLLED = 2000
#: The same inside a native loop or branch; and for a loop that computes only constants.
_MOST_INSIDE, _MOST_CONSTANT = 40, 50_000
#: A loop that has this many steps is traced as one before any of them runs.
MANY_STEPS = 32
#: So many steps may run as they are, to let the types of a loop's state settle.
_PEELS = 2
_TRIES = 16
_REMEDY = "Keep its state in variables and arrays of fixed shape"
_COUNTER, _TEST = forms.Numeric((), INT64, tensor.WEAK), forms.Numeric((), BOOL, tensor.WEAK)


class _Again(Exception):
    """The step must be traced again, on what has been learnt."""


class _Short(Exception):
    """The loop is better unrolled."""


class _Step(MirroringBlock):
    """One try at tracing the step of a loop."""

    runner: Loop

    def __init__(self, loop: Loop, items: Items) -> None:
        super().__init__(loop, is_arm=False)
        self._items, self.trace.ragged = items, ragged.selected
        self._before = {key: loop.slots[key].read(loop.journal) for key in loop.forms}
        self._starts = [
            t for key, form in loop.forms.items() for t in form.leaves(self._before[key])
        ]
        self._counters = [_COUNTER.leaves(counter.start)[0] for counter in items.counters]
        self._examples = values_of([*self._counters, *self._starts])
        for mirror in loop.mirrors.values():
            mirror.reset(self)

    def open(self) -> None:
        """Start the trace, and put the stand-ins in the slots."""
        super().open()
        loop, count = self.runner, len(self._counters)
        kinds = [*[_COUNTER] * count, *(n for f in loop.forms.values() for n in forms.numerics(f))]
        tracers = [self.trace.input(value, recording=True) for value in self._examples]
        inner = [form.tensor(tracer) for form, tracer in zip(kinds, tracers)]
        self._inner_counters, self._inner = inner[:count], inner[count:]
        for tracer, counter in zip(tracers, self._items.counters):
            self.trace.integers[tracer.var] = integers.between(tracer.var, *counter.bounds())
        leaves, self._lists = iter(self._inner), []
        for key, form in loop.forms.items():
            slot, value = loop.slots[key], form.built(leaves)
            self.journal.mark(slot.holder)
            self.journal.mark(self._before[key])
            if key == loop.flag_key:  # a step runs only if that is true
                value = True
            if not isinstance(form, forms.Same):
                self._lists += _lists_in(value)
                slot.write(self.journal, value)
        for each in self._items.lists:
            self.journal.mark(each)

    @property
    def item(self) -> Any:
        return self._items.item(self._inner_counters)

    def _settle_forms(self, may_peel: bool) -> None:
        """Widen the form of each slot to hold what the step has left there."""
        loop, is_wider = self.runner, False
        for key, end in self.ends.items():
            slot = loop.slots[key]
            old = loop.forms.get(key) or forms.Same(slot.read(loop.journal))
            is_first = isinstance(old, forms.Same) and old.value is None and type(end) is not Maybe
            new = forms.joined(old, forms.Same(end), slot.is_own and not (is_first and may_peel))
            if new is None:
                raise UntraceableError(f"{slot.place} changes its type or shape from step to step")
            if new is not old:
                loop.forms[key], is_wider = self.opened(new), True
            if not isinstance(new, forms.Same):
                self.check(loop.forms[key], end)
        if is_wider or self.is_spoiled:
            raise _Again

    def _check_lists(self) -> None:
        for container, items in (*self._lists, *self.appended):
            if len(container) != len(items) or any(a is not b for a, b in zip(container, items)):
                raise UntraceableError("it changes a list that another step has made")
        assigned = {id(slot.holder) for slot in self.runner.slots.values()}
        changed = [m for m in self.runner.mirrors.values() if m.is_changed]
        if any(
            id(each) in assigned or any(m.container is each for m in changed)
            for each in self._items.lists
        ):
            raise UntraceableError("it changes the list that it goes through")
        for mirror in self.runner.mirrors.values():
            key = id(mirror.container)
            if key in assigned or (mirror.is_changed and key in self.journal.containers_read):
                if mirror.is_whole:
                    raise UntraceableError("it reads all of a list that it changes")
                mirror.is_whole = True
                raise _Again

    def finish(self, may_peel: bool) -> None:
        """Add the loop to the trace around it, and leave everything as its last step does."""
        loop, items = self.runner, self._items
        if self.error is not None:
            raise _Again if self.is_spoiled else UntraceableError(self.reason)
        self._settle_forms(may_peel)
        self._check_lists()
        with self.resumed():
            ends = [
                t
                for key, form in loop.forms.items()
                for t in form.leaves(self.ends.get(key, self._before[key]))
            ]
            counters = [np.add(t, c.step) for t, c in zip(self._inner_counters, items.counters)]
            goes = self._goes(self.ends.get(loop.flag_key, True), counters)
            outputs = values_of([*counters, *ends, *_TEST.leaves(goes)])
            written = written_by(self.trace)
            graph, read = graph_of(self.trace, outputs, written)
        if self.is_spoiled:
            raise _Again
        if any(self.trace.shadow_inputs[cell] in self.trace.integers for cell in written):
            raise UntraceableError("it writes to an array that it uses as an index")
        first = self._goes(self._before.get(loop.flag_key, True), self._counters)
        is_tested = first is not True or goes is not True
        if is_tested and not graph.is_on_cpu:
            raise UntraceableError("the number of its steps depends on data, and it runs on a GPU")
        args = [*self._counters, *self._starts, *map(of_cell, (*written, *read))]
        self._check_worth(args, is_tested)
        used = {*graph.outputs, *(arg for call in graph.steps for arg in call.args)}
        count = len(self._counters)
        reads = [var in used for var in graph.inputs[count : count + len(ends)]]
        leaves = list(map(Carried, self._starts, self._inner, ends))
        overlaps = Overlaps(self, leaves, reads, written, None if is_tested else items.length)
        found, counts = self._bound(graph, args, written, first if is_tested else None)

        commit(written, found[count + len(ends) :])
        numerics = [n for form in loop.forms.values() for n in forms.numerics(form)]
        results = iter(overlaps.settle([n.tensor(v) for n, v in zip(numerics, found[count:])]))
        for key, form in loop.forms.items():
            value, end = form.built(results), self.ends.get(key)
            if type(value) is Maybe and first is True and not isinstance(form, forms.Same):
                value = value if type(end) is Maybe or end is value.absent else value.value
            if not isinstance(form, forms.Same):
                loop.slots[key].write(loop.journal, value)
        for mirror, length in counts.items():
            mirror.flush(length)
        loop.journal.trace.work += SCAN_WORK + self.trace.work
        steps = "Its steps are" if is_tested else f"{items.length:,} steps are"
        loop.journal.top.verdicts.setdefault(user_line(), f"{steps} one native loop.")
        if not is_tested:
            items.skip()

    def _goes(self, flag: Any, counters: Any) -> Any:
        """Return whether the loop goes on: True, or a tensor."""
        found = flag
        for k in self._items.open:
            has = self._items.counters[k].has(counters[k])
            found = has if found is True else has & found
        return found

    def _check_worth(self, args: list[Tensor], is_tested: bool) -> None:
        """Raise `_Short` if Python can run the loop, and that is better."""
        loop, length = self.runner, self._items.length
        work = self.trace.work * length
        if not any(branches.is_traced(t) for t in args):
            if length == ENDLESS or work * loop.progress.rounds <= min(
                _MOST_CONSTANT, 25 * MOST_UNROLLED
            ):
                raise _Short
        elif not is_tested and not loop.is_long(work):
            raise _Short

    def _bound(
        self, graph: Graph, args: list[Tensor], written: list[Cell], first: Any
    ) -> tuple[list[Value], dict[Mirror, int]]:
        """Apply the scan, which is tested if it has a `first` test.

        Return its carries, and how many items each mirror has afterwards.
        """
        loop, trace = self.runner, self.runner.journal.trace
        position, is_tested = len(graph.outputs) - len(written) - 1, first is not None
        outputs, inputs = list(graph.outputs), list(graph.inputs)
        goes = outputs.pop(position)
        if is_tested:
            inputs.insert(0, Var((), BOOL))
            outputs, args = [goes, *outputs], [*_TEST.leaves(first), *args]
        scan = Scan(
            Graph.pruned(inputs, graph.steps, outputs),
            len(outputs),
            0,
            self._items.length,
            tested=is_tested,
        )
        counts, guards = {}, []
        for mirror in (each for each in loop.mirrors.values() if each.is_changed):
            counts[mirror] = mirror.start
            if mirror.count._cell in written:
                k = is_tested + position + written.index(mirror.count._cell)
                length = trimming.one_carry(scan, k, args)
                if loop.journal.block is not None and branches.is_traced(length):
                    raise UntraceableError("the length of a list that it makes depends on data")
                counts[mirror] = int(np.asarray(example(views.read(length)))[0])
                guards += [(k, counts[mirror])] * branches.is_traced(length)
                if not mirror.fit(counts[mirror]):
                    raise _Again
        scan, args = trimming.hoisted(scan, args)
        found = bound(scan, args) if scan.graph.outputs or scan.graph.effect else []
        for k, length in guards:
            assert type(tracer := payload(found[k])) is Tracer
            trace.expect(tracer.var, np.array([length]))
        return found[is_tested:], counts


def _lists_in(value: Any) -> list[tuple[list[Any], list[Any]]]:
    """Return the lists in nested lists and tuples, each with a copy."""
    if type(value) is Maybe:
        return _lists_in(value.value)
    if not isinstance(value, list | tuple):
        return []
    inner = [pair for item in value for pair in _lists_in(item)]
    return [(value, list(value)), *inner] if isinstance(value, list) else inner


class Loop(Runner):
    """One run of a loop over `steps`, or of a `while` loop; see `duckgrad.twins.branches.rolled`."""

    block: _Step | None
    mirrors: dict[int, Mirror]

    def __init__(
        self,
        progress: Progress,
        site: Site,
        steps: Any,
        flag: str | None,
        is_nest: bool,
        is_private: bool,
    ) -> None:
        super().__init__(progress, site)
        self._iterator = None if steps is None else iter(steps)
        if (
            self._iterator is not None
            and not is_private
            and self._iterator is steps
            and type(steps) is not Span
        ):
            self.reason = "its iterator has a name of its own"
        self._flag = None if flag is None else Variable(site.cells[flag], flag)
        self.flag_key = None if self._flag is None else self._flag.identity
        self._is_nest, self._rounds, self._is_short = is_nest, progress.rounds, False
        self._length = 0 if steps is None else forecasts.length_of(self._iterator)
        self.forms: dict[Hashable, forms.Form] = {}
        self._item: Any = None

    @property
    def item(self) -> Any:
        return self._item if self.block is None else self.block.item

    def __enter__(self) -> None:
        self.progress.rounds = self._rounds * max(self._length, 2)
        super().__enter__()

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        self.progress.rounds = self._rounds
        return super().__exit__(kind, error, traceback)

    def is_long(self, work: int) -> bool:
        """Whether so many operations are too many to unroll here."""
        if self.journal.is_repeated:
            return work > min(_MOST_INSIDE, MOST_UNROLLED)
        return work * self._rounds > MOST_UNROLLED

    def _is_open(self) -> bool:
        """Whether Python would have to read a traced value to go on."""
        return (
            self._flag is not None and branches.is_hidden(self._flag.get())
        ) or forecasts.is_open(self._iterator)

    def _is_due(self, taken: int, work: int) -> bool:
        """Whether to try rolling the loop now, after so many steps of so many operations in all."""
        if self._is_open():
            return True
        left = ENDLESS if self._iterator is None else self._length - taken
        if self._is_short or left < 2:
            return False
        if self.journal.is_repeated:
            return True
        if self._iterator is None:
            return self.is_long(work)
        is_likely = self._is_nest or self._length * self._rounds >= MANY_STEPS
        if is_likely and not is_installed(self.site.code.co_filename):
            return True
        return taken > 0 and self.is_long(work // taken * left)

    def __iter__(self) -> Iterator[Loop]:
        trace, peels, work = self.journal.trace, _PEELS, 0
        steps: Iterator[Any] = itertools.repeat(None) if self._iterator is None else self._iterator
        is_measured = False
        for taken in itertools.count():
            if (
                self._flag is not None
                and not branches.is_hidden(goes := self._flag.get())
                and not goes
            ):
                return
            if self.reason is None and self._is_due(taken, work):
                may_peel = peels > 0 and not (self.journal.is_repeated and self._is_open())
                if (yield from self._rolled(may_peel)):
                    return
                if self.reason is not None and may_peel:
                    self.reason, peels = None, peels - 1
                self.note_failure()
            if self.reason is not None and self.journal.block is not None and self._is_open():
                trace.failure = self.reason
                raise UntraceableError(self.reason)
            if self.reason is not None and not is_measured:
                reason, is_measured = f"{self.reason.partition('. ')[0]}. {_REMEDY}", True
                length = max(self._length - taken, 0) * (self._flag is None)
                steps = iter(forecasts.measured(steps, length, reason))
            if self._flag is not None and not self._flag.get():
                return
            before, self._item = trace.work, next(steps, MISSING)
            if self._item is MISSING:
                return
            yield self
            work += trace.work - before
            self.after_plain_pass()

    def _rolled(self, may_peel: bool) -> Generator[Loop, None, bool]:
        """Yield blocks that trace the step, and add the scan. Return whether that has worked."""
        trace, self.mirrors = self.journal.trace, {}
        self.slots = {key: slot for key, slot in self.slots.items() if slot.is_own}
        self.forms = {key: self._first_form(slot.place) for key, slot in self.slots.items()}
        reason: str | None = "the types of its variables do not settle"
        try:
            items = Items(self._iterator)
            if not items.length:
                return bool(items.open)
            self.expected_steps = 64 if items.length == ENDLESS else min(items.length, 1 << 16)
            for _ in range(_TRIES):
                self.start_over()
                step = self.block = _Step(self, items)
                yield self
                try:
                    step.finish(may_peel)
                except _Again:
                    continue
                if (
                    not self.journal.is_repeated
                    and items.length * step.trace.work < forecasts.SLOW_TRACE
                ):
                    self.progress.optional.add(self.site.code)
                return True
        except _Short:
            reason, self._is_short = None, True
        except UntraceableError as refusal:
            if trace.failure is not None:
                raise
            reason = str(refusal)
        self.give_up(reason)
        return False

    def _first_form(self, place: Variable | Any) -> forms.Form:
        """Return the form that a variable is likely to keep, to spare a try."""
        same = forms.Same(place.get())
        found = forms.widest(same)
        is_number = isinstance(found, forms.Numeric) and found.kind >= tensor.SCALAR
        is_list = any(getattr(part, "kind", None) is list for part in found.parts())
        return found if is_number or (place.name in self.site.rebound and not is_list) else same
