"""Axes whose lengths are traced: slicing one, and the loops that go along them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from duckgrad.capture.flow.blocks import SCAN_WORK, commit, graph_of, values_of, written_by
from duckgrad.capture.scan import bound
from duckgrad.control import trimming
from duckgrad.control.loops import Scan
from duckgrad.core import tensor, views
from duckgrad.core.graph import Graph, Var
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.values import Array
from duckgrad.dispatch import indexing, operands
from duckgrad.dtypes import BOOL, INT64
from duckgrad.levels import integers
from duckgrad.levels.tracing import Trace, running


class Extent(NamedTuple):
    """A traced length, and a bound on it."""

    length: Array
    most: int


Axis: TypeAlias = int | Extent
#: For each axis of a stretch: if its length is traced, a first position and a count; else None.
Index: TypeAlias = Sequence[tuple[Array, int] | None]


#: The innermost loop takes so many elements at a time, if its axis may have several times as many.
_LANES = 8


def _integer(x: Any) -> Array:
    """Return an integer that computes as NumPy's do, with no check for overflow."""
    if not indexing.is_traced(x):
        return range(x).stop
    return tensor.wrap(views.keep(operands.astype(x, INT64)))


def are_equal(one: Array, other: Array) -> bool:
    """Whether the trace can prove two integers equal."""
    gap = integers.difference(integers.bounds_of(one), integers.bounds_of(other))
    return gap.low == gap.high == 0


def clipped(x: Array, low: Array, high: Array) -> Array:
    """Return `x`, moved into the range from `low` to `high` unless it surely lies there."""
    if integers.difference(integers.bounds_of(x), integers.bounds_of(low)).low < 0:
        x = np.maximum(x, low)
    if integers.difference(integers.bounds_of(x), integers.bounds_of(high)).high > 0:
        x = np.minimum(x, high)
    return _integer(x)


def from_start(index: Array, size: Array) -> Array:
    """Return an index, which may count from the end, as one that counts from the start."""
    known = integers.bounds_of(index := _integer(index))
    if known.low >= 0 or known.high < 0:
        return index if known.low >= 0 else index + size
    return _integer(np.where(index < 0, index + size, index)[()])


def sliced(item: slice, axis: Axis) -> tuple[Array, int, Axis]:
    """Return the first index, the step and the length of a slice of `axis`."""
    size, most = (axis, axis) if isinstance(axis, int) else axis
    step = range(0, 0, 1 if item.step is None else item.step).step
    ends = (0, size) if step > 0 else (-1, size - 1)
    start, stop = (
        default if given is None else clipped(from_start(given, size), *ends)
        for given, default in zip((item.start, item.stop), ends[:: 1 if step > 0 else -1])
    )
    length = stop - start if step > 0 else start - stop
    length = length if abs(step) == 1 else (length + (abs(step) - 1)) // abs(step)
    if not (known := integers.bounds_of(length)).terms:
        return start, step, max(known.constant, 0)
    length = length if known.low >= 0 else np.maximum(length, 0)
    return start, step, Extent(length, max(min(known.high, -(-most // abs(step))), 1))


def _repeat(
    start: Array, stop: Extent, pace: int, step: Callable[..., Sequence[Array]], *carries: Tensor
) -> list[Array]:
    """Add ``for k in range(start, stop, pace): carries = step(k, *carries)`` to the trace."""
    outer, starts = running(), [operands.as_tensor(start, INT64), *carries]
    assert outer is not None
    examples = values_of(starts)
    with Trace("loop") as trace:
        k, *inner = (tensor.wrap(trace.input(value, recording=True)) for value in examples)
        trace.integers[trace.inputs[0]] = integers.between(trace.inputs[0], 0, stop.most - 1)
        ends = [following := k + pace, *step(k, *inner)]
        outputs = values_of([following < stop.length, *ends])
        graph, read = graph_of(trace, outputs, written := written_by(trace))
    body = Graph([Var((), BOOL), *graph.inputs], graph.steps, graph.outputs)
    loop = Scan(body, len(body.outputs), 0, -(-stop.most // pace), tested=True)
    args = [operands.as_tensor(np.less(start, stop.length)), *starts]
    found = bound(*trimming.hoisted(loop, [*args, *map(of_cell, (*written, *read))]))
    commit(written, found[len(outputs) :])
    outer.work += SCAN_WORK
    return list(map(tensor.wrap, found[2 : len(outputs)]))


def each_part(
    axes: Sequence[Axis], index: Index, step: Callable[..., Any], *carries: Tensor
) -> Any:
    """Call ``step(index, *carries)`` for all parts along the traced `axes` that `index` lacks."""
    pairs = [(k, a) for k, a in enumerate(axes) if isinstance(a, Extent) and index[k] is None]
    if not pairs:
        return step(index, *carries) or ()
    k, extent = pairs[0]

    def inner(count: int, position: Array, *given: Tensor) -> Any:
        return each_part(axes, [*index[:k], (position, count), *index[k + 1 :]], step, *given)

    start: Array = 0
    if len(pairs) == 1 and extent.most >= 4 * _LANES:
        start = extent.length & -_LANES
        whole = extent._replace(length=start)
        carries = tuple(_repeat(0, whole, _LANES, functools.partial(inner, _LANES), *carries))
    return _repeat(start, extent, 1, functools.partial(inner, 1), *carries)


def part_shape(axes: Sequence[Axis], index: Index) -> tuple[int, ...]:
    """Return the shape of the part at `index`."""
    return tuple(at[1] if at else getattr(axis, "most", axis) for axis, at in zip(axes, index))
