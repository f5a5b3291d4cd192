"""The primitive that runs a whole graph, so that transforms pass through compiled functions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

from duckgrad.compiler import program
from duckgrad.compiler.frontend.results import copied
from duckgrad.compiler.subgraphs.derivatives import (
    Run,
    derived,
    mapped,
    present,
    pulled,
    pushed,
    spread,
    values_of,
)
from duckgrad.core import elementwise, regions, views
from duckgrad.core.graph import Graph
from duckgrad.core.levels import Array, Value, bind
from duckgrad.core.modes import changed
from duckgrad.core.primitive import Flags, Primitive
from duckgrad.dtypes import Spec

_ALIASING = (None, regions.view, elementwise.constant)


def _value(*args: Value, graph: Graph, interpreted: bool) -> tuple[Value, ...]:
    with changed(trace=None):
        if interpreted:
            outputs = graph.run(args)
            fresh = [
                var.primitive not in _ALIASING and var not in graph.outputs[:k]
                for k, var in enumerate(graph.outputs)
            ]
        else:
            compiled = program.compiled(graph)
            outputs, fresh = compiled(args), list(compiled.fresh)
        return tuple(out if is_fresh else copied(out) for out, is_fresh in zip(outputs, fresh))


def _through(
    graph: Graph, key: Any, run: Run, args: Sequence[Array], interpreted: bool
) -> list[Array]:
    """``run(args)``, as one call of its graph if it has one."""
    values = values_of(args)
    if (found := derived(graph, key, run, values)) is None:
        return list(map(views.expose, run(values)))
    return list(map(views.expose, bind(call, values, {"graph": found, "interpreted": interpreted})))


def _vjp(
    g: Sequence[Array], wanted: Flags, out: None, *args: Array, graph: Graph, interpreted: bool
) -> list[Array]:
    """It computes the forward pass again, which is what `checkpoint` is for, and fuses best."""
    given, count = present(g), len(args)

    def run(values: Sequence[Value]) -> list[Value]:
        return pulled(graph.quiet.run, values[:count], wanted, spread(given, values[count:]))

    operands = [*args, *compress(g, given)]
    if interpreted:
        return spread(wanted, map(views.expose, run(values_of(operands))))
    return spread(wanted, _through(graph, ("vjp", tuple(wanted), given), run, operands, False))


def _jvp(
    tangents: Sequence[Array], out: Any, *args: Array, graph: Graph, interpreted: bool
) -> list[Array]:
    given, count = present(tangents), len(args)
    moving = graph.affected(given, differentiably=True)

    def run(values: Sequence[Value]) -> list[Value]:
        _, found = pushed(graph.quiet.run, values[:count], spread(given, values[count:]))
        return list(compress(found, moving))

    operands = [*args, *compress(tangents, given)]
    return spread(moving, _through(graph, ("jvp", given), run, operands, interpreted))


def _batch(batched: Flags, *args: Array, graph: Graph, interpreted: bool) -> list[Array]:
    def run(values: Sequence[Value]) -> list[Value]:
        return mapped(graph.run, values, batched, [True] * len(graph.outputs))

    key = "batch", tuple(batched), next(compress(args, batched)).shape[0]
    return _through(graph, key, run, args, interpreted)


#: ``call(*inputs, graph=, interpreted=)``: the outputs of `graph`, compiled unless `interpreted`.
#: The tape keeps only the inputs.
call: Primitive = Primitive(
    "call",
    _value,
    lambda *args, graph, interpreted: [Spec(var.shape, var.dtype) for var in graph.outputs],
    _jvp,
    _vjp,
    _batch,
    keeps_result=False,
    multiple=True,
)
