"""A `range` whose start or stop is traced."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import numbers


def _bound(given: Any) -> Any:
    is_traced = type(given) is Tensor and given.dtype.kind in "iu" and not given.ndim
    return numbers.as_number(given) if is_traced else operator.index(given)


class Span:
    """Its own iterator. A native loop takes its bounds, and any other use reads them."""

    def __init__(self, start: Any, stop: Any, step: Any = 1) -> None:
        self.start, self.stop, self.step = _bound(start), _bound(stop), range(0, 0, step).step
        self.values: Iterator[int] | None = None  # once its bounds have been read

    def __iter__(self) -> Span:
        return self

    def __next__(self) -> int:
        self.values = self.values or iter(range(self.start, self.stop, self.step))
        return next(self.values)

    def __reversed__(self) -> Span:
        sign, step = (1 if self.step > 0 else -1), self.step
        last = self.stop - sign
        if step != sign:
            last = self.start + (last - self.start) // step * step
        return Span(last, self.start - sign, -step)
