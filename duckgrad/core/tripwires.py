"""An identity that warns if it is differentiated."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from duckgrad.core import host
from duckgrad.core.elementwise import Elementwise, common
from duckgrad.core.primitive import Saved, Selection
from duckgrad.core.values import Array, Result, Value


class Tripwire(Elementwise):
    """``tripwire(part, x, at)`` is `part`, a derivative whose own derivative by `x` is wrong `at`.

    Forward mode warns if `x` has a tangent there. Reverse mode warns if `part` has a cotangent,
    which by symmetry is the same thing if `part` is the cotangent of `x`.
    """

    def __init__(self, message: str, category: type[Warning]) -> None:
        self._message, self._category = message, category
        super().__init__(
            "tripwire", lambda x, y, z: np.where(z, x, x), common, (1, 0, 0), lambda x, y, z: x
        )
        self.keeps = True

    def warn(self, condition: Array) -> None:
        """Warn if any of `condition` is true."""
        host.alert(condition, message=self._message, category=self._category)

    def save(
        self, args: Sequence[Value], out: Result, wanted: Selection
    ) -> tuple[Sequence[Saved], None]:
        return (None, None, args[2]), None

    def _vjp(self, g: Array, wanted: Selection, out: Array, *args: Array) -> list[Array]:
        self.warn((args[2] != 0) & (g != 0))
        return [g, None, None]

    def _jvp(self, tangents: Sequence[Array], out: Array, *args: Array) -> Array:
        if tangents[1] is not None:
            self.warn((args[2] != 0) & (tangents[1] != 0))
        return None if tangents[0] is None else np.copy(tangents[0])
