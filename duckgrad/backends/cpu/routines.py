"""Compiling kernels to native functions, once for each template."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import NamedTuple

from duckgrad import locks
from duckgrad.backends.cpu import machine
from duckgrad.backends.cpu.codegen import llvm, tiling
from duckgrad.backends.cpu.codegen.templates import Template, apart
from duckgrad.caches import BoundedCache
from duckgrad.kernels.ir import Buffer, Kernel


class NativeFunction(NamedTuple):
    """A compiled function, which is called once for each of its `tasks`."""

    code: machine.Code  # keeps `address` valid
    address: int
    tasks: int


class Routine(NamedTuple):
    """The compiled form of a template, which all kernels with that template share."""

    functions: Sequence[NativeFunction]  # one for each phase
    partials: Sequence[Buffer]  # each call adds new buffers like these to its arguments
    local: frozenset[int]  # the positions of the arguments that need no memory


class BoundKernel(NamedTuple):
    """A kernel's native functions, with the arguments to call them on.

    Those are `buffers`, each from its element in `offsets`, and the bits of each of `numbers`.
    """

    functions: Sequence[NativeFunction]
    buffers: Sequence[Buffer | None]  # None where no memory is needed
    offsets: Sequence[int]
    numbers: Sequence[int]


_routines: BoundedCache[Hashable, Routine] = BoundedCache(2048)


def prepare(kernel: Kernel, is_ragged: bool = False) -> BoundKernel:
    """Compile `kernel` unless its template is cached, and bind it to its own arguments.

    `is_ragged` says that many kernels differ from this one only in their offsets and length.
    """
    is_small = all(loop.size <= 1024 for loop in kernel.loops)
    kernel, homes = (kernel, {}) if is_small and not is_ragged else apart(kernel, is_ragged)
    length = tiling.open_length(kernel) if is_ragged else None
    if length is not None:
        kernel = Kernel([kernel.loops[0]._replace(shape=(tiling.ANY_LENGTH,))])
    template = Template(kernel, is_small or is_ragged, open_length=length is not None)
    with locks.loading:
        routine = _routines.get(template.key) or _routines.put(template.key, _compile(template))
    buffers = [
        None if k in routine.local else homes.get(b, b) for k, b in enumerate(template.buffers)
    ]
    partials = [Buffer(partial.size, partial.dtype) for partial in routine.partials]
    numbers = [int.from_bytes(n.data.tobytes(), "little", signed=True) for n in template.numbers]
    numbers += [] if length is None else [length]
    offsets = [*template.offsets.values(), *[0] * len(partials)]
    return BoundKernel(routine.functions, [*buffers, *partials], offsets, numbers)


@cache
def by_hand(source: str) -> tuple[machine.Code, int]:
    """Compile a module that is no kernel's, and return its code and its function's address."""
    code = machine.Code(source)
    return code, code.address("kernel")


def _compile(template: Template) -> Routine:
    """Tile a template's kernel, and compile each phase to a native function."""
    if template.open_length:
        phases = [tiling.of_any_length(template.generic(), len(template.numbers))]
    else:
        phases = tiling.tiled(template.generic())
    partials = list(phases[0].partials)
    functions = []
    for phase in phases:
        source = llvm.emit(phase, [*template.buffers, *partials], machine.vector_bytes())
        code = machine.Code(source)
        functions.append(NativeFunction(code, code.address("kernel"), phase.tasks))
    local = (k for k, buffer in enumerate(template.buffers) if buffer in phases[0].local)
    return Routine(functions, partials, frozenset(local))
