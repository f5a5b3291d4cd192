"""Turning scheduled steps into native calls whose arguments name buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from duckgrad.backends.cpu import accumulation, multiplication, routines
from duckgrad.backends.cpu.codegen import complexes
from duckgrad.compiler.elements import Location
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.statements import Opaque
from duckgrad.core.graph import Call
from duckgrad.core.values import Value
from duckgrad.dtypes import SUPPORTED
from duckgrad.kernels.ir import Buffer, Kernel, Loop

#: Half precision stays with NumPy.
KERNEL_DTYPES = frozenset(dtype for dtype in SUPPORTED if dtype.char != "e")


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
    #: Those of a loop, which the program that runs it must provide.
    constants: dict[Buffer, Value] = field(default_factory=dict)
    flags: dict[Buffer, Call] = field(default_factory=dict)
    checks: dict[int, Call] = field(default_factory=dict)  # by the status that a failure leaves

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


def kernel_calls(kernel: Kernel, is_ragged: bool = False) -> NativeCalls:
    """Compile `kernel`, and return a call for each of its phases."""
    kernel, homes = complexes.split(kernel)
    bound = routines.prepare(kernel, is_ragged)
    words: list[Word] = []
    for buffer, offset in zip(bound.buffers, bound.offsets):
        if buffer is None:
            words += (0, 0)
        else:
            words.append(Pointer(homes.get(buffer, buffer), offset * buffer.dtype.itemsize))
    calls = [(f.address, f.tasks, [*words, *bound.numbers]) for f in bound.functions]
    return NativeCalls(calls, bound.functions, any(f.tasks > 1 for f in bound.functions))


def _start(location: Location) -> Pointer:
    """Return the pointer to the first element of `location`."""
    return Pointer(location.buffer, location.geometry.offset * location.buffer.dtype.itemsize)


def routine_calls(step: Opaque) -> NativeCalls | None:
    """Return the calls of a routine that does an opaque step, if there is one that suits it."""
    lowering = lowering_of(step.call.primitive)
    if lowering.is_product:
        return _product_calls(step)
    if lowering.runs_by is None:
        return None
    (x,), axis = step.args, step.call.params["axis"]
    if (
        found := accumulation.running_call(x.geometry, axis, x.buffer.dtype, lowering.runs_by)
    ) is None:
        return None
    function, words = found
    arguments: list[Word] = [_start(x), _start(step.results[0]), *words]
    return NativeCalls(
        [(function.address, function.tasks, arguments)], function, function.tasks > 1
    )


def _product_calls(step: Opaque) -> NativeCalls | None:
    """Return the native call that does a `matmul`, or None if it is better left to BLAS."""
    (a, b), call = step.args, step.call
    stack, zero_wins = call.shape[:-2], call.params["zero_wins"]
    is_shared = a.buffer is b.buffer
    found = multiplication.gemm_calls(
        a.geometry, b.geometry, stack, call.dtype, zero_wins, is_shared
    )
    if found is None:
        return None
    out = _start(step.results[0])
    pointers: tuple[list[Word], ...] = [_start(a), _start(b), out], [out]
    calls = [(f.address, f.tasks, [*own, *words]) for (f, words), own in zip(found, pointers)]
    return NativeCalls(calls, found, any(call.function.tasks > 1 for call in found))


def walking_calls(step: Opaque) -> NativeCalls | None:
    """Return the kernel for a primitive that walks along an axis in one pass, if it is one."""
    loops = walking_loops(step) or []
    return kernel_calls(Kernel(loops)) if len(loops) == 1 else None


def walking_loops(step: Opaque) -> list[Loop] | None:
    """Return the loops for a primitive that walks along an axis, such as `cumsum`."""
    places = (*step.args, *step.results.values())
    if not all(each.buffer.dtype.char not in "eFD" and each.geometry.size for each in places):
        return None
    return lowering_of(step.call.primitive).serial_loops(step)
