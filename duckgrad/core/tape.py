"""Reverse mode: recording primitives as nodes, and the backward pass over them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np

from duckgrad.core import regions, views
from duckgrad.core.acceleration import COMPILER
from duckgrad.core.elementwise import fitted
from duckgrad.core.levels import Array, Box, Level, Params, Value, bind, detached
from duckgrad.core.modes import current
from duckgrad.core.primitive import Patch, Primitive
from duckgrad.dtypes import DType, Shape
from duckgrad.errors import TapeError, user_line

#: ``pull(g, saved, out)`` gives one parent's cotangent from ndarrays. None hands `g` on.
Pull = Callable[[Any, Any, Any], Any] | None
RAW = frozenset({np.ndarray, np.float64, np.float32})
NO_PARAMS: Params = {}
_serials = itertools.count(0, -1)  # falling, so that a heap gives the newest node first


class Node:
    """One recorded call. With no primitive it is an input, or one result of a call with several."""

    __slots__ = (
        "dtype",
        "out",
        "params",
        "parents",
        "primitive",
        "pulls",
        "saved",
        "serial",
        "shape",
    )

    def __init__(
        self,
        primitive: Primitive | None,
        parents: Sequence[Node | None] | None,  # None once the node is freed
        saved: Any,
        out: Value,
        params: Params,
        shape: Shape,
        dtype: DType,
    ) -> None:
        self.primitive = primitive
        self.parents = parents
        self.saved = saved
        self.out = out
        self.params = params
        self.shape = shape
        self.dtype = dtype
        self.serial = next(_serials)
        self.pulls: Sequence[Pull] | None = None  # a quicker `vjp`, for each parent

    def free(self) -> None:
        """Let go of what the backward pass needed. An input stays usable."""
        if self.parents:
            self.parents = self.saved = self.out = None


class Taped(Box):
    __slots__ = ("node",)

    def __init__(self, level: Level, inner: Value, node: Node) -> None:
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
        return Taped(self.level, inner, self.node)


class Tape(Level):
    name = "grad"
    differentiates = True

    def input(self, value: Value) -> Taped:
        return Taped(self, value, Node(None, (), None, None, {}, value.shape, value.dtype))

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Value:
        inner, parents, wanted = [], [], []
        for arg in args:
            mine = type(arg) is Taped and arg.level is self
            inner.append(arg.inner if mine else arg)
            parents.append(arg.node if mine else None)
            wanted.append(mine)
        out = bind(primitive, inner, params)
        if primitive.vjp is None or self.order <= current().floor:
            return out
        if not primitive.multiple and out.dtype.kind not in "fc":
            return out
        saved, result = primitive.save(inner, out, tuple(wanted))
        if not primitive.multiple:
            node = Node(primitive, parents, saved, result, params, out.shape, out.dtype)
            return Taped(self, out, node)
        call = Node(primitive, parents, saved, result, params, (len(out),), np.dtype(object))
        return tuple(
            Taped(self, part, Node(None, (call,), k, None, {}, part.shape, part.dtype))
            if part.dtype.kind in "fc"
            else part
            for k, part in enumerate(out)
        )


def reachable(roots: Iterable[Node | None]) -> set[Any]:
    """The nodes that `roots` depend on, themselves included."""
    stack, seen = list(roots), set()
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            seen.add(node)
            stack += node.parents or ()
    return seen


def backward(seeds: Iterable[tuple[Node, Array]], free: bool) -> dict[Node, Array]:
    """The cotangent of each input that the seeded nodes depend on."""
    seeds, mode = list(seeds), current()
    if COMPILER.engaged and mode.trace is None and mode.observer is None:
        compiled: dict[Node, Array] | None = COMPILER.backward(seeds, free)
        if compiled is not None:
            return compiled
    totals: dict[Node, Array] = {}
    owned: set[Node] = set()  # totals that nothing else refers to, so they may be overwritten
    heap: list[tuple[int, Node]] = []
    quick = not mode.ieee and mode.observer is None

    def add(node: Node, part: Array) -> None:
        total = totals.get(node)
        if total is None:
            heappush(heap, (node.serial, node))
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
            if node.pulls is not None and type(g) in RAW and quick:
                for parent, pull in zip(parents, node.pulls):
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
            elif primitive is None:
                call: Any = parents[0]
                if call not in totals:
                    totals[call] = [None] * call.shape[0]
                    heappush(heap, (call.serial, call))
                totals[call][node.saved] = g
            else:
                params, out = node.params, node.out
                overwrites = "inplace" in params
                if overwrites:
                    params = {**params, "inplace": node in owned}
                if out is not None:
                    out = tuple(map(views.expose, out)) if primitive.multiple else views.expose(out)
                wanted = [parent is not None for parent in parents]
                parts = primitive.vjp(g, wanted, out, *map(views.expose, node.saved), **params)  # type: ignore[misc]
                for parent, part in zip(parents, parts):
                    if parent is not None and part is not None:
                        add(parent, part)
                if overwrites and (node in owned or parts[0] is not g) and parents[0] is not None:
                    owned.add(parents[0])
            owned.discard(node)
            if free:
                node.free()
    return totals
