"""Kernels as native functions, compiled once for each template."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from duckgrad.backends.cpu import machine
from duckgrad.kernels import llvm, tiling
from duckgrad.kernels.ir import Buffer, Kernel
from duckgrad.kernels.templates import Template

_MOST_ROUTINES = 2048


class Stage(NamedTuple):
    code: machine.Code
    address: int
    tasks: int


class Routine(NamedTuple):
    stages: Sequence[Stage]
    partials: Sequence[Buffer]  # of the sizes that a call must add to its arguments
    on_stack: frozenset[int]  # the positions of the arguments that need no memory


class Call(NamedTuple):
    """A kernel, ready to run on `buffers` from element `offsets`, with the bits of `numbers`."""

    stages: Sequence[Stage]
    buffers: Sequence[Buffer | None]  # None where no memory is needed
    offsets: Sequence[int]
    numbers: Sequence[int]


_routines: OrderedDict[Hashable, Routine] = OrderedDict()


def prepare(kernel: Kernel) -> Call:
    template = Template(kernel, open_numbers=all(loop.size <= 1024 for loop in kernel.loops))
    with machine.lock:
        kept = _routines.pop(template.key, None)
        routine = _routines[template.key] = kept or _compile(template)
        if len(_routines) > _MOST_ROUTINES:
            _routines.popitem(last=False)
    buffers = [None if k in routine.on_stack else b for k, b in enumerate(template.buffers)]
    partials = [Buffer(partial.size, partial.dtype) for partial in routine.partials]
    numbers = [int.from_bytes(n.data.tobytes(), "little", signed=True) for n in template.numbers]
    offsets = [*template.offsets.values(), *[0] * len(partials)]
    return Call(routine.stages, [*buffers, *partials], offsets, numbers)


def _compile(template: Template) -> Routine:
    plans = tiling.tiled(template.generic())
    partials = list(plans[0].partials)
    stages = []
    for plan in plans:
        code = machine.Code(llvm.emit(plan, [*template.buffers, *partials], machine.vector_bytes()))
        stages.append(Stage(code, code.address("kernel"), plan.tasks))
    on_stack = (k for k, buffer in enumerate(template.buffers) if buffer in plans[0].local)
    return Routine(stages, partials, frozenset(on_stack))
