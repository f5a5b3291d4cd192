"""Running NumPy's own ufuncs on large arrays, shared among threads and into pooled memory.

The elements are exactly those of the plain call.
"""

import io
import math
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from duckgrad import floating, locks
from duckgrad.backends.cpu import memory, threads
from duckgrad.core.values import Array, HostArray
from duckgrad.dtypes import DType, Shape
from duckgrad.kernels.expressions import LIBRARY

#: The fewest elements that repay waking a thread; a quarter of that for a library function.
_SHARE = 1 << 17
_ROW = 256


def apply(ufunc: np.ufunc, args: Sequence[Array], shape: Shape, dtype: DType) -> HostArray:
    """Return ``ufunc(*args)``, whose shape and dtype are known, computed on several threads."""
    out = memory.empty(shape, dtype)
    count = threads.count()
    axis = next((k for k, n in enumerate(shape) if n >= 4 * count), 0)
    share = _SHARE // 4 if ufunc.__name__ in LIBRARY else _SHARE
    count = min(count, shape[axis], math.prod(shape) // share)
    if count < 2:
        ufunc(*args, out=out)
        return out
    runtime = locks.imported("duckgrad.backends.cpu.runtime")  # it loads LLVM
    args = [np.broadcast_to(arg, shape) if arg.shape not in (shape, ()) else arg for arg in args]

    def run(k: int) -> None:
        key = (
            *[slice(None)] * axis,
            slice(shape[axis] * k // count, shape[axis] * (k + 1) // count),
        )
        ufunc(*[arg[key] if arg.shape else arg for arg in args], out=out[key])

    heeded: dict[str, Literal["ignore", "log"]]
    heeded = {kind: "ignore" if how == "ignore" else "log" for kind, how in np.geterr().items()}
    with np.errstate(call=(log := io.StringIO()), **heeded):
        if shape[-1] >= _ROW:  # NumPy copies strided rows that are shorter than its buffer
            np.setbufsize(_ROW)
        runtime.share(run, count)
    for kind in heeded:  # each once, in the caller's thread and as the caller chose
        if error := re.search(f"(?<=Warning: ){kind}.*", log.getvalue()):
            floating.report(kind, error[0])
    return out
