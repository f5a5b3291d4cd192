"""A program on the CPU: runs of native calls, with opaque NumPy calls between them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends.cpu import linking, memory, runtime
from duckgrad.backends.cpu.linking import NativeCalls, NestedProgram
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.passes import arena
from duckgrad.compiler.program import (
    ScheduledProgram,
    announce,
    can_continue,
    with_compiled_subgraphs,
)
from duckgrad.compiler.statements import Opaque
from duckgrad.core.graph import Call, Graph, GuardError
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Box, Params, Value
from duckgrad.dtypes import BOOL, SUPPORTED, DType, Shape
from duckgrad.errors import PerformanceWarning, warn
from duckgrad.kernels.ir import Buffer, Kernel

#: Half precision and complex arithmetic stay with NumPy.
KERNEL_DTYPES = frozenset(dtype for dtype in SUPPORTED if dtype.char not in "eFD")
_Arrays: TypeAlias = list[NDArray[Any]]
_as_array: Callable[..., NDArray[Any]] = np.asarray
#: A loop that Python runs takes seconds if it has this many rounds.
_SLOW_ROUNDS = 50_000
_IN_C_ORDER = itertools.repeat("C")


class _NativeRun(NamedTuple):
    """Consecutive native calls, which run as one table without returning to Python."""

    table: runtime.Table
    bases: Callable[[_Arrays], Sequence[NDArray[Any]]]  # picks them from the program's arrays
    flags: Sequence[Call]  # the checks whose flags are the first bytes of the arena, in order


class _HostCall(NamedTuple):
    """An opaque call of a primitive's NumPy rule, on views of the program's arrays."""

    primitive: Primitive
    params: Params
    #: For each argument: its array, shape and dtype, and its offset and strides in bytes.
    args: Sequence[tuple[int, Shape, DType, int, list[int]]]
    results: Sequence[tuple[int, int, Shape, DType]]  # which result, its array, shape and dtype


class NativeProgram(ScheduledProgram):
    """A graph compiled for the CPU.

    Each call works on a list of arrays: the arena, the inputs, the outputs, the constants and the
    results of opaque calls. A `nested` program is not called; another one runs its `as_nested`,
    as the body of a loop with so many `carries`.
    """

    takes_lengths = True

    def __init__(self, graph: Graph, nested: bool = False, carries: int = 0) -> None:
        super().__init__(graph, KERNEL_DTYPES, 1 << 30, distinct=nested, carries=carries)
        lowered, self._nested = self.lowered, nested
        self._linked = [self._link(each.step) for each in self.steps]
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

        order = [*lowered.inputs, *made, *constants, *returned, *(flags if nested else ())]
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

        #: The form in which another program runs this one, if `nested` and all of it is native.
        self.as_nested: NestedProgram | None = None
        #: The whole program, if it is one run on all the arrays that makes each output afresh.
        self._only: _NativeRun | None = None
        #: Otherwise its steps, each with the positions of the arrays that are dead after it.
        self._plan: list[tuple[_NativeRun | _HostCall, list[int]]] = []
        if not nested:
            if len(natives) == len(self._linked) and output_buffers == list(made):
                self._only = self._native_run(natives, [*order, *flags], flags)
            else:
                self._lay_out(touched, flags, {*returned} - {*output_buffers})
        elif len(natives) == len(self._linked):
            calls = [call for step in natives for call in step.resolved(self._home)]
            table, outputs = runtime.Table(calls, 0, 0), output_buffers
            self.as_nested = NestedProgram(
                table,
                self._arena,
                lowered.inputs,
                outputs,
                constants,
                flags,
                natives,
                self._threaded,
            )

    def _home(self, buffer: Buffer) -> tuple[int, int]:
        """Return the position of the array that holds `buffer`, and its byte offset there."""
        if buffer in self._position:
            return self._position[buffer], 0
        return 0, self._offsets[buffer]

    def _link(self, step: Kernel | Opaque) -> NativeCalls | Opaque:
        """Compile a step to native calls, or return it as it is if NumPy must run it."""
        if isinstance(step, Kernel):
            return linking.kernel_calls(step, self.is_ragged)
        if lowering_of(step.call.primitive).is_product:
            return linking.product_calls(step) or step
        if not step.call.subgraphs:  # NumPy is as quick, unless it takes a loop back to Python
            return (self._nested and linking.walking_calls(step, KERNEL_DTYPES)) or step
        (inner,) = step.call.subgraphs
        rounds, carries, *_ = lowering_of(step.call.primitive).repetition(step.call)
        outputs = [inner.outputs[k] for k in linking.wanted_outputs(step)]

        def compile_body() -> NativeProgram:
            pruned = Graph.pruned(inner.inputs, inner.steps, outputs)
            return NativeProgram(pruned, nested=True, carries=carries)

        body = inner.cached((NestedProgram, carries, *outputs), compile_body)
        if body.as_nested is not None:
            self.remarks[step.call] = ": native"
            return linking.loop_calls(step, body.as_nested)
        names = dict.fromkeys(each.call.label for each in body._linked if isinstance(each, Opaque))
        remark = f"run by Python, because it has no kernel for {', '.join(names)}"
        self.remarks[step.call] = f": {remark}"
        if rounds >= _SLOW_ROUNDS:
            warn(
                f"A scan of {rounds:,} steps is {remark}. Move that out of its step if you can.",
                PerformanceWarning,
            )
        return step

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
        args = []
        for buffer, (shape, strides, start) in step.args:
            (array, offset), size = self._home(buffer), buffer.dtype.itemsize
            at = (offset + start * size) * (0 not in shape)
            args.append((array, shape, buffer.dtype, at, [stride * size for stride in strides]))
        params = with_compiled_subgraphs(step.call)
        results = [(k, self._position[b], g.shape, b.dtype) for k, (b, g) in step.results.items()]
        return _HostCall(step.call.primitive, params, args, results)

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
        arrays = [
            allocate(self._arena, BOOL),
            *map(_as_array, inputs, self._dtypes, _IN_C_ORDER),
            *itertools.starmap(allocate, self._made),
            *self._fixed,
        ]
        raised: list[Call] = []
        for step, dead in self._plan:
            if isinstance(step, _HostCall):
                _run_host_call(step, arrays)
            elif runtime.enter(step.table.header, (runtime.pool, *step.bases(arrays))):
                raised += itertools.compress(step.flags, arrays[0])
                if not can_continue(raised):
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


def _run_host_call(step: _HostCall, arrays: _Arrays) -> None:
    """Run a NumPy rule, check the shape and dtype of its results, and put them in `arrays`."""
    args = [
        np.ndarray(shape, dtype, arrays[array], offset, strides)
        if 0 not in shape
        else np.empty(shape, dtype)
        for array, shape, dtype, offset, strides in step.args
    ]
    primitive = step.primitive
    with np.errstate(all="ignore"):
        found = primitive.value(*args, **step.params)
    for k, array, shape, dtype in step.results:
        out = found[k] if isinstance(found, tuple) else found
        assert not isinstance(out, Box)
        if out.shape != shape or out.dtype != dtype:
            raise GuardError(f"{primitive} gave {out.dtype}{list(out.shape)}")
        borrowed = out.base is not None and any(np.may_share_memory(out, arg) for arg in args)
        arrays[array] = np.array(out, order="C") if borrowed else np.asarray(out, order="C")
