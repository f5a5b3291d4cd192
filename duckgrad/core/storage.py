"""The cell that a tensor and its views share, and who may overwrite the memory in it."""

from __future__ import annotations

from typing import Any

from duckgrad.core.levels import Value

#: Nothing else refers to the memory, so a write happens in place.
OWNED = 0
#: The tape or another cell may refer to the memory, so the next write copies it first.
SHARED = 1
#: An ndarray outside duckgrad refers to the memory: writes go through, and the tape takes copies.
FOREIGN = 2


class Cell:
    """Holds the current value of some storage. A write replaces the value; it never edits one
    that something else can see.

    An operation that keeps a small region of owned memory copies that region. One that keeps a
    large region marks the cell shared, and the next write copies the whole. Either copy costs no
    more than a few times the operation that caused it, so a recurrence stays O(n).
    """

    __slots__ = ("__weakref__", "leaf", "square", "state", "value")

    def __init__(self, value: Value, state: int) -> None:
        self.value = value
        self.state = state
        self.leaf: Any = None  # where `backward` accumulates, if this is a leaf
        self.square: Any = None  # how to square a root in one step: a primitive and its operands

    def replace(self, value: Value) -> None:
        """Take an equal value with other boxes."""
        self.value = value
        self.square = None
