"""Differentiating and batching a graph: by replaying it, or by tracing that into a new graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate, compress
from typing import TypeAlias, TypeVar

import numpy as np

from duckgrad.core import devices, regions, tensor, views
from duckgrad.core.graph import Graph, Var, parts_of
from duckgrad.core.modes import changed, current
from duckgrad.core.primitive import Primitive, Selection
from duckgrad.core.values import Array, Box, Params, Value, is_differentiated, payload
from duckgrad.dtypes import Shaped
from duckgrad.errors import TraceTooLongError, UnsupportedError
from duckgrad.levels import tape
from duckgrad.levels.batching import Batch, Batched
from duckgrad.levels.preparation import prepared
from duckgrad.levels.tangents import Dual, Forward
from duckgrad.levels.tracing import Trace, Tracer

T = TypeVar("T")

#: A function from the values of a graph's inputs to those of its outputs.
GraphFunction: TypeAlias = Callable[[Sequence[Value]], Sequence[Value]]


def values_of(arrays: Iterable[Array]) -> list[Value]:
    """Return the values of a rule's arrays, safe from later writes to tensors. None stays None."""
    return list(map(_value_of, arrays))


def _value_of(array: Array) -> Array:
    if type(array) is tensor.Tensor:
        return views.keep(array)
    # A trace makes host data a constant, which in a box would pass for a captured tensor.
    return array if array is None or isinstance(array, Box) else views.value_of(array)


def on_values(function: Callable[..., Array]) -> GraphFunction:
    """Turn a function from a rule's arrays to one array into a function of lists of values."""
    return lambda values: values_of([function(*map(tensor.expose, values))])


def any_differentiated(arrays: Iterable[Array]) -> bool:
    """Whether what a rule computes from its arrays will itself be differentiated."""
    return any(type(a) is tensor.Tensor and is_differentiated(a._cell.value) for a in arrays)


def not_none(items: Iterable[object]) -> tuple[bool, ...]:
    """Say for each item whether it is other than None."""
    return tuple(item is not None for item in items)


def with_gaps(chosen: Selection, items: Iterable[T]) -> list[T | None]:
    """Put `items` at the chosen places and None at the rest. It undoes `itertools.compress`."""
    given = iter(items)
    return [next(given) if is_chosen else None for is_chosen in chosen]


def chunks(items: Sequence[T], *sizes: int) -> list[Sequence[T]]:
    """Cut `items` into consecutive slices of these sizes, and one more that has the rest."""
    starts = [0, *accumulate(sizes)]
    return [items[start:stop] for start, stop in zip(starts, [*starts[1:], None])]


def graph_of(primitive: Primitive, args: Sequence[Shaped], params: Params) -> Graph:
    """Return the graph of one call on the CPU, of a primitive that has several results."""
    inputs = [Var(arg.shape, arg.dtype) for arg in args]
    steps = parts_of(primitive, inputs, params)
    return Graph(inputs, steps, steps[1:])


def run_alone(
    owner: Graph, primitive: Primitive, args: Sequence[Value], params: Params
) -> tuple[Value, ...]:
    """Compile and run the `graph_of` a call, which is cached with a graph among its parameters."""
    graph = owner.cached((primitive, *params.values()), lambda: graph_of(primitive, args, params))
    with changed(trace=None):
        program = devices.compiled(graph)
        outputs = zip(program(args), program.fresh)
        return tuple(out if is_fresh else views.copied(out) for out, is_fresh in outputs)


def _zeros(value: Value) -> Value:
    """Return zeros with the shape, dtype and device of `value`."""
    return views.value_of(regions.zeros(value, tensor.expose(value)))


def run_vjp(
    run: GraphFunction,
    inputs: Sequence[Value],
    wanted: Selection,
    cotangents: Sequence[Value | None],
    totals: Sequence[Value] = (),
    is_inner: bool = False,
) -> list[Value]:
    """Call `run` in reverse mode, and return the cotangents of the `wanted` inputs.

    `cotangents` has one for each output, where None means zero. The last of the results are added
    to `totals`, so that the cotangent of a small part costs only that part. `is_inner` says that
    the results will be differentiated.
    """
    with tape.Tape(None, is_inner) as level:
        boxes = [level.input(value) for value in compress(inputs, wanted)]
        given = [
            value if box is None else box for value, box in zip(inputs, with_gaps(wanted, boxes))
        ]
        seeds = [
            (out.node, tensor.expose(g))
            for out, g in zip(run(given), cotangents)
            if g is not None and isinstance(out, tape.Taped) and out.level is level
        ]
    summed = zip(boxes[len(boxes) - len(totals) :], totals)
    starts = [(box.node, tensor.expose(total)) for box, total in summed]
    found = tape.backward([*starts, *prepared(level, seeds)], free=True)
    return [
        views.value_of(found[box.node]) if box.node in found else _zeros(box.inner) for box in boxes
    ]


def run_jvp(
    run: GraphFunction,
    inputs: Sequence[Value],
    tangents: Sequence[Value | None],
    is_inner: bool = False,
) -> tuple[list[Value], list[Value]]:
    """Call `run` in forward mode, and return its outputs and their tangents.

    `tangents` has one for each input, where None means zero. For `is_inner`, see `run_vjp`.
    """
    with Forward(None, is_inner) as level:
        outputs = run([v if t is None else Dual(level, v, t) for v, t in zip(inputs, tangents)])
        level.warn_of_kinks(outputs)
    duals = [out if isinstance(out, Dual) and out.level is level else None for out in outputs]
    return (
        [out if dual is None else dual.inner for out, dual in zip(outputs, duals)],
        [_zeros(out) if dual is None else dual.tangent for out, dual in zip(outputs, duals)],
    )


def run_batched(
    run: GraphFunction, inputs: Sequence[Value], batched: Selection, wanted: Selection
) -> list[Value]:
    """Call `run` on a batch, which lies along the first axis of the `batched` inputs.

    The `wanted` outputs get that axis, by broadcasting if need be. They must include every output
    that depends on a batched input.
    """
    size = next(compress(inputs, batched)).shape[0]
    with Batch() as level:
        outputs = run([Batched(level, v) if has else v for v, has in zip(inputs, batched)])
    return [
        out.inner
        if type(out) is Batched and out.level is level
        else (views.value_of(repeated(tensor.expose(out), size)) if want else out)
        for out, want in zip(outputs, wanted)
    ]


def repeated(x: Array, size: int) -> Array:
    """Broadcast `x` along a new first axis of length `size`."""
    return np.broadcast_to(x, (size, *x.shape))


def derived(
    graph: Graph, key: Hashable, run: GraphFunction, examples: Sequence[Value]
) -> Graph | None:
    """Return the graph of `run`, traced on `examples` and cached with `graph` under `key`.

    Returns None if `run` has to be replayed on each call. That is so when a custom rule reads
    values, or closes over tensors.
    """
    return graph.cached((key, current().ieee), lambda: traced(run, examples))


def traced(run: GraphFunction, examples: Sequence[Value]) -> Graph | None:
    """Trace `run` into a graph, or return None if it reads values, captures tensors or raises."""
    trace = Trace("jit")
    try:
        with changed(trace=None, observer=None, floor=-1), trace:
            outputs = run([trace.input(example, recording=True) for example in examples])
        found = None if trace.reads or trace.shadows else trace.finish(outputs)
    except TraceTooLongError:
        raise
    except Exception:  # a replay on the values themselves works, or raises where it should
        found = None
    captured = [payload(cell.value) for cell in trace.shadows]
    trace.release()
    if any(type(value) is Tracer and value.level.has_ended for value in captured):
        raise UnsupportedError(
            "A custom derivative rule closes over a tensor that was computed inside jit, scan or "
            "checkpoint. Pass that tensor to the custom function as an argument."
        )
    return found
