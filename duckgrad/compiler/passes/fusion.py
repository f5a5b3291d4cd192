"""Scheduling statements into as few kernels, and as few passes over memory, as can be."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from duckgrad.compiler.passes.inlining import TINY
from duckgrad.compiler.passes.loop_order import nested
from duckgrad.compiler.statements import Lowered, Opaque, Statement
from duckgrad.dtypes import Shape
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, rewrite
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Store
from duckgrad.traversal import walk

#: Kernels of small loops are cut at this cost. An unrolled Python loop then gives the same few
#: kernels again and again, and each is compiled once.
_SMALL_KERNEL = 500
_LARGE_KERNEL = 4000
#: Fewer rows than this cannot keep several threads busy.
_FEWEST_ROWS = 8


class Scheduled(NamedTuple):
    step: Kernel | Opaque
    buffers: Sequence[Buffer]  # all that it touches
    ended_by: str = ""  # why a kernel took no more statements


class _Task:
    """A statement or an opaque call, with its place among the others."""

    def __init__(self, step: Statement | Opaque, final: bool) -> None:
        self.opaque = step if isinstance(step, Opaque) else None
        if isinstance(step, Opaque):
            self.loop, self.loads, self.cost, self.size = Loop((), ()), [], 0, TINY + 0.5
            self.reads = [location.buffer for location in step.args]
            self.writes = [location.buffer for location in step.results.values()]
        else:
            self.loop = nested(step.loop, final)
            exprs = walk(self.loop.roots)
            self.loads = [expr for expr in exprs if expr.op == "load"]
            self.cost, self.size = ir.cost(exprs) + len(self.loop.stores), self.loop.size
            self.reads = [load.data[0] for load in self.loads]
            self.writes = [self.loop.stores[0].buffer]
        self.scatters = any(store.index is not None for store in self.loop.stores)
        self.after: set[_Task] = set()  # those that wait for this one
        self.waits = 0
        self.position = 0
        self.done = False


def _tasks(lowered: Lowered) -> list[_Task]:
    """The steps that matter, linked by what they read and write."""
    outputs = {location.buffer for location in lowered.outputs}
    live, read, tasks = outputs | lowered.flags.keys(), set[Buffer](), []
    for step in reversed(lowered.steps):
        target = None if isinstance(step, Opaque) else step.loop.stores[0].buffer
        if target is None or target in live:
            tasks.append(task := _Task(step, target not in read))
            live.update(task.reads)
            read.update(task.reads)
    tasks.reverse()
    writer: dict[Buffer, _Task] = {}
    readers: dict[Buffer, list[_Task]] = defaultdict(list)
    for position, task in enumerate(tasks):
        task.position = position
        before = {writer[buffer] for buffer in (*task.reads, *task.writes) if buffer in writer}
        for buffer in task.reads:
            readers[buffer].append(task)
        for buffer in task.writes:
            before.update(readers.pop(buffer, ()))
            writer[buffer] = task
        before.discard(task)
        task.waits = len(before)
        for earlier in before:
            earlier.after.add(task)
    return tasks


def _same_row(store: Store, written: Shape, address: Address, read: Shape) -> bool:
    """Whether a load reads, at each index of the first axis, only what `store` wrote there."""
    stride = store.address.strides[0]
    if stride <= 0 or address.strides[0] != stride or address.clamps:
        return False
    spans = (ir.span(store.address, (1, *written[1:])), ir.span(address, (1, *read[1:])))
    return all(low >= 0 and high <= stride for low, high in spans)


class _Group:
    """A kernel that is taking statements."""

    def __init__(self, small: bool, most_buffers: int) -> None:
        self.small, self.most_buffers = small, most_buffers
        self.shapes: list[Shape] = []
        self.stores: list[list[Store]] = []
        self.written: dict[Buffer, tuple[int, Sequence[Store]]] = {}  # last, and in which loop
        self.read: dict[Buffer, int] = {}
        self.buffers: dict[Buffer, None] = {}
        self.cost = 0
        self.closed = False

    def _forwarded(self, task: _Task, load: Expr) -> Expr | None:
        """The value that `load` would read, if a loop of the same shape has it at hand."""
        buffer, address = load.data
        loop, stores = self.written[buffer]
        if self.shapes[loop] == task.loop.shape and not load.args:
            for store in stores:
                if store.address == address and store.combine is None and store.index is None:
                    return store.value
        return None

    def take(self, task: _Task) -> str | None:
        """Add a statement, or say why not."""
        shape, target = task.loop.shape, task.writes[0]
        if self.shapes:
            if self.cost + task.cost > (_SMALL_KERNEL if self.small else _LARGE_KERNEL):
                return "the size limit of a kernel"
            if len({*self.buffers, *task.reads, target}) > self.most_buffers:
                return "the device's limit on buffers"
            if not self.small and (self.closed or task.scatters):
                return "a scatter"
        inside = [load for load in task.loads if load.data[0] in self.written]
        forwards = {load: self._forwarded(task, load) for load in inside}
        first = max(
            (self.written[load.data[0]][0] + (value is None) for load, value in forwards.items()),
            default=0,
        )
        if target in self.written or target in self.read:  # a write in place
            if not self.small:
                return "a write in place"
            last = max(self.written.get(target, (0,))[0], self.read.get(target, 0))
            first = max(first, last + 1)
        found = (k for k in range(first, len(self.shapes)) if self.shapes[k] == shape)
        loop = len(self.shapes) if task.scatters else next(found, len(self.shapes))
        near = {
            load: value
            for load, value in forwards.items()
            if value is not None and self.written[load.data[0]][0] == loop
        }
        if self.shapes and not self.small:
            far = [load for load in inside if load not in near]
            if (far or loop == len(self.shapes)) and (why := self._not_tiled(task, far)):
                return why

        stores = task.loop.stores
        if near:
            values = rewrite(task.loop.roots, lambda expr: expr, near)
            stores = tuple(store._replace(value=value) for store, value in zip(stores, values))
        if loop == len(self.shapes):
            self.shapes.append(shape)
            self.stores.append([])
        self.stores[loop] += stores
        for buffer in task.reads:
            self.read[buffer] = max(loop, self.read.get(buffer, 0))
        self.written[target] = loop, stores
        self.buffers.update(dict.fromkeys((*task.reads, target)))
        self.cost += task.cost
        self.closed = task.scatters
        return None

    def _not_tiled(self, task: _Task, loads: Iterable[Expr]) -> str | None:
        shape = task.loop.shape
        rows = shape[:1] == self.shapes[0][:1] and shape[0] >= _FEWEST_ROWS
        for load in loads:
            loop, stores = self.written[load.data[0]]
            same = (_same_row(store, self.shapes[loop], load.data[1], shape) for store in stores)
            if not rows or load.args or not all(same):
                return "a reduction" if stores[0].combine else "a read of other elements"
        return None if rows else "a change of shape"


def schedule(lowered: Lowered, most_buffers: int) -> list[Scheduled]:
    """The kernels and opaque calls of a lowered graph, in an order to run them.

    Whatever is small goes first, since it may free a large statement to join another. A large
    kernel then takes every statement that can run in its loops, or on the rows that they finish.
    """
    heap: list[tuple[float, int, _Task]] = []
    by_shape: dict[Shape, list[_Task]] = defaultdict(list)

    def release(tasks: Iterable[_Task]) -> list[_Task]:
        ready = sorted((task for task in tasks if not task.waits), key=lambda task: task.position)
        for task in ready:
            heapq.heappush(heap, (max(task.size, TINY), task.position, task))
            if task.size > TINY and task.opaque is None:
                by_shape[task.loop.shape].append(task)
        return ready

    def finish(task: _Task) -> list[_Task]:
        task.done = True
        for later in task.after:
            later.waits -= 1
        return release(task.after)

    def upcoming() -> _Task | None:
        while heap and heap[0][2].done:
            heapq.heappop(heap)
        return heap[0][2] if heap else None

    release(_tasks(lowered))
    order: list[tuple[_Group | _Task, str]] = []
    while (task := upcoming()) is not None:
        if task.opaque is not None:
            order.append((task, ""))
            finish(task)
            continue
        group, why = _Group(task.size <= TINY, most_buffers), None
        if group.small:
            while task is not None and task.size <= TINY and not (why := group.take(task)):
                finish(task)
                task = upcoming()
        else:
            candidates = [task, *by_shape.pop(task.loop.shape, ())]
            for candidate in candidates:
                if not candidate.done and candidate.opaque is None:
                    if refusal := group.take(candidate):
                        why = why or refusal
                    else:
                        candidates += finish(candidate)
            pending = (t for t in candidates if not t.done and t.opaque is None)
            by_shape[task.loop.shape] = [t for t in pending if t.loop.shape == task.loop.shape]
        if why is None and (task := upcoming()) is not None:
            why = (
                "a change of shape"
                if task.opaque is None
                else f"the call of {task.opaque.call.primitive}"
            )
        order.append((group, why or "the end of the program"))
    return _finished(order, lowered)


def _finished(order: Sequence[tuple[_Group | _Task, str]], lowered: Lowered) -> list[Scheduled]:
    """Drop the stores whose values were all forwarded, and mark buffers that one kernel keeps."""
    needed = {location.buffer for location in lowered.outputs} | lowered.flags.keys()
    writers: Counter[Buffer] = Counter()
    for item, _ in order:
        for buffer in item.writes if isinstance(item, _Task) else item.written:
            writers[buffer] += 1
    steps = []
    for item, why in reversed(order):
        if isinstance(item, _Task):
            assert item.opaque is not None
            needed.update(item.reads)
            steps.append(Scheduled(item.opaque, [*item.reads, *item.writes]))
            continue
        private = {
            buffer for buffer in item.written if buffer not in needed and writers[buffer] == 1
        }
        loops: list[Loop] = []
        touched: dict[Buffer, None] = {}
        for shape, stores in zip(reversed(item.shapes), reversed(item.stores)):
            if kept := tuple(store for store in stores if store.buffer in needed):
                loops.append(loop := Loop(shape, kept))
                touched.update(dict.fromkeys(store.buffer for store in kept))
                touched.update(dict.fromkeys(load.data[0] for load in loop.loads))
                needed.update(touched)
        if loops:
            tiled = not item.small and len(loops) > 1
            kernel = Kernel(loops[::-1], tiled, frozenset(private & touched.keys()))
            steps.append(Scheduled(kernel, list(touched), why))
    return steps[::-1]
