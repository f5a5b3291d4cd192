"""Simplifying a graph that will not be differentiated again."""

from duckgrad.compiler.builder import Builder
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.core.graph import Graph, Var


def simplified(graph: Graph) -> Graph:
    """Return the graph with no copies, no marks for derivatives and no repeated work."""
    builder = Builder()
    new: dict[Var, Var] = {}

    def renamed(var: Var) -> Var:
        return new.get(var) or builder.constant(var)

    for call in graph.steps:
        args = [renamed(arg) for arg in call.args]
        new[call] = lowering_of(call.primitive).simplified(builder, call, args)
    return Graph.pruned(graph.inputs, builder.steps, [renamed(var) for var in graph.outputs])
