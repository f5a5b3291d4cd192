"""Arrays that a trace holds as separate copies, although in the plain call they may be one.

A traced branch or loop passes arrays on by value, so after ``if test: a = b`` the trace cannot say
whether a write to `a` shows in `b`. That matters only if `b` is read afterwards. If it is, the
function is traced again, with that branch guarded or that loop unrolled.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from duckgrad.core.storage import Cell


class Aliases:
    """The doubts of a trace and of all those inside it. Each names the site that caused it."""

    def __init__(self) -> None:
        self._partners: dict[Cell, dict[Cell, Hashable]] = {}
        self.stale: dict[Cell, Hashable] = {}  # they may have missed a write
        self.pinned: dict[Cell, Hashable] = {}  # a copy of them is kept, so they may not be written
        #: For the cell over an outside ndarray that has traced views: what to do before a write.
        self.lenders: dict[Cell, Callable[[], object]] = {}
        self._log: list[tuple[dict[Cell, Any], Cell]] = []

    def partners(self, cell: Cell) -> dict[Cell, Hashable]:
        """Return the other cells that may be the same memory as `cell`."""
        return self._partners.get(cell, {})

    def note(self, table: dict[Cell, Hashable], cell: Cell, site: Hashable) -> None:
        """Add `cell` to `stale` or to `pinned`."""
        if cell not in table:
            table[cell] = site
            self._log.append((table, cell))

    def pair(self, one: Cell, other: Cell, site: Hashable) -> None:
        """Note that two cells may be the same memory."""
        self.note(self._partners.setdefault(one, {}), other, site)
        self.note(self._partners.setdefault(other, {}), one, site)

    def __len__(self) -> int:
        return len(self._log)

    def truncate(self, length: int) -> None:
        """Forget all but the first so many notes."""
        while len(self._log) > length:
            table, cell = self._log.pop()
            del table[cell]
