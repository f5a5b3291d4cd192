"""Compiling eager work on large arrays: one primitive, or a whole backward pass.

When `backward` starts the whole tape is known, so it can run as one program.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from duckgrad.backends.cpu.descriptions import Described, Inputs
from duckgrad.caches import BoundedCache
from duckgrad.core import devices, tensor, views
from duckgrad.core.devices import Program, compiled
from duckgrad.core.graph import GuardError
from duckgrad.core.modes import current
from duckgrad.core.nodes import Node
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Array, HostArray, Params, Value, bind
from duckgrad.dtypes import DType, Shape
from duckgrad.levels import tape
from duckgrad.levels.tracing import Trace, UntraceableError

#: A longer tape takes longer to compile than a few passes save.
_MOST_NODES = 600
_MOST_PROGRAMS = 128
#: If this many programs in a row were compiled and not used again, the shapes keep changing.
_PATIENCE = 8
_PLAIN = (bool, int, float, str, tuple, np.dtype, type(None))


class _Record(NamedTuple):
    """A node, with numbers in the place of its parents and slots in the place of its arrays."""

    primitive: Primitive | None
    parents: tuple[int | None, ...]
    held: Described  # what it saved, and its result
    params: tuple[tuple[str, Hashable], ...]
    shape: Shape
    dtype: DType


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
    inputs, records = Inputs(), []
    for k, node in enumerate(nodes):
        if not all(isinstance(value, _PLAIN) for value in node.params.values()):
            return None  # a rule that the user wrote must run every time
        number[node] = k
        parents = tuple(None if parent is None else number[parent] for parent in node.parents or ())
        saved, out = node.held
        held = inputs.operands(node.primitive, saved), inputs.describe(out)
        params = tuple(node.params.items())
        records.append(_Record(node.primitive, parents, held, params, node.shape, node.dtype))
    starts = tuple((number[node], inputs.describe(seed)) for node, seed in seeds)
    if not inputs.on_host:
        return None
    kind = hash(tuple([record[:2] for record in records]))
    key = (tuple(records), starts, inputs.key, current().ieee)
    if (entry := _cached(kind, key, lambda: _compile_backward(records, starts, inputs))) is None:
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
    starts: Sequence[tuple[int, Described]],
    inputs: Inputs,
) -> _Compiled | None:
    """Trace the backward pass over a copy of a tape, and compile it."""
    try:
        with Trace("backward") as trace:
            restored = inputs.traced(trace).restored
            nodes: list[Node] = []
            for primitive, parents, held, params, shape, dtype in records:
                linked = [None if k is None else nodes[k] for k in parents]
                saved, out = restored(held)
                nodes.append(Node(primitive, linked, saved, out, dict(params), shape, dtype))
            seeds = [(nodes[k], tensor.expose(restored(seed))) for k, seed in starts]
            found = tape.backward(seeds, True)
            reached = [k for k, node in enumerate(nodes) if node in found]
            graph = trace.finish([views.value_of(found[nodes[k]]) for k in reached])
    except UntraceableError:
        return None
    return None if trace.shadows else _Compiled(compiled(graph), reached)


def evaluate(primitive: Primitive, args: Sequence[HostArray], params: Params) -> Value | None:
    """Compute one primitive as native code, or return None if NumPy should."""
    inputs = Inputs()
    described = inputs.describe(list(args))

    def make() -> _Compiled | None:
        with Trace(primitive.name) as trace:
            tracers = inputs.traced(trace).restored(described)
            program = compiled(trace.finish([bind(primitive, tracers, params)]))
        return _Compiled(program) if program.fresh[0] else None  # or else it only calls NumPy

    found = _cached(primitive, (primitive, described, inputs.key, *params.items()), make)
    return None if found is None else found.program(inputs.arrays)[0]
