"""Tracing: running a function on stand-ins for its tensors, to record a graph.

Tracers know their shape and dtype. Their elements are computed only if Python asks for them, and
the graph is then guarded on the answer.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from duckgrad.core import elementwise, graph, residence
from duckgrad.core.graph import TUPLE, Graph, GuardError, Var
from duckgrad.core.levels import (
    Box,
    Level,
    Params,
    Value,
    bind,
    device_of,
    example,
    payload,
)
from duckgrad.core.modes import MODE, changed, current
from duckgrad.core.primitive import Primitive
from duckgrad.core.storage import FOREIGN, SHARED, Cell
from duckgrad.dtypes import BOOL, Spec, is_inexact
from duckgrad.errors import TraceTooLongError
from duckgrad.kernels.traversal import walk

#: The most operations that one trace may record.
MAX_OPERATIONS = 4_000_000


class UntraceableError(Exception):
    """The function does something that a replay could not repeat. The message says what."""


def _guard(x: Any, *, expected: Any) -> Any:
    if np.asarray(x).tobytes() != expected:
        raise GuardError("a value that Python read has changed")
    return np.True_


#: Fails the replay unless its argument has the bytes that it had in the trace.
guard = Primitive("guard", _guard, lambda x, *, expected: Spec((), BOOL), effect=True)


class Tracer(Box):
    __slots__ = ("device", "recording", "var")
    level: Trace

    def __init__(self, level: Trace, var: Var, recording: bool = False) -> None:
        self.level = level
        self.inner = None
        self.var = var
        self.recording = recording  # it stands for a value whose derivative is taken outside
        self.shape = var.shape
        self.dtype = var.dtype
        self.device = var.device

    @property
    def records(self) -> bool:
        return self.recording

    def peek(self) -> Value:
        return self.level.elements(self.var)

    def read(self) -> Value:
        return self.level.read(self.var)

    def detached(self) -> Value:
        if not is_inexact(self.dtype) or self.var.constant is not None:
            return self
        return bind(elementwise.constant, (self,), {})


class Trace(Level):
    """While it is entered, every tensor that is used holds one of its tracers.

    A tensor from outside is represented by a shadow cell, and becomes an input of the graph.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.outer: Trace | None = None
        self.began, self.order = self.order, -1
        self.inputs: list[Var] = []
        self.steps: list[Var] = []
        self.shadows: dict[Cell, Cell] = {}  # by the cell outside
        self.writes: set[Cell] = set()
        self.guards = 0
        self.released = False
        self.failure: str | None = None
        self._sources: dict[Var, Value] = {}
        self._elements: dict[Var, Value] = {}
        self._outside: set[Cell] = set()
        self._exported: set[Cell] = set()
        self._snapshots: dict[Any, tuple[Value, Tracer]] = {}

    def __enter__(self) -> Trace:
        self.outer = current().trace
        self._token = MODE.set(current()._replace(trace=self))
        return self

    def __exit__(self, *_: object) -> None:
        MODE.reset(self._token)
        del self._token

    def input(self, value: Value, recording: bool = False) -> Tracer:
        """A new input, for which `value` is the example.

        `recording` says that the graph may be differentiated by it even if `value` is not.
        """
        var = Var(value.shape, value.dtype, device_of(value))
        self.inputs.append(var)
        self._sources[var] = value
        return Tracer(self, var, is_recording(value) or (recording and is_inexact(var.dtype)))

    def lift(self, value: Value) -> Tracer:
        """A constant with the present elements of `value`."""
        if isinstance(value, Box) and value.level is self:
            return value  # type: ignore[return-value]
        if type(value) is not np.ndarray:
            return self._constant(value)
        if value.size <= 64:
            return self._constant(np.array(value, order="C"))
        distinct = value[tuple(slice(None) if stride else slice(1) for stride in value.strides)]
        key = (value.__array_interface__["data"][0], value.shape, value.strides, value.dtype)
        snapshot, known = self._snapshots.get(key, (None, None))
        if known is None or not _identical(snapshot, distinct):
            snapshot = np.array(distinct, order="C")
            known = self._constant(np.broadcast_to(snapshot, value.shape))
            self._snapshots[key] = snapshot, known  # a loop may use one array many times
        return known

    def _constant(self, value: Value) -> Tracer:
        return Tracer(self, Var(value.shape, value.dtype, device_of(value), constant=value))

    def adopt(self, cell: Cell) -> None:
        """Make a cell that was just filled from host data a constant of the trace."""
        if cell.state == FOREIGN:
            self._exported.add(cell)
        cell.value, cell.state = self.lift(cell.value), SHARED

    def shadow(self, cell: Cell) -> Cell:
        bottom = payload(cell.value)
        if type(bottom) is Tracer and bottom.level is self:
            return cell
        if type(bottom) is Tracer and bottom.level.within(self):
            self.give_up(f"it uses a tensor that was stored inside {bottom.level.name}")
        if (found := self.shadows.get(cell)) is None:
            source = cell if self.outer is None else self.outer.shadow(cell)
            found = self.shadows[cell] = Cell(self.input(source.value), SHARED)
            self._outside.add(found)
        return found

    def within(self, other: Trace) -> bool:
        return self.outer is not None and (self.outer is other or self.outer.within(other))

    def is_shadow(self, cell: Cell) -> bool:
        return cell in self._outside

    def exported(self, cell: Cell) -> None:
        self._exported.add(cell)

    def before_write(self, cell: Cell) -> None:
        if cell in self._exported:
            self.give_up("it writes to a tensor that shares memory with an ndarray")
        self.writes.add(cell)

    def give_up(self, reason: str) -> NoReturn:
        self.failure = reason  # the user's code may catch the exception
        raise UntraceableError(reason)

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Value:
        mode = current()
        if mode.trace is not self:
            return self._process_late(primitive, args, params)
        tracers = [a if type(a) is Tracer and a.level is self else self._foreign(a) for a in args]
        variables = [tracer.var for tracer in tracers]
        if params.get("inplace"):
            params = {**params, "inplace": False}
        if all(var.constant is not None for var in variables):
            with changed(trace=None), np.errstate(all="ignore"):  # as in compiled code
                out = bind(primitive, [var.constant for var in variables], params)
            return tuple(map(self._constant, out)) if primitive.multiple else self._constant(out)

        device = params.get("device") or residence.common_device(var.device for var in variables)
        if device != "cpu":
            params = residence.in_precision(params, device)
        var = Var((), TUPLE, device, primitive, variables, params)
        if primitive.infer is not None:
            specs = primitive.infer(*variables, **params)
        else:
            with self._evaluating():
                specs = bind(primitive, [self.elements(v) for v in variables], params)
            self._elements[var] = specs
        self._append(var)
        stopped = mode.floor > self.began
        recording = primitive.vjp is not None and not stopped and any(t.recording for t in tracers)
        if not primitive.multiple:
            var.shape, var.dtype = specs.shape, residence.held(specs.dtype, device)
            return self._result(var, recording, stopped)
        homes = params["graph"].outputs if "graph" in params else [var] * len(specs)
        parts = [
            Var(spec.shape, spec.dtype, homes[k].device, graph.part, (var,), {"index": k})
            for k, spec in enumerate(specs)
        ]
        self.steps += parts
        return tuple(self._result(each, recording, stopped) for each in parts)

    def _result(self, var: Var, recording: bool, stopped: bool) -> Tracer:
        if not is_inexact(var.dtype):
            return Tracer(self, var)
        if stopped and var.primitive is not elementwise.constant:
            var = self._append(Var(var.shape, var.dtype, var.device, elementwise.constant, (var,)))
        return Tracer(self, var, recording)

    def _append(self, var: Var) -> Var:
        if len(self.steps) >= MAX_OPERATIONS:
            raise TraceTooLongError(
                f"{self.name} has recorded {MAX_OPERATIONS:,} operations, which is its limit. "
                "Write the long loop with duckgrad.scan, which compiles its body once."
            )
        self.steps.append(var)
        return var

    def _foreign(self, value: Value) -> Tracer:
        if type(value) is Tracer and value.level is not self:
            raise value.level.escaped()
        return self.lift(value)

    def _process_late(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Value:
        """A tensor that was stored during the trace has the elements that it had then."""
        if any(type(arg) is Tracer and arg.recording for arg in args) or not self._readable():
            raise self.escaped()
        args = [arg.peek() if type(arg) is Tracer and arg.level is self else arg for arg in args]
        copying = {**params, "inplace": False} if "inplace" in params else params
        return bind(primitive, args, copying)

    def _readable(self) -> bool:
        """Whether the examples are the inputs' only elements, which is not so under `vmap`."""
        return all(box.readable for value in self._sources.values() for box in _boxes(value))

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        try:
            with changed(trace=None, observer=None), np.errstate(all="ignore"):
                yield
        except Exception as error:  # the user may catch it, and no guard would cover that branch
            self.failure = f"an operation on its arguments raised {error!r}"
            raise

    def elements(self, var: Var) -> Value:
        """The value that `var` has for the example inputs."""
        known = self._elements
        with self._evaluating():
            for step in walk([var], known):
                if step.primitive is not None:
                    known[step] = graph.evaluate(step, [known[arg] for arg in step.args])
                elif step.constant is not None:
                    known[step] = step.constant
                else:
                    known[step] = _example(self._sources[step])
        return known[var]

    def read(self, var: Var) -> Value:
        if var.constant is not None:
            return var.constant
        if current().trace is not self and not self._readable():
            raise self.escaped()
        value = self.elements(var)
        if current().trace is self:
            self.guards += 1
            expected = np.asarray(example(value)).tobytes()
            self._append(Var((), BOOL, var.device, guard, (var,), {"expected": expected}))
        return value

    def finish(self, outputs: Sequence[Value]) -> Graph:
        """The graph of `outputs`, which are values made under this trace."""
        if self.failure is not None:
            raise UntraceableError(self.failure)
        boxes = [box for out in outputs for box in _boxes(out) if box.inner is not None]
        if any(box.records or not box.readable for box in boxes):
            raise UntraceableError("it returns a tensor that requires a gradient of its own")
        variables = [self._foreign(payload(out)).var for out in outputs]
        return Graph.pruned(self.inputs, self.steps, variables)

    def release(self) -> None:
        """Drop what refers back to the trace, so that only a stored tensor keeps it alive."""
        self.released = True
        self.steps = []
        self.shadows, self._snapshots = {}, {}
        self.writes, self._outside, self._exported = set(), set(), set()

    def freeze(self) -> None:
        """Copy the examples, since stored tensors may be computed from them at any later time."""
        for var, value in self._sources.items():
            if type(bottom := payload(value)) is np.ndarray and bottom.shape == var.shape:
                self._elements[var] = bottom.copy()
        self._elements = {var: self._elements[var] for var in self.inputs if var in self._elements}


def survivor(reference: weakref.ref[Trace]) -> bool:
    """Whether a released trace lives on, in a tensor that its function stored somewhere."""
    if reference() is not None:
        gc.collect(1)
    if (trace := reference()) is not None:
        trace.freeze()
    return trace is not None


def _identical(one: Value, other: Value) -> bool:
    if one.itemsize > 8:
        return bool(one.tobytes() == other.tobytes())
    return np.array_equal(one.view(f"u{one.itemsize}"), other.view(f"u{one.itemsize}"))


def _boxes(value: Value) -> Iterator[Box]:
    while isinstance(value, Box):
        yield value
        value = value.inner


def is_recording(value: Value) -> bool:
    """Whether what is computed from `value` now will carry a derivative."""
    floor = current().floor
    return any(
        box.records and (box.level.began if type(box) is Tracer else box.level.order) > floor
        for box in _boxes(value)
    )


def _example(value: Value) -> Value:
    """`value` beneath its transforms, still on its device if it can be."""
    while isinstance(value, Box) and (value.inner is not None or type(value) is Tracer):
        value = value.peek()
    return value
