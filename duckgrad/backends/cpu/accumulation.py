"""Preparing the native call for a running sum or product."""

import math
from functools import cache

from duckgrad.backends.cpu import machine, threads
from duckgrad.backends.cpu.codegen import running
from duckgrad.backends.cpu.routines import NativeFunction, by_hand
from duckgrad.dtypes import DType
from duckgrad.geometry import Geometry

_TASK = 1 << 15  # elements that repay a thread
_NARROWEST = 128  # of a task's share of the minor axis, which is whole cache lines

_source = cache(running.emit)


def running_call(
    x: Geometry, axis: int, dtype: DType, combine: str
) -> tuple[NativeFunction, list[int]] | None:
    """Return the function that runs along `axis`, and its arguments after the pointers; or None."""
    major, minor = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    if dtype.char not in "fd" or not x.size:
        return None
    if (seen := x.reshape((major, x.shape[axis], minor))) is None:
        return None
    tasks = max(1, min(x.size // _TASK, 4 * threads.count()))
    unit = running.TOGETHER if minor == 1 and major >= running.TOGETHER * threads.count() else 1
    block_major = -(-major // (tasks * unit)) * unit
    major_blocks = -(-major // block_major)
    across = -(-min(tasks, threads.count()) // major_blocks)
    block_minor = -(-minor // (across * _NARROWEST)) * _NARROWEST
    minor_blocks = -(-minor // block_minor)
    source = _source(dtype, combine, machine.vector_bytes() // dtype.itemsize)
    words = [*seen.shape, block_major, block_minor, minor_blocks, *seen.strides]
    return NativeFunction(*by_hand(source), major_blocks * minor_blocks), words
