"""The items of a `for` loop as functions of integers, so that one step can stand for all."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import MethodType
from typing import Any, NamedTuple

from duckgrad.capture.flow.mirrors import Columns
from duckgrad.control.loops import ENDLESS
from duckgrad.core.tensor import Tensor
from duckgrad.levels import integers
from duckgrad.levels.tracing import UntraceableError
from duckgrad.twins.items import Rows
from duckgrad.twins.spans import Span

_RANGE_ITERATOR = type(iter(range(0)))
_FORWARDS: tuple[type, ...] = type(iter([])), type(iter(()))
_BACKWARDS: tuple[type, ...] = reversed, type(reversed([]))
_Builder = Callable[[Sequence[Any]], Any]


class Counter(NamedTuple):
    """The values of ``range(start, stop, step)``, whose bounds may be traced."""

    start: Any
    stop: Any
    step: int

    def bounds(self) -> tuple[int, int]:
        """Return the least and the greatest value that it may take."""
        start, stop = integers.bounds_of(self.start), integers.bounds_of(self.stop)
        if self.step < 0:
            return stop.low + 1, start.high
        exact = not (start.terms or stop.terms) and start.low < stop.high
        return start.low, range(start.low, stop.high, self.step)[-1] if exact else stop.high - 1

    def size(self) -> tuple[int, bool]:
        """Return how many values it has at most, and whether it has just so many."""
        span = integers.difference(integers.bounds_of(self.stop), integers.bounds_of(self.start))
        most = -(-(span.high if self.step > 0 else span.low) // self.step)
        return min(max(most, 0), ENDLESS) if most < ENDLESS // 4 else ENDLESS, not span.terms

    def has(self, value: Any) -> Any:
        """Return whether `value` has yet to reach the stop."""
        return value < self.stop if self.step > 0 else value > self.stop


class Items:
    """What an iterator has yet to give, if it is made of ranges, arrays and lists of numbers.

    They may be joined by `zip`, `enumerate` and `reversed`. For any other it raises.
    """

    def __init__(self, iterator: Iterator[Any] | None) -> None:
        self.counters: list[Counter] = []
        self.lists: list[Sequence[Any]] = []  # which must not change meanwhile
        self._iterators: list[Iterator[Any]] = []
        self._build = (lambda _: None) if iterator is None else self._builder(iterator)
        counts = [counter.size() for counter in self.counters]
        self.length = min((most for most, _ in counts), default=ENDLESS)
        #: The positions of the counters that may end the loop before it has that many steps.
        self.open = [k for k, (_, is_exact) in enumerate(counts) if not is_exact]

    def item(self, counters: Sequence[Tensor]) -> Any:
        """Return the item for these values of the counters."""
        return self._build(counters)

    def skip(self) -> None:
        """Let the iterators advance by `length`, and compute no item."""
        for each in self._iterators:
            deque(itertools.islice(each, self.length), 0)

    def _counter(self, start: Any, stop: Any, step: int = 1) -> _Builder:
        position = len(self.counters)
        self.counters.append(Counter(start, stop, step))
        return lambda counters: counters[position]

    def _builder(self, iterator: Any) -> _Builder:
        kind = type(iterator)
        if kind is Span and iterator.values is None:
            return self._counter(iterator.start, iterator.stop, iterator.step)
        if kind is Span:
            return self._builder(iterator.values)
        if kind not in (_RANGE_ITERATOR, zip, enumerate, map, *_FORWARDS, *_BACKWARDS):
            raise UntraceableError(f"it takes its items from a {kind.__name__}")
        _, parts, *state = iterator.__reduce__()
        if kind is zip:
            first = len(self.counters)
            builders = list(map(self._builder, parts))
            counts = {each.size() for each in self.counters[first:]} - {(ENDLESS, True)}
            if state and (len(counts) > 1 or not all(is_exact for _, is_exact in counts)):
                raise UntraceableError("the arguments of its strict zip may differ in length")
            return lambda counters: tuple(build(counters) for build in builders)
        if kind is enumerate:
            inner = self._builder(parts[0])
            most = min(counter.size()[0] for counter in self.counters)
            number = self._counter(parts[1], parts[1] + most)
            return lambda counters: (number(counters), inner(counters))
        if kind is map:
            row = parts[0]
            is_method = type(row) is MethodType and hasattr(row.__self__, "__len__")
            is_ours = is_method and type(row.__self__).__module__.startswith("duckgrad")
            if not is_ours or parts[2:] or row.__name__ != "__getitem__":
                raise UntraceableError("it takes its items from a map")
            index = self._builder(parts[1])
            return lambda counters: row(index(counters))
        if any(iterator is each for each in self._iterators):
            raise UntraceableError("it takes several items at a time from one iterator")
        self._iterators.append(iterator)
        if kind is _RANGE_ITERATOR:
            left = parts[0][state[0] or 0 :] if state else parts[0]
            return self._counter(left.start, left.stop, left.step)
        return self._of_sequence(parts[0], state[0] if state else 0, kind in _BACKWARDS)

    def _of_sequence(self, sequence: Any, position: int, is_reversed: bool) -> _Builder:
        if type(sequence) not in (Rows, Tensor, list, tuple) or not len(sequence):
            raise UntraceableError(f"it takes its items from a {type(sequence).__name__}")
        index = self._counter(position, *((-1, -1) if is_reversed else (len(sequence), 1)))
        if type(sequence) in (list, tuple):
            self.lists.append(sequence)
            sequence = Columns.of_numbers(sequence)
        return lambda counters: sequence[index(counters)]
