"""The boxes and nodes of a tape whose arrays are pending. Whoever reads one has it computed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from duckgrad.core import devices
from duckgrad.core.nodes import Node
from duckgrad.core.pending import Operand, Pending, Recipe
from duckgrad.core.primitive import Saved
from duckgrad.core.values import Result, Value
from duckgrad.levels.tape import Tape, Taped


def stored(operand: Any) -> Any:
    """Return the elements of a pending array, and anything else as it is."""
    if type(operand) is not Pending:
        return operand
    source = operand.source
    return devices.cpu().store(operand) if type(source) is Recipe else source


class Deferred(Taped):
    """A box around a pending array."""

    __slots__ = ("pending",)
    is_deferred = True

    def __init__(self, level: Tape, pending: Pending, node: Node) -> None:
        self.level, self.pending, self.node = level, pending, node
        self.shape, self.dtype = pending.shape, pending.dtype

    @property
    def inner(self) -> Value:  # type: ignore[override]
        found: Value = stored(self.pending)
        return found


class DeferredNode(Node):
    """A node that may have saved pending arrays. A compiled backward pass computes them in line."""

    __slots__ = ("_out", "_saved")

    @property
    def saved(self) -> Sequence[Saved]:
        return list(map(stored, self._saved))

    @saved.setter
    def saved(self, saved: Sequence[Saved | Operand]) -> None:
        self._saved = saved

    @property
    def out(self) -> Result | None:
        found: Result | None = stored(self._out)
        return found

    @out.setter
    def out(self, out: Result | Pending | None) -> None:
        self._out = out

    @property
    def held(self) -> tuple[Sequence[object], object]:
        return self._saved, self._out
