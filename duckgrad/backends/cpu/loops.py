"""A loop, with all the loops and branches inside it, as one native function.

Small kernels are emitted in place, and LLVM's optimiser then keeps scalars and small arrays in
registers. Large kernels are called, and so is Python for what has no kernel. The function stops at
the first check that fails, and leaves the reason in the header of the history.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from duckgrad import locks
from duckgrad.backends.cpu import hosting, machine, runtime
from duckgrad.backends.cpu.bodies import SMALL, Body, Nested
from duckgrad.backends.cpu.codegen import complexes, tiling
from duckgrad.backends.cpu.codegen.entries import in_memory
from duckgrad.backends.cpu.codegen.instructions import Integer, type_of
from duckgrad.backends.cpu.codegen.llvm import Emitter
from duckgrad.backends.cpu.histories import CAPACITY, FULL, HISTORY, STATUS, STOPPED, TOP
from duckgrad.backends.cpu.linking import NativeCalls, Pointer, Word
from duckgrad.caches import BoundedCache
from duckgrad.compiler.elements import Location
from duckgrad.compiler.history import Frame
from duckgrad.compiler.lowerings.base import Outcome
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.statements import Opaque
from duckgrad.control.loops import ENDLESS
from duckgrad.core.graph import Call
from duckgrad.core.values import Value
from duckgrad.dtypes import BOOL, INT64, real_dtype
from duckgrad.kernels.ir import Buffer, Kernel

#: Python gets to handle signals after about so many instructions.
_BETWEEN_POLLS = 100_000_000
#: A loop that takes fewer is left to the one around it, which counts them all.
_BRIEF = 1_000_000
#: Past so many bytes on the stack, only scalars go there.
_STACK = 1 << 15
_BYTE = np.dtype(np.uint8)
_UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 100000}'

_serials = itertools.count(1)
_compiled: BoundedCache[str, tuple[machine.Code, int]] = BoundedCache(256)


def loop_calls(loop: Nested) -> NativeCalls:
    """Compile a call that has a subgraph."""
    code = _LoopFunction()
    code.whole(loop)
    source = code.module(machine.vector_bytes())
    with locks.loading:
        if (found := _compiled.get(source)) is None:
            made = machine.Code(source, optimises=True)
            found = _compiled.put(source, (made, made.address("kernel")))
    first = next(_serials) << 24
    words: list[Word] = [*map(Pointer, code.parameters), first, *code.words]
    return NativeCalls(
        [(found[1], 1, words)],
        (found, code.keeps),
        code.threaded,
        code.constants,
        code.flags,
        dict(enumerate(code.checks, first)),
    )


class _LoopFunction(Emitter):
    """Writes the function. Its arguments are its `parameters`, a status, and then its `words`."""

    def __init__(self) -> None:
        super().__init__(tiling.Tiling(), (), machine.vector_bytes())
        self.parameters: dict[Buffer, str] = {HISTORY: "%history"}  # which overlap nothing written
        self.words: list[int] = []
        self.constants: dict[Buffer, Value] = {}
        self.flags: dict[Buffer, Call] = {}  # of the checks that only warn
        self.checks: list[Call] = []  # the others, whose status counts from the given one
        self.keeps: list[object] = []
        self.threaded = False
        self._allocas: list[str] = []
        self._stack = 0
        self._top, self._countdown = self._slot(), self._slot()

    def module(self, vector_bytes: int) -> str:
        entry = Emitter(self.phase, (), vector_bytes)
        given = [entry.pointer(k) for k in range(len(self.parameters))]
        given += [entry.shifted("%arguments", INT64, 2 * len(given)), "%bases"]
        entry.lines.append(f"call void @loops({', '.join(f'ptr {name}' for name in given)})")
        names = [*(f"ptr noalias {name}" for name in self.parameters.values()), "ptr %words"]
        head = (
            f"define internal void @loops({', '.join(names)}, ptr %bases) noinline nounwind #0 {{"
        )
        body = [head, "entry:", *self._allocas, *self.lines, "ret void", "}"]
        return "\n".join([*self.declarations.values(), *body, entry.module(vector_bytes)])

    # Memory

    def _slot(self, kind: str = "i64", count: int = 1) -> str:
        """Return the pointer to new room on the stack."""
        self._allocas.append(f"%{(name := self.fresh())} = alloca {kind}, i64 {count}, align 8")
        return f"%{name}"

    def _get(self, pointer: str, kind: str = "i64") -> str:
        return self.emit(f"load {kind}, ptr {pointer}").name

    def _set(self, pointer: str, value: Integer, kind: str = "i64") -> None:
        self.lines.append(f"store {kind} {value}, ptr {pointer}")

    def _parameter(self, buffer: Buffer) -> str:
        return self.parameters.setdefault(buffer, f"%p{len(self.parameters)}")

    def _room(self, buffer: Buffer) -> str:
        """Return the pointer to new memory for `buffer`."""
        if buffer.size > 1 and (buffer.nbytes > SMALL or self._stack > _STACK):
            return self._parameter(Buffer(buffer.size, buffer.dtype))
        self._stack += buffer.nbytes * (buffer.size > 1)
        element = in_memory(real_dtype(buffer.dtype))
        kind = "i16" if element.char == "e" else type_of(element)
        return self._slot(kind, max(buffer.nbytes // element.itemsize, 1))

    def base(self, buffer: Buffer) -> str:
        return self.moved[buffer]

    def _start(self, location: Location) -> str:
        buffer, geometry = location
        return self._bytes(self.moved[buffer], geometry.offset * buffer.dtype.itemsize)

    def _bytes(self, pointer: str, count: Integer) -> str:
        return self.shifted(pointer, _BYTE, count)

    def _copy(self, target: str, source: str, buffer: Buffer) -> None:
        """Emit a copy of as many bytes as `buffer` has."""
        if buffer.size == 1 and buffer.dtype.char not in "eFD":
            kind = type_of(in_memory(buffer.dtype))
            self._set(target, self._get(source, kind), kind)
        elif buffer.size:
            name, args = "llvm.memmove.p0.p0.i64", f"ptr {target}, ptr {source}"
            self.declarations.setdefault(name, f"declare void @{name}(ptr, ptr, i64, i1)")
            self.lines.append(f"call void @{name}({args}, i64 {buffer.nbytes}, i1 false)")

    def _header(self, word: int) -> str:
        return self.shifted("%history", INT64, word)

    def _word(self, value: int) -> str:
        """Emit a load of `value` from the arguments, so that the text does not depend on it."""
        self.words.append(value)
        return self._get(self.shifted("%words", INT64, len(self.words)))

    # Control

    @contextmanager
    def _when(self, test: str, is_rare: bool = False) -> Iterator[None]:
        """Emit the instructions of the block so that they run only if `test` holds."""
        inside, after = self.fresh(), self.fresh()
        self.lines.append(
            f"br i1 {test}, label %{inside}, label %{after}{f', {_UNLIKELY}' * is_rare}"
        )
        self.start(inside)
        yield
        self.lines.append(f"br label %{after}")
        self.start(after)

    def _is_set(self, pointer: str, kind: str = "i8") -> str:
        return self.emit(f"icmp ne {kind} {self._get(pointer, kind)}, 0").name

    def _stop_if(self, test: str, status: Callable[[], Integer] | None) -> None:
        """Emit a return for when `test` holds, after which no other loop of the run starts."""
        with self._when(test, is_rare=True):
            if status is not None:
                self._set(self._header(STATUS), status())
            self.lines.append("ret void")
            self.start(self.fresh())

    def _python(self, function: Integer, pointers: str) -> None:
        """Emit a call of a Python function, or with 0 of the handlers of signals."""
        name = runtime.CALL_PYTHON
        self.declarations.setdefault(name, f"declare i1 @{name}(i64, ptr) nounwind")
        self._stop_if(
            self.emit(f"call i1 @{name}(i64 {function}, ptr {pointers})").name, lambda: STOPPED
        )

    def _poll(self, work: int) -> None:
        left = self.integer("sub", self._get(self._countdown), work)
        self._set(self._countdown, left)
        with self._when(self.emit(f"icmp slt i64 {left}, 0").name, is_rare=True):
            self._set(self._countdown, _BETWEEN_POLLS)
            self._python(0, "null")

    # Loops

    def whole(self, loop: Nested) -> None:
        """Emit the outermost loop, whose buffers are those of the program."""
        self._stop_if(self._is_set(self._header(STATUS), "i64"), None)
        for flag in loop.step.follows:
            self._stop_if(self._is_set(self._parameter(flag)), lambda: STOPPED)
        self._set(self._top, self._get(self._header(TOP)))
        self._capacity = self._get(self._header(CAPACITY))
        self._set(self._countdown, _BETWEEN_POLLS)
        read = [location.buffer for location in loop.step.args]
        written = [location.buffer for location in loop.step.results.values()]
        for buffer in dict.fromkeys([*read, *written]):
            given = self._parameter(buffer)
            self.moved[buffer] = self._room(buffer) if buffer.nbytes <= SMALL else given
            if buffer.nbytes <= SMALL and buffer in read:
                self._copy(self.moved[buffer], given, buffer)
        self._loop(loop)
        for buffer in written:
            if buffer.nbytes <= SMALL:
                self._copy(self.parameters[buffer], self.moved[buffer], buffer)
        self._set(self._header(TOP), self._get(self._top))

    def _loop(self, loop: Nested) -> None:
        """Emit one loop. Its carries stay in the buffers of their arguments."""
        step, repetition, wanted, body = loop
        rounds, carries, rows, reverse, tested, saves, restores = repetition
        inputs, outputs = body.lowered.inputs, [out.buffer for out in body.lowered.outputs]
        starts, saved = list(map(self._start, step.args)), len(saves.offsets) if saves else 0
        stacks = [self._start(step.results[k]) for k in wanted[carries : len(wanted) - saved]]
        self._place(body, carries)
        self.moved |= zip(inputs, starts)
        turns = _Turns(self, inputs[:carries], outputs[:carries], rounds > 1)
        counter, frame, top = self._slot(), self._slot(), self._get(self._top)
        self._set(counter, 0)
        self._set(frame, self._get(starts[-1]) if restores else 0)

        head, inside, after = self.fresh(), self.fresh(), self.fresh()
        self.lines.append(f"br label %{head}")
        self.start(head)
        k = self._get(counter)
        goes = self.emit(f"icmp slt i64 {k}, {rounds}").name if rounds != ENDLESS else "true"
        if tested:
            goes = self.emit(f"and i1 {goes}, {self._is_set(starts[0])}").name
        self.lines.append(f"br i1 {goes}, label %{inside}, label %{after}")
        self.start(inside)
        if loop.work > _BRIEF and rounds > 1:
            self._poll(body.own_work(_BRIEF))
        row = self.integer("sub", rounds - 1, k) if reverse and not tested else k
        for buffer, start in zip(inputs[carries : carries + rows], starts[carries:]):
            self.moved[buffer] = self._bytes(start, self.integer("mul", row, buffer.nbytes))
        homes = [
            self._bytes(start, self.integer("mul", row, buffer.nbytes))
            for buffer, start in zip(outputs[carries:], stacks)
        ]
        homes += self._next_frame(saves, frame) if saves else []
        if restores:
            self.moved |= zip(inputs[-len(restores.offsets) :], self._last_frame(restores, frame))
        results = list(zip(outputs[carries:], homes))
        self.moved |= {buffer: home for buffer, home in results if buffer.nbytes > SMALL}
        turns.begin()
        self._round(body)
        for buffer, home in results:
            if buffer.nbytes <= SMALL:
                self._copy(home, self.moved[buffer], buffer)
        turns.end()
        if not saves:  # whatever its inner loops have recorded has been rewound
            self._set(self._top, top)
        self._set(counter, self.integer("add", k, 1))
        self.lines.append(f"br label %{head if rounds > 1 else after}")
        self.start(after)
        turns.finish()
        if saves and (place := step.results.get(wanted[-saved])) is not None:
            self._set(self._start(place), self._get(frame))

    def _place(self, body: Body, carries: int) -> None:
        """Give memory to the buffers of a body, other than its inputs and its large ys."""
        lowered = body.lowered
        self.keeps.append(body)
        shared = self._parameter(Buffer(body.arena, BOOL)) if body.offsets else ""
        given = {out.buffer for out in lowered.outputs[carries:] if out.buffer.nbytes > SMALL}
        for buffer in body.own:
            if buffer in body.offsets:
                self.moved[buffer] = self._bytes(shared, body.offsets[buffer])
            elif buffer not in given:
                self.moved[buffer] = self._room(buffer)
        self.constants |= lowered.constants
        self.moved |= {buffer: self._parameter(buffer) for buffer in lowered.constants}
        for flag, call in lowered.flags.items():
            if lowering_of(call.primitive).outcome(call) is Outcome.WARN:
                self.flags[flag], self.moved[flag] = call, self._parameter(flag)
            else:
                self.moved[flag] = self._room(flag)

    def _next_frame(self, layout: Frame, frame: str) -> list[str]:
        """Emit the taking of a new frame, and return where its values go."""
        start: Integer = self._get(self._top)
        if layout.alignment > 8:
            start = self.integer("add", start, layout.alignment - 1)
            start = self.emit(f"and i64 {start}, {-layout.alignment}").name
        self._set(self._top, end := self.integer("add", start, layout.size))

        def full() -> int:
            self._set(self._header(TOP), end)
            return FULL

        self._stop_if(self.emit(f"icmp sgt i64 {end}, {self._capacity}").name, full)
        pointer = self._bytes("%history", start)
        if layout.is_linked:
            self._set(pointer, self._get(frame))
        self._set(frame, start)
        return [self._bytes(pointer, offset) for offset in layout.offsets]

    def _last_frame(self, layout: Frame, frame: str) -> list[str]:
        """Emit the step back from a frame, and return where its values lie."""
        pointer = self._bytes("%history", start := self._get(frame))
        before = self._get(pointer) if layout.is_linked else self.integer("sub", start, layout.size)
        self._set(frame, before)
        return [self._bytes(pointer, offset) for offset in layout.offsets]

    def _round(self, body: Body) -> None:
        """Emit the parts of a body, each followed by the test of the flags that it may raise."""
        flags = {b: call for b, call in body.lowered.flags.items() if b not in self.flags}
        for part in body.parts:
            if isinstance(part, Nested):
                self._loop(part)
                continue
            if isinstance(part, Opaque):
                self.keeps.append(callback := hosting.Callback(part))
                self._python(self._word(id(callback)), self._array(callback.buffers))
                continue
            raised = [buffer for buffer in part.buffers if buffer in flags]
            for flag in raised:
                self._set(self.moved[flag], 0, "i8")
            self._kernel(part) if isinstance(part, Kernel) else self._calls(part)
            for flag in raised:
                self.checks.append(flags[flag])
                self._stop_if(self._is_set(self.moved[flag]), self._status)

    def _status(self) -> Integer:
        return self.integer("add", self._get("%words"), len(self.checks) - 1)

    def _kernel(self, kernel: Kernel) -> None:
        kernel, homes = complexes.split(Kernel(kernel.loops))
        self.moved |= {twin: self.moved[buffer] for twin, buffer in homes.items()}
        self.phase = tiling.untiled(kernel)
        for nest in self.phase.nests:
            self.nest(nest, 0, 0)

    def _array(self, buffers: Sequence[Buffer]) -> str:
        """Emit an array of the pointers to `buffers`, after the one to the pool, as for `bases`."""
        room = self._slot("ptr", len(buffers) + 1)
        self._set(room, self._get(self.shifted("%bases", INT64, -1), "ptr"), "ptr")
        for k, buffer in enumerate(buffers, 1):
            self._set(self.shifted(room, INT64, k), self.moved[buffer], "ptr")
        return self.shifted(room, INT64, 1)

    def _calls(self, calls: NativeCalls) -> None:
        buffers = {buffer: k for k, buffer in enumerate(dict.fromkeys(calls.buffers))}
        self.keeps.append(table := runtime.Table(calls.resolved(lambda b: (buffers[b], 0)), 0, 0))
        self.threaded |= calls.threaded
        self.declarations.setdefault(runtime.RUN, f"declare void @{runtime.RUN}(i64, ptr) nounwind")
        given = f"i64 {self._word(table.calls)}, ptr {self._array(list(buffers))}"
        self.lines.append(f"call void @{runtime.RUN}({given})")


class _Turns:
    """Emits what turns the outputs of a round into the carries of the next.

    A small one is copied. The large ones exchange their pointers, and are copied only at the end.
    """

    def __init__(
        self,
        code: _LoopFunction,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        repeats: bool,
    ) -> None:
        self._code = code
        pairs = [(old, new) for old, new in zip(inputs, outputs) if old is not new]
        self._small = [pair for pair in pairs if pair[0].nbytes <= SMALL]
        self._large = dict(pair for pair in pairs if pair[0].nbytes > SMALL)
        self._inputs = set(inputs)
        self._homes = {buffer: code.moved[buffer] for pair in pairs for buffer in pair}
        self._slots = {b: code._slot("ptr") for b in self._homes if b.nbytes > SMALL}
        for buffer, slot in self._slots.items():
            code._set(slot, self._homes[buffer], "ptr")

    def begin(self) -> None:
        """Emit the start of a round."""
        self._code.moved |= {b: self._code._get(slot, "ptr") for b, slot in self._slots.items()}

    def end(self) -> None:
        """Emit the end of a round."""
        code, moved = self._code, self._code.moved
        self._copy_all([(moved[old], moved[new], new) for old, new in self._small], self._inputs)
        taken = set(self._large.values())
        for old in self._large:
            code._set(self._slots[old], moved[self._large[old]], "ptr")
            if old not in taken:  # its memory goes to the new array at the end of its chain
                new = self._large[old]
                while new in self._large:
                    new = self._large[new]
                code._set(self._slots[new], moved[old], "ptr")

    def finish(self) -> None:
        """Emit the copies that bring the large carries back to their own buffers."""
        code, now = self._code, {b: self._code._get(self._slots[b], "ptr") for b in self._large}
        if not self._inputs.isdisjoint(self._large.values()):
            self._copy_all([(self._homes[b], now[b], b) for b in self._large], self._inputs)
            return
        for buffer, pointer in now.items():
            with code._when(code.emit(f"icmp ne ptr {pointer}, {self._homes[buffer]}").name):
                code._copy(self._homes[buffer], pointer, buffer)

    def _copy_all(self, copies: Sequence[tuple[str, str, Buffer]], at_risk: set[Buffer]) -> None:
        """Emit copies as if all at once: the sources that are `at_risk` are first set aside."""
        code, safe = self._code, []
        for target, source, buffer in copies:
            if buffer in at_risk:
                code._copy(aside := code._room(buffer), source, buffer)
                source = aside
            safe.append((target, source, buffer))
        for each in safe:
            code._copy(*each)
