"""Large arrays from a pool, since the pages of fresh memory cost more than most arithmetic."""

import math
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad import system
from duckgrad.dtypes import DType, Shape

#: Below this many bytes, the C allocator reuses memory well enough.
POOLED = 1 << 17
#: The pool keeps no more bytes than this that no array is using.
MOST_IDLE = 1 << 29

_idle: list[NDArray[np.uint8]] = []  # oldest first
_returned: list[NDArray[np.uint8]] = []  # those that have yet to join them
_lock = threading.Lock()
system.at_fork(after_in_child=lambda: _lock._at_fork_reinit())  # type: ignore[attr-defined]
#: Each block that is in use, by the `id` of a weak reference to the base of all its arrays.
_lent: dict[int, tuple[object, NDArray[np.uint8]]] = {}


def _take_back(base: object) -> None:
    """Put a block in the pool when its last array dies, which may happen anywhere."""
    if (block := _lent.pop(id(base))[1]).size <= MOST_IDLE:
        _returned.append(block)
    if _lock.acquire(blocking=False):
        try:
            _settle()
        finally:
            _lock.release()


def _settle() -> None:
    """Add the returned blocks to the idle ones, and free the oldest of those that are too many."""
    while _returned:
        _idle.append(_returned.pop(0))
        excess = sum(map(len, _idle)) - MOST_IDLE
        while excess > 0:
            excess -= _idle.pop(0).size


def _block(size: int) -> NDArray[np.uint8]:
    """Return at least `size` bytes: from the pool if it has about so many, or else new."""
    with _lock:
        _settle()
        fits = (k for k in reversed(range(len(_idle))) if size <= _idle[k].size <= size * 9 // 8)
        if (k := next(fits, None)) is not None:  # the newest, which may still be in the cache
            return _idle.pop(k)
        released = 0
        while _idle and released < size:  # the pool never raises the peak by more than a block
            released += _idle.pop(0).size
    return np.empty(size, np.uint8)


def empty(shape: Shape | int, dtype: DType) -> NDArray[Any]:
    """Return an uninitialised array, as `np.empty` does. A large one comes from the pool."""
    count = shape if isinstance(shape, int) else math.prod(shape)
    if count * dtype.itemsize < POOLED:
        return np.empty(shape, dtype)
    block = _block(count * dtype.itemsize + 64)
    # Through a memoryview, so that NumPy takes this array, and not the block, for each view's base.
    base = np.frombuffer(block.data, dtype, count, -block.__array_interface__["data"][0] % 64)
    reference = weakref.ref(base, _take_back)
    _lent[id(reference)] = reference, block
    return base.reshape(shape)


def release() -> None:
    """Give back all the memory that no array is using."""
    with _lock:
        _idle.clear()
        _returned.clear()
