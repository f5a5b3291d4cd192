"""Turning scheduled steps into native calls whose arguments name buffers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from duckgrad.backends.cpu import multiplication, routines, runtime
from duckgrad.compiler.elements import Location
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.statements import Opaque
from duckgrad.core.graph import Call
from duckgrad.core.values import Value
from duckgrad.dtypes import BOOL, INT64, DType
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Store, load


class Pointer(NamedTuple):
    """An argument that points `offset` bytes into `buffer`.

    In a table it becomes two words: the base that holds the buffer, and a byte offset from that
    base.
    """

    buffer: Buffer
    offset: int = 0


#: An argument of a native call.
Word: TypeAlias = int | Pointer


@dataclass
class NativeCalls:
    """The calls of one step: each has a function, a number of tasks and arguments."""

    calls: Sequence[tuple[int, int, Sequence[Word]]]
    keeps: object  # what must stay alive for the calls to be valid
    threaded: bool  # some call has several tasks
    #: Those of a nested program, which the program that runs it must provide.
    constants: dict[Buffer, Value] = field(default_factory=dict)
    flags: dict[Buffer, Call] = field(default_factory=dict)

    @property
    def buffers(self) -> list[Buffer]:
        """The buffers that the arguments point into."""
        return [w.buffer for call in self.calls for w in call[2] if isinstance(w, Pointer)]

    def resolved(
        self, home: Callable[[Buffer], tuple[int, int]]
    ) -> list[tuple[int, int, list[int]]]:
        """Return the calls as a `runtime.Table` takes them, with two words for each pointer.

        `home` gives the base that holds a buffer, and the buffer's byte offset from that base.
        """
        found = []
        for function, tasks, arguments in self.calls:
            words: list[int] = []
            for word in arguments:
                if isinstance(word, Pointer):
                    base, offset = home(word.buffer)
                    words += (base, offset + word.offset)
                else:
                    words.append(word)
            found.append((function, tasks, words))
        return found


class NestedProgram(NamedTuple):
    """A wholly native program, in the form in which another program runs it.

    The bases of its table are its arena, then its inputs, outputs, constants and flags. An output
    that is also an input is written in place, and has only the one base.
    """

    table: runtime.Table
    arena: int  # its size in bytes
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    constants: dict[Buffer, Value]
    flags: dict[Buffer, Call]
    keeps: object  # what must stay alive for the table to be valid
    threaded: bool


def kernel_calls(kernel: Kernel, is_ragged: bool = False) -> NativeCalls:
    """Compile `kernel`, and return a call for each of its phases."""
    bound = routines.prepare(kernel, is_ragged)
    words: list[Word] = []
    for buffer, offset in zip(bound.buffers, bound.offsets):
        words += (0, 0) if buffer is None else (Pointer(buffer, offset * buffer.dtype.itemsize),)
    calls = [(f.address, f.tasks, [*words, *bound.numbers]) for f in bound.functions]
    return NativeCalls(calls, bound.functions, any(f.tasks > 1 for f in bound.functions))


def _start(location: Location) -> Pointer:
    """Return the pointer to the first element of `location`."""
    return Pointer(location.buffer, location.geometry.offset * location.buffer.dtype.itemsize)


def product_calls(step: Opaque) -> NativeCalls | None:
    """Return the native call that does a `matmul`, or None if it is better left to BLAS."""
    (a, b), call = step.args, step.call
    stack, zero_wins = call.shape[:-2], call.params["zero_wins"]
    found = multiplication.gemm_call(a.geometry, b.geometry, stack, call.dtype, zero_wins)
    if found is None:
        return None
    function, numbers = found
    words: list[Word] = [*map(_start, (a, b, step.results[0])), *numbers]
    return NativeCalls([(function.address, function.tasks, words)], function, function.tasks > 1)


def _in_turn(loops: Sequence[Loop]) -> NativeCalls:
    """Compile each of `loops` as a kernel, and return the calls that run them in order."""
    parts = [kernel_calls(Kernel([loop])) for loop in loops]
    calls = [call for part in parts for call in part.calls]
    return NativeCalls(calls, parts, any(part.threaded for part in parts))


def walking_calls(step: Opaque, dtypes: Collection[DType]) -> NativeCalls | None:
    """Return the native calls for a primitive that walks along an axis, such as `cumsum`."""
    places = (*step.args, *step.results.values())
    if not all(each.buffer.dtype in dtypes and each.geometry.size for each in places):
        return None
    loops = lowering_of(step.call.primitive).serial_loops(step)
    return None if loops is None else _in_turn(loops)


def wanted_outputs(step: Opaque) -> list[int]:
    """Return which outputs of the step's subgraph are needed: the carries, and those used."""
    carries = lowering_of(step.call.primitive).repetition(step.call).carries
    return sorted({*range(carries), *step.results})


def loop_calls(step: Opaque, body: NestedProgram) -> NativeCalls:
    """Return the native calls that run the `body` of a `scan`, or of a `call` as one round.

    The body gives the outputs that `wanted_outputs` names. Each base of its table gets a rule:
    where it is in even rounds, where it is in odd ones, and the bytes that it advances in each
    round.
    """
    rounds, carries, xs, reverse = lowering_of(step.call.primitive).repetition(step.call)
    args = list(map(_start, step.args))
    results = [
        Pointer(step.results[k].buffer if k in step.results else Buffer(out.size, out.dtype))
        for k, out in zip(wanted_outputs(step), body.outputs)
    ]
    # A carry that the body writes in place is copied to the result once, and stays there.
    in_place = [k for k in range(carries) if body.outputs[k] is body.inputs[k]]
    copies = _in_turn([_copying(step.args[k], results[k].buffer) for k in in_place])
    spares = [Pointer(Buffer(out.size, out.dtype)) for out in body.outputs[:carries]]
    for k in in_place:
        args[k] = spares[k] = results[k]
    # The others go back and forth between two buffers, and must end in the result.
    first, second = (results, spares) if rounds % 2 else (spares, results)
    arena = Pointer(Buffer(body.arena, BOOL))
    flags = {Buffer(1, BOOL): call for call in body.flags.values()}
    room = Pointer(Buffer(2 + len(args) + len(results) + len(body.constants) + len(flags), INT64))

    def fixed(pointers: Sequence[Pointer]) -> list[list[Word]]:
        return [[pointer, pointer, 0] for pointer in pointers]

    def alternating(even: Sequence[Pointer], odd: Sequence[Pointer]) -> list[list[Word]]:
        return [[a, b, 0] for a, b in zip(even[:carries], odd)]

    def moving(pointers: Sequence[Pointer], rows: Sequence[Buffer], done: int) -> list[list[Word]]:
        """Return the rules of bases that advance by one row a round, after `done` rounds."""
        rules: list[list[Word]] = []
        for (buffer, offset), row in zip(pointers, rows):
            at, sign = (rounds - 1 - done, -1) if reverse else (done, 1)
            rules.append([*[Pointer(buffer, offset + at * row.nbytes)] * 2, sign * row.nbytes])
        return rules

    def repeat(
        count: int, done: int, old: Sequence[Pointer], new: Sequence[Pointer]
    ) -> tuple[int, int, list[Word]]:
        """Return the call that runs `count` rounds after the first `done`.

        Its first round reads the carries from `old` and writes them to `new`, and then the two
        swap.
        """
        rules: list[list[Word]] = [
            *fixed([arena]),
            *alternating(old, new),
            *moving(args[carries : carries + xs], body.inputs[carries:], done),
            *fixed(args[carries + xs :]),
            *(rule for k, rule in enumerate(alternating(new, old)) if k not in in_place),
            *moving(results[carries:], body.outputs[carries:], done),
            *fixed([Pointer(buffer) for buffer in (*body.constants, *flags)]),
        ]
        return (
            runtime.REPEAT,
            1,
            [count, body.table.calls, len(rules), room, *(w for r in rules for w in r)],
        )

    calls = [repeat(1, 0, args, first)] + [repeat(rounds - 1, 1, first, second)] * (rounds > 1)
    threaded = body.threaded or copies.threaded
    return NativeCalls([*copies.calls, *calls], (body, copies), threaded, body.constants, flags)


def _copying(source: Location, target: Buffer) -> Loop:
    """Return the loop that copies a value in C order to all of `target`."""
    value = load(source.buffer, Address(source.geometry.offset, (1,)))
    return Loop((target.size,), (Store(target, Address(0, (1,)), value),))
