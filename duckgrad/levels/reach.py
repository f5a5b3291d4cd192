"""Putting tripwires on the kinks that a backward pass reaches; see `duckgrad.levels.kinks`.

A cotangent of zero does not show that an element is unused, so a pass over a copy of the tape
follows masks in the place of cotangents.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from duckgrad.core import masks, nodes, regions, views
from duckgrad.core.elementwise import Elementwise, cast, fitted
from duckgrad.core.modes import changed
from duckgrad.core.nodes import Node
from duckgrad.core.primitive import Primitive, Selection
from duckgrad.core.tensor import expose
from duckgrad.core.values import Array, Value, detached
from duckgrad.levels import kinks, tape

Seeds: TypeAlias = Sequence[tuple[Node, Array]]


def _spread(node: Node, g: Array) -> list[Array]:
    """Return, for each parent, an array that is zero where `g` does not depend on it."""
    assert node.primitive is not None
    parents = node.parents or ()
    if isinstance(node.primitive, Elementwise) or node.primitive is cast:
        found = [g] * len(parents)
    elif node.primitive.name == "matmul":
        found = [np.sum(g, axis, keepdims=True) for axis in (-1, -2)]
    else:
        given = g if node.primitive.multiple else [g]
        found = [masks.either(np.any(each != 0) for each in given if each is not None)] * len(
            parents
        )
    return [
        parent and np.broadcast_to(part, np.broadcast_shapes(part.shape, parent.shape))
        for part, parent in zip(found, parents)
    ]


def _vjp(g: Array, wanted: Selection, out: None, *, rule: Callable[[Array], list[Array]]) -> Array:
    return rule(g)


_by_rule = Primitive("reach", lambda: None, vjp=_vjp)


def _follow(
    order: Sequence[Node], seeds: Seeds, rule: Callable[[Node, Array], list[Array]]
) -> None:
    """Run a backward pass, with `rule` for every call that does more than move elements."""
    copies: dict[Node, Node] = {}
    for node in order:
        copy = copies[node] = node.with_parents([p and copies[p] for p in node.parents or ()])
        if node.primitive is not None and node.primitive.name not in masks.MOVES:
            copy.primitive, copy.saved, copy.out = _by_rule, (), None
            copy.params = {"rule": lambda g, node=node: rule(node, g)}
    with changed(observer=None):
        tape.backward([(copies[node], mask) for node, mask in seeds], free=True)


def _wire(g: Array, wanted: Selection, out: None, x: Array, at: Array) -> Array:
    return (kinks.tripwire(g, x, at),)


_wired = Primitive("kink", lambda x: x, vjp=_wire)


def wired(found: Mapping[Node, tuple[Array, Sequence[Value]]], seeds: Seeds) -> Seeds:
    """Return `seeds`, on a copy of their tape that has a tripwire under each kink that they reach.

    `found` has the mask of the kinks of some nodes, and their operands.
    """
    order = nodes.oldest_first(node for node, _ in seeds)
    if found.keys().isdisjoint(order):
        return seeds
    wires: dict[tuple[Node, int], tuple[Value, Array]] = {}
    roots: list[tuple[Node, Array]] = []

    def at_kinks(node: Node, g: Array) -> list[Array]:
        if node in found and node.primitive is not None:
            at, operands = found[node]
            for k, parent in enumerate(node.parents or ()):
                if parent is not None:
                    wires[node, k] = operands[k], (used := fitted(np.where(at, g, 0), parent))
                    roots.extend([(parent, used)] if node.primitive.name in kinks.ROOTS else [])
        return _spread(node, g)

    def at_squares(node: Node, g: Array) -> list[Array]:
        parts, parents = _spread(node, g), node.parents or ()
        if node.primitive is None or not kinks.is_square(node.primitive, parents):
            return parts
        for k, (parent, part, x) in enumerate(zip(parents, parts, node.saved)):
            if parent is not None and x is not None and not isinstance(x, tuple):
                wires[node, k] = x, np.where(expose(detached(x)) == 0, fitted(part, parent), 0)
        return [None] * len(parents)

    _follow(order, [(node, regions.filled(node, 1, g)) for node, g in seeds], at_kinks)
    _follow(order if roots else (), roots, at_squares)
    copies: dict[Node, Node] = {}
    for node in order:
        parents = [parent and copies[parent] for parent in node.parents or ()]
        for k, parent in enumerate(parents):
            if parent is not None and (wire := wires.get((node, k))) is not None:
                saved = wire[0], views.value_of(wire[1])
                parents[k] = Node(_wired, [parent], saved, None, {}, parent.shape, parent.dtype)
        copies[node] = node.with_parents(parents) if parents else node
    return [(copies[node], g) for node, g in seeds]
