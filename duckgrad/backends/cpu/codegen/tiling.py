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
_STACK_BYTES = 1 << 19
#: Tasks along a vectorised axis are multiples of this, and so of any vector's length.
GRAIN = 32


class Nest(NamedTuple):
    loop: Loop
    split: int | None = None  # the axis that runs over a tile rather than in full


@dataclass
class Tiling:
    """Task t runs `setup`, then `nests` on each tile of indices t·share to (t + 1)·share."""

    nests: list[Nest] = field(default_factory=list)
    setup: list[Nest] = field(default_factory=list)
    extent: int = 1
    share: int = 1
    tile: int = 1
    accumulated: set[Buffer] = field(default_factory=set)  # reductions add to what is there
    partials: dict[Buffer, int] = field(default_factory=dict)  # each task has this many elements
    #: Buffers on the stack: their size, and how far each row of a tile lies from the last.
    local: dict[Buffer, tuple[int, int]] = field(default_factory=dict)

    @property
    def tasks(self) -> int:
        return -(-self.extent // self.share)


def _reduces(store: Store, axis: int) -> bool:
    return store.combine is not None and store.index is None and not store.address.strides[axis]


def _partial_size(nests: Sequence[Loop], axis: int) -> int:
    return sum(b.size for b in {s.buffer for n in nests for s in n.stores if _reduces(s, axis)})


def _split_axis(loop: Loop) -> int:
    """The outermost axis that gives enough tasks without too many partial results."""

    def tasks(axis: int) -> int:
        room = loop.size // (16 * _partial_size([loop], axis) or 1)
        return min(8, room, loop.shape[axis] // (GRAIN if axis == len(loop.shape) - 1 else 1))

    return max(range(len(loop.shape)), key=tasks)


def tiled(kernel: Kernel) -> list[Tiling]:
    """The stages that run `kernel`: itself, then perhaps one that combines partial results."""
    nests = [rewrites.merged(loop, int(kernel.tiled)) for loop in kernel.loops]
    work = sum(n.size * (ir.cost(walk(n.roots)) + 2 * len(n.stores)) for n in nests)
    scatters = any(store.index is not None for nest in nests for store in nest.stores)
    plan, axis = Tiling(), None
    if kernel.tiled or (len(nests) == 1 and work >= 2 * _TASK and not scatters):
        axis = 0 if kernel.tiled else _split_axis(nests[0])
        plan.extent, size = nests[0].shape[axis], max(nest.size for nest in nests)
        tasks = min(_MOST_TASKS, work // _TASK, size // (64 * _partial_size(nests, axis) or 1))
        if kernel.tiled:
            grain = 1 << max(0, int(math.log2(_TILE * plan.extent / size)))
            grain = min(grain, 1 << max(0, int(math.log2(plan.extent / 4))))
        else:
            grain = GRAIN if axis == len(nests[0].shape) - 1 else 1
        tasks = max(tasks, 2 if work >= 2 * _TASK else 1)
        plan.share = -(-plan.extent // (tasks * grain)) * grain
        plan.tile = grain if kernel.tiled else plan.share

    partials: dict[Buffer, tuple[Buffer, str]] = {}
    for nest in nests:
        _add(plan, nest, axis, partials)
    _keep_on_stack(plan, kernel)
    if not partials:
        return [plan]
    last = Tiling()
    for buffer, (partial, combine) in partials.items():
        for loop in _combining(buffer, partial, combine, plan.tasks):
            _add(last, loop, None, {})
    return [plan, last]


def _add(
    plan: Tiling, loop: Loop, split: int | None, partials: dict[Buffer, tuple[Buffer, str]]
) -> None:
    """Append `loop`, after whatever must start its reductions off."""
    stores, axes = [], range(len(loop.shape))
    for store in loop.stores:
        reduced = [axis for axis in axes if _reduces(store, axis)]
        if store.combine is not None and split in reduced:
            if store.buffer not in partials:
                sums_singles = store.combine == "add" and store.buffer.dtype == FLOAT32
                widens = sums_singles and axes[-1] in reduced
                size, dtype = store.buffer.size, FLOAT64 if widens else store.buffer.dtype
                padded = -(-size // 16) * 16  # no two tasks write to one cache line
                partial = Buffer(padded * plan.tasks, dtype)
                partials[store.buffer], plan.partials[partial] = (partial, store.combine), padded
                start = Store(partial, Address(0, (1,)), ir.identity(store.combine, dtype))
                plan.setup.append(Nest(Loop((size,), (start,))))
            store = store._replace(buffer=partials[store.buffer][0])
            plan.accumulated.add(store.buffer)
        elif store.combine is not None and reduced and reduced != [axes[-1]]:
            kept = [axis for axis in axes if axis not in reduced]
            identity = ir.identity(store.combine, store.buffer.dtype)
            start = Store(store.buffer, store.address, identity)
            first = rewrites.permuted(Loop(loop.shape, (start,)), kept)
            plan.nests.append(Nest(first, None if split is None else kept.index(split)))
            plan.accumulated.add(store.buffer)
        stores.append(store)
    plan.nests.append(Nest(Loop(loop.shape, tuple(stores)), split))


def _combining(buffer: Buffer, partial: Buffer, combine: str, tasks: int) -> list[Loop]:
    stride = partial.size // tasks
    if buffer.size >= 8 and buffer.dtype == partial.dtype:
        value = ir.load(partial, Address(0, (stride, 1)))
        return [Loop((tasks, buffer.size), (Store(buffer, Address(0, (0, 1)), value, combine),))]
    value = ir.load(partial, Address(0, (1, stride)))  # the emitter narrows the total as it stores
    return [Loop((buffer.size, tasks), (Store(buffer, Address(0, (1, 0)), value, combine),))]


def _keep_on_stack(plan: Tiling, kernel: Kernel) -> None:
    room = _STACK_BYTES
    for store in (store for loop in kernel.loops for store in loop.stores):
        buffer = store.buffer
        if buffer in kernel.private and buffer not in plan.local:
            stride = store.address.strides[0] if kernel.tiled else 0
            size = stride * plan.tile if kernel.tiled else buffer.size
            if 0 < size * buffer.dtype.itemsize <= room and (kernel.tiled or plan.tasks == 1):
                plan.local[buffer] = size, stride
                room -= size * buffer.dtype.itemsize
