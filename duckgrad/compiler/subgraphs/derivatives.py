"""The derivatives and the batched form of a graph, as replays of it and as graphs of their own."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from duckgrad.core import regions, tape, tensor, views
from duckgrad.core.batching import Batch, Batched
from duckgrad.core.graph import Graph
from duckgrad.core.levels import Array, Box, Level, Value, payload
from duckgrad.core.modes import changed, current
from duckgrad.core.primitive import Flags
from duckgrad.core.tangents import Dual, Forward
from duckgrad.core.tracing import Trace, Tracer
from duckgrad.errors import TraceTooLongError, UnsupportedError

#: A function from the values of a graph's inputs to those of its outputs.
Run: TypeAlias = Callable[[Sequence[Value]], Sequence[Value]]


def values_of(arrays: Iterable[Array]) -> list[Value]:
    """The values of what a rule was given. None stays None."""
    return [views.keep(a) if type(a) is tensor.Tensor else a for a in arrays]


def present(items: Iterable[Any]) -> tuple[bool, ...]:
    return tuple(item is not None for item in items)


def spread(flags: Flags, items: Iterable[Any]) -> list[Any]:
    """The inverse of `itertools.compress`, with None in the gaps."""
    given = iter(items)
    return [next(given) if flag else None for flag in flags]


def zeros_like(value: Value) -> Value:
    return views.value_of(regions.zeros(value, views.expose(value)))


def _belongs(value: Value, level: Level) -> bool:
    return isinstance(value, Box) and value.level is level


def pulled(
    run: Run, inputs: Sequence[Value], wanted: Flags, cotangents: Sequence[Value]
) -> list[Value]:
    """The cotangents of the `wanted` inputs. One of None, for an output, is zero."""
    with tape.Tape() as level:
        boxes = [level.input(value) if want else value for value, want in zip(inputs, wanted)]
        seeds = [
            (out.node, views.expose(g))
            for out, g in zip(run(boxes), cotangents)
            if g is not None and _belongs(out, level)
        ]
    found = tape.backward(seeds, free=True)
    return [
        views.value_of(found[box.node]) if box.node in found else zeros_like(box.inner)
        for box in compress(boxes, wanted)
    ]


def pushed(
    run: Run, inputs: Sequence[Value], tangents: Sequence[Value]
) -> tuple[list[Value], list[Value]]:
    """The outputs and their tangents. One of None, for an input, is zero."""
    with Forward() as level:
        outputs = run([v if t is None else Dual(level, v, t) for v, t in zip(inputs, tangents)])
    return (
        [out.inner if _belongs(out, level) else out for out in outputs],
        [out.tangent if _belongs(out, level) else zeros_like(out) for out in outputs],
    )


def mapped(run: Run, inputs: Sequence[Value], batched: Flags, wanted: Flags) -> list[Value]:
    """The outputs for a batch. Those that are `wanted` have its axis, and no others may need it."""
    size = next(compress(inputs, batched)).shape[0]
    with Batch() as level:
        outputs = run([Batched(level, v) if has else v for v, has in zip(inputs, batched)])
    return [
        out.inner
        if _belongs(out, level)
        else (views.value_of(repeated(views.expose(out), size)) if want else out)
        for out, want in zip(outputs, wanted)
    ]


def repeated(x: Array, size: int) -> Array:
    return np.broadcast_to(x, (size, *x.shape))


def derived(graph: Graph, key: Hashable, run: Run, examples: Sequence[Value]) -> Graph | None:
    """The graph of `run`, cached with `graph`, or None if it has to be replayed on each call.

    That is so when a custom rule reads values, or closes over tensors.
    """
    key = (key, current().ieee)
    if key not in graph.derived:
        graph.derived[key] = _traced(run, examples)
    found: Graph | None = graph.derived[key]
    return found


def _traced(run: Run, examples: Sequence[Value]) -> Graph | None:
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
