"""Preparing a backward pass through the vectors of repeated eigenvalues or singular values.

The rule divides a cotangent by the gap between two values. For a function of the matrix, such as
its root, both are zero together, and the quotient is that of their rates of change as the values
are moved apart. So the part of the tape above the values is run once more, with tangents, and the
rule is given the tangents of its cotangents as the parameter `rates`.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from duckgrad.core import masks, nodes, views
from duckgrad.core.elementwise import cast
from duckgrad.core.modes import changed
from duckgrad.core.nodes import Node
from duckgrad.core.primitive import Saved
from duckgrad.core.tensor import Tensor, expose
from duckgrad.core.values import Array, payload
from duckgrad.errors import UnsupportedError
from duckgrad.levels import tape
from duckgrad.levels.tangents import Dual, Forward
from duckgrad.levels.tracing import Tracer

#: With a longer chain of decompositions the passes would take quadratic time, so the rules warn.
_MOST_PASSES = 4


def _may_hold(mask: Array) -> bool:
    """`masks.may_hold`, with a guard on the answer where `jit` can trace again if that changes."""
    bottom = payload(views.read(mask)) if type(mask) is Tensor else None
    if type(bottom) is Tracer and bottom.level.watch and bottom.level.name == "jit":  # noqa: SIM102
        if bottom.level.is_readable():
            return bool(np.any(expose(bottom)))
    return masks.may_hold(mask)


def prepare(seeds: Sequence[tuple[Node, Array]]) -> None:
    """Give their `rates` to the nodes that need them.

    Those that do not depend on one another share a pass, since moving the values of one changes
    nothing that vanishes in another.
    """
    order = nodes.oldest_first(node for node, _ in seeds)
    parts: dict[Node, dict[int, Node]] = {}
    for node in order:
        if node.primitive is None and node.parents and (call := node.parents[0]) is not None:
            parts.setdefault(call, {})[node.params["index"]] = node
    depths: dict[Node | None, int] = {None: 0}
    passes: dict[int, dict[Node, tuple[int, Array]]] = {}
    for node in order:
        depths[node] = max(map(depths.__getitem__, node.parents or ()), default=0)
        if node.primitive and node.primitive.splitting and isinstance(node.out, tuple):
            node.params = {key: value for key, value in node.params.items() if key != "rates"}
            index, are_close, tangent = node.primitive.splitting(*map(expose, node.out))
            if parts[node].keys() - {index} and _may_hold(are_close):
                passes.setdefault(depths[node], {})[node] = index, tangent
                depths[node] += 1
    for calls in passes.values() if len(passes) <= _MOST_PASSES else ():
        inputs = [part for call in calls for part in parts[call].values()]
        moving = {parts[call][k]: t for call, (k, t) in calls.items() if k in parts[call]}
        with suppress(UnsupportedError), changed(observer=None), np.errstate(all="ignore"):
            rates = _rates(order, seeds, inputs, moving)
            for call in calls:
                own = {k: rates.get(part) for k, part in parts[call].items()}
                call.params["rates"] = list(map(own.get, range(call.shape[0])))


def _rates(
    order: Sequence[Node],
    seeds: Sequence[tuple[Node, Array]],
    inputs: Sequence[Node],
    tangents: dict[Node, Array],
) -> dict[Node, Array]:
    """Return the tangents of the cotangents of `inputs`, given the `tangents` of some of those."""
    copies = {node: Node(None, (), (), None, {}, node.shape, node.dtype) for node in inputs}
    with Forward() as level:

        def paired(value: Saved, tangent: Array) -> Array:
            if tangent is None or value is None or isinstance(value, tuple):
                return value
            return Dual(level, value, views.value_of(tangent))

        for node in order if tangents else ():
            parents = node.parents or ()
            if node in copies or copies.keys().isdisjoint(parents):
                continue
            copy = copies[node] = node.with_parents([p and copies.get(p) for p in parents])
            copy.params = {key: value for key, value in node.params.items() if key != "rates"}
            given = [p and tangents.get(p) for p in parents]
            if any(tangent is not None for tangent in given):
                tangents[node] = found = _tangent(copy, given)
                copy.saved = list(map(paired, node.saved, given))
                if isinstance(node.out, tuple):
                    copy.out = tuple(map(paired, node.out, map(_fitted, found, node.out)))
                else:
                    copy.out = paired(node.out, found)
        starts = [(copies[node], g) for node, g in seeds if node in copies]
        totals = tape.backward(starts, free=True)
        values = {n: views.value_of(totals[copies[n]]) for n in inputs if copies[n] in totals}
    return {n: expose(g.tangent) for n, g in values.items() if type(g) is Dual and g.level is level}


def _tangent(node: Node, given: Sequence[Array]) -> Array:
    """Return the tangent of a node from those of its parents, with what it has saved."""
    if (primitive := node.primitive) is None:
        return _fitted(given[0][node.params["index"]], node)
    if primitive.jvp is None or primitive.name == "callback":  # it may be no true derivative
        raise UnsupportedError(f"{primitive} has no tangent")
    out = tuple(map(expose, node.out)) if isinstance(node.out, tuple) else tape.for_rule(node.out)
    params = primitive.in_place(node.params, False)
    found = primitive.jvp(given, out, *map(tape.for_rule, node.saved), **params)
    if primitive.multiple:
        return [each() if callable(each) else each for each in found]
    return _fitted(found, node)


def _fitted(tangent: Array, like: Array) -> Array:
    if tangent is None:
        return None
    tangent = tangent if tangent.dtype == like.dtype else cast(tangent, dtype=like.dtype)
    return np.broadcast_to(tangent, like.shape)
