"""The memory of a run's history, and the header through which its loops report."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends.cpu import memory
from duckgrad.compiler import history
from duckgrad.dtypes import INT64
from duckgrad.kernels.ir import Buffer

#: Stands for the history among the buffers of a program.
HISTORY = Buffer(0, INT64)
#: The words of the header: why a loop has stopped, the bytes in use, and the bytes that there are.
STATUS, TOP, CAPACITY = range(3)
_HEADER = 64
#: The history has no room; or Python has raised, or an earlier check has failed. Any other status
#: but 0 names a check inside a loop.
FULL, STOPPED = 1, 2


class Histories:
    """Gives each run of one program a history as large as any earlier run has needed."""

    def __init__(self) -> None:
        self._capacity = 1 << 16

    def new(self) -> NDArray[Any]:
        """Return an empty history."""
        words = memory.empty(self._capacity // 8, INT64)
        words[STATUS], words[TOP], words[CAPACITY] = 0, _HEADER, words.nbytes
        return words

    def grow(self, full: NDArray[np.int64]) -> None:
        """Make later histories larger than one that was too small, or raise `MemoryError`."""
        if full[TOP] > history.LIMIT:
            raise MemoryError(
                f"The backward pass of a loop needs over {history.LIMIT / 2**30:g} GiB of history. "
                "If the loop should have ended, check its test. Otherwise wrap groups of its "
                "steps in duckgrad.checkpoint."
            )
        needed = max(full.nbytes, int(full[TOP]))
        wanted = min(needed * (8 if needed < 1 << 24 else 2), history.LIMIT)
        self._capacity = max(self._capacity, -(-wanted // 8) * 8)
