"""Lowering a graph to loops over buffers, and to opaque calls where there is no kernel."""

from collections.abc import Collection

import numpy as np

from duckgrad.compiler.builder import uniform
from duckgrad.compiler.elements import Bounds, Elements, Index, dense
from duckgrad.compiler.lowerings.base import Form, Outcome
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.passes.inlining import Inlining
from duckgrad.compiler.statements import Lowered, Statements
from duckgrad.core.graph import Call, Constant, Graph
from duckgrad.dtypes import DType
from duckgrad.kernels.expressions import Expr


def lower(
    graph: Graph,
    dtypes: Collection[DType],
    distinct: bool = False,
    carries: int = 0,
    is_ragged: bool = False,
    has_loops: bool = False,
) -> Lowered:
    """Lower `graph` for a device whose kernels know `dtypes`.

    With `distinct`, each output gets a buffer that is no input, constant or other output. But the
    first `carries` inputs may be overwritten, and as many outputs may lie in their buffers. For
    `is_ragged`, see `Inlining`, and for `has_loops`, `Statements`.
    """
    plan = Inlining(graph, dtypes, is_ragged)
    views = {var for var, form in plan.forms.items() if form is Form.VIEW}
    out = Statements(dtypes, views, plan.last_read, _element, has_loops)
    lowered = out.lowered
    lowered.inputs += [out.allocate(var).buffer for var in graph.inputs]
    for buffer in lowered.inputs[:carries]:
        out.give_over(buffer)
    for position, call in enumerate(graph.steps):
        out.position = position
        for arg in call.args:
            if arg.constant is not None and uniform(arg) is None:
                out.locate(arg)
        _lower_call(out, call, plan.forms[call], call in plan.stored)
    locations = list(map(out.locate, graph.outputs))
    kept = {at.buffer for at, own in zip(locations, lowered.inputs[:carries]) if at.buffer is own}
    taken, free = {*lowered.inputs, *lowered.constants}, {*lowered.inputs[:carries]} - kept
    for k, (var, (buffer, geometry)) in enumerate(zip(graph.outputs, locations)):
        is_carry = k < carries and (buffer in free or buffer is lowered.inputs[k])
        is_whole = geometry.is_contiguous and buffer.size == var.size
        is_shared = buffer in lowered.constants or (distinct and buffer in taken and not is_carry)
        if is_shared or not is_whole:
            buffer = out.duplicate(var).buffer
        taken.add(buffer)
        free.discard(buffer)
        lowered.outputs.append(dense(buffer, var.shape))
    return lowered


def _element(at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
    return lowering_of(call.primitive).element(at, call, index, bounds)


def _lower_call(out: Statements, call: Call, form: Form, is_stored: bool) -> None:
    """Add the steps that one call needs, including those of its check."""
    lowering = lowering_of(call.primitive)
    if form is Form.OPAQUE:
        lowering.lower_opaque(out, call)
        return
    if form is Form.CHECK:
        out.locations[call] = out.locate(Constant(np.False_))
    elif not call.size:
        out.allocate(call)
    elif form is Form.REDUCE or form is Form.WRITE:
        lowering.lower(out, call)
    elif is_stored:
        out.locations[call] = out.duplicate(call)
    if lowering.checks and call.args[0].size:
        at = out.elements(call.args[0].shape)
        stops = lowering.outcome(call) is not Outcome.WARN
        out.flag(at, call, lowering.failure(out, at, call), stops)
