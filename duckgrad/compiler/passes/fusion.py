"""Scheduling statements into as few kernels, and as few passes over memory, as can be."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from duckgrad.compiler.passes.inlining import TINY
from duckgrad.compiler.passes.loop_order import arranged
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
#: A large kernel is cut at this many stores, for the same reason: the steps of an unrolled loop
#: may not depend on each other, and would all fit in one.
_MOST_STORES = 24
#: Fewer rows than this cannot keep several threads busy.
_FEWEST_ROWS = 8


class Scheduled(NamedTuple):
    """One step of a schedule: a kernel or an opaque call."""

    step: Kernel | Opaque
    buffers: Sequence[Buffer]  # all that it touches
    ended_by: str = ""  # why a kernel took no more statements


class _Item:
    """A statement or an opaque call to be scheduled, with its dependencies on the others.

    It is `final` if no later step reads what it writes.
    """

    def __init__(self, step: Statement | Opaque, final: bool) -> None:
        self.opaque = step if isinstance(step, Opaque) else None
        if isinstance(step, Opaque):  # its size puts it after small statements, before large ones
            self.loop, self.loads, self.cost, self.size = Loop((), ()), [], 0, TINY + 0.5
            self.reads = [*(location.buffer for location in step.args), *step.follows]
            self.writes = [location.buffer for location in step.results.values()]
        else:
            self.loop = arranged(step.loop, final)
            exprs = walk(self.loop.roots)
            self.loads = [expr for expr in exprs if expr.op == "load"]
            self.cost, self.size = ir.cost(exprs) + len(self.loop.stores), self.loop.size
            self.reads = [load.data[0] for load in self.loads]
            self.writes = [self.loop.stores[0].buffer]
        self.scatters = any(store.index is not None for store in self.loop.stores)
        self.after: set[_Item] = set()  # those that wait for this one
        self.waits = 0  # how many unfinished items it waits for
        self.position = 0  # in the order in which they were lowered
        self.done = False


def _dependency_graph(lowered: Lowered) -> list[_Item]:
    """Return an item for each step, linked to those that must wait for it.

    Statements whose results nothing uses are dropped.
    """
    outputs = {location.buffer for location in lowered.outputs}
    live, read, items = outputs | lowered.flags.keys(), set[Buffer](), []
    for step in reversed(lowered.steps):
        target = None if isinstance(step, Opaque) else step.loop.stores[0].buffer
        if target is None or target in live:
            items.append(item := _Item(step, target not in read))
            live.update(item.reads)
            read.update(item.reads)
    items.reverse()
    writer: dict[Buffer, _Item] = {}
    readers: dict[Buffer, list[_Item]] = defaultdict(list)
    loop: set[_Item] = set()
    for position, item in enumerate(items):
        item.position = position
        before = {writer[buffer] for buffer in (*item.reads, *item.writes) if buffer in writer}
        if item.opaque is not None and item.opaque.call.subgraphs:
            before |= loop  # an error in one loop may be all that keeps the next from hanging
            loop = {item}
        for buffer in item.reads:
            readers[buffer].append(item)
        for buffer in item.writes:
            before.update(readers.pop(buffer, ()))
            writer[buffer] = item
        before.discard(item)
        item.waits = len(before)
        for earlier in before:
            earlier.after.add(item)
    return items


def _same_row(store: Store, written: Shape, address: Address, read: Shape) -> bool:
    """Whether a load reads, at each index of the first axis, only what `store` wrote there."""
    stride = store.address.strides[0]
    if stride <= 0 or address.strides[0] != stride or address.clamps:
        return False
    spans = (ir.span(store.address, (1, *written[1:])), ir.span(address, (1, *read[1:])))
    return all(low >= 0 and high <= stride for low, high in spans)


class _Group:
    """Collects statements into the loops of one kernel.

    A `small` group takes small statements of any shape. Any other takes only those that join one of
    its loops, or that can run row by row after them.
    """

    def __init__(self, small: bool, most_buffers: int) -> None:
        self.small, self.most_buffers = small, most_buffers
        self.shapes: list[Shape] = []  # of each loop
        self.stores: list[list[Store]] = []  # of each loop
        #: For each buffer, the last loop that writes it, and the stores that do so.
        self.written: dict[Buffer, tuple[int, Sequence[Store]]] = {}
        self.read: dict[Buffer, int] = {}  # the last loop that reads each buffer
        self.buffers: dict[Buffer, None] = {}
        self.cost = 0
        self.closed = False  # the last statement was a scatter, which ends a large kernel

    def _forwarded(self, item: _Item, load: Expr) -> Expr | None:
        """Return the expression that was stored where `load` reads, to use in its place.

        That needs a plain store at the same address, in a loop of the same shape. Otherwise return
        None.
        """
        buffer, address = load.data
        loop, stores = self.written[buffer]
        if self.shapes[loop] == item.loop.shape and not load.args:
            for store in stores:
                if store.address == address and store.combine is None and store.index is None:
                    return store.value
        return None

    def take(self, item: _Item) -> str | None:
        """Add a statement and return None, or return the reason why it cannot be added."""
        shape, target = item.loop.shape, item.writes[0]
        if self.shapes:
            if self.cost + item.cost > (_SMALL_KERNEL if self.small else _LARGE_KERNEL):
                return "the size limit of a kernel"
            if not self.small and sum(map(len, self.stores)) >= _MOST_STORES:
                return "the size limit of a kernel"
            if len({*self.buffers, *item.reads, target}) > self.most_buffers:
                return "the device's limit on buffers"
            if not self.small and (self.closed or item.scatters):
                return "a scatter"
        inside = [load for load in item.loads if load.data[0] in self.written]
        forwards = {load: self._forwarded(item, load) for load in inside}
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
        loop = len(self.shapes) if item.scatters else next(found, len(self.shapes))
        near = {
            load: value
            for load, value in forwards.items()
            if value is not None and self.written[load.data[0]][0] == loop
        }
        if self.shapes and not self.small:
            far = [load for load in inside if load not in near]
            if (far or loop == len(self.shapes)) and (why := self._not_tiled(item, far)):
                return why

        stores = item.loop.stores
        if near:
            values = rewrite(item.loop.roots, lambda expr: expr, near)
            stores = tuple(store._replace(value=value) for store, value in zip(stores, values))
        if loop == len(self.shapes):
            self.shapes.append(shape)
            self.stores.append([])
        self.stores[loop] += stores
        for buffer in item.reads:
            self.read[buffer] = max(loop, self.read.get(buffer, 0))
        self.written[target] = loop, stores
        self.buffers.update(dict.fromkeys((*item.reads, target)))
        self.cost += item.cost
        self.closed = item.scatters
        return None

    def _not_tiled(self, item: _Item, loads: Iterable[Expr]) -> str | None:
        """Return why `item` cannot run row by row with the loops so far, or None if it can.

        `loads` are its reads from memory of what those loops write.
        """
        shape = item.loop.shape
        rows = shape[:1] == self.shapes[0][:1] and shape[0] >= _FEWEST_ROWS
        for load in loads:
            loop, stores = self.written[load.data[0]]
            same = (_same_row(store, self.shapes[loop], load.data[1], shape) for store in stores)
            if not rows or load.args or not all(same):
                return "a reduction" if stores[0].combine else "a read of other elements"
        return None if rows else "a change of shape"


def unfused(lowered: Lowered) -> list[Scheduled]:
    """Return a schedule in which each statement is a kernel of its own."""
    steps = []
    for item in _dependency_graph(lowered):
        buffers = list(dict.fromkeys((*item.writes, *item.reads)))
        steps.append(Scheduled(item.opaque or Kernel([item.loop]), buffers, "a change of length"))
    return steps


def schedule(lowered: Lowered, most_buffers: int) -> list[Scheduled]:
    """Fuse the statements into kernels, and return those and the opaque calls in running order.

    Whatever is small goes first, since it may free a large statement to join another. A large
    kernel then takes every statement that can run in its loops, or on the rows that they finish.
    """
    heap: list[tuple[float, int, _Item]] = []
    by_shape: dict[Shape, list[_Item]] = defaultdict(list)

    def release(items: Iterable[_Item]) -> list[_Item]:
        """Queue those of `items` that wait for nothing, and return them."""
        ready = sorted((item for item in items if not item.waits), key=lambda item: item.position)
        for item in ready:
            heapq.heappush(heap, (max(item.size, TINY), item.position, item))
            if item.size > TINY and item.opaque is None:
                by_shape[item.loop.shape].append(item)
        return ready

    def finish(item: _Item) -> list[_Item]:
        """Mark `item` as scheduled, and return the items that this frees."""
        item.done = True
        for later in item.after:
            later.waits -= 1
        return release(item.after)

    def upcoming() -> _Item | None:
        """Return the smallest item that is ready, or None if all have been scheduled."""
        while heap and heap[0][2].done:
            heapq.heappop(heap)
        return heap[0][2] if heap else None

    release(_dependency_graph(lowered))
    order: list[tuple[_Group | _Item, str]] = []
    while (item := upcoming()) is not None:
        if item.opaque is not None:
            order.append((item, ""))
            finish(item)
            continue
        group, why = _Group(item.size <= TINY, most_buffers), None
        if group.small:
            while item is not None and item.size <= TINY and not (why := group.take(item)):
                finish(item)
                item = upcoming()
        else:
            candidates = [item, *by_shape.pop(item.loop.shape, ())]
            for candidate in candidates:
                if not candidate.done and candidate.opaque is None:
                    if refusal := group.take(candidate):
                        why = why or refusal
                    else:
                        candidates += finish(candidate)
            pending = (c for c in candidates if not c.done and c.opaque is None)
            by_shape[item.loop.shape] = [c for c in pending if c.loop.shape == item.loop.shape]
        if why is None and (item := upcoming()) is not None:
            why = (
                "a change of shape"
                if item.opaque is None
                else f"the call of {item.opaque.call.primitive}"
            )
        order.append((group, why or "the end of the program"))
    return _finished(order, lowered)


def _finished(order: Sequence[tuple[_Group | _Item, str]], lowered: Lowered) -> list[Scheduled]:
    """Turn each group into a kernel, and return the schedule.

    Stores whose values were all forwarded are dropped, and a buffer that only one kernel uses is
    marked as private to it.
    """
    needed = {location.buffer for location in lowered.outputs} | lowered.flags.keys()
    writers = Counter(lowered.overwritten)
    for item, _ in order:
        for buffer in item.writes if isinstance(item, _Item) else item.written:
            writers[buffer] += 1
    steps = []
    for item, why in reversed(order):
        if isinstance(item, _Item):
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
