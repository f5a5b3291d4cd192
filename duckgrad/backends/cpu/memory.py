"""Large arrays from a pool, since the pages of fresh memory cost more than most arithmetic."""

import math
import os
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.dtypes import DType, Shape

#: Below this many bytes, the C allocator reuses memory well enough.
POOLED = 1 << 17
#: A block of more bytes than this is freed, and not kept for reuse.
_LARGEST_KEPT = 1 << 29

_idle: list[NDArray[np.uint8]] = []  # oldest first
_returned: list[NDArray[np.uint8]] = []  # a finaliser may run anywhere, so it takes no lock
_lock = threading.Lock()
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class _Lease:
    """The base of an array and all its views. The block goes back when the last of them dies."""

    __slots__ = ("__array_interface__", "block")

    def __init__(self, block: NDArray[np.uint8], shape: Shape, dtype: DType) -> None:
        self.block = block
        start = -(-block.__array_interface__["data"][0] // 64) * 64
        self.__array_interface__ = {
            "data": (start, False),
            "shape": shape,
            "typestr": dtype.str,
            "version": 3,
        }

    def __del__(self, returned: list[NDArray[np.uint8]] = _returned) -> None:
        if self.block.size <= _LARGEST_KEPT:
            returned.append(self.block)


def empty(shape: Shape | int, dtype: DType) -> NDArray[Any]:
    """Return an uninitialised array, as `np.empty` does. A large one comes from the pool."""
    shape = (shape,) if isinstance(shape, int) else shape
    size = math.prod(shape) * dtype.itemsize
    if size < POOLED:
        return np.empty(shape, dtype)
    size += 64
    with _lock:
        while _returned:
            _idle.append(_returned.pop(0))
        fits = (k for k in reversed(range(len(_idle))) if size <= _idle[k].size <= size * 9 // 8)
        if (k := next(fits, None)) is not None:  # the newest, which may still be in the cache
            return np.asarray(_Lease(_idle.pop(k), shape, dtype))
        released = 0
        while _idle and released < size:  # the pool never raises the peak by more than a block
            released += _idle.pop(0).size
    return np.asarray(_Lease(np.empty(size, np.uint8), shape, dtype))


def release() -> None:
    """Give back all the memory that no array is using."""
    with _lock:
        _idle.clear()
        _returned.clear()
