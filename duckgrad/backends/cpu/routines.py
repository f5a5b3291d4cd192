"""Kernels as native functions, compiled once for each template."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from duckgrad.backends.cpu import machine
from duckgrad.backends.cpu.codegen import llvm, tiling
from duckgrad.backends.cpu.codegen.templates import Template
from duckgrad.caches import BoundedCache
from duckgrad.kernels.ir import Buffer, Kernel


class NativeFunction(NamedTuple):
    code: machine.Code
    address: int
    tasks: int


class Routine(NamedTuple):
    functions: Sequence[NativeFunction]
    partials: Sequence[Buffer]  # of the sizes that a call must add to its arguments
    on_stack: frozenset[int]  # the positions of the arguments that need no memory


class BoundKernel(NamedTuple):
    """A kernel, ready to run on `buffers` from element `offsets`, with the bits of `numbers`."""

    functions: Sequence[NativeFunction]
    buffers: Sequence[Buffer | None]  # None where no memory is needed
    offsets: Sequence[int]
    numbers: Sequence[int]


_routines: BoundedCache[Hashable, Routine] = BoundedCache(2048)


def prepare(kernel: Kernel) -> BoundKernel:
    template = Template(kernel, open_numbers=all(loop.size <= 1024 for loop in kernel.loops))
    with machine.lock:
        routine = _routines.get(template.key) or _routines.put(template.key, _compile(template))
    buffers = [None if k in routine.on_stack else b for k, b in enumerate(template.buffers)]
    partials = [Buffer(partial.size, partial.dtype) for partial in routine.partials]
    numbers = [int.from_bytes(n.data.tobytes(), "little", signed=True) for n in template.numbers]
    offsets = [*template.offsets.values(), *[0] * len(partials)]
    return BoundKernel(routine.functions, [*buffers, *partials], offsets, numbers)


def _compile(template: Template) -> Routine:
    plans = tiling.tiled(template.generic())
    partials = list(plans[0].partials)
    functions = []
    for plan in plans:
        code = machine.Code(llvm.emit(plan, [*template.buffers, *partials], machine.vector_bytes()))
        functions.append(NativeFunction(code, code.address("kernel"), plan.tasks))
    on_stack = (k for k, buffer in enumerate(template.buffers) if buffer in plans[0].local)
    return Routine(functions, partials, frozenset(on_stack))
