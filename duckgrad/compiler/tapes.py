"""Eager work on large arrays as programs: when `backward` starts, the whole tape is known."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duckgrad.compiler.program import Program, compiled
from duckgrad.core import acceleration, regions, tape, views
from duckgrad.core.graph import GuardError
from duckgrad.core.levels import Array, Value, bind
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive
from duckgrad.core.tape import Node
from duckgrad.core.tracing import Trace, UntraceableError
from duckgrad.dtypes import Spec
from duckgrad.geometry import Geometry, layout, spanned

#: A longer tape takes longer to compile than a few passes save.
_MOST_NODES = 600
_MOST_PROGRAMS = 128
#: If this many programs in a row were compiled and not used again, the shapes keep changing.
_PATIENCE = 8
_ARRAYS = (np.ndarray, np.generic)
_PLAIN = (bool, int, float, str, tuple, np.dtype, type(None))


class _Slot(NamedTuple):
    """A saved array: which input of the program holds it, and where."""

    number: int
    view: Geometry | None


class _Inputs:
    def __init__(self) -> None:
        self.arrays: list[Any] = []
        self._slots: dict[int, _Slot] = {}
        self.on_host = True

    def describe(self, saved: Any) -> Any:
        """`saved`, with a slot in place of each array."""
        if saved is None or type(saved) is Spec:
            return saved
        if type(saved) in (tuple, list):
            return tuple(map(self.describe, saved))
        if not isinstance(saved, _ARRAYS):
            self.on_host &= type(saved) is int
            return saved
        if (slot := self._slots.get(id(saved))) is None:
            view = None if saved.flags.c_contiguous else layout(saved)  # type: ignore[arg-type]
            slot = self._slots[id(saved)] = _Slot(len(self.arrays), view)
            if view is not None:
                saved = spanned(saved, view)  # type: ignore[arg-type]
            self.arrays.append(saved)
        return slot

    @property
    def key(self) -> Hashable:
        return tuple((array.shape, array.dtype.char) for array in self.arrays)


def _restored(described: Any, inputs: Sequence[Value]) -> Any:
    if type(described) is tuple:
        return tuple(_restored(each, inputs) for each in described)
    if type(described) is not _Slot:
        return described
    value, view = inputs[described.number], described.view
    return value if view is None else bind(regions.view, (value,), {"region": view})


class _Cache:
    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()
        self._misses: OrderedDict[Hashable, int] = OrderedDict()

    def get(self, kind: Hashable, key: Hashable, make: Callable[[], Any]) -> Any:
        """The entry for `key`, or None once programs of this `kind` have stopped being reused."""
        entry, misses = self._entries.pop(key, None), self._misses.pop(kind, 0)
        self._misses[kind] = 0 if entry is not None else misses + 1
        if entry is not None or (misses < _PATIENCE and (entry := make()) is not None):
            self._entries[key] = entry
        for table in (self._entries, self._misses):
            if len(table) > _MOST_PROGRAMS:
                table.popitem(last=False)
        return entry


_cache = _Cache()


def _worth_compiling(seeds: Sequence[tuple[Node, Array]]) -> list[Node] | None:
    """The nodes of a tape that is worth compiling, oldest first."""
    nodes, stack = {node for node, _ in seeds}, [node for node, _ in seeds]
    while stack:
        if (parents := stack.pop().parents) is None or len(nodes) > _MOST_NODES:
            return None
        for parent in parents:
            if parent is not None and parent not in nodes:
                nodes.add(parent)
                stack.append(parent)
    # A write has the shape of the whole array, but costs only its region.
    elements = sum(math.prod(node.shape) for node in nodes if "inplace" not in node.params)
    if elements < max(8 * acceleration.LARGE, len(nodes) * acceleration.LARGE // 8):
        return None
    return sorted(nodes, key=lambda node: -node.serial)


def backward(seeds: Sequence[tuple[Node, Array]], free: bool) -> dict[Node, Array] | None:
    """What `tape.backward` gives, or None if this tape is better run node by node."""
    if (nodes := _worth_compiling(seeds)) is None:
        return None
    number: dict[Node | None, int | None] = {None: None}
    inputs, records = _Inputs(), []
    for k, node in enumerate(nodes):
        if not all(isinstance(value, _PLAIN) for value in node.params.values()):
            return None  # a rule that the user wrote must run every time
        number[node] = k
        parents = tuple(number[parent] for parent in node.parents or ())
        held = inputs.describe((node.saved, node.out) if parents else (None, None))
        params = tuple(node.params.items())
        records.append((node.primitive, parents, *held, params, node.shape, node.dtype))
    starts = tuple((number[node], inputs.describe(seed)) for node, seed in seeds)
    if not inputs.on_host:
        return None
    kind = tuple(record[:2] for record in records)
    key = (tuple(records), starts, inputs.key, current().ieee)
    if (entry := _cache.get(kind, key, lambda: _staged(records, starts, inputs.arrays))) is None:
        return None
    try:
        found = entry[0](inputs.arrays)
    except GuardError:
        return None
    if free:
        for node in nodes:
            node.free()
    return {nodes[k]: g for k, g in zip(entry[1], found)}


def _staged(
    records: Sequence[Any], starts: Any, arrays: Sequence[Any]
) -> tuple[Program, list[int]] | None:
    try:
        with Trace("backward") as trace:
            inputs = [trace.input(array) for array in arrays]
            nodes: list[Node] = []
            for primitive, parents, saved, out, params, shape, dtype in records:
                linked = [None if k is None else nodes[k] for k in parents]
                held = _restored((saved, out), inputs)
                nodes.append(Node(primitive, linked, held[0], held[1], dict(params), shape, dtype))
            seeds = [(nodes[k], views.expose(_restored(seed, inputs))) for k, seed in starts]
            found = tape.backward(seeds, True)
            reached = [k for k, node in enumerate(nodes) if node in found]
            graph = trace.finish([views.value_of(found[nodes[k]]) for k in reached])
    except UntraceableError:
        return None
    return None if trace.shadows else (compiled(graph), reached)


def evaluate(primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Any:
    """One primitive as native code, or None."""
    inputs = _Inputs()
    described = inputs.describe(list(args))

    def make() -> Program | None:
        with Trace(primitive.name) as trace:
            tracers = _restored(described, [trace.input(array) for array in inputs.arrays])
            program = compiled(trace.finish([bind(primitive, tracers, params)]))
        return program if program.fresh[0] else None  # or else it would only call NumPy again

    program = _cache.get(primitive, (primitive, described, inputs.key, *params.items()), make)
    return None if program is None else program(inputs.arrays)[0]


acceleration.COMPILER.backward, acceleration.COMPILER.evaluate = backward, evaluate
