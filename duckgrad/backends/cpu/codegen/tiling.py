"""Dividing a kernel into tasks for a CPU's threads.

The division depends on the kernel alone, and partial results are combined in the order of the
tasks, so no result depends on how many threads there are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from duckgrad.dtypes import FLOAT32, FLOAT64
from duckgrad.kernels import ir, rewrites
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Store
from duckgrad.traversal import walk

#: The least work, in `ir.cost` times elements, that repays handing a task to a thread.
_TASK = 150_000
_MOST_TASKS = 128
#: The elements of a tile, which should stay in the second-level cache between loops.
_TILE = 8192
#: The most that one task's private buffers may take.
_LOCAL_BYTES = 1 << 19
#: Tasks along a vectorised axis are multiples of this, and so of any vector's length.
GRAIN = 32
#: The length in the template of a loop that takes its own as an argument. It is long, so that sums
#: are taken in blocks, and odd, so that the code deals with a remainder.
ANY_LENGTH = 2 * _TASK + 1


class Nest(NamedTuple):
    """A loop of a phase, with the axis along which tasks divide it."""

    loop: Loop
    split: int | None = None  # the axis that runs over a tile rather than in full


@dataclass
class Tiling:
    """One phase of a kernel, divided into tasks.

    Task t runs `setup`, and then `nests` on each tile of the indices from t·share to (t + 1)·share.
    """

    nests: list[Nest] = field(default_factory=list)
    setup: list[Nest] = field(default_factory=list)
    extent: int = 1  # the length of the split axis
    share: int = 1  # how many of its indices one task takes
    tile: int = 1  # how many of those go through all the nests at a time
    length: int | None = None  # which of the kernel's numbers is the `extent`, if one is
    accumulated: set[Buffer] = field(default_factory=set)  # reductions add to what is there
    partials: dict[Buffer, int] = field(default_factory=dict)  # each task has this many elements
    #: Buffers on the stack: their size, and how far each row of a tile lies from the last.
    local: dict[Buffer, tuple[int, int]] = field(default_factory=dict)

    @property
    def tasks(self) -> int:
        return -(-self.extent // self.share)


def _reduces(store: Store, axis: int) -> bool:
    """Whether `store` combines all the values along `axis` into one element."""
    return store.combine is not None and store.index is None and not store.address.strides[axis]


def _partial_size(nests: Sequence[Loop], axis: int) -> int:
    """Return how many elements of partial results each task needs if `axis` is split."""
    return sum(b.size for b in {s.buffer for n in nests for s in n.stores if _reduces(s, axis)})


def _split_axis(loop: Loop) -> int:
    """Choose the outermost axis that gives enough tasks without too many partial results."""

    def tasks(axis: int) -> int:
        room = loop.size // (16 * _partial_size([loop], axis) or 1)
        return min(8, room, loop.shape[axis] // (GRAIN if axis == len(loop.shape) - 1 else 1))

    return max(range(len(loop.shape)), key=tasks)


def _shared_scatter(loop: Loop, work: int) -> tuple[int, int] | None:
    """Return the axis along which tasks can share a scatter, and how many tasks; or else None.

    Along the rows of a scatter of whole rows, no two tasks meet. Along the first axis, each adds
    to a buffer of its own, which pays if there are far more values than places.
    """
    (store, *others), last = loop.stores, len(loop.shape) - 1
    if others or store.index is None or work < 2 * _TASK:
        return None
    tasks = min(_MOST_TASKS // 4, work // _TASK, loop.shape[0] // GRAIN)
    if store.combine == "add" and (tasks := min(tasks, loop.size // (8 * store.buffer.size))) > 1:
        return 0, tasks
    factor, length = store.index.args[-1:], loop.shape[last]
    is_row = (
        store.index.op == "multiply" and factor[0].op == "constant" and factor[0].data >= length
    )
    if is_row and store.address.strides == (0,) * last + (1,) and length >= 2 * GRAIN:
        return last, min(work // _TASK, max(2, length // (4 * GRAIN)))
    return None


def open_length(kernel: Kernel) -> int | None:
    """Return the length of a kernel of one loop, if `of_any_length` can serve in its place."""
    (loop,) = kernel.loops
    if len(loop.shape) != 1 or rewrites.ranges(loop) or _work([loop]) >= 2 * _TASK:
        return None
    return loop.shape[0]


def of_any_length(kernel: Kernel, number: int) -> Tiling:
    """Return the one task of a loop over one axis, whose length is the kernel's `number`."""
    nests = [Nest(kernel.loops[0], 0)]
    return Tiling(nests, extent=ANY_LENGTH, share=ANY_LENGTH, tile=ANY_LENGTH, length=number)


def _work(nests: Sequence[Loop]) -> int:
    """Estimate how many instructions these loops take."""
    return sum(n.size * (ir.cost(walk(n.roots)) + 2 * len(n.stores)) for n in nests)


def untiled(kernel: Kernel) -> Tiling:
    """Return the one task that runs all of `kernel`."""
    phase = Tiling()
    for loop in kernel.loops:
        _add(phase, rewrites.merged(loop), None, {})
    return phase


def tiled(kernel: Kernel) -> list[Tiling]:
    """Divide `kernel` into tasks, and return its one or two phases.

    The first runs its loops. If tasks share a reduction, a second combines their partial results.
    """
    nests = [rewrites.merged(loop, int(kernel.tiled)) for loop in kernel.loops]
    work = _work(nests)
    scatters = any(store.scatters for nest in nests for store in nest.stores)
    is_serial = scatters or any(map(rewrites.is_serial, nests))
    phase, axis = Tiling(), None
    if scatters and len(nests) == 1 and (shared := _shared_scatter(nests[0], work)) is not None:
        axis, tasks = shared
        phase.extent = nests[0].shape[axis]
        phase.tile = phase.share = -(-phase.extent // (tasks * GRAIN)) * GRAIN
    elif kernel.tiled or (len(nests) == 1 and work >= 2 * _TASK and not is_serial):
        axis = 0 if kernel.tiled else _split_axis(nests[0])
        phase.extent, size = nests[0].shape[axis], max(nest.size for nest in nests)
        tasks = min(_MOST_TASKS, work // _TASK, size // (64 * _partial_size(nests, axis) or 1))
        if kernel.tiled:
            grain = 1 << max(0, int(math.log2(_TILE * phase.extent / size)))
            grain = min(grain, 1 << max(0, int(math.log2(phase.extent / 4))))
        else:
            grain = GRAIN if axis == len(nests[0].shape) - 1 else 1
        tasks = max(tasks, 2 if work >= 2 * _TASK else 1)
        phase.share = -(-phase.extent // (tasks * grain)) * grain
        phase.tile = grain if kernel.tiled else phase.share

    partials: dict[Buffer, tuple[Buffer, str]] = {}
    for nest in nests:
        _add(phase, nest, axis, partials)
    _keep_local(phase, kernel)
    if not partials:
        return [phase]
    last = Tiling()
    for buffer, (partial, combine) in partials.items():
        for loop in _combining(buffer, partial, combine, phase.tasks):
            if scatters:  # which adds to what is there
                last.nests.append(Nest(loop))
                last.accumulated.add(buffer)
            else:
                _add(last, loop, None, {})
    return [phase, last]


def _add(
    phase: Tiling, loop: Loop, split: int | None, partials: dict[Buffer, tuple[Buffer, str]]
) -> None:
    """Append `loop` to a phase, after whatever must give its reductions their starting values.

    A reduction along the `split` axis is redirected to a buffer of partial results. `partials`
    records that buffer, and the operation that combines it, under the buffer of the final result.
    """
    stores, axes = [], range(len(loop.shape))
    for store in loop.stores:
        reduced = [axis for axis in axes if _reduces(store, axis)]
        collides = store.scatters and split is not None and not store.address.strides[split]
        if store.combine is not None and (split in reduced or collides):
            if store.buffer not in partials:
                sums_singles = store.combine == "add" and store.buffer.dtype == FLOAT32
                widens = sums_singles and axes[-1] in reduced
                size, dtype = store.buffer.size, FLOAT64 if widens else store.buffer.dtype
                padded = -(-size // 16) * 16  # no two tasks write to one cache line
                partial = Buffer(padded * phase.tasks, dtype)
                partials[store.buffer], phase.partials[partial] = (partial, store.combine), padded
                start = Store(partial, Address(0, (1,)), ir.identity(store.combine, dtype))
                phase.setup.append(Nest(Loop((size,), (start,))))
            store = store._replace(buffer=partials[store.buffer][0])
            phase.accumulated.add(store.buffer)
        elif store.combine is not None and reduced and reduced != [axes[-1]]:
            kept = [axis for axis in axes if axis not in reduced]
            identity = ir.identity(store.combine, store.buffer.dtype)
            start = Store(store.buffer, store.address, identity)
            first = rewrites.permuted(Loop(loop.shape, (start,)), kept)
            phase.nests.append(Nest(first, None if split is None else kept.index(split)))
            phase.accumulated.add(store.buffer)
        stores.append(store)
    phase.nests.append(Nest(Loop(loop.shape, tuple(stores)), split))


def _combining(buffer: Buffer, partial: Buffer, combine: str, tasks: int) -> list[Loop]:
    """Return the loops that combine the `partial` results of all the tasks into `buffer`."""
    stride = partial.size // tasks
    if buffer.size >= 8 and buffer.dtype == partial.dtype:
        value = ir.load(partial, Address(0, (stride, 1)))
        return [Loop((tasks, buffer.size), (Store(buffer, Address(0, (0, 1)), value, combine),))]
    value = ir.load(partial, Address(0, (1, stride)))  # the emitter narrows the total as it stores
    return [Loop((buffer.size, tasks), (Store(buffer, Address(0, (1, 0)), value, combine),))]


def _keep_local(phase: Tiling, kernel: Kernel) -> None:
    """Give each task its own private buffers while they fit; if tiled, one tile of each."""
    room = _LOCAL_BYTES
    for store in (store for loop in kernel.loops for store in loop.stores):
        buffer = store.buffer
        if buffer in kernel.private and buffer not in phase.local:
            stride = store.address.strides[0] if kernel.tiled else 0
            size = stride * phase.tile if kernel.tiled else buffer.size
            if 0 < size * buffer.dtype.itemsize <= room and (kernel.tiled or phase.tasks == 1):
                phase.local[buffer] = size, stride
                room -= size * buffer.dtype.itemsize
