"""The derivatives and the batched form of a graph, as replays of it and as graphs of their own."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import compress
from typing import TypeAlias, TypeVar

import numpy as np

from duckgrad.core import regions, tensor, views
from duckgrad.core.graph import Graph
from duckgrad.core.modes import changed, current
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array, Value, payload
from duckgrad.errors import TraceTooLongError, UnsupportedError
from duckgrad.levels import tape
from duckgrad.levels.batching import Batch, Batched
from duckgrad.levels.tangents import Dual, Forward
from duckgrad.levels.tracing import Trace, Tracer

T = TypeVar("T")

#: A function from the values of a graph's inputs to those of its outputs.
GraphFunction: TypeAlias = Callable[[Sequence[Value]], Sequence[Value]]


def values_of(arrays: Iterable[Array]) -> list[Value]:
    """The values of what a rule was given. None stays None."""
    return [views.keep(a) if type(a) is tensor.Tensor else a for a in arrays]


def not_none(items: Iterable[object]) -> tuple[bool, ...]:
    return tuple(item is not None for item in items)


def with_gaps(flags: Selection, items: Iterable[T]) -> list[T | None]:
    """The inverse of `itertools.compress`, with None in the gaps."""
    given = iter(items)
    return [next(given) if flag else None for flag in flags]


def _zeros(value: Value) -> Value:
    return views.value_of(regions.zeros(value, tensor.expose(value)))


def run_vjp(
    run: GraphFunction,
    inputs: Sequence[Value],
    wanted: Selection,
    cotangents: Sequence[Value | None],
) -> list[Value]:
    """The cotangents of the `wanted` inputs. One of None, for an output, is zero."""
    with tape.Tape() as level:
        boxes = [level.input(value) for value in compress(inputs, wanted)]
        given = [
            value if box is None else box for value, box in zip(inputs, with_gaps(wanted, boxes))
        ]
        seeds = [
            (out.node, tensor.expose(g))
            for out, g in zip(run(given), cotangents)
            if g is not None and type(out) is tape.Taped and out.level is level
        ]
    found = tape.backward(seeds, free=True)
    return [
        views.value_of(found[box.node]) if box.node in found else _zeros(box.inner) for box in boxes
    ]


def run_jvp(
    run: GraphFunction, inputs: Sequence[Value], tangents: Sequence[Value | None]
) -> tuple[list[Value], list[Value]]:
    """The outputs and their tangents. One of None, for an input, is zero."""
    with Forward() as level:
        outputs = run([v if t is None else Dual(level, v, t) for v, t in zip(inputs, tangents)])
    duals = [out if isinstance(out, Dual) and out.level is level else None for out in outputs]
    return (
        [out if dual is None else dual.inner for out, dual in zip(outputs, duals)],
        [_zeros(out) if dual is None else dual.tangent for out, dual in zip(outputs, duals)],
    )


def run_batched(
    run: GraphFunction, inputs: Sequence[Value], batched: Selection, wanted: Selection
) -> list[Value]:
    """The outputs for a batch. Those that are `wanted` have its axis, and no others may need it."""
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
    return np.broadcast_to(x, (size, *x.shape))


def derived(
    graph: Graph, key: Hashable, run: GraphFunction, examples: Sequence[Value]
) -> Graph | None:
    """The graph of `run`, cached with `graph`, or None if it has to be replayed on each call.

    That is so when a custom rule reads values, or closes over tensors.
    """
    return graph.cached((key, current().ieee), lambda: _traced(run, examples))


def _traced(run: GraphFunction, examples: Sequence[Value]) -> Graph | None:
    trace = Trace("jit")
    try:
        with changed(trace=None, observer=None, floor=-1), trace:
            outputs = run([trace.input(example, recording=True) for example in examples])
        found = None if trace.guards or trace.shadows else trace.finish(outputs)
    except TraceTooLongError:
        raise
    except Exception:  # a replay on the values themselves works, or raises where it should
        found = None
    captured = [payload(cell.value) for cell in trace.shadows]
    trace.release()
    if any(type(value) is Tracer and value.level.released for value in captured):
        raise UnsupportedError(
            "A custom derivative rule closes over a tensor that was computed inside jit, scan or "
            "checkpoint. Pass that tensor to the custom function as an argument."
        )
    return found
