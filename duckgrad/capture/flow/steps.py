"""Tracing the body of a loop as one step of a scan, and adding that scan to the trace around it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from duckgrad.capture.flow import forms, ragged
from duckgrad.capture.flow.blocks import (
    SCAN_WORK,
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
from duckgrad.control.loops import Scan
from duckgrad.core import tensor, views
from duckgrad.core.graph import Graph, Var
from duckgrad.core.storage import Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.values import Array, Value, example, payload
from duckgrad.dispatch import numbers
from duckgrad.dtypes import BOOL, INT64
from duckgrad.levels import integers
from duckgrad.levels.tracing import Tracer, UntraceableError
from duckgrad.twins.branches import is_traced
from duckgrad.twins.maybes import Maybe

_INDEX, _TEST = forms.Numeric((), INT64, tensor.SCALAR), forms.Numeric((), BOOL, tensor.WEAK)


class Again(Exception):
    """The step must be traced again, on what has been learnt."""


class Rolling(Runner):
    """What the tries at tracing the step of one loop learn, and pass on to the next."""

    mirrors: dict[int, Mirror]
    forms: dict[Hashable, forms.Form]  # of the slots
    flag_key: Hashable  # the identity of the slot that says whether the loop goes on, if one does

    def check_worth(self, work: int, length: int, is_tested: bool, is_traced: bool) -> None:
        """Raise if a loop with so many operations in a step is better left to Python."""
        raise NotImplementedError


class Step(MirroringBlock):
    """One try at tracing the step of a loop."""

    runner: Rolling

    def __init__(self, loop: Rolling, items: Items) -> None:
        super().__init__(loop, is_arm=False)
        self._items, self.trace.ragged = items, ragged.selected
        self._before = {key: loop.slots[key].read(loop.journal) for key in loop.forms}
        self._starts = [
            t for key, form in loop.forms.items() for t in form.leaves(self._before[key])
        ]
        self._counters = [_INDEX.leaves(counter.start)[0] for counter in items.counters]
        self._numerics = [each for form in loop.forms.values() for each in forms.numerics(form)]
        self._examples = values_of([*self._counters, *self._starts])
        for mirror in loop.mirrors.values():
            mirror.reset(self)

    def open(self) -> None:
        """Start the trace, and put the stand-ins in the slots."""
        super().open()
        loop, count = self.runner, len(self._counters)
        kinds = [*[_INDEX] * count, *self._numerics]
        tracers = [self.trace.input(value, recording=True) for value in self._examples]
        inner = [form.tensor(tracer) for form, tracer in zip(kinds, tracers)]
        self._indices, self._inner = inner[:count], inner[count:]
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
        """The item of the loop for this step."""
        return self._items.item(list(map(numbers.as_number, self._indices)))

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
            raise Again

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
                raise Again

    def finish(self, may_peel: bool) -> None:
        """Add the loop to the trace around it, and leave everything as its last step does.

        With `may_peel`, it refuses a variable that starts as None, which one plain step would set.
        """
        loop, items, count = self.runner, self._items, len(self._counters)
        if self.error is not None:
            raise Again if self.is_spoiled else UntraceableError(self.reason)
        self._settle_forms(may_peel)
        self._check_lists()
        first = self._goes(self._before.get(loop.flag_key, True), self._counters)
        with self.resumed():
            pairs = loop.forms.items()
            ends = [t for k, f in pairs for t in f.leaves(self.ends.get(k, self._before[k]))]
            counters: list[Array] = [t + c.step for t, c in zip(self._indices, items.counters)]
            goes = self._goes(self.ends.get(loop.flag_key, True), counters)
            is_tested = first is not True or goes is not True
            outputs = values_of([*_TEST.leaves(goes) * is_tested, *counters, *ends])
            graph, read = graph_of(self.trace, outputs, written := written_by(self.trace))
        if self.is_spoiled:
            raise Again
        if any(self.trace.shadow_inputs[cell] in self.trace.integers for cell in written):
            raise UntraceableError("it writes to an array that it uses as an index")
        if is_tested and not graph.is_on_cpu:
            raise UntraceableError("the number of its steps depends on data, and it runs on a GPU")
        args = [*self._counters, *self._starts, *map(of_cell, (*written, *read))]
        loop.check_worth(self.trace.work, items.length, is_tested, any(map(is_traced, args)))

        used = {*graph.outputs, *(arg for call in graph.steps for arg in call.args)}
        reads = [var in used for var in graph.inputs[count : count + len(ends)]]
        leaves = list(map(Carried, self._starts, self._inner, ends))
        overlaps = Overlaps(self, leaves, reads, written, None if is_tested else items.length)
        body = Graph([*[Var((), BOOL)] * is_tested, *graph.inputs], graph.steps, graph.outputs)
        scan = Scan(body, len(body.outputs), 0, items.length, tested=is_tested)
        found, lengths = self._bound(scan, [*_TEST.leaves(first) * is_tested, *args], written)

        commit(written, found[len(outputs) :])
        pairs_out = zip(self._numerics, found[is_tested + count :])
        self._assign(overlaps.settle([form.tensor(value) for form, value in pairs_out]), first)
        for mirror, length in lengths.items():
            mirror.flush(length)
        loop.journal.trace.work += SCAN_WORK + self.trace.work
        if not is_tested:
            items.skip()

    def _goes(self, flag: Any, counters: Sequence[Array]) -> Any:
        """Return whether the loop goes on: a boolean, or a tensor."""
        for k in self._items.open:
            has = self._items.counters[k].has(counters[k])
            flag = has if flag is True else has & flag
        return flag

    def _bound(
        self, scan: Scan, args: list[Tensor], written: list[Cell]
    ) -> tuple[list[Value], dict[Mirror, int]]:
        """Apply the scan. Return its carries, and how many items each mirror has afterwards."""
        journal, lengths, guarded = self.runner.journal, {}, {}
        for mirror in (each for each in self.runner.mirrors.values() if each.is_changed):
            lengths[mirror] = mirror.start
            if mirror.count._cell not in written:
                continue
            k = scan.carries - len(written) + written.index(mirror.count._cell)
            if is_traced(length := trimming.one_carry(scan, k, args)):
                if journal.is_repeated:
                    raise UntraceableError("the length of a list that it makes depends on data")
                guarded[k] = mirror
            lengths[mirror] = np.asarray(example(views.read(length))).item()
            if not mirror.fit(lengths[mirror]):
                raise Again
        found = bound(*trimming.hoisted(scan, args)) if scan.carries or scan.graph.effect else []
        for k, mirror in guarded.items():
            tracer = payload(found[k])
            assert type(tracer) is Tracer
            journal.trace.expect(tracer.var, np.array([lengths[mirror]]))
        return found, lengths

    def _assign(self, results: Sequence[Tensor], first: object) -> None:
        """Give each slot its last value. `first` is True if the loop surely takes a step."""
        loop, leaves = self.runner, iter(results)
        for key, form in loop.forms.items():
            if not isinstance(form, forms.Same):
                value, end = form.built(leaves), self.ends.get(key)
                if type(value) is Maybe and first is True and type(end) is not Maybe:
                    value = end if end is value.absent else value.value
                loop.slots[key].write(loop.journal, value)


def _lists_in(value: Any) -> list[tuple[list[Any], list[Any]]]:
    """Return the lists in nested lists and tuples, each with a copy."""
    if type(value) is Maybe:
        return _lists_in(value.value)
    if not isinstance(value, list | tuple):
        return []
    inner = [pair for item in value for pair in _lists_in(item)]
    return [(value, list(value)), *inner] if isinstance(value, list) else inner
