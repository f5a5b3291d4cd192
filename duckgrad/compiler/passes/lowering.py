"""Lowering a graph to loops over buffers, and to opaque calls where there is no kernel."""

from collections.abc import Collection

import numpy as np

from duckgrad.compiler.builder import uniform
from duckgrad.compiler.elements import Bounds, Elements, Index, dense
from duckgrad.compiler.lowerings.base import Form
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.passes.inlining import Inlining
from duckgrad.compiler.statements import Lowered, Statements
from duckgrad.core.graph import Call, Constant, Graph, Var
from duckgrad.dtypes import DType
from duckgrad.kernels.expressions import Expr


def lower(
    graph: Graph,
    dtypes: Collection[DType],
    distinct: bool = False,
    carries: int = 0,
    is_ragged: bool = False,
) -> Lowered:
    """Lower `graph` for a device whose kernels know `dtypes`.

    With `distinct`, each output gets a buffer that is no input, constant or other output. But one
    of the first `carries` that is its input with some parts written stays in that input's buffer.
    For `is_ragged`, see `Inlining`.
    """
    plan = Inlining(graph, dtypes, is_ragged)
    views = {var for var, form in plan.forms.items() if form is Form.VIEW}
    out = Statements(dtypes, views, plan.last_read, _element)
    lowered = out.lowered
    lowered.inputs += [out.allocate(var).buffer for var in graph.inputs]
    in_place = {k for k in range(carries) if _is_written(graph.outputs[k], graph.inputs[k], plan)}
    for k in sorted(in_place):
        out.give_over(lowered.inputs[k])
    for position, call in enumerate(graph.steps):
        out.position = position
        for arg in call.args:
            if arg.constant is not None and uniform(arg) is None:
                out.locate(arg)
        _lower_call(out, call, plan.forms[call], call in plan.stored)
    taken = {*lowered.inputs, *lowered.constants}
    for k, var in enumerate(graph.outputs):
        if k in in_place:
            lowered.outputs.append(dense(lowered.inputs[k], var.shape))
            continue
        location = out.locate(var)
        buffer = location.buffer
        is_whole = location.geometry.is_contiguous and buffer.size == var.size
        if buffer in lowered.constants or (distinct and buffer in taken) or not is_whole:
            buffer = out.duplicate(var).buffer
        taken.add(buffer)
        lowered.outputs.append(dense(buffer, var.shape))
    for k in sorted(in_place):  # a later read may have made one of the writes go to a copy
        if out.locate(graph.outputs[k]).buffer is not lowered.inputs[k]:
            out.fill(lowered.outputs[k], graph.outputs[k], partial=True)
    return lowered


def _is_written(output: Var, carry: Var, plan: Inlining) -> bool:
    """Whether `output` is `carry` after nothing but writes to parts of it, if any."""
    while isinstance(output, Call) and output.primitive.writes:
        if plan.forms[output] is not Form.WRITE:
            return False
        output = output.args[0]
    return output is carry and carry.size > 16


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
        out.flag(at, call, lowering.failure(out, at, call))
