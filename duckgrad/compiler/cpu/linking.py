"""Turning scheduled steps into native calls whose arguments name buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from duckgrad.backends.cpu import products, routines, runtime
from duckgrad.compiler.passes.elements import Place
from duckgrad.compiler.passes.lowering import Opaque
from duckgrad.core.graph import Var
from duckgrad.core.levels import Value
from duckgrad.dtypes import BOOL, INT64
from duckgrad.kernels.ir import Buffer, Kernel


class Pointer(NamedTuple):
    """Two words of a table: the base that holds `buffer`, and a byte offset from that base."""

    buffer: Buffer
    offset: int = 0


Word: TypeAlias = int | Pointer


@dataclass
class Native:
    """The calls of one step: each has a function, a number of tasks and arguments."""

    calls: list[tuple[int, int, Sequence[Word]]]
    keeps: Any  # what must stay alive for the calls to be valid
    threaded: bool
    constants: dict[Buffer, Value] = field(default_factory=dict)
    flags: dict[Buffer, Var] = field(default_factory=dict)

    @property
    def buffers(self) -> list[Buffer]:
        return [w.buffer for call in self.calls for w in call[2] if isinstance(w, Pointer)]

    def resolved(
        self, home: Callable[[Buffer], tuple[int, int]]
    ) -> list[tuple[int, int, list[int]]]:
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


class Body(NamedTuple):
    """A native program that another runs. Its bases are an arena, then these in order."""

    table: runtime.Table
    arena: int
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    constants: dict[Buffer, Value]
    flags: dict[Buffer, Var]
    keeps: Any
    threaded: bool


def kernel_calls(kernel: Kernel) -> Native:
    call = routines.prepare(kernel)
    words: list[Word] = []
    for buffer, offset in zip(call.buffers, call.offsets):
        words += (0, 0) if buffer is None else (Pointer(buffer, offset * buffer.dtype.itemsize),)
    calls = [(stage.address, stage.tasks, [*words, *call.numbers]) for stage in call.stages]
    return Native(calls, call.stages, any(stage.tasks > 1 for stage in call.stages))  # type: ignore[arg-type]


def _start(place: Place) -> Pointer:
    return Pointer(place.buffer, place.geometry.offset * place.buffer.dtype.itemsize)


def product_calls(step: Opaque) -> Native | None:
    """A `matmul`, or None if it is better left to BLAS."""
    (a, b), var = step.args, step.var
    stack, zero_wins = var.shape[:-2], var.params["zero_wins"]
    found = products.plan(a.geometry, b.geometry, stack, var.dtype, zero_wins)
    if found is None:
        return None
    stage, numbers = found
    words: list[Word] = [*map(_start, (a, b, step.results[0])), *numbers]
    return Native([(stage.address, stage.tasks, words)], stage, stage.tasks > 1)


def wanted_outputs(step: Opaque) -> list[int]:
    """The outputs of a nested graph that are needed: the carries, and those that are used."""
    return sorted({*range(step.var.params.get("carries", 0)), *step.results})


def loop_calls(step: Opaque, body: Body) -> Native:
    """A `scan`, or a `call` as one round of one, on a body that gives `wanted_outputs`."""
    params = step.var.params
    carries, xs, rounds = params.get("carries", 0), params.get("xs", 0), params.get("length", 1)
    args = list(map(_start, step.args))
    results = [
        Pointer(step.results[k].buffer if k in step.results else Buffer(out.size, out.dtype))
        for k, out in zip(wanted_outputs(step), body.outputs)
    ]
    spares = [Pointer(Buffer(out.size, out.dtype)) for out in body.outputs[:carries]]
    # The carries go back and forth between two buffers, and must end in the result.
    first, second = (results, spares) if rounds % 2 else (spares, results)
    arena = Pointer(Buffer(body.arena, BOOL))
    flags = {Buffer(1, BOOL): var for var in body.flags.values()}
    room = Pointer(Buffer(2 + len(args) + len(results) + len(body.constants) + len(flags), INT64))

    def fixed(pointers: Sequence[Pointer]) -> list[list[Word]]:
        return [[pointer, pointer, 0] for pointer in pointers]

    def moving(pointers: Sequence[Pointer], rows: Sequence[Buffer], done: int) -> list[list[Word]]:
        rules: list[list[Word]] = []
        for (buffer, offset), row in zip(pointers, rows):
            at, sign = (rounds - 1 - done, -1) if params.get("reverse") else (done, 1)
            rules.append([*[Pointer(buffer, offset + at * row.nbytes)] * 2, sign * row.nbytes])
        return rules

    def repeat(count: int, done: int, old: Any, new: Any) -> tuple[int, int, list[Word]]:
        rules = [
            *fixed([arena]),
            *([a, b, 0] for a, b in zip(old[:carries], new)),
            *moving(args[carries : carries + xs], body.inputs[carries:], done),
            *fixed(args[carries + xs :]),
            *([b, a, 0] for a, b in zip(old[:carries], new)),
            *moving(results[carries:], body.outputs[carries:], done),
            *fixed([Pointer(buffer) for buffer in (*body.constants, *flags)]),
        ]
        return (
            runtime.REPEAT,
            1,
            [count, body.table.calls, len(rules), room, *(w for r in rules for w in r)],
        )

    calls = [repeat(1, 0, args, first)] + [repeat(rounds - 1, 1, first, second)] * (rounds > 1)
    return Native(calls, body, body.threaded, body.constants, flags)  # type: ignore[arg-type]
