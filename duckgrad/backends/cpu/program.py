"""A program on the CPU: runs of native calls, with opaque NumPy calls between them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from duckgrad import progress
from duckgrad.backends.cpu import bodies, hosting, linking, loops, memory, runtime
from duckgrad.backends.cpu.histories import FULL, HISTORY, STATUS, Histories
from duckgrad.backends.cpu.linking import KERNEL_DTYPES, NativeCalls
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.passes import arena
from duckgrad.compiler.program import (
    ScheduledProgram,
    announce,
    can_continue,
)
from duckgrad.compiler.statements import Opaque
from duckgrad.control.loops import ENDLESS
from duckgrad.core.graph import Call, Graph
from duckgrad.core.values import Value
from duckgrad.dtypes import BOOL
from duckgrad.errors import PerformanceWarning, warn
from duckgrad.kernels.ir import Buffer, Kernel

_Arrays: TypeAlias = list[NDArray[Any]]
_as_array: Callable[..., NDArray[Any]] = np.asarray
#: A loop that calls Python takes seconds if it has this many rounds.
_SLOW_ROUNDS = 50_000
_IN_C_ORDER = itertools.repeat("C")


class _NativeRun(NamedTuple):
    """Consecutive native calls, which run as one table without returning to Python."""

    table: runtime.Table
    bases: Callable[[_Arrays], Sequence[NDArray[Any]]]  # picks them from the program's arrays
    flags: Sequence[Call]  # the checks whose flags are the first bytes of the arena, in order


class _HostCall(NamedTuple):
    """An opaque call of a primitive's NumPy rule, on views of the program's arrays."""

    step: Opaque
    homes: Sequence[tuple[int, int]]  # of each argument: its array, and the offset there
    results: Sequence[int]  # the array that each becomes


class NativeProgram(ScheduledProgram):
    """A graph compiled for the CPU.

    Each call works on a list of arrays: the arena, the inputs, the outputs, the constants, the
    results of opaque calls, and if it has loops their history.
    """

    takes_lengths = has_loops = True

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph, KERNEL_DTYPES, 1 << 30)
        lowered = self.lowered
        self._linked: list[NativeCalls | Opaque] = []
        progress.now(lambda: f"native code for step {len(self._linked) + 1} of {len(self.steps)}")
        for each in self.steps:
            self._linked.append(self._link(each.step))
        natives = [step for step in self._linked if isinstance(step, NativeCalls)]
        self._threaded = any(step.threaded for step in natives)
        flags = lowered.flags | {b: call for step in natives for b, call in step.flags.items()}
        touched = [
            step.buffers if isinstance(step, NativeCalls) else each.buffers
            for step, each in zip(self._linked, self.steps)
        ]
        used = {buffer for buffers in touched for buffer in buffers}
        linked = {b: value for step in natives for b, value in step.constants.items()}
        constants = {b: v for b, v in (lowered.constants | linked).items() if b in used}
        opaques = [step for step in self._linked if isinstance(step, Opaque)]
        returned = [location.buffer for step in opaques for location in step.results.values()]
        given = {*lowered.inputs, *returned}
        made = {
            out.buffer: out.geometry.shape for out in lowered.outputs if out.buffer not in given
        }

        has_loops = HISTORY in used
        self._histories = Histories() if has_loops else None
        self._checks = {status: call for step in natives for status, call in step.checks.items()}
        order = [*lowered.inputs, *made, *constants, *returned, *[HISTORY] * has_loops]
        self._position = {buffer: k for k, buffer in enumerate(order, 1)}
        self._offsets, self._arena = arena.assign_offsets(touched, {*order, *flags}, len(flags))
        self._dtypes = [var.dtype for var in graph.inputs]
        self._made = [(shape, buffer.dtype) for buffer, shape in made.items()]
        self._fixed = [np.ascontiguousarray(value) for value in constants.values()]
        self._fixed += [np.empty(0)] * len(returned)
        largest = max([self._arena, *(buffer.nbytes for buffer in made)])
        self._allocate = memory.empty if largest >= memory.POOLED else np.empty
        self._outputs = [
            (self._position[out.buffer], out.geometry.shape) for out in lowered.outputs
        ]
        output_buffers = [out.buffer for out in lowered.outputs]
        self.fresh: Sequence[bool] = [
            out.buffer in made and output_buffers.count(out.buffer) == 1 for out in lowered.outputs
        ]

        #: The whole program, if it is one run on all the arrays that makes each output afresh.
        self._only: _NativeRun | None = None
        #: Otherwise its steps, each with the positions of the arrays that are dead after it.
        self._plan: list[tuple[_NativeRun | _HostCall, list[int]]] = []
        if len(natives) == len(self._linked) and output_buffers == list(made) and not has_loops:
            self._only = self._native_run(natives, [*order, *flags], flags)
        else:
            self._lay_out(touched, flags, {*returned} - {*output_buffers})

    def _home(self, buffer: Buffer) -> tuple[int, int]:
        """Return the position of the array that holds `buffer`, and its byte offset there."""
        if buffer in self._position:
            return self._position[buffer], 0
        return 0, self._offsets[buffer]

    def _link(self, step: Kernel | Opaque) -> NativeCalls | Opaque:
        """Compile a step to native calls, or return it as it is if NumPy must run it."""
        if isinstance(step, Kernel):
            return linking.kernel_calls(step, self.is_ragged)
        if not step.call.subgraphs:
            return linking.routine_calls(step) or linking.walking_calls(step) or step
        loop = bodies.nested(step)
        self.remarks[step.call] = loop.body.remark
        if _SLOW_ROUNDS <= loop.repetition.rounds < ENDLESS and loop.body.host_calls:
            warn(
                f"A loop of {loop.repetition.rounds:,} steps calls Python, because there is no "
                f"kernel for {', '.join(loop.body.host_calls)}. Move that out of it if you can.",
                PerformanceWarning,
            )
        return loops.loop_calls(loop)

    def _lay_out(
        self, touched: Sequence[Sequence[Buffer]], flags: dict[Buffer, Call], passing: set[Buffer]
    ) -> None:
        """Fill the plan, grouping the steps into native runs and host calls.

        `touched` lists the buffers of each step. `passing` are the opaque results that are not
        outputs, and each is dropped after the last step that touches it.
        """
        last = {buffer: k for k, buffers in enumerate(touched) for buffer in buffers}
        labels = [k if isinstance(step, Opaque) else -1 for k, step in enumerate(self._linked)]
        for _, group in itertools.groupby(range(len(labels)), labels.__getitem__):
            ks = list(group)
            buffers = list(dict.fromkeys(buffer for k in ks for buffer in touched[k]))
            dead = [self._position[b] for b in buffers if b in passing and last[b] <= ks[-1]]
            if isinstance(first := self._linked[ks[0]], Opaque):
                self._plan.append((self._host_call(first), dead))
            else:
                steps = [step for k in ks if isinstance(step := self._linked[k], NativeCalls)]
                self._plan.append((self._native_run(steps, buffers, flags), dead))

    def _native_run(
        self, steps: Sequence[NativeCalls], buffers: Sequence[Buffer], flags: dict[Buffer, Call]
    ) -> _NativeRun:
        """Put the calls of `steps`, which touch `buffers`, into one table.

        The flags among those buffers take the first bytes of the arena.
        """
        own = {buffer: k for k, buffer in enumerate(b for b in buffers if b in flags)}
        arrays = sorted({0, *(self._position.get(buffer, 0) for buffer in buffers)})
        base = {array: k for k, array in enumerate(arrays)}

        def home(buffer: Buffer) -> tuple[int, int]:
            array, offset = (0, own[buffer]) if buffer in own else self._home(buffer)
            return base[array], offset

        calls = [call for step in steps for call in step.resolved(home)]
        bases = operator.itemgetter(*arrays) if len(arrays) > 1 else operator.itemgetter(slice(1))
        return _NativeRun(
            runtime.Table(calls, len(arrays), len(own)), bases, [flags[b] for b in own]
        )

    def _host_call(self, step: Opaque) -> _HostCall:
        """Prepare an opaque call, by finding its arguments and results among the arrays."""
        results = [self._position[location.buffer] for location in step.results.values()]
        return _HostCall(step, [self._home(location.buffer) for location in step.args], results)

    def __call__(self, inputs: Sequence[Value]) -> Sequence[Value]:
        if self._threaded:
            runtime.start_workers()
        allocate = self._allocate
        if self._only is not None:
            scratch, outputs = allocate(self._arena, BOOL), [allocate(*each) for each in self._made]
            given = map(_as_array, inputs, self._dtypes, _IN_C_ORDER)
            bases = (runtime.pool, scratch, *given, *outputs, *self._fixed)
            if not runtime.enter(self._only.table.header, bases):
                return outputs
            flagged = list(itertools.compress(self._only.flags, scratch))
            return self._concluded(flagged, inputs, outputs)
        while (found := self._run_plan(inputs)) is None:
            pass
        return found

    def repeated(self, inputs: Sequence[NDArray[Any]]) -> Callable[[], Sequence[Value]]:
        """Return a quick call of the program on what `inputs` hold at the time.

        They must have its dtypes, in C order. Each call may overwrite the outputs of the last.
        """
        if self._only is None or self._threaded:
            return lambda: self(inputs)
        outputs = list(itertools.starmap(np.empty, self._made))
        bases = runtime.pool, np.empty(self._arena, BOOL), *inputs, *outputs, *self._fixed
        header, enter = self._only.table.header, runtime.enter
        return lambda: self(inputs) if enter(header, bases) else outputs

    def _run_plan(self, inputs: Sequence[Value]) -> Sequence[Value] | None:
        """Run the steps in turn. Return None if the history was too small, and has grown."""
        past = None if self._histories is None else self._histories.new()
        arrays = [
            self._allocate(self._arena, BOOL),
            *map(_as_array, inputs, self._dtypes, _IN_C_ORDER),
            *itertools.starmap(self._allocate, self._made),
            *self._fixed,
            *(() if past is None else (past,)),
        ]
        raised: list[Call] = []
        for step, dead in self._plan:
            if isinstance(step, _HostCall):
                _run_host_call(step, arrays)
            elif runtime.enter(step.table.header, (runtime.pool, *step.bases(arrays))):
                raised += itertools.compress(step.flags, arrays[0])
            status = 0 if past is None else int(past[STATUS])
            if status in self._checks:
                raise lowering_of((call := self._checks[status]).primitive).error(call)
            if status == FULL and past is not None and self._histories is not None:
                self._histories.grow(past)
                return None
            if raised and not can_continue(raised):
                return self._concluded(raised, inputs, [])
            for k in dead:
                arrays[k] = arrays[0]
        outputs = [arrays[k].reshape(shape) for k, shape in self._outputs]
        return self._concluded(raised, inputs, outputs)

    def _concluded(
        self, raised: Sequence[Call], inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> Sequence[Value]:
        """Finish a call in which the checks `raised` failed.

        If the outputs stand, issue the warnings and return them. Otherwise run the graph call by
        call.
        """
        if not can_continue(raised):
            return [np.array(out) for out in self.graph.run(inputs)]
        announce(raised)
        return outputs


def _run_host_call(call: _HostCall, arrays: _Arrays) -> None:
    """Run a NumPy rule, and put its results in `arrays`."""
    places = zip(call.step.args, call.homes)
    args = [hosting.shown(location, arrays[k], offset) for location, (k, offset) in places]
    for k, out in zip(call.results, hosting.evaluated(call.step, args)):
        borrowed = out.base is not None and any(np.may_share_memory(out, arg) for arg in args)
        arrays[k] = np.array(out, order="C") if borrowed else np.asarray(out, order="C")
