"""A branch on a traced value: both arms are traced, and the graph runs the one that is taken.

Each arm becomes a tested scan of one step. One that costs less than that is computed in any case,
behind a *gate*: its checks fail, and its writes change something, only if it is taken, and the zero
rule keeps what it computes out of every derivative.
"""

from __future__ import annotations

import dis
from collections.abc import Generator, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from duckgrad.capture.flow import forms
from duckgrad.capture.flow.blocks import (
    SCAN_WORK,
    Progress,
    Runner,
    commit,
    graph_of,
    values_of,
    written_by,
)
from duckgrad.capture.flow.mirrors import MirroringBlock as Block
from duckgrad.capture.scan import bound
from duckgrad.control import trimming
from duckgrad.control.loops import Scan
from duckgrad.core import elementwise, host, regions, tensor, views, windows
from duckgrad.core.graph import Call, Constant, Graph, Var
from duckgrad.core.modes import current
from duckgrad.core.storage import Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.values import Array, Result, Value
from duckgrad.dispatch import operands
from duckgrad.dtypes import BOOL
from duckgrad.errors import is_installed
from duckgrad.kernels.expressions import LIBRARY
from duckgrad.levels.tracing import Trace, UntraceableError
from duckgrad.state.places import MISSING
from duckgrad.twins.branches import Site
from duckgrad.twins.maybes import Maybe

#: An arm is gated if it computes no more elements than this: inside a loop, and outside any.
MOST_GATED = 16, 4096
#: A branch may lie inside itself so many times, as in a recursion.
_RECURSIONS = 2
_CHECKS = (host.alert, regions.wrap_index)


class _Arm:
    """The graph of one arm, from the cells that it uses to the `leaves` that it gives."""

    def __init__(
        self, block: Block, slots: dict[Hashable, forms.Form], ends: Sequence[Any]
    ) -> None:
        self.block = block
        with block.resumed():
            self.leaves = [t for form, end in zip(slots.values(), ends) for t in form.leaves(end)]
            self.homes = list(map(block.homes, self.leaves))
            outputs = values_of(self.leaves)
            self.written = written_by(block.trace)
            self.graph, self.read = graph_of(block.trace, outputs, self.written)
        self._gated = self._writes()

    def _writes(self) -> set[Var] | None:
        """Return the writes that a gate would have to stop, or None if it cannot stop them all."""
        graph, found = self.graph, set[Var]()
        for start, var in zip(graph.inputs, graph.outputs[len(self.leaves) :]):
            while isinstance(var, Call) and var.primitive.writes:
                found.add(var)
                var = var.args[0]
            if var is not start:
                return None
        is_safe = all(
            not call.subgraphs and (not call.effect or call.primitive in _CHECKS)
            for call in graph.steps
        )
        return found if is_safe and all(c.params.get("size", 1) for c in graph.steps) else None

    def is_gated(self, most: int) -> bool:
        """Whether it is to be computed in any case."""
        cost = sum(
            call.args[1].size
            if call.primitive.writes
            else call.size * (1 + 7 * (call.label in LIBRARY))
            for call in self.graph.steps
        )
        cost += sum(var.size for var in self.graph.outputs[: len(self.leaves)] if var.size > 16)
        if not self.graph.steps:
            return True
        return self._gated is not None and (cost <= most or not self.graph.is_on_cpu)

    def gated(self, trace: Trace, gate: Tensor) -> list[Value]:
        """Add the arm to `trace` behind `gate`, and return its leaves."""
        inputs = values_of(list(map(of_cell, (*self.written, *self.read))))
        values: dict[Var, Any] = dict(zip(self.graph.inputs, inputs))

        def value_of(var: Var) -> Any:
            return values[var] if var.constant is None else trace.lift(var.constant)

        for call in self.graph.steps:
            args: list[Result] = list(map(value_of, call.args))
            if (is_write := call in (self._gated or ())) or call.primitive in _CHECKS:
                given = [tensor.wrap(value_of(arg)) for arg in call.args]
                chosen = elementwise.select(gate, given[is_write], _idle(call, given))
                args[is_write] = views.keep(chosen)
            values[call] = call.evaluate(args)
        found = list(map(value_of, self.graph.outputs))
        commit(self.written, found[len(self.leaves) :])
        return found[: len(self.leaves)]

    def scanned(self, gate: Tensor, others: Sequence[Tensor]) -> list[Value]:
        """Add the arm as a scan. Return its leaves, or the `others` if it is not taken."""
        graph, count = self.graph, len(self.leaves)
        own = list(graph.inputs[: len(self.written)])
        read = dict(zip(self.read, graph.inputs[len(own) :]))
        # An array that it replaces is carried, so that it is not copied when the arm is not taken.
        carried = [
            read.pop(t._cell) if t._view is None and t._cell in read else Var(var.shape, var.dtype)
            for t, var in zip(others, graph.outputs)
        ]
        inputs = [Var((), BOOL), *carried, *own, *read.values()]
        body = Graph(inputs, graph.steps, [Constant(np.False_), *graph.outputs])
        loop = Scan(body, len(body.outputs), 0, 1, tested=True)
        found = bound(
            *trimming.hoisted(loop, [gate, *others, *map(of_cell, (*self.written, *read))])
        )[1:]
        commit(self.written, found[count:])
        return found[:count]


def _idle(call: Call, given: Sequence[Tensor]) -> Array:
    """Return the operand with which a check passes, or with which a write changes nothing."""
    if call.primitive in _CHECKS:
        return given[0].dtype.type(0)
    if call.params["add"]:
        return -call.dtype.type(0) if call.dtype.kind in "fc" else call.dtype.type(0)
    if call.primitive is regions.scatter:
        return regions.gather(given[0], given[2])
    read = regions.pick if call.primitive is regions.update else windows.read
    return read(given[0], *given[2:], region=call.params["region"])


def _is_users_raise(error: BaseException | None) -> bool:
    """Whether `error` comes from a `raise` statement in the user's own code."""
    traceback = None if error is None else error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    if traceback is None or "duckgrad" in str(traceback.tb_frame.f_globals.get("__package__")):
        return False
    code = traceback.tb_frame.f_code
    is_raise = dis.opname[code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS"
    return is_raise and not is_installed(code.co_filename)


class Fork(Runner):
    """One run of a branch. `raising` says of each arm whether it ends in a `raise`."""

    def __init__(
        self, progress: Progress, site: Site, test: Tensor, raising: Sequence[bool]
    ) -> None:
        super().__init__(progress, site)
        self._test, self._raising = test, list(raising)
        self.takes_first = True

    def __iter__(self) -> Iterator[Fork]:
        is_inner = self.journal.is_repeated
        is_rare = not is_inner and self.progress.rounds == 1
        if self.reason is None and current().ieee:
            self.reason = "it has a branch, under ieee_gradients"
        if self.reason is None and self._depth() > _RECURSIONS:
            self.reason = "it has a recursion that depends on a traced value"
        is_libraries = is_rare and is_installed(self.site.code.co_filename)
        if self.reason is None and not is_libraries and (is_inner or not any(self._raising)):
            if (yield from self._traced()):
                self.progress.optional |= set() if is_inner else {self.site.code}
                return
            self.note_failure()
        self.fail_around()
        self.takes_first = bool(self._test)
        yield self

    def _depth(self) -> int:
        journals = self.journal.all()
        return sum(
            isinstance(j.block, Block) and j.block.runner.site.code is self.site.code
            for j in journals
        )

    def _traced(self) -> Generator[Fork, None, bool]:
        """Yield a block for each arm, and add them to the trace. Return whether that has worked."""
        test: Array = operands.astype(tensor.wrap(views.keep(self._test)), BOOL)
        blocks = []
        for k, self.takes_first in enumerate((True, False)):
            if any(self._raising):
                break
            blocks.append(block := Block(self, is_arm=True))
            self.block = block
            yield self
            is_raise = block.trace.failure is None and _is_users_raise(block.error)
            if block.error is not None and not (is_raise and self.journal.is_repeated):
                self.give_up(block.reason)
                return False
            self._raising[k] = block.error is not None
        if any(self._raising):  # the plain call then runs, and raises its own error
            self.give_up(None)
            self.takes_first = not self._raising[0]
            fails = ~test if self.takes_first else test
            host.alert(fails, message="a branch raises", category=RuntimeError)
            yield self
            return True
        try:
            joined, arms = self._joined(blocks)
        except (UntraceableError, OverflowError) as refusal:
            if self.journal.trace.failure is not None:
                raise
            self.give_up(str(refusal))
            return False
        self._add(test, joined, arms)
        return True

    def _joined(self, blocks: Sequence[Block]) -> tuple[dict[Hashable, forms.Form], list[_Arm]]:
        """Return the form of each slot and the graph of each arm, or raise if there are none."""
        joined, ends = {}, [list[Any](), list[Any]()]
        self._was_tested = set()
        for identity, slot in self.slots.items():
            pair = [
                b.ends[identity] if identity in b.ends else slot.read(self.journal) for b in blocks
            ]
            form = forms.joined(forms.Same(pair[0]), forms.Same(pair[1]), slot.is_own)
            if form is None:
                raise UntraceableError(f"the arms of a branch leave unlike things in {slot.place}")
            for block, end, found in zip(blocks, pair, ends):
                found.append(end)
                if not isinstance(form, forms.Same) and end is not None and end is not MISSING:
                    if isinstance(form, forms.Optional) and any(
                        p is None or p is MISSING for p in pair
                    ):
                        form = block.opened(form)
                    block.check(form, end)
            joined[identity] = form
            if any(type(end) is Maybe and end.was_tested for end in pair):
                self._was_tested.add(identity)
        arms = [_Arm(block, joined, found) for block, found in zip(blocks, ends)]
        if any(not arm.graph.is_on_cpu and not arm.is_gated(0) for arm in arms):
            raise UntraceableError("a branch on a GPU has a loop, or something that may raise")
        return joined, arms

    def _add(self, test: Array, joined: dict[Hashable, forms.Form], arms: Sequence[_Arm]) -> None:
        """Add the arms to the running trace, and give each slot its new value."""
        trace, numerics = (
            self.journal.trace,
            [n for f in joined.values() for n in forms.numerics(f)],
        )
        most = MOST_GATED[not self.journal.is_repeated]
        found: list[Tensor] | None = None
        gated = [(arm.is_gated(most), arm, k) for k, arm in enumerate(arms)]
        for is_gated, arm, k in sorted(gated, key=lambda each: not each[0]):
            gate = ~test if k else test
            if not is_gated:
                others = [n.leaves(MISSING)[0] for n in numerics] if found is None else found
                values = arm.scanned(gate, others) if arm.graph.outputs or arm.graph.effect else []
                found = [n.tensor(value) for n, value in zip(numerics, values)]
                trace.work += SCAN_WORK + arm.block.trace.work
                continue
            own = [n.tensor(value) for n, value in zip(numerics, arm.gated(trace, gate))]
            if found is not None:
                own = [n.selected(test, a, b) for n, a, b in zip(numerics, found, own)]
            elif not arm.graph.steps and not all(each[0] for each in gated):
                own = [o if arm.block.has_made(t._cell) else t for o, t in zip(own, arm.leaves)]
            found = own
        assert found is not None
        for arm in arms:
            owners: dict[Cell, list[Cell]] = {}
            for result, homes in zip(found, arm.homes):
                for home in homes:
                    own_cells = owners.setdefault(home, [] if arm.block.has_made(home) else [home])
                    for other in own_cells:
                        trace.aliases.pair(result._cell, other, self.site.code)
                    own_cells.append(result._cell)
                    if home in trace.aliases.pinned:
                        trace.aliases.note(trace.aliases.pinned, result._cell, self.site.code)
        leaves = iter(found)
        for identity, form in joined.items():
            if type(value := form.built(leaves)) is Maybe and identity in self._was_tested:
                value.was_tested = True
            self.slots[identity].write(self.journal, value)
