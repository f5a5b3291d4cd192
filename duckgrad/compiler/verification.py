"""Checking that what a pass gives is well formed."""

from collections.abc import Iterator, Sequence

from duckgrad.compiler import printing
from duckgrad.compiler.statements import Lowered, Opaque, Statement
from duckgrad.core import devices
from duckgrad.core.graph import TUPLE, Call, Graph, Var, part
from duckgrad.kernels.ir import Kernel
from duckgrad.kernels.verification import VerificationError, verify_kernel


def verify_graph(graph: Graph) -> None:
    """Raise `VerificationError`, with the graph's text, if it or a subgraph is not well formed."""
    if (fault := next(_graph_faults(graph), None)) is not None:
        raise VerificationError(f"{fault}, in\n{printing.format_graph(graph)}")
    for call in graph.steps:
        for inner in call.subgraphs:
            verify_graph(inner)


def _graph_faults(graph: Graph) -> Iterator[str]:
    defined = set(graph.inputs)
    if len(defined) != len(graph.inputs) or any(type(var) is not Var for var in defined):
        yield "An input is repeated, or is not a plain variable"
    for call in graph.steps:
        if call in defined:
            yield f"A call of {call.primitive} is made twice"
        if any(arg not in defined and arg.constant is None for arg in call.args):
            yield f"{call.primitive} uses a variable before it is computed"
        yield from _call_faults(call)
        defined.add(call)
    if any(var not in defined and var.constant is None for var in graph.outputs):
        yield "An output is never computed"


def _call_faults(call: Call) -> Iterator[str]:
    """Yield what is wrong with one call: its parameters, its arguments or its result's spec."""
    primitive = call.primitive
    if primitive.in_place(call.params, False) != call.params:
        yield f"{primitive} would overwrite its argument"
    if primitive.multiple != (call.dtype == TUPLE):
        yield f"{primitive} has the wrong number of results"
    if any((arg.dtype == TUPLE) != (primitive is part) for arg in call.args):
        yield f"{primitive} cannot take that argument: only `part` takes several results"
        return
    source = call.args[0] if primitive is part else call
    if call.dtype == TUPLE or not isinstance(source, Call) or source.primitive.infer is None:
        return
    spec = source.primitive.infer(*source.args, **source.params)
    shape, dtype = spec[call.params["index"]] if primitive is part else spec
    if shape != call.shape or call.dtype not in (dtype, devices.narrowed_dtype(dtype, call.device)):
        yield f"{source.primitive} gives {dtype}{list(shape)}, not {call.dtype}{list(call.shape)}"


def verify_steps(lowered: Lowered, steps: Sequence[Statement | Kernel | Opaque]) -> None:
    """Raise `VerificationError` if a step is not well formed, or reads an unfilled buffer."""
    if (fault := next(_step_faults(lowered, steps), None)) is not None:
        raise VerificationError(f"{fault}, in\n{printing.format_steps(lowered, steps)}")


def _step_faults(lowered: Lowered, steps: Sequence[Statement | Kernel | Opaque]) -> Iterator[str]:
    filled = {*lowered.inputs, *lowered.constants, *lowered.flags}
    given = {*lowered.inputs, *lowered.constants} - {*lowered.overwritten}
    for number, step in enumerate(steps, 1):
        if isinstance(step, Opaque):
            for buffer, geometry in (*step.args, *step.results.values()):
                if geometry.span[0] < 0 or geometry.span[1] > buffer.size:
                    yield f"Step {number} is given elements outside a buffer"
            if any(arg.geometry.size and arg.buffer not in filled for arg in step.args):
                yield f"Step {number} reads a buffer that nothing has filled"
            filled.update(location.buffer for location in step.results.values())
            continue
        kernel = step if isinstance(step, Kernel) else Kernel([step.loop])
        verify_kernel(kernel)
        for loop in kernel.loops:
            if any(load.data[0] not in filled for load in loop.loads):
                yield f"Step {number} reads a buffer that nothing has filled"
            filled.update(store.buffer for store in loop.stores)
        if not given.isdisjoint(kernel.written):
            yield f"Step {number} overwrites an input or a constant"
    if any(out.buffer.size and out.buffer not in filled for out in lowered.outputs):
        yield "An output is never filled"
