"""The body of a loop, scheduled and with a place for each buffer, ready to be emitted."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from duckgrad.backends.cpu import linking
from duckgrad.backends.cpu.linking import KERNEL_DTYPES, NativeCalls
from duckgrad.compiler.lowerings.base import Repetition
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.passes import arena
from duckgrad.compiler.passes.decomposition import RARE
from duckgrad.compiler.program import ScheduledProgram
from duckgrad.compiler.statements import Opaque
from duckgrad.core.graph import Graph
from duckgrad.kernels import ir
from duckgrad.kernels.ir import Buffer, Kernel
from duckgrad.traversal import walk

#: A buffer of at most so many bytes lies on the stack, where LLVM can keep it in registers.
SMALL = 512
#: A kernel whose loops have at most so many elements becomes part of the loop's own function.
_INLINE = 256
#: About how many instructions a call of NumPy takes.
_HOST_WORK = 20_000


class Nested(NamedTuple):
    """A call that runs a subgraph, with the outputs of that graph which are needed."""

    step: Opaque
    repetition: Repetition
    wanted: list[int]
    body: Body

    @property
    def work(self) -> int:
        """About how many instructions it takes at most."""
        return self.repetition.rounds * self.body.work


def nested(step: Opaque) -> Nested:
    """Prepare a call that has a subgraph."""
    (inner,) = step.call.subgraphs
    repetition = lowering_of(step.call.primitive).repetition(step.call)
    count = len(inner.outputs) - (len(repetition.saves.offsets) if repetition.saves else 0)
    wanted = [k for k in range(len(inner.outputs)) if k in step.results or k >= count]

    def prepare() -> Body:
        outputs = [inner.outputs[k] for k in wanted]
        return Body(Graph.pruned(inner.inputs, inner.steps, outputs), repetition.carries)

    body = inner.cached((Body, repetition.carries, *wanted), prepare)
    return Nested(step, repetition, wanted, body)


def _work(kernel: Kernel) -> int:
    return sum(loop.size * (ir.cost(walk(loop.roots)) + 1) for loop in kernel.loops)


def _has_routine(step: Opaque) -> bool:
    """Whether a routine does a step, and sooner than a kernel in line would."""
    return step.args[0].geometry.size > _INLINE and linking.routine_calls(step) is not None


class Body(ScheduledProgram):
    """One round of a loop with so many `carries`.

    Each of its `parts` is a small kernel, the calls of a large one, an inner loop, or a call of
    NumPy. Large buffers that last only for a part of the round share an arena.
    """

    has_loops = True

    def __init__(self, graph: Graph, carries: int) -> None:
        super().__init__(graph, KERNEL_DTYPES, 1 << 30, True, carries, is_body=True)
        self.parts: list[Kernel | NativeCalls | Nested | Opaque] = []
        self.work = 1
        for each in self.steps:
            self._add(each.step)
        touched = [_buffers(part) for part in self.parts]
        lowered = self.lowered
        given = {*lowered.inputs, *lowered.constants, *lowered.flags}
        outputs = [out.buffer for out in lowered.outputs]
        #: The buffers that it fills itself, other than its flags.
        self.own = [b for b in dict.fromkeys(itertools.chain(outputs, *touched)) if b not in given]
        # Inner loops are quicker if LLVM knows that their arrays overlap nothing.
        apart = {b for part in self.parts if isinstance(part, Nested) for b in _buffers(part)}
        apart |= {*given, *outputs, *(b for b in self.own if b.nbytes <= SMALL)}
        self.offsets, self.arena = arena.assign_offsets(touched, apart, 0)

    def _add(self, step: Kernel | Opaque) -> None:
        if isinstance(step, Kernel):
            is_small = all(loop.size <= _INLINE for loop in step.loops)
            self.parts.append(step if is_small else linking.kernel_calls(step))
            self.work += _work(step)
        elif step.call.subgraphs:
            self.parts.append(inner := nested(step))
            self.remarks[step.call] = inner.body.remark
            self.work += min(inner.work, 1 << 40)
        elif (loops := linking.walking_loops(step)) is not None and not _has_routine(step):
            for loop in loops:
                self._add(Kernel([loop]))
        else:
            self.parts.append(linking.routine_calls(step) or step)
            self.work += _HOST_WORK + 100 * sum(arg.geometry.size for arg in step.args)

    def own_work(self, most: int) -> int:
        """Return its `work` without that of the inner loops which take more than `most`."""
        inner = [part for part in self.parts if isinstance(part, Nested) and part.work > most]
        arms = sum(part.body.own_work(most) for part in inner if part.repetition.rounds == 1)
        return self.work - sum(min(part.work, 1 << 40) for part in inner) + arms

    @property
    def host_calls(self) -> list[str]:
        """The names of the calls that go back to Python, here or in an inner loop."""
        calls = [part.call for part in self.parts if isinstance(part, Opaque)]
        names = [call.label for call in calls if call.primitive not in RARE.values()]
        inner = (part.body.host_calls for part in self.parts if isinstance(part, Nested))
        return list(dict.fromkeys(sum(inner, names)))

    @property
    def remark(self) -> str:
        """What `explain` says of a loop that has this body."""
        names = ", ".join(self.host_calls)
        return f": native, but it calls Python for {names}" if names else ": native"


def _buffers(part: Kernel | NativeCalls | Nested | Opaque) -> list[Buffer]:
    if isinstance(part, Kernel | NativeCalls):
        return part.buffers
    step = part.step if isinstance(part, Nested) else part
    return [location.buffer for location in (*step.args, *step.results.values())]
