"""Computing pending arrays, each chain of calls as one kernel, and measuring their bounds."""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from duckgrad.backends.cpu.descriptions import Inputs
from duckgrad.caches import BoundedCache
from duckgrad.core import views
from duckgrad.core.bounds import Bounds
from duckgrad.core.devices import LARGE, Program, compiled
from duckgrad.core.modes import DEFAULT, changed
from duckgrad.core.pending import Operand, Pending, Recipe
from duckgrad.core.tensor import wrap
from duckgrad.core.values import Array, HostArray, bind
from duckgrad.dtypes import Shape
from duckgrad.levels.tracing import Trace

#: So many shapes at a time may get kernels on trust, since a program's shapes may keep changing.
_ON_TRUST = 24
#: Calls on one shape repay its kernels once they have had so many elements.
_REPAID = 1 << 26

_programs: BoundedCache[Hashable, Program] = BoundedCache(512)
_elements: BoundedCache[Shape, int] = BoundedCache(1024)  # that the calls on each shape have had
_trusted: set[Shape] = set()
#: By the `id` of an array that nothing can write: a weak reference to it, and its bounds.
_measured: dict[int, tuple[object, Bounds]] = {}


def admits(shape: Shape) -> bool:
    """Note an eager call on arrays of `shape`, and return whether kernels for it will pay."""
    if _elements.put(shape, (_elements.get(shape) or 0) + math.prod(shape)) >= _REPAID:
        _trusted.discard(shape)
        return True
    if len(_trusted) < _ON_TRUST:
        _trusted.add(shape)
    return shape in _trusted


def _extremes(x: Array) -> list[Array]:
    """Return the least and the greatest finite element, and if any is -inf, +inf or not finite."""
    is_finite = abs(x) < math.inf
    ends = (np.min, math.inf), (np.max, -math.inf)
    found = [end(np.where(is_finite, x, worst)) for end, worst in ends]
    one = x.dtype.type(1)  # since booleans would be narrower than the other vectors
    tests = x == -math.inf, x == math.inf, ~is_finite
    return found + [np.max(np.where(test, one, 0)) for test in tests]


def _as_bounds(extremes: Sequence[Any]) -> Bounds:
    low, high, below, above, is_odd = map(float, extremes)
    return Bounds(low, high, bool(below), bool(above), not is_odd)


def _run(subject: Recipe | Operand, stores: bool, measures: bool) -> Sequence[Any]:
    """Run the kernel that gives the elements of `subject`, or their `_extremes`, or both."""
    inputs, primitive, params = Inputs(), None, {}
    if type(subject) is Recipe:
        primitive, params = subject.primitive, subject.params
    described = inputs.describe(subject.operands if type(subject) is Recipe else subject)
    key = primitive, *params.items(), described, inputs.key, stores, measures
    if (program := _programs.get(key)) is None:
        with changed(**DEFAULT._asdict()), Trace("eager") as trace:
            found = inputs.traced(trace).restored(described)
            found = found if primitive is None else bind(primitive, found, params)
            extremes = map(views.value_of, _extremes(wrap(found)) if measures else ())
            graph = trace.finish([*[found] * stores, *extremes])
        program = _programs.put(key, compiled(graph))
    for pending in inputs.pending:
        pending.passes += 1
    return program(inputs.arrays)


def _remember(array: HostArray, found: Bounds) -> None:
    key, table = id(array), _measured
    table[key] = weakref.ref(array, lambda _: table.pop(key, None)), found


def compute(recipe: Recipe) -> HostArray:
    """Compute a call, and all the pending arrays that it needs, without storing those."""
    found: HostArray = _run(recipe, stores=True, measures=False)[0]
    return found


def store(pending: Pending) -> HostArray:
    """Compute a pending array, which keeps its elements from then on, and return them."""
    found = _run(pending, stores=True, measures=True)
    array: HostArray = found[0]
    _remember(array, _as_bounds(found[1:]))
    pending.source = array
    return array


def bounds(array: HostArray, is_kept: bool = True) -> Bounds:
    """Measure a float array. If it `is_kept` from all writes, that is done only once."""
    if (known := _measured.get(id(array))) is not None:
        return known[1]
    if array.size >= LARGE:
        found = _as_bounds(_run(array, stores=False, measures=True))
    else:
        found = Bounds(float(array.min()), float(array.max()), is_finite=True)
        if not math.isfinite(found.high - found.low):
            found = _as_bounds(_extremes(array))
    if is_kept:
        _remember(array, found)
    return found
