"""The items of a `for` loop as functions of integers, so that one step can stand for all."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import MethodType
from typing import Any

from duckgrad.core.tensor import Tensor
from duckgrad.twins.items import Rows

_RANGE_ITERATOR = type(iter(range(0)))


class Items:
    """What an iterator has yet to give, if it is made of ranges and rows of arrays.

    They may be joined by `zip` and `enumerate`. For any other, making one raises `TypeError`.
    """

    def __init__(self, iterator: Iterator[Any]) -> None:
        #: For each counter that an item is made from, the values that it has yet to take.
        self.counters: list[range] = []
        self._iterators: list[Iterator[int]] = []
        self._build = self._builder(iterator)

    def __len__(self) -> int:
        return min(map(len, self.counters))

    def item(self, counters: Sequence[Tensor | int]) -> Any:
        """Return the item for these values of the counters."""
        return self._build(counters)

    def skip(self, count: int) -> None:
        """Let the ranges under the iterator advance by `count`, and compute no item."""
        for each in self._iterators:
            deque(itertools.islice(each, count), 0)

    def _counter(self, values: range) -> Callable[[Sequence[Any]], Any]:
        position = len(self.counters)
        self.counters.append(values)
        return lambda counters: counters[position]

    def _builder(self, iterator: Any) -> Callable[[Sequence[Any]], Any]:
        kind = type(iterator)
        if kind not in (_RANGE_ITERATOR, zip, enumerate, map):
            raise TypeError(f"it takes its items from a {kind.__name__}")
        _, parts, *state = iterator.__reduce__()
        if kind is _RANGE_ITERATOR:
            if any(iterator is each for each in self._iterators):
                raise TypeError("it takes several items at a time from one iterator")
            self._iterators.append(iterator)
            return self._counter(parts[0][state[0] or 0 :] if state else parts[0])
        if kind is zip:
            builders = list(map(self._builder, parts))
            return lambda counters: tuple(build(counters) for build in builders)
        if kind is enumerate:
            inner = self._builder(parts[0])
            number = self._counter(range(parts[1], parts[1] + len(self)))
            return lambda counters: (number(counters), inner(counters))
        row = parts[0]
        is_array_method = type(row) is MethodType and type(row.__self__) in (Rows, Tensor)
        if not is_array_method or parts[2:] or row.__name__ != "__getitem__":
            raise TypeError("it takes its items from a map")
        index = self._builder(parts[1])
        return lambda counters: row(index(counters))
