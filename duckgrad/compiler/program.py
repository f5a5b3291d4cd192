"""A compiled graph: what is common to all devices."""

from __future__ import annotations

import importlib
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from duckgrad.compiler import explanation
from duckgrad.compiler.passes.factoring import factored
from duckgrad.compiler.passes.fusion import schedule
from duckgrad.compiler.passes.lowering import lower
from duckgrad.compiler.passes.simplification import simplified
from duckgrad.core import host, residence
from duckgrad.core.graph import Graph, GuardError, Var
from duckgrad.core.levels import Params, Value
from duckgrad.core.primitive import Primitive
from duckgrad.core.tracing import guard
from duckgrad.dtypes import DType


class Program:
    """Maps the payloads of a graph's inputs to those of its outputs, changing no input."""

    #: For each output, whether it is new memory that nothing else refers to.
    fresh: Sequence[bool]

    def __init__(
        self, graph: Graph, dtypes: Collection[DType], most_buffers: int, distinct: bool = False
    ) -> None:
        self.graph = graph
        self.lowered = lower(factored(simplified(graph)), dtypes, distinct)
        self.steps = schedule(self.lowered, most_buffers)

    def __call__(self, inputs: Sequence[Value]) -> list[Value]:
        raise NotImplementedError

    def explain(self) -> str:
        return explanation.explain(self.lowered, self.steps)


def can_continue(raised: Collection[Var]) -> bool:
    """Whether results stand once these checks have raised their flags.

    If not, running the graph call by call gives the right result, or the right error.
    """

    if any(var.primitive is guard for var in raised):
        raise GuardError("a value that Python read has changed")
    return all(
        var.primitive is host.alert and issubclass(var.params["category"], Warning)
        for var in raised
    )


def announce(raised: Iterable[Var]) -> None:
    """Issue the warnings of the alerts that were raised."""
    for var in raised:
        host.alert.value(np.True_, **var.params)


def compiled(graph: Graph) -> Program:
    program: Program | None = graph.derived.get(Program)
    if program is None:
        variables = (*graph.inputs, *graph.steps, *graph.outputs)
        # LLVM or a GPU's emitter loads with its module, and so not before something is compiled.
        if (device := residence.common_device(var.device for var in variables)) == "cpu":
            program = importlib.import_module("duckgrad.compiler.cpu.native").NativeProgram(graph)
        else:
            module = importlib.import_module("duckgrad.compiler.gpu.offloading")
            program = module.DeviceProgram(graph, device)
        graph.derived[Program] = program
    return program


class _Compiled(Graph):
    def run(self, inputs: Sequence[Value]) -> list[Value]:
        return compiled(self.derived[Graph])(inputs)


def with_compiled_graph(params: Params) -> Params:
    """The parameters of a call. A graph among them runs compiled when the value rule runs it."""
    if (inner := params.get("graph")) is None:
        return params
    return {**params, "graph": _Compiled(inner.inputs, inner.steps, inner.outputs, {Graph: inner})}


def _execute(primitive: Primitive, args: Sequence[Value], params: Params) -> Value:
    residence.DEVICES.execute = importlib.import_module("duckgrad.compiler.gpu.eager").execute
    return residence.DEVICES.execute(primitive, args, params)


residence.DEVICES.execute = _execute
