"""Branches on traced values inside a long loop: both arms are computed, and one is selected.

Each arm is traced by itself, and then added to the trace around it behind a gate: its checks fail,
and its writes change something, only if the arm is taken. The zero rule keeps what it computes out
of every derivative. An arm that does anything more is not kept, and the branch is guarded instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import CellType, TracebackType
from typing import Any

import numpy as np

from duckgrad import twins
from duckgrad.capture.rolling import acting_as, append, is_numeric
from duckgrad.core import elementwise, host, regions, tensor, views, writes
from duckgrad.core.graph import Call, Graph, Var
from duckgrad.core.storage import SHARED, Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.values import Array, Result, Value
from duckgrad.dispatch import operands
from duckgrad.dtypes import FLOAT64
from duckgrad.errors import TraceTooLongError, dealt_with
from duckgrad.levels.tracing import Trace, UntraceableError, running
from duckgrad.state.journal import ATOMS, Journal
from duckgrad.state.places import MISSING, Variable, same
from duckgrad.twins import promotion, sessions


class _Arm:
    """The trace of one arm, and what it has left in each variable that either arm assigns."""

    def __init__(self, cells: Sequence[CellType]) -> None:
        self.journal = Journal(Trace("loop"), sessions.watching())
        self.scope = twins.Scope(self.journal.trace, self.journal).__enter__()
        for cell in cells:
            self.journal.mark(cell)
            self.journal.mark(Variable(cell, "").value)

    def finish(self, ends: Sequence[object]) -> None:
        """Make the graph of the arm, while its trace is running. Raise if no gate can hold it."""
        self.journal.check_appends()
        ends = [*ends, *(part for _, *parts in self.journal.appends for part in parts)]
        trace, self.ends, outputs = self.journal.trace, list(ends), []
        if trace.reads or any(map(writes.is_linked, trace.shadows)):
            raise UntraceableError("Python reads a value in it")
        self._kinds: dict[int, int] = {}  # of the tensors that it made, by their place in `ends`
        homes: set[Cell] = set()
        for k, end in enumerate(ends):
            if not (is_numeric(end) or type(end) in ATOMS or self.journal.is_outside(end)):
                raise UntraceableError("it makes an object")
            if (
                is_numeric(end)
                and not self.journal.is_outside(end)
                and type(end) in (Tensor, np.ndarray)
            ):
                cell = views.cell_of(made := acting_as(end))
                is_view = trace.is_shadow(writes.origin(cell)) or writes.origin(cell) is not cell
                if made._kind < tensor.SCALAR and (is_view or cell in homes):
                    raise UntraceableError("it names a view")
                homes.add(cell)
                self._kinds[k] = made._kind
                outputs.append(views.keep(made))
        self._cells = list(trace.shadows)
        self._written = [cell for cell in self._cells if trace.shadows[cell] in trace.writes]
        self._graph = trace.finish([*outputs, *(trace.shadows[c].value for c in self._written)])
        self._gated: set[Var] = set()
        for cell, var in zip(self._written, self._graph.outputs[len(outputs) :]):
            while isinstance(var, Call) and var.primitive.writes:
                self._gated.add(var)
                var = var.args[0]
            if var is not trace.shadow_inputs[cell]:
                raise UntraceableError("it replaces an array")
        if any(call.effect and call.primitive not in _CHECKS for call in self._graph.steps):
            raise UntraceableError("it calls something that may raise")

    def add(self, gate: Tensor) -> None:
        """Add the arm to the running trace, so that it has an effect only if `gate` is true."""
        inputs = [views.keep(of_cell(cell)) for cell in self._cells]
        found = _gated_run(self._graph, inputs, gate, self._gated)
        for (k, kind), value in zip(self._kinds.items(), found):
            self.ends[k] = tensor.make(Cell(value, SHARED), None, kind)
        for cell, value in zip(self._written, found[len(self._kinds) :]):
            writes.write(of_cell(cell), tensor.wrap(value))
        given: list[Any] = self.ends[len(self.ends) - 2 * len(self.journal.appends) :]
        for (container, _, _), item, inner in zip(self.journal.appends, given[::2], given[1::2]):
            append(container, item, gate if inner is None else gate & inner)


_CHECKS = (host.alert, regions.wrap_index)


def _gated_run(graph: Graph, inputs: Sequence[Value], gate: Array, gated: set[Var]) -> list[Value]:
    """Replay `graph`, with its checks and the `gated` writes doing nothing unless `gate` holds."""
    values: dict[Var, Any] = dict(zip(graph.inputs, inputs))
    trace = running()
    assert trace is not None

    def value_of(var: Var) -> Any:
        return values[var] if var.constant is None else trace.lift(var.constant)

    for call in graph.steps:
        args: list[Result] = list(map(value_of, call.args))
        if call.primitive in _CHECKS or call in gated:
            k, given = int(call in gated), [tensor.wrap(value_of(arg)) for arg in call.args]
            idle: Array = (
                -given[k].dtype.type(0) if given[k].dtype.kind == "f" else given[k].dtype.type(0)
            )
            if k and not call.params["add"]:
                is_update = call.primitive is regions.update
                idle = (
                    regions.pick(given[0], region=call.params["region"])
                    if is_update
                    else regions.gather(given[0], given[2])
                )
            args[k] = views.keep(elementwise.select(gate, given[k], idle))
        values[call] = call.evaluate(args)
    return [value_of(var) for var in graph.outputs]


def _form(value: object) -> tuple[tuple[int, ...], np.dtype[Any], bool] | None:
    """Return the shape and dtype of a number or a tensor, and whether it is an array."""
    if type(value) is bool:
        return (), np.dtype(bool), False
    if not is_numeric(value):
        return None
    t = acting_as(value)
    return t.shape, t.dtype, t._kind < tensor.SCALAR


def can_select(one: Any, other: Any) -> bool:
    """Whether one tensor can stand for either of two values. Python's integer joins a double."""
    forms = _form(one), _form(other)
    if forms[0] is None or forms[1] is None:
        return False
    if forms[0] == forms[1]:
        return True
    pairs = ((one, forms[1]), (other, forms[0]))
    return any(type(value) is int and form == ((), FLOAT64, False) for value, form in pairs)


def selected(test: Tensor, one: Any, other: Any) -> Tensor:
    """Return the tensor that is `one` if `test` is true, and else `other`; see `can_select`."""
    pair = acting_as(one), acting_as(other)
    dtype = np.promote_types(pair[0].dtype, pair[1].dtype)
    found = elementwise.select(test, *(operands.astype(t, dtype) for t in pair))
    kind = min(t._kind for t in pair)
    return tensor.make(Cell(views.keep(found), SHARED), None, kind if kind > 1 else tensor.ARRAY)


class Fork:
    """One run of an `if` statement whose test is traced. The twin uses it so::

        while fork.is_running:
            with fork:
                if fork.takes_first: ...
                else: ...

    `assigned` are the cells of the variables that the arms assign, and `others` those of the rest
    that they name. `raising` says of each arm whether it only raises.
    """

    can_select, selected = staticmethod(can_select), staticmethod(selected)

    def __init__(
        self,
        test: Tensor,
        assigned: Sequence[CellType],
        others: Sequence[CellType],
        raising: Sequence[bool],
    ) -> None:
        self._given, self._cells, self._raising = test, (*assigned, *others), raising
        self._variables = [Variable(cell, "") for cell in assigned]
        self._arms: dict[bool, _Arm] = {}
        self._open: _Arm | None = None
        self._pending = [first for first, raises in zip((True, False), raising) if not raises]
        self.is_running = True

    def __enter__(self) -> None:
        if self._pending:
            self.takes_first, self._open = self._pending[0], _Arm(self._cells)
        else:
            self.takes_first, self.is_running = bool(self._given), False

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        arm, self._open = self._open, None
        if arm is None:
            return False
        try:
            if error is None:
                arm.finish([variable.get() for variable in self._variables])
        except Exception as refusal:
            error = refusal
        finally:
            for variable in self._variables:
                if variable.get() is not variable.value:
                    variable.restore()
            arm.scope.__exit__(None if error is None else type(error), error, None)
        if error is None:
            self._arms[self._pending.pop(0)] = arm
            if not self._pending and self._can_join():
                self._join()
            return False
        if not isinstance(error, Exception) or isinstance(error, TraceTooLongError):
            return False
        dealt_with(error)
        array = arm.journal.unpromoted
        if array is None or type(promotion.target(array, True)) is not Tensor:
            self._pending = []
        else:  # what either arm has read of that array is a constant of its trace
            self._pending = [*self._arms, *self._pending]
            self._arms = {}
        return True

    def _can_join(self) -> bool:
        """Whether one value can stand for those of both arms, in each variable that has both."""
        if len(self._arms) < 2:
            return True
        arms = self._arms[True], self._arms[False]
        for variable, one, other in zip(self._variables, arms[0].ends, arms[1].ends):
            if one is MISSING or other is MISSING or same(one, other):
                continue
            if np.ndarray in (type(one), type(other)) or not self._match(one, other):
                return False
            for end, arm in zip((one, other), arms):  # it would become another array's second name
                is_array = type(end) is Tensor and end._kind < tensor.SCALAR
                if is_array and arm.journal.is_outside(end) and end is not variable.value:
                    return False
        return True

    def _match(self, one: Any, other: Any) -> bool:
        """Return `can_select`, for values that may be tensors of an arm's own trace."""

        def blank(value: Any) -> Any:
            if type(value) is not Tensor:
                return value
            zeros = np.broadcast_to(np.zeros((), value.dtype), value.shape)
            return tensor.make(Cell(zeros, SHARED), None, value._kind)

        return can_select(blank(one), blank(other))

    def _join(self) -> None:
        """Add the arms to the running trace, and select the value of each variable."""
        test: Array = operands.astype(tensor.wrap(views.keep(self._given)), np.dtype(bool))
        for first, raises in zip((True, False), self._raising):
            gate = test if first else ~test
            if raises:  # the plain call then runs, and raises its own error
                host.alert(gate, message="a branch raises", category=RuntimeError)
            else:
                self._arms[first].add(gate)
        trace = running()
        assert trace is not None
        arms = [self._arms[first] for first in (True, False) if first in self._arms]
        for variable, ends in zip(self._variables, zip(*(arm.ends for arm in arms))):
            value = ends[0]
            if any(end is MISSING for end in ends):
                value = MISSING
            elif not same(ends[0], ends[-1]):
                value = selected(test, *ends)
                for end, arm in zip(ends, arms):  # a write would have to reach both, or neither
                    if value._kind < tensor.SCALAR and arm.journal.is_outside(end):
                        cell = views.cell_of(acting_as(end))
                        trace.exported(cell)
                        trace.exported(trace.shadow(writes.origin(cell)))
                        trace.exported(value._cell)
            if value is not variable.get():
                variable.put(value)
        self.is_running = False
