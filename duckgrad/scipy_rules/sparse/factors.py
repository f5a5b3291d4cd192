"""LU factors that a solve shares with the solves for its derivatives.

They are found again by the values of their matrix, so they serve in compiled code, in loops and in
batches alike, and are never out of date.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from duckgrad.core.modes import current

#: The most entries of factors that one solve in a loop or a batch keeps for its backward pass.
_MOST_ENTRIES = 1 << 26


class _Entry:
    """SciPy's factors of the matrix that has these values."""

    def __init__(self, values: bytes, lu: Any) -> None:
        self.values, self.lu = values, lu


#: All the factors that are kept, so that solves with the same matrix share them.
_KEPT: WeakValueDictionary[Hashable, _Entry] = WeakValueDictionary()


class Store:
    """The factors that one call in the user's code has made. `key` is all but the values."""

    def __init__(self, factor: Callable[[NDArray[Any]], Any], key: Hashable) -> None:
        self._factor, self._key = factor, key
        self._awaited: dict[_Entry, None] = {}  # by a derivative, oldest first
        self._size = 0
        self._solves = 0  # for derivatives, since the last new matrix
        self._most_solves = 0  # no backward pass has needed more, so no more are kept
        self._last: _Entry | None = None
        self._keeps_many = current().trace is None  # a compiled call may have no backward pass

    def expect_derivative(self) -> None:
        """From now on keep each set of factors until a derivative has used it."""
        self._keeps_many = True

    def factors(self, values: NDArray[Any], is_derivative: bool = False) -> Any:
        """Return the factors for these values. It raises RuntimeError if there are none."""
        entry, values = self._last, np.ascontiguousarray(values)
        if entry is None or not entry.values.startswith(values.view(np.uint8).data):
            key = self._key, values.tobytes()
            if (entry := _KEPT.get(key)) is None:
                self._last = None  # so that its memory can be reused
                self._solves = self._solves if is_derivative else 0
                entry = _KEPT[key] = _Entry(key[1], self._factor(values))
            self._last = entry
        if is_derivative:
            self._solves += 1
            self._most_solves = max(self._most_solves, self._solves)
            self._release(entry)
        elif self._keeps_many and entry not in self._awaited:
            self._awaited[entry] = None
            self._size += entry.lu.nnz
            while self._size > _MOST_ENTRIES or len(self._awaited) > self._most_solves > 0:
                self._release(next(iter(self._awaited)))
        return entry.lu

    def _release(self, entry: _Entry) -> None:
        if self._awaited.pop(entry, False) is None:
            self._size -= entry.lu.nnz
