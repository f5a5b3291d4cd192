"""The cell that a tensor and its views share, and who may overwrite the memory in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import ref

from duckgrad.core.values import Value

if TYPE_CHECKING:
    from duckgrad.core.primitive import Primitive
    from duckgrad.core.tensor import Tensor

#: Nothing else refers to the memory, so a write happens in place.
OWNED = 0
#: The tape or another cell may refer to the memory, so the next write copies it first.
SHARED = 1
#: An ndarray outside duckgrad refers to the memory: writes go through, and the tape takes copies.
FOREIGN = 2


#: Counts the outermost calls of transforms. A cell that was `born` before one began is the user's.
era = 0
#: The `born` of a cell that the user asked for by name, as with `duckgrad.tensor`.
BY_REQUEST = -1


@dataclass(eq=False)
class Leaf:
    """Where `backward` adds up the gradient of a tensor that requires one."""

    cell: ref[Cell]
    grad: Tensor | None = None


class Cell:
    """Holds the current value of some storage. A write replaces the value; it never edits one
    that something else can see.

    An operation that keeps a small region of owned memory copies that region. One that keeps a
    large region marks the cell shared, and the next write copies the whole. Either copy costs no
    more than a few times the operation that caused it, so a recurrence stays O(n).
    """

    __slots__ = ("__weakref__", "born", "leaf", "square", "state", "value")

    def __init__(self, value: Value, state: int) -> None:
        self.value = value
        self.state = state
        self.born = era
        self.leaf: Leaf | None = None
        #: If the value is a root, such as `sqrt(x)`: the primitive that squares it, and `x`.
        self.square: tuple[Primitive, Sequence[Value]] | None = None

    def replace(self, value: Value) -> None:
        """Hold `value` from now on, and forget how the old value was computed."""
        self.value = value
        self.square = None
