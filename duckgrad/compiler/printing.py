"""Graphs and lowered graphs as text, for reading."""

import textwrap
from collections.abc import Sequence

from duckgrad.compiler.builder import uniform
from duckgrad.compiler.elements import Location
from duckgrad.compiler.statements import Lowered, Opaque, Statement
from duckgrad.core.graph import TUPLE, Graph, Var
from duckgrad.kernels.ir import Kernel
from duckgrad.kernels.printing import Names, declaration, format_kernel, loop_lines


def _type(var: Var) -> str:
    text = "tuple" if var.dtype == TUPLE else f"{var.dtype}{list(var.shape)}"
    return text if var.device == "cpu" else f"{text} on {var.device}"


def format_graph(graph: Graph) -> str:
    """Return a graph as text: a line for each call, with any subgraph indented beneath it."""
    names = Names("v")

    def name(var: Var) -> str:
        if var.constant is None:
            return names(var)
        value = uniform(var)
        return f"{_type(var)}({'...' if value is None else value})"

    lines = [f"graph({', '.join(f'{name(var)}: {_type(var)}' for var in graph.inputs)}):"]
    for call in graph.steps:
        params = (f"{k}={v}" for k, v in call.params.items() if k not in call.primitive.graphs)
        given = ", ".join([*map(name, call.args), *params])
        lines.append(f"  {name(call)}: {_type(call)} = {call.primitive}({given})")
        lines += (textwrap.indent(format_graph(inner), "    ") for inner in call.subgraphs)
    return "\n".join([*lines, f"  return {', '.join(map(name, graph.outputs))}"])


def format_steps(lowered: Lowered, steps: Sequence[Statement | Kernel | Opaque]) -> str:
    """Return the statements of a lowered graph, or the kernels made of them, as text."""
    buffers = Names("b")

    def view(location: Location) -> str:
        return f"{buffers(location.buffer)}{list(location.geometry.shape)}"

    groups = {"input": lowered.inputs, "constant": lowered.constants, "flag": lowered.flags}
    lines = [f"{role} {declaration(b, buffers)}" for role, group in groups.items() for b in group]
    for step in steps:
        if isinstance(step, Opaque):
            results = ", ".join(map(view, step.results.values()))
            lines.append(f"{results} = {step.call.label}({', '.join(map(view, step.args))})")
        elif isinstance(step, Kernel):
            lines.append(format_kernel(step, buffers))
        else:
            lines += loop_lines(step.loop, buffers)
    return "\n".join([*lines, f"return {', '.join(map(view, lowered.outputs))}"])
