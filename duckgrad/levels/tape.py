"""Reverse mode: recording primitives as nodes, and the backward pass over them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from heapq import heappop, heappush

import numpy as np

from duckgrad import floating
from duckgrad.core import devices, regions
from duckgrad.core.elementwise import fitted
from duckgrad.core.modes import current
from duckgrad.core.nodes import Node, Pull
from duckgrad.core.primitive import Patch, Primitive, Saved
from duckgrad.core.tensor import wrap
from duckgrad.core.values import (
    Array,
    Box,
    Level,
    Params,
    Result,
    TransformBox,
    Value,
    bind_any,
    detached,
    records,
)
from duckgrad.core.watches import Watch
from duckgrad.errors import TapeError, user_line
from duckgrad.levels import kinks, made_nans

#: The types of the values that the `pulls` of a node take.
RAW = frozenset({np.ndarray, np.float64, np.float32})
NO_PARAMS: Params = {}
#: The `pulls` of a node that reads a region with no repeats, and of one that overwrites it.
READS: Sequence[Pull] = [None]
WRITES: Sequence[Pull] = [None]
#: The cotangent of a queued node, while a rule that `accumulates` has it.
_TAKEN = object()


class Taped(TransformBox):
    """A value with the node that computed it."""

    __slots__ = ("node",)
    level: Tape

    def __init__(self, level: Tape, inner: Value, node: Node) -> None:
        self.level = level
        self.inner = inner
        self.node = node
        self.shape = node.shape
        self.dtype = node.dtype

    @property
    def records(self) -> bool:
        return self.node.parents is not None

    def detached(self) -> Value:
        return detached(self.inner)

    def with_inner(self, inner: Value) -> Taped:
        """Return a box with other elements and the same node."""
        return Taped(self.level, inner, self.node)


class Tape(Level):
    """A level that adds a node for each call on its boxes."""

    name = "grad"
    differentiates = True

    def __init__(self, watch: Watch | None = None, is_inner: bool = False) -> None:
        super().__init__(watch, is_inner)
        #: `floating.invalid_count` when it was last looked at, or -1 once the tape has made NaNs.
        self.calm = self._invalid_count = floating.invalid_count
        self.has_spectra = False  # a primitive on it has a `splitting`
        #: If an outer level records: the nodes that are at a kink, with a mask and their operands.
        self.kinks: dict[Node, tuple[Array, Sequence[Value]]] = {}

    def note_nans(self, node: Node, args: Sequence[Value], out: Value) -> None:
        """Follow the made NaNs through a new node. That is needed unless the tape is `calm`."""
        has_erred = self._invalid_count != floating.invalid_count
        self._invalid_count = floating.invalid_count
        has_made = self.watch is not None and made_nans.follow(node, args, out, has_erred)
        self.calm = -1 if has_made or self.calm < 0 else self._invalid_count

    def input(self, value: Value) -> Taped:
        """Box `value` as something to differentiate by."""
        return Taped(self, value, Node(None, (), (), None, {}, value.shape, value.dtype))

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
        inner: list[Value] = []
        parents: list[Node | None] = []
        wanted = []
        for arg in args:
            if isinstance(arg, Taped) and arg.level is self:
                inner.append(arg.inner)
                parents.append(arg.node)
                wanted.append(True)
            else:
                inner.append(arg)
                parents.append(None)
                wanted.append(False)
        out = bind_any(primitive, inner, params)
        if self.order <= current().floor:
            return out
        if self.watch is not None and primitive.name in made_nans.MASKING:
            for parent, value in zip(parents, inner):
                if parent is not None:
                    made_nans.note_search(self.watch, parent, value)
        if primitive.vjp is None or (not isinstance(out, tuple) and out.dtype.kind not in "fc"):
            if self.watch is not None:
                self.watch.has_compared = True
            return out
        if not isinstance(out, tuple):
            saved, result = primitive.save(inner, out, tuple(wanted))
            node = Node(primitive, parents, saved, result, params, out.shape, out.dtype)
            if self.calm != floating.invalid_count:
                self.note_nans(node, inner, out)
            is_inner = self.is_inner or (self.watch and isinstance(out, Box) and records(out))
            if is_inner and (at := kinks.kinks_of(primitive, inner)) is not False:
                self.kinks[node] = at, inner
            return Taped(self, out, node)
        saved, result = primitive.save(inner, out, tuple(wanted))
        call = Node(primitive, parents, saved, result, params, (len(out),), np.dtype(object))
        self.has_spectra |= primitive.splitting is not None
        moves = None if primitive.moving is None else primitive.moving(wanted, **params)
        return tuple(
            Taped(self, part, Node(None, (call,), (), None, {"index": k}, part.shape, part.dtype))
            if part.dtype.kind in "fc" and (moves is None or moves[k])
            else part
            for k, part in enumerate(out)
        )


def for_rule(saved: Saved) -> Array:
    """Return what a node saved in the form that rules compute with: a box goes in a tensor."""
    return wrap(saved) if isinstance(saved, Box) else saved


def backward(seeds: Iterable[tuple[Node, Array]], free: bool) -> dict[Node, Array]:
    """Run the backward pass from some nodes and their cotangents, and return those of the inputs.

    With `free`, each node lets go of its saved arrays once it has been passed.
    """
    seeds, mode = list(seeds), current()
    cpu = devices.opened.get("cpu")  # it opens when it first sees a large array
    if cpu is not None and mode.trace is None and mode.observer is None:  # noqa: SIM102
        if (compiled := cpu.backward(seeds, free)) is not None:
            return compiled
    totals: dict[Node, Array] = {}
    owned: set[Node] = set()  # totals that nothing else refers to, so they may be overwritten
    heap: list[tuple[int, Node]] = []
    quick = not mode.ieee and mode.observer is None

    def add(node: Node, part: Array) -> None:
        """Add `part`, an array or a `Patch`, to the cotangent of `node`, and queue the node."""
        total = totals.get(node)
        if total is None:
            heappush(heap, (node.serial, node))
        elif total is _TAKEN:
            total = None
        if type(part) is Patch:
            start = regions.zeros(node, part.operands[0]) if total is None else total
            inplace = node in owned
            totals[node] = part.write(
                start, *part.operands, add=True, inplace=inplace, **part.params
            )
            owned.add(node)
            return
        if part.shape != node.shape or part.dtype != node.dtype:
            part = fitted(part, node)
        if total is None:
            totals[node] = part
        elif type(total) is np.ndarray and type(part) is np.ndarray and node in owned:
            total += part
        else:
            totals[node] = total + part
            owned.add(node)

    def taken(parents: Sequence[Node | None], k: int) -> Array:
        """Remove and return the cotangent that a parent has so far, or None."""
        if (parent := parents[k]) is None or (total := totals.get(parent)) is None:
            return None
        totals[parent] = _TAKEN
        owned.discard(parent)
        return None if total is _TAKEN else total

    def pass_region(node: Node, parents: Sequence[Node | None], g: Array) -> bool:
        """Pass back the cotangent of a node that `READS` or `WRITES`; return whether it could."""
        parent, region = parents[0], node.params["region"]
        assert parent is not None
        total = totals.get(parent)
        if node.pulls is WRITES:
            if total is not None or node not in owned or not g.flags.c_contiguous:
                return False
            total, target = g, regions.strided(g, region)
            if parents[1] is not None:
                add(parents[1], target.copy() if region.shape else target[()])
            target[...] = 0
        else:
            if total is None:
                total = np.zeros(parent.shape, parent.dtype)
            elif type(total) is not np.ndarray:
                return False
            elif parent not in owned or not total.flags.c_contiguous:
                total = np.array(total, order="C")
            if region.shape:
                target = regions.strided(total, region)
                target += g
            else:
                (total if total.ndim == 1 else total.reshape(-1))[region.offset] += g
        if parent not in totals:
            heappush(heap, (parent.serial, parent))
        totals[parent] = total
        owned.add(parent)
        return True

    with np.errstate(all="ignore"):  # masked lanes hold anything
        for node, seed in seeds:
            add(node, seed)
        while heap:
            node = heappop(heap)[1]
            primitive, parents = node.primitive, node.parents
            if parents is None:
                raise TapeError(
                    f"backward() reached a graph that an earlier backward() freed ({user_line()}). "
                    "Compute the result again, or pass retain_graph=True to the first call."
                )
            if not parents:
                continue
            g = totals.pop(node)
            pulls = node.pulls if quick and type(g) in RAW else None
            if pulls is READS or pulls is WRITES:
                pulls = () if pass_region(node, parents, g) else None
            if pulls is not None:
                for parent, pull in zip(parents, pulls):
                    if parent is None:
                        continue
                    part = g if pull is None else pull(g, node.saved, node.out)
                    if part.shape != parent.shape or part.dtype is not parent.dtype:
                        add(parent, part)
                    elif parent in totals:
                        totals[parent] = totals[parent] + part
                    else:
                        totals[parent] = part
                        heappush(heap, (parent.serial, parent))
            elif primitive is None:  # one result of a call with several
                (call,) = parents
                assert call is not None
                if call not in totals:
                    totals[call] = [None] * call.shape[0]
                    heappush(heap, (call.serial, call))
                totals[call][node.params["index"]] = g
            else:
                assert primitive.vjp is not None
                params, out = node.params, node.out
                if primitive.writes:
                    params = primitive.in_place(params, node in owned)
                elif primitive.accumulates:
                    params = {**params, "totals": partial(taken, parents)}
                result = tuple(map(for_rule, out)) if isinstance(out, tuple) else for_rule(out)
                wanted = [parent is not None for parent in parents]
                parts = primitive.vjp(g, wanted, result, *map(for_rule, node.saved), **params)
                for parent, part in zip(parents, parts):
                    if parent is not None and part is not None:
                        add(parent, part)
                is_ours = primitive.writes and (node in owned or parts[0] is not g)
                if is_ours and parents[0] is not None:
                    owned.add(parents[0])
            if free:
                node.free()
    return totals
