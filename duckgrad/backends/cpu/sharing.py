"""NumPy's own ufuncs on large arrays, shared among threads and into pooled memory.

The elements are exactly those of the plain call.
"""

import contextvars
import math
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from duckgrad.backends.cpu import memory, threads
from duckgrad.dtypes import DType, Shape
from duckgrad.kernels.expressions import LIBRARY

#: The fewest elements that repay waking a thread; a quarter of that for a library function.
_SHARE = 1 << 17
_ROW = 256


@cache
def _workers() -> tuple[Any, int]:
    from concurrent.futures import ThreadPoolExecutor  # it loads `logging`, which is slow

    count = threads.count()
    return ThreadPoolExecutor(max(count - 1, 1), "duckgrad"), count


os.register_at_fork(after_in_child=_workers.cache_clear)


def apply(ufunc: np.ufunc, args: Sequence[Any], shape: Shape, dtype: DType) -> Any:
    out = memory.empty(shape, dtype)
    pool, count = _workers()
    axis = next((k for k, n in enumerate(shape) if n >= 4 * count), 0)
    share = _SHARE // 4 if ufunc.__name__ in LIBRARY else _SHARE
    count = min(count, shape[axis], math.prod(shape) // share)
    if count < 2:
        return ufunc(*args, out=out)
    args = [np.broadcast_to(arg, shape) if arg.shape not in (shape, ()) else arg for arg in args]
    errors: list[str] = []

    def run(k: int) -> None:
        key = (
            *[slice(None)] * axis,
            slice(shape[axis] * k // count, shape[axis] * (k + 1) // count),
        )
        ufunc(*[arg[key] if arg.shape else arg for arg in args], out=out[key])

    heeded = {kind: "ignore" if how == "ignore" else "call" for kind, how in np.geterr().items()}
    with np.errstate(call=lambda kind, _: errors.append(kind), **heeded):  # type: ignore[arg-type]
        if shape[-1] >= _ROW:  # NumPy copies strided rows that are shorter than its buffer
            np.setbufsize(_ROW)
        others = [pool.submit(contextvars.copy_context().run, run, k) for k in range(1, count)]
        run(0)
        for other in others:
            other.result()
    # NumPy reports a floating-point error once, in the caller's thread and as the caller chose.
    return ufunc(*args, out=out) if errors else out
