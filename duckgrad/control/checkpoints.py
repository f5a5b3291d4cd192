"""Running a long loop in segments, of which the backward pass keeps only the starts."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from duckgrad.control.calls import call
from duckgrad.control.derivatives import derived, graph_of, run_vjp, values_of, with_gaps
from duckgrad.control.loops import ENDLESS, Scan, scan
from duckgrad.control.pullbacks import Pullback
from duckgrad.core import tensor
from duckgrad.core.graph import Graph, Var
from duckgrad.core.values import Array, Value
from duckgrad.levels.tape import Taped


def _nested(loop: Scan, size: int, args: Sequence[Array]) -> list[Array]:
    """Run `loop`, whose length `size` divides, as a scan of calls of scans of that size."""
    carry, xs, constants = loop.split(args)
    count = ENDLESS if loop.length == ENDLESS else loop.length // size
    args = [*carry, *(x.reshape(count, size, *x.shape[1:]) for x in xs), *constants]
    segment = graph_of(scan, loop.first(args), loop._replace(length=size)._asdict())
    body = graph_of(call, segment.inputs, {"graph": segment, "interpreted": False})
    found = loop._replace(graph=body, length=count).bind(args)
    stacked = (y.reshape(loop.length, *y.shape[2:]) for y in found[loop.carries :])
    return [*found[: loop.carries], *stacked]


def _divided(loop: Scan, size: int, args: Sequence[Array]) -> list[Array]:
    """Run `loop` in segments of `size` steps, and then the steps that are left over."""
    if loop.length == ENDLESS or not (rest := loop.length % size):
        return _nested(loop, size, args)
    carry, xs, constants = loop.split(args)
    first, last = (
        (slice(rest, None), slice(rest)) if loop.reverse else (slice(-rest), slice(-rest, None))
    )
    most = loop._replace(length=loop.length - rest)
    head = _nested(most, size, [*carry, *(x[first] for x in xs), *constants])
    given = [*head[: loop.carries], *(x[last] for x in xs), *constants]
    tail = loop._replace(length=rest).bind(given)
    pairs = list(zip(*((tail, head) if loop.reverse else (head, tail))))
    return [*tail[: loop.carries], *map(np.concatenate, pairs[loop.carries :])]


def in_segments(back: Pullback, size: int) -> Graph | None:
    """Return the graph from the arguments of a `pullback` to its loop's results and its own.

    That is None if it cannot be traced.
    """
    loop = back.loop
    size = next((n for n in range(size, size * 2 // 3, -1) if not loop.length % n), size)

    def both(values: Sequence[Value]) -> list[Value]:
        args, seeds, totals = back.split(values)
        results: list[Value] = []

        def run(boxed: Sequence[Value]) -> list[Value]:
            found = values_of(_divided(loop, size, list(map(tensor.expose, boxed))))
            results.extend(out.inner if isinstance(out, Taped) else out for out in found)
            return found

        slopes = run_vjp(run, args, back.active, with_gaps(back.given, seeds), totals)
        return [*results, *slopes]

    def stacked(variables: Sequence[Var]) -> list[Var]:
        return [Var((loop.length, *var.shape), var.dtype) for var in variables]

    carry, xs, constants = loop.split(loop.graph.inputs)
    seeds = compress([*carry, *stacked(loop.graph.outputs[loop.carries :])], back.given)
    totals = compress(constants, loop.split(back.active)[2])
    specs = (*carry, *stacked(xs), *constants, *seeds, *totals)
    blanks = [np.broadcast_to(np.zeros((), var.dtype), var.shape) for var in specs]
    return derived(back.joint, ("segments", loop, size), both, blanks)
