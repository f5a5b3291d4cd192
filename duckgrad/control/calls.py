"""The primitive that runs a whole graph, so that transforms pass through compiled functions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import compress

from duckgrad.control.derivatives import (
    GraphFunction,
    any_differentiated,
    derived,
    not_none,
    run_batched,
    run_jvp,
    run_vjp,
    values_of,
    with_gaps,
)
from duckgrad.core import devices, tensor
from duckgrad.core.graph import Graph
from duckgrad.core.modes import changed
from duckgrad.core.primitive import Primitive, Selection
from duckgrad.core.values import Array, Value, bind_multiple
from duckgrad.core.views import copied
from duckgrad.dtypes import Spec


def _value(*args: Value, graph: Graph, interpreted: bool) -> tuple[Value, ...]:
    """Run `graph`, and return each of its outputs in memory of its own."""
    outputs: Sequence[Value]
    with changed(trace=None):
        if interpreted:
            outputs = graph.run(args)
            fresh = [
                var.primitive is not None
                and not var.primitive.aliases
                and var not in graph.outputs[:k]
                for k, var in enumerate(graph.outputs)
            ]
        else:
            compiled = devices.compiled(graph)
            outputs, fresh = compiled(args), list(compiled.fresh)
        return tuple(out if is_fresh else copied(out) for out, is_fresh in zip(outputs, fresh))


def _through(
    graph: Graph, key: Hashable, run: GraphFunction, args: Sequence[Array], interpreted: bool
) -> list[Array]:
    """Compute ``run(args)`` as one `call` of its graph, or directly if it cannot be traced.

    `run` is a function derived from `graph`, which caches the graph of `run` under `key`.
    """
    values = values_of(args)
    if (found := derived(graph, key, run, values)) is None:
        return list(map(tensor.expose, run(values)))
    return list(
        map(
            tensor.expose, bind_multiple(call, values, {"graph": found, "interpreted": interpreted})
        )
    )


def _vjp(
    g: Sequence[Array], wanted: Selection, out: None, *args: Array, graph: Graph, interpreted: bool
) -> list[Array]:
    """Return the cotangents of the inputs, by running the forward pass again and then backward.

    Running it again is what `checkpoint` is for, and it also fuses best.
    """
    given, count, is_inner = not_none(g), len(args), any_differentiated(args)

    def run(values: Sequence[Value]) -> list[Value]:
        seeds = with_gaps(given, values[count:])
        return run_vjp(graph.quiet.run, values[:count], wanted, seeds, (), is_inner)

    operands = [*args, *compress(g, given)]
    if interpreted:
        return with_gaps(wanted, map(tensor.expose, run(values_of(operands))))
    key = "vjp", tuple(wanted), given, is_inner
    return with_gaps(wanted, _through(graph, key, run, operands, False))


def _jvp(
    tangents: Sequence[Array], out: Array, *args: Array, graph: Graph, interpreted: bool
) -> list[Array]:
    """Return the tangent of each output, or None for one that no given tangent reaches."""
    given, count, is_inner = not_none(tangents), len(args), any_differentiated(args)
    moving = graph.affected(given, differentiably=True)

    def run(values: Sequence[Value]) -> list[Value]:
        directions = with_gaps(given, values[count:])
        _, found = run_jvp(graph.quiet.run, values[:count], directions, is_inner)
        return list(compress(found, moving))

    operands = [*args, *compress(tangents, given)]
    return with_gaps(moving, _through(graph, ("jvp", given, is_inner), run, operands, interpreted))


def _batch(batched: Selection, *args: Array, graph: Graph, interpreted: bool) -> list[Array]:
    """Run `graph` on a whole batch. Every output gets the batch axis."""

    def run(values: Sequence[Value]) -> list[Value]:
        return run_batched(graph.run, values, batched, [True] * len(graph.outputs))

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
    graphs=("graph",),
)
