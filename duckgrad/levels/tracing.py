"""Tracing: running a function on stand-ins for its tensors, to record a graph.

Tracers know their shape and dtype. Their elements are computed only if Python asks for them, and
the graph is then guarded on the answer.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from threading import get_ident as running_thread
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from duckgrad import floating, progress
from duckgrad.core import devices, elementwise, graph, writes
from duckgrad.core.elementwise import Elementwise
from duckgrad.core.graph import TUPLE, Call, Constant, Graph, Var, guard
from duckgrad.core.modes import MODE, changed, current
from duckgrad.core.primitive import Primitive
from duckgrad.core.storage import FOREIGN, SHARED, Cell
from duckgrad.core.transfers import transfer
from duckgrad.core.values import (
    Level,
    Params,
    PayloadBox,
    Result,
    TransformBox,
    Value,
    bind,
    bind_any,
    boxes,
    device_of,
    example,
    payload,
)
from duckgrad.core.watches import watch
from duckgrad.dtypes import BOOL, is_inexact
from duckgrad.errors import TraceTooLongError, quoted, user_line
from duckgrad.levels.aliases import Aliases
from duckgrad.traversal import walk

#: The most operations that one trace may record.
MAX_OPERATIONS = 4_000_000


class UntraceableError(Exception):
    """The function does something that a replay could not repeat. The message says what."""


class Tracer(PayloadBox):
    """What stands for an array while a function is traced: a variable of the graph."""

    __slots__ = ("recording", "var")
    level: Trace

    def __init__(self, level: Trace, var: Var, recording: bool = False) -> None:
        self.level = level
        self.var = var
        self.recording = recording  # it stands for a value whose derivative is taken outside
        self.shape = var.shape
        self.dtype = var.dtype
        self.device = var.device

    @property
    def records(self) -> bool:
        return self.recording

    def peek(self) -> Value:
        if self.level.name == "loop" and self.var.constant is None:  # it differs in other steps
            self.level.give_up("Python reads a traced value in it")
        return self.level.elements(self.var)

    def read(self) -> Value:
        return self.level.read(self.var)

    def detached(self) -> Value:
        if not is_inexact(self.dtype) or self.var.constant is not None:
            return self
        return bind(elementwise.no_derivative, (self,), {})


class Trace(Level):
    """A level that adds each primitive call to a graph, and does not compute it.

    While it is entered, every tensor that is used holds one of its tracers. The cell of a tensor
    from outside is replaced by a *shadow* cell, which holds a new input of the graph.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.outer: Trace | None = None
        self.began, self.order = self.order, -1
        self.inputs: list[Var] = []
        self.steps: list[Call] = []
        self.shadows: dict[Cell, Cell] = {}  # by the cell outside
        self.shadow_inputs: dict[Cell, Var] = {}  # the input that each of those began with
        self.work = 0  # how many operations it has been asked for, counting those of inner traces
        self.writes: set[Cell] = set()
        self.reads: list[tuple[str, str, bytes]] = []  # by Python: line, kind of dtype, and value
        self.integers: dict[Var, object] = {}  # see `duckgrad.levels.integers`
        self.aliases = Aliases()  # or those of the trace around it
        self.is_arm = False  # it is named "loop", but runs at most once
        #: In the step of a loop: what gives ``tensor[key]`` if the size of that is traced.
        self.ragged: Callable[[Any, Any], Any] | None = None
        self.unfit: Hashable = None  # the loop or branch because of which it must start again
        self.has_ended = False
        self.failure: str | None = None
        self.origins: dict[bool, object] = {}  # see `duckgrad.levels.origins`
        self.excused: set[Var] = set()  # the calls that are made while it `is_excusing`
        self.excuses_all = False  # an inner trace had some, and they are now among its own
        self._errstates = {floating.settings(): False}  # the answers of `is_excusing`
        self._sources: dict[Var, Value] = {}
        self._elements: dict[Var, Result] = {}
        self._outside: set[Cell] = set()
        self._exported: set[Cell] = set()
        self._snapshots: dict[Hashable, tuple[NDArray[Any], Tracer]] = {}

    def __enter__(self) -> Trace:
        self.outer, self._thread = running(), running_thread()
        if self.outer is not None:
            self.aliases, self._errstates = self.outer.aliases, self.outer._errstates
        if self.is_arm and self.outer is not None:
            self.ragged = self.outer.ragged
        if self.outer is None:
            progress.now(lambda: f"traced {self.work:,} operations")
        self.has_ended = False
        self._token = MODE.set(current()._replace(trace=self))
        return self

    def __exit__(self, *_: object) -> None:
        MODE.reset(self._token)
        self.has_ended = True
        if self.outer is not None:
            self.outer.work += self.work * (self.name != "loop")  # a block counts for itself
            self.outer.excuses_all |= self.excuses_all or bool(self.excused)
        del self._token

    def is_excusing(self) -> bool:
        """Whether the traced function has told `np.errstate` to ignore invalid values here."""
        if (found := self._errstates.get(settings := floating.settings())) is None:
            found = self._errstates[settings] = np.geterr()["invalid"] == "ignore"
        return found

    def input(self, value: Value, recording: bool = False) -> Tracer:
        """Add an input to the graph, with `value` as the example of what it will hold.

        `recording` says that the graph may be differentiated by it even if `value` is not.
        """
        var = Var(value.shape, value.dtype, device_of(value))
        self.inputs.append(var)
        self._sources[var] = value
        return Tracer(self, var, is_recording(value) or (recording and is_inexact(var.dtype)))

    def lift(self, value: Value) -> Tracer:
        """Return a constant of the graph that has the present elements of `value`."""
        if type(value) is Tracer and value.level is self:
            return value
        if type(value) is not np.ndarray:
            return self._constant(value)
        if value.size <= 64:
            return self._constant(np.array(value, order="C"))
        distinct = value[tuple(slice(None) if stride else slice(1) for stride in value.strides)]
        key = (value.__array_interface__["data"][0], value.shape, value.strides, value.dtype)
        known = self._snapshots.get(key)  # a loop may use one array many times
        if known is None or not _identical(known[0], distinct):
            snapshot = np.array(distinct, order="C")
            known = snapshot, self._constant(np.broadcast_to(snapshot, value.shape))
            self._snapshots[key] = known
        return known[1]

    def _constant(self, value: Value) -> Tracer:
        """Return a tracer for a constant that holds `value` itself, with no copy."""
        return Tracer(self, Constant(value, device_of(value)))

    def adopt(self, cell: Cell) -> None:
        if cell.state == FOREIGN:
            self._exported.add(cell)
        cell.value, cell.state = self.lift(cell.value), SHARED

    def shadow(self, cell: Cell) -> Cell:
        bottom = payload(cell.value)
        if cell in self.aliases.stale:
            self.start_again(self.aliases.stale[cell])
        if type(bottom) is Tracer and bottom.level is self:
            return cell
        if type(bottom) is Tracer and bottom.level.within(self):
            self.give_up(f"it uses a tensor that was stored inside {bottom.level.name}")
        if (found := self.shadows.get(cell)) is None:
            source = cell if self.outer is None else self.outer.shadow(cell)
            may_record = self.name == "loop" and not self.is_arm  # an earlier step may write to it
            found = self.shadows[cell] = Cell(self.input(source.value, may_record), SHARED)
            self._outside.add(found)
            self.shadow_inputs[cell] = self.inputs[-1]
        return found

    def outer_value(self, var: Var) -> Value | None:
        """Return the value around a block of a loop or a branch, if `var` is its shadow."""
        is_shadow = self.name == "loop" and var in self.shadow_inputs.values()
        return self._sources[var] if is_shadow else None

    def within(self, other: Trace) -> bool:
        """Whether this trace began inside `other`."""
        return self.outer is not None and (self.outer is other or self.outer.within(other))

    def is_shadow(self, cell: Cell) -> bool:
        return cell in self._outside

    def is_from_outside(self, cell: Cell) -> bool:
        """Whether `cell` stands for a tensor from outside the trace, or for an ndarray."""
        return cell in self._outside or cell in self._exported

    def exported(self, cell: Cell) -> None:
        self._exported.add(cell)

    def wrote_exported(self) -> bool:
        """Whether a cell was written, and only afterwards `exported`."""
        return not self.writes.isdisjoint(self._exported)

    def before_write(self, cell: Cell) -> None:
        self.aliases.lenders.pop(cell, int)()
        if (own := self.shadow(cell)) in self._exported:
            self.give_up("it writes to a tensor that shares memory with an ndarray")
        if cell in self.aliases.pinned:
            self.start_again(self.aliases.pinned[cell])
        for partner, site in self.aliases.partners(cell).items():
            if not self.can_spoil(partner):
                self.start_again(site)
            self.aliases.note(self.aliases.stale, partner, site)
        self.writes.add(own)

    def can_write(self, cells: Sequence[Cell]) -> bool:
        """Whether none of `cells` shares memory with an ndarray."""
        return self._exported.isdisjoint(map(self.shadow, cells))

    def can_spoil(self, cell: Cell) -> bool:
        """Whether every later read of `cell` would be seen, so that it may miss a write."""
        is_kept = cell in self._exported or (cell in self.shadows and not self.is_arm)
        if is_kept or cell in self.aliases.pinned or writes.has_copies(cell):
            return False
        return self.outer is None or self.outer.can_spoil(cell)

    def start_again(self, site: Hashable) -> NoReturn:
        """Abandon this trace and those around it, since a loop or a branch must run in Python."""
        trace: Trace | None = self
        while trace is not None:
            trace.failure, trace.unfit = "an array that has two names is written", site
            trace = trace.outer
        raise UntraceableError(self.failure)

    def give_up(self, reason: str) -> NoReturn:
        cause, stop, remedy = reason.partition(". ")
        reason = f"{cause} ({user_line()}){stop}{remedy}"
        self.failure = self.failure or reason  # the user's code may catch the exception
        raise UntraceableError(reason)

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
        mode = current()
        if mode.trace is not self:
            return self._process_late(primitive, args, params)
        tracers = [a if type(a) is Tracer and a.level is self else self._foreign(a) for a in args]
        variables = [tracer.var for tracer in tracers]
        params = primitive.in_place(params, False)
        constants = [var.constant for var in variables if var.constant is not None]
        if len(constants) == len(variables):
            with changed(trace=None), np.errstate(all="ignore"):  # as in compiled code
                out = bind_any(primitive, constants, params)
            return (
                tuple(map(self._constant, out)) if isinstance(out, tuple) else self._constant(out)
            )

        device = (
            params["device"]
            if primitive is transfer
            else devices.common_device(var.device for var in variables)
        )
        if device != "cpu":
            params = devices.narrowed_params(params, device)
        call = Call((), TUPLE, device, primitive, variables, params)
        if primitive.infer is not None:
            specs = primitive.infer(*variables, **params)
        else:
            if self.name == "loop" and not primitive.keeps_shapes:
                self.give_up(f"the shape that {primitive.label(params)} gives may depend on data")
            with self._evaluating():
                specs = bind_any(primitive, [self.elements(v) for v in variables], params)
            self._elements[call] = specs
        self._append(call)
        if self.is_excusing() and (primitive.graphs or isinstance(primitive, Elementwise)):
            self.excused.add(call)
        stopped = mode.floor > self.began
        records = not stopped and any(t.recording for t in tracers)
        recording = records and primitive.vjp is not None
        if not primitive.multiple:
            if records and specs.dtype == BOOL:
                watch().has_compared = True
            call.shape, call.dtype = specs.shape, devices.narrowed_dtype(specs.dtype, device)
            return self._result(call, recording, stopped)
        homes = call.subgraphs[0].outputs if primitive.graphs else [call] * len(specs)
        parts = [
            Call(spec.shape, spec.dtype, homes[k].device, graph.part, (call,), {"index": k})
            for k, spec in enumerate(specs)
        ]
        self.steps += parts
        moves: Sequence[bool] = [recording] * len(parts)
        if recording and primitive.moving is not None:
            moves = primitive.moving([t.recording for t in tracers], **params)
        return tuple(self._result(each, has, stopped) for each, has in zip(parts, moves))

    def _result(self, var: Call, recording: bool, stopped: bool) -> Tracer:
        """Return the tracer of a result.

        If `no_grad` has `stopped` derivatives, a step is added that says so in the graph.
        """
        if not is_inexact(var.dtype):
            return Tracer(self, var)
        if stopped and var.primitive is not (stop := elementwise.no_derivative):
            var = self._append(Call(var.shape, var.dtype, var.device, stop, (var,)))
        return Tracer(self, var, recording)

    def _append(self, var: Call) -> Call:
        """Add a step to the graph and return it, or raise if the graph is at its limit."""
        if len(self.steps) >= MAX_OPERATIONS:
            raise self.too_long(f"has recorded too many operations ({user_line()})")
        self.steps.append(var)
        self.work += 1
        return var

    def too_long(self, fault: str, reason: str | None = None) -> TraceTooLongError:
        """Return the error for a trace that has passed its limit, or that would.

        `reason` says why a loop is unrolled, and what to do about it.
        """
        remedy = "Write the long loop with duckgrad.scan, which compiles its body once"
        remedy = remedy if reason is None else f"It is unrolled because {reason}"
        return TraceTooLongError(
            f"{self.name} {fault}, and its limit is {MAX_OPERATIONS:,}. {remedy}."
        )

    def _foreign(self, value: Value) -> Tracer:
        """Turn an operand that is not one of this trace's tracers into a constant."""
        if type(value) is Tracer and value.level is not self:
            raise value.level.escaped()
        return self.lift(value)

    def _process_late(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
        """Apply a primitive to the examples of tracers, where the trace is not running."""
        if not self.has_ended and current().trace is None and running_thread() != self._thread:
            self.failure = "another thread computes with its arguments"
        if any(type(arg) is Tracer and arg.recording for arg in args) or not self.is_readable():
            raise self.escaped()
        args = [arg.peek() if type(arg) is Tracer and arg.level is self else arg for arg in args]
        return bind_any(primitive, args, primitive.in_place(params, False))

    def is_readable(self) -> bool:
        """Whether the examples are the inputs' elements: not after the trace, or under `vmap`."""
        sources = self._sources.values()
        return not self.has_ended and all(b.readable for value in sources for b in boxes(value))

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Compute on examples inside this block. An error there spoils the trace."""
        try:
            with changed(trace=None, observer=None), np.errstate(all="ignore"):
                yield
        except Exception as error:  # the user may catch it, and no guard would cover that branch
            self.failure = f"an operation on its arguments raised {quoted(error)}"
            raise

    def elements(self, var: Var) -> Value:
        """Compute the value that `var` has for the example inputs."""
        known = self._elements
        with self._evaluating():
            for each in walk([var], known):
                if isinstance(each, Call):
                    known[each] = each.evaluate([known[arg] for arg in each.args])
                elif each.constant is not None:
                    known[each] = each.constant
                else:
                    known[each] = _example(self._sources[each])
        found = known[var]
        assert not isinstance(found, tuple)
        return found

    def read(self, var: Var) -> Value:
        """Return the example value of `var` for Python to use, and guard the graph on it."""
        if var.constant is not None:
            return var.constant
        if current().trace is not self and not self.is_readable():
            raise self.escaped()
        if self.name == "loop":
            self.give_up("Python reads a traced value in it")
        value = self.elements(var)
        if current().trace is self:
            self.expect(var, value)
        return value

    def expect(self, var: Var, value: Value) -> None:
        """Guard the graph on `var` having this value."""
        expected = np.asarray(example(value)).tobytes()
        self.reads.append((user_line(), var.dtype.kind, expected))
        self._append(Call((), BOOL, var.device, guard, (var,), {"expected": expected}))

    def finish(self, outputs: Sequence[Value]) -> Graph:
        """Return the graph that computes `outputs`, which are values made under this trace."""
        if self.failure is not None:
            raise UntraceableError(self.failure)
        outer = [box for out in outputs for box in boxes(out) if isinstance(box, TransformBox)]
        if any(box.records or not box.readable for box in outer):
            raise UntraceableError(
                "it returns or stores a tensor that requires a gradient of its own. Use .detach()"
            )
        variables = [self._foreign(payload(out)).var for out in outputs]
        return Graph.pruned(self.inputs, self.steps, variables)

    def release(self) -> None:
        """Let go of the examples and of all that was recorded, which refer back to the trace."""
        self.steps, self.shadows, self._snapshots = [], {}, {}
        self.writes, self._outside, self._exported = set(), set(), set()
        self._sources, self._elements, self.shadow_inputs, self.integers = {}, {}, {}, {}
        self.aliases, self.origins, self.excused, self._errstates = Aliases(), {}, set(), {}


def running() -> Trace | None:
    """Return the trace that operations are being added to, if there is one."""
    return cast("Trace | None", current().trace)


def is_recording(value: Value) -> bool:
    """Whether what is computed from `value` now will carry a derivative."""
    floor = current().floor
    return any(
        box.records and (box.level.began if type(box) is Tracer else box.level.order) > floor
        for box in boxes(value)
    )


def is_transformed(value: Value) -> bool:
    """Whether `value` is more than elements in memory, so that no program can take it."""
    return isinstance(value, TransformBox | Tracer)


def _example(value: Value) -> Value:
    """Return `value` without its transforms and tracers, and still on its device."""
    while isinstance(value, TransformBox | Tracer):
        value = value.level.elements(value.var) if type(value) is Tracer else value.peek()
    return value


def _identical(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """Whether two arrays of one shape and dtype have the same bits."""
    if one.itemsize > 8:
        return bool(one.tobytes() == other.tobytes())
    return np.array_equal(one.view(f"u{one.itemsize}"), other.view(f"u{one.itemsize}"))
