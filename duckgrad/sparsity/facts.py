"""What is known of an array in a graph: the elements that it depends on, and perhaps its value.

A pattern may rest on a value only if that is the same in every call which uses the pattern. So the
value must follow from constants, or else be guarded.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad import twins
from duckgrad.core import elementwise, regions, tensor, views
from duckgrad.core.graph import Call
from duckgrad.core.modes import changed
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Array, Value, concrete, example
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.dtypes import Shape, Shaped
from duckgrad.errors import dealt_with
from duckgrad.sparsity.sets import Integers, Labels
from duckgrad.traversal import walk

#: The most addresses that are listed for one indexing with computed indices.
MOST_ADDRESSES = 1 << 22
_ARITHMETIC: dict[Primitive, np.ufunc] = {UFUNCS[f]: f for f in (np.add, np.subtract, np.multiply)}


class Origin(IntEnum):
    """What the value of an array follows from. The later, the likelier it is to change."""

    CONSTANTS = 0
    INTEGERS = 1  # inputs of the graph, which are integers or booleans
    DATA = 2  # inputs that are arrays of floats, and are not differentiated
    SELECTION = 3  # anything, by way of a step whose shape is guarded already, as in ``x[x > 0]``
    ANYTHING = 4


class Fact:
    """One array, in one step of any loops around it.

    `labels` are None if it has no derivative. Its value is found only when it is asked for, as
    ``compute(values of args)``. One that is outside any loop has a `source`, which holds its value
    in this call. Reading that adds a guard.
    """

    __slots__ = ("args", "call", "compute", "labels", "mask", "origin", "shape", "source", "value")

    def __init__(
        self,
        shape: Shape,
        labels: Labels | None = None,
        origin: Origin = Origin.ANYTHING,
        args: Sequence[Fact] = (),
        compute: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        if labels is not None and labels.shape != shape:
            labels = np.broadcast_to(labels, shape)
        self.shape, self.labels, self.origin = shape, labels, origin
        self.args, self.compute = args, compute
        self.call: Call | None = None  # that made it, if it is an array of integers
        self.source: Value | None = None
        self.mask: NDArray[np.bool_] | None = None  # the answer of `nonzero`
        self.value: Any = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def all_labels(self) -> Labels:
        """The labels, as an array even if all are of the empty set."""
        return np.zeros(self.shape, np.int32) if self.labels is None else self.labels

    def known(self, limit: Origin = Origin.CONSTANTS) -> NDArray[Any] | None:
        """Return the value if its origin is within `limit`, and guard what that rests on."""
        if self.origin > limit:
            return None
        if self.value is None:
            if (
                self.origin > Origin.DATA and self.source is None
            ):  # the guard would be on an argument
                return None
            order = walk([self], _SETTLED)
            for fact in (self, *(arg for each in order for arg in each.args)):
                if fact.value is None and fact.source is not None and fact.is_read:
                    fact.value = concrete(fact.source)
            if not _computed(order):
                return None
        return np.asarray(self.value)

    def nonzero(self, least: int) -> NDArray[np.bool_]:
        """Return where it may be other than zero, as an array that broadcasts to its shape.

        A matrix of data with more than `least` elements, most of them zero, is guarded to keep
        those where they are.
        """
        if self.mask is None:
            self.mask = np.array(True)
            if (exact := self.known()) is not None:
                self.mask = np.asarray(exact != 0)
            elif self.source is not None and self.origin <= Origin.DATA:
                is_large = len(self.shape) > 1 and self.size > least
                if is_large and 2 * np.count_nonzero(example(self.source)) < self.size:
                    given: Array = tensor.wrap(self.source)
                    self.mask = np.asarray(concrete(views.keep(given != 0)))
        return self.mask

    @property
    def is_read(self) -> bool:
        """Whether its value is guarded itself. Integers are cheaper to guard where they enter."""
        return self.source is not None and (self.origin > Origin.INTEGERS or self.compute is None)


class _Settled:
    """The facts whose values need no computing."""

    def __contains__(self, fact: object) -> bool:
        return isinstance(fact, Fact) and (fact.value is not None or fact.is_read)


_SETTLED = _Settled()


def _computed(order: Sequence[Fact]) -> bool:
    """Give these facts their values. An index that is out of bounds, say, leaves them unknown."""
    try:
        with changed(trace=None, observer=None), twins.suspended(), np.errstate(all="ignore"):
            for fact in order:
                if fact.compute is None:
                    return False
                fact.value = fact.compute([arg.value for arg in fact.args])
                fact.args, fact.call = (), None
    except (LookupError, ValueError, TypeError, ArithmeticError) as error:
        dealt_with(error)  # it is in an arm that is not taken, or the call itself will raise
        return False
    return True


def constant(value: Any) -> Fact:
    """Return the fact of a constant."""
    fact = Fact(value.shape, None, Origin.CONSTANTS)
    fact.value = example(value)
    return fact


def following(
    spec: Shaped | Fact,
    labels: Labels | None,
    args: Sequence[Fact],
    compute: Callable[[list[Any]], Any],
) -> Fact:
    """Return the fact of an array that is ``compute(values of args)``."""
    origin = max([arg.origin for arg in args], default=Origin.CONSTANTS)
    if origin > Origin.DATA:
        return Fact(spec.shape, labels, origin)
    return Fact(spec.shape, labels, origin, args, compute)


def addresses_of(index: Fact, size: int, count: int = 1) -> Integers | None:
    """Return each address that `index` may hold, along a new last axis, or None for any address.

    They are in an array of this `size`, and each stands for `count` elements. Indices that are
    computed from the arguments may take every value. If that is too many, they are guarded.
    """
    found = _choices(index, 12)
    cost = index.size * count * (size if found is None else found.shape[-1])
    if cost > MOST_ADDRESSES and (exact := index.known(Origin.ANYTHING)) is not None:
        found = exact[..., None]
    return None if found is None else np.broadcast_to(found, (*index.shape, found.shape[-1]))


def _choices(index: Fact, depth: int) -> Integers | None:
    """Return the values that integers may take, along a new last axis. The others may broadcast."""
    if (exact := index.known(Origin.SELECTION)) is not None:
        return exact[..., None]
    if (call := index.call) is None or not depth or call.dtype != np.int64:
        return None
    primitive, most = call.primitive, MOST_ADDRESSES // max(index.size, 1)
    if primitive is regions.wrap_index:
        size, found = call.params["size"], _choices(index.args[0], depth - 1)
        if found is not None and found.shape[-1] < size:
            return np.asarray(found % size)
        return np.arange(size) if 0 < size <= most else None
    is_move = primitive in (regions.view, regions.pick)
    if not is_move and primitive is not elementwise.select and primitive not in _ARITHMETIC:
        return None
    parts = []
    for arg in index.args[primitive is elementwise.select :]:
        if (found := _choices(arg, depth - 1)) is None:
            return None
        parts.append(found)
    counts = [part.shape[-1] for part in parts]
    if is_move:
        if parts[0].ndim == 1 or counts[0] > most:
            return parts[0] if parts[0].ndim == 1 else None
        rows = np.broadcast_to(parts[0], (*index.args[0].shape, *counts)).reshape(-1, *counts)
        moved: Integers = rows[call.params["region"].addresses()]
        return moved
    if (sum(counts) if primitive is elementwise.select else math.prod(counts)) > most:
        return None
    if primitive is elementwise.select:
        shapes = [(*index.shape, count) for count in counts]
        return np.concatenate(list(map(np.broadcast_to, parts, shapes)), -1)
    table: Integers = _ARITHMETIC[primitive](parts[0][..., :, None], parts[1][..., None, :])
    return table.reshape(*table.shape[:-2], math.prod(counts))
