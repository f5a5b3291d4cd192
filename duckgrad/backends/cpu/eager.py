"""Compiling eager work on large arrays: one primitive, or a whole backward pass.

When `backward` starts the whole tape is known, so it can run as one program.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from duckgrad.caches import BoundedCache
from duckgrad.core import devices, regions, tensor, views
from duckgrad.core.devices import Program, compiled
from duckgrad.core.graph import GuardError
from duckgrad.core.modes import current
from duckgrad.core.nodes import Node
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Array, HostArray, Params, Value, bind
from duckgrad.dtypes import DType, Shape, Spec
from duckgrad.geometry import Geometry, layout, spanned
from duckgrad.levels import tape
from duckgrad.levels.tracing import Trace, UntraceableError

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


#: What a node saved, with a `_Slot` in the place of each array, so that it can be hashed.
_Described: TypeAlias = "_Slot | Spec | tuple[_Described, ...] | None"


class _Record(NamedTuple):
    """A node, with numbers in the place of its parents and slots in the place of its arrays."""

    primitive: Primitive | None
    parents: tuple[int | None, ...]
    held: _Described  # what it saved, and its result
    params: tuple[tuple[str, Hashable], ...]
    shape: Shape
    dtype: DType


class _Inputs:
    """Collects the distinct arrays that a program will take."""

    def __init__(self) -> None:
        self.arrays: list[HostArray] = []
        self._slots: dict[int, _Slot] = {}
        self.on_host = True  # nothing but host arrays has been seen

    def describe(self, saved: object) -> _Described:
        """Return `saved` with a slot in the place of each array."""
        if saved is None or type(saved) is Spec:
            return saved
        if isinstance(saved, tuple | list):
            return tuple(map(self.describe, saved))
        if not isinstance(saved, _ARRAYS):
            self.on_host = False
            return None
        if (slot := self._slots.get(id(saved))) is None:
            array, view = saved, None
            if isinstance(saved, np.ndarray) and not saved.flags.c_contiguous:
                array = spanned(saved, view := layout(saved))
            slot = self._slots[id(saved)] = _Slot(len(self.arrays), view)
            self.arrays.append(array)
        return slot

    @property
    def key(self) -> Hashable:
        """The shapes and dtypes of the arrays, as part of the key of a cached program."""
        return tuple((array.shape, array.dtype.char) for array in self.arrays)


def _restored(described: _Described, inputs: Sequence[Value]) -> Array:
    """Undo `describe`, taking the arrays from `inputs`."""
    if described is None or isinstance(described, Spec):
        return described
    if not isinstance(described, _Slot):
        return tuple(_restored(each, inputs) for each in described)
    value, view = inputs[described.number], described.view
    return value if view is None else bind(regions.view, (value,), {"region": view})


class _Compiled(NamedTuple):
    """A cached program for eager work."""

    program: Program
    reached: Sequence[int] = ()  # for a backward pass, the node that each output belongs to


_programs: BoundedCache[Hashable, _Compiled] = BoundedCache(_MOST_PROGRAMS)
#: For each kind of work, how many programs in a row were wanted and not found.
_misses: BoundedCache[Hashable, int] = BoundedCache(_MOST_PROGRAMS)


def _cached(
    kind: Hashable, key: Hashable, make: Callable[[], _Compiled | None]
) -> _Compiled | None:
    """Find or make the program for `key`; return None once those of its `kind` are not reused."""
    found, misses = _programs.get(key), _misses.get(kind) or 0
    _misses.put(kind, 0 if found is not None else misses + 1)
    if found is None and misses < _PATIENCE and (found := make()) is not None:
        _programs.put(key, found)
    return found


def _worth_compiling(seeds: Sequence[tuple[Node, Array]]) -> list[Node] | None:
    """Return the nodes that `seeds` reach, oldest first, if compiling their tape would pay.

    Return None if the tape is too long, has too few elements, or has been freed.
    """
    nodes, stack = {node for node, _ in seeds}, [node for node, _ in seeds]
    while stack:
        if (parents := stack.pop().parents) is None or len(nodes) > _MOST_NODES:
            return None
        for parent in parents:
            if parent is not None and parent not in nodes:
                nodes.add(parent)
                stack.append(parent)
    # A write has the shape of the whole array, but costs only its region.
    elements = sum(
        math.prod(node.shape) for node in nodes if not (node.primitive and node.primitive.writes)
    )
    if elements < max(8 * devices.LARGE, len(nodes) * devices.LARGE // 8):
        return None
    return sorted(nodes, key=lambda node: -node.serial)


def backward(seeds: Sequence[tuple[Node, Array]], free: bool) -> dict[Node, Array] | None:
    """Do `tape.backward` as one program, or return None if going node by node is better."""
    if (nodes := _worth_compiling(seeds)) is None:
        return None
    number: dict[Node, int] = {}
    inputs, records = _Inputs(), []
    for k, node in enumerate(nodes):
        if not all(isinstance(value, _PLAIN) for value in node.params.values()):
            return None  # a rule that the user wrote must run every time
        number[node] = k
        parents = tuple(None if parent is None else number[parent] for parent in node.parents or ())
        held, params = inputs.describe((node.saved, node.out)), tuple(node.params.items())
        records.append(_Record(node.primitive, parents, held, params, node.shape, node.dtype))
    starts = tuple((number[node], inputs.describe(seed)) for node, seed in seeds)
    if not inputs.on_host:
        return None
    kind = tuple(record[:2] for record in records)
    key = (tuple(records), starts, inputs.key, current().ieee)
    if (
        entry := _cached(kind, key, lambda: _compile_backward(records, starts, inputs.arrays))
    ) is None:
        return None
    try:
        found = entry.program(inputs.arrays)
    except GuardError:
        return None
    if free:
        for node in nodes:
            node.free()
    return {nodes[k]: g for k, g in zip(entry.reached, found)}


def _compile_backward(
    records: Sequence[_Record],
    starts: Sequence[tuple[int, _Described]],
    arrays: Sequence[HostArray],
) -> _Compiled | None:
    """Trace the backward pass over a copy of a tape, and compile it."""
    try:
        with Trace("backward") as trace:
            inputs = [trace.input(array) for array in arrays]
            nodes: list[Node] = []
            for primitive, parents, held, params, shape, dtype in records:
                linked = [None if k is None else nodes[k] for k in parents]
                saved, out = _restored(held, inputs)
                nodes.append(Node(primitive, linked, saved, out, dict(params), shape, dtype))
            seeds = [(nodes[k], tensor.expose(_restored(seed, inputs))) for k, seed in starts]
            found = tape.backward(seeds, True)
            reached = [k for k, node in enumerate(nodes) if node in found]
            graph = trace.finish([views.value_of(found[nodes[k]]) for k in reached])
    except UntraceableError:
        return None
    return None if trace.shadows else _Compiled(compiled(graph), reached)


def evaluate(primitive: Primitive, args: Sequence[HostArray], params: Params) -> Value | None:
    """Compute one primitive as native code, or return None if NumPy should."""
    inputs = _Inputs()
    described = inputs.describe(list(args))

    def make() -> _Compiled | None:
        with Trace(primitive.name) as trace:
            tracers = _restored(described, [trace.input(array) for array in inputs.arrays])
            program = compiled(trace.finish([bind(primitive, tracers, params)]))
        return _Compiled(program) if program.fresh[0] else None  # or else it only calls NumPy

    found = _cached(primitive, (primitive, described, inputs.key, *params.items()), make)
    return None if found is None else found.program(inputs.arrays)[0]
