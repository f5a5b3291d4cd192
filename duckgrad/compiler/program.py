"""A graph, compiled."""

from collections.abc import Sequence

from duckgrad.core.graph import Graph
from duckgrad.core.levels import Value


class Program:
    """Maps the payloads of a graph's inputs to those of its outputs, changing no input."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        #: For each output, whether it is new memory that nothing else refers to.
        self.fresh = [False] * len(graph.outputs)

    def __call__(self, inputs: Sequence[Value]) -> list[Value]:
        return self.graph.run(inputs)

    def explain(self) -> str:
        return "\n".join(str(var.primitive) for var in self.graph.steps)


def compiled(graph: Graph) -> Program:
    if (program := graph.derived.get(Program)) is None:
        program = graph.derived[Program] = Program(graph)
    return program
