"""Running NumPy's own functions on large arrays, shared among threads and into pooled memory.

The elements are exactly those of the plain call.
"""

import io
import math
import re
import sys
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from duckgrad import floating, locks
from duckgrad.backends.cpu import memory, threads
from duckgrad.core.values import Array, HostArray
from duckgrad.dtypes import DType, Shape, Spec
from duckgrad.kernels.expressions import LIBRARY

#: The fewest elements that repay waking a thread; a quarter of that for a library function.
_SHARE = 1 << 17
_ROW = 256
_RUNTIME = "duckgrad.backends.cpu.runtime"  # which loads LLVM
#: The same for a function of whole lines, and the multiple of them that a thread takes.
_LINES_SHARE, _LINES = 1 << 15, 16


def apply(ufunc: np.ufunc, args: Sequence[Array], shape: Shape, dtype: DType) -> HostArray:
    """Return ``ufunc(*args)``, whose shape and dtype are known, computed on several threads."""
    out = memory.empty(shape, dtype)
    count = threads.count()
    axis = next((k for k, n in enumerate(shape) if n >= 4 * count), 0)
    share = _SHARE // 4 if ufunc.__name__ in LIBRARY else _SHARE
    share *= 4 if all(arg.itemsize == 1 for arg in args) else 1
    count = min(count, shape[axis], math.prod(shape) // share)
    if count < 2:
        ufunc(*args, out=out)
        return out
    args = [np.broadcast_to(arg, shape) if arg.shape not in (shape, ()) else arg for arg in args]

    def run(k: int) -> None:
        key = (
            *[slice(None)] * axis,
            slice(shape[axis] * k // count, shape[axis] * (k + 1) // count),
        )
        if shape[-1] >= _ROW:  # NumPy copies strided rows that are shorter than its buffer
            np.setbufsize(_ROW)
        ufunc(*[arg[key] if arg.shape else arg for arg in args], out=out[key])

    _share(run, count)
    return out


def copy(array: HostArray) -> HostArray:
    """Copy a large array that is in C order, on several threads if they are running already."""
    out = memory.empty(array.shape, array.dtype)
    count = min(threads.count(), array.nbytes >> 20) if _RUNTIME in sys.modules else 1
    if count < 2:
        out[...] = array
    else:
        targets, sources = (np.array_split(np.ravel(each), count) for each in (out, array))
        locks.imported(_RUNTIME).share(lambda k: np.copyto(targets[k], sources[k]), count)
    return out


def by_lines(
    function: Callable[[Array, Array], object], x: Array, axis: int, spec: Spec
) -> HostArray:
    """Share ``function(x, out)``, which treats each line along `axis` alone, among threads."""
    out = memory.empty(*spec)
    other = max((k for k in range(x.ndim) if k != axis), key=x.shape.__getitem__)
    # The blocks do not depend on the threads. Each is whole vectors of lines, as NumPy takes them.
    block = -(-x.shape[other] // (_LINES * min(16, x.size // _LINES_SHARE + 1))) * _LINES

    def run(k: int) -> None:
        key = (*[slice(None)] * other, slice(k * block, (k + 1) * block))
        function(x[key], out[key])

    _share(run, -(-x.shape[other] // block))
    return out


def _share(run: Callable[[int], None], count: int) -> None:
    """Call ``run(k)`` for each `k` below `count`, and report NumPy's errors as one call would."""
    runtime = locks.imported(_RUNTIME)
    heeded: dict[str, Literal["ignore", "log"]]
    heeded = {kind: "ignore" if how == "ignore" else "log" for kind, how in np.geterr().items()}
    with np.errstate(call=(log := io.StringIO()), **heeded):
        runtime.share(run, count)
    for kind in heeded if log.tell() else ():  # each once, in the caller's thread, as it chose
        if error := re.search(f"(?<=Warning: ){kind}.*", log.getvalue()):
            floating.report(kind, error[0])
