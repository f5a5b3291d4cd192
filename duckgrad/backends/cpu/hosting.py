"""Running a primitive's NumPy rule on the buffers of a program."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.compiler.elements import Location
from duckgrad.compiler.statements import Opaque
from duckgrad.core.graph import GuardError


def shown(location: Location, memory: Any, offset: int = 0) -> NDArray[Any]:
    """Return an ndarray over `location`, whose buffer starts `offset` bytes into `memory`."""
    (shape, strides, start), dtype = location.geometry, location.buffer.dtype
    if 0 in shape:
        return np.empty(shape, dtype)
    size = dtype.itemsize
    return np.ndarray(shape, dtype, memory, offset + start * size, [s * size for s in strides])


def evaluated(step: Opaque, args: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Run the rule, and return the results that have buffers. Raise if one does not fit its own."""
    primitive = step.call.primitive
    with np.errstate(all="ignore"):
        found = primitive.value(*args, **step.call.params)
    results = [found[k] if isinstance(found, tuple) else found for k in step.results]
    for out, (buffer, geometry) in zip(results, step.results.values()):
        if out.shape != geometry.shape or out.dtype != buffer.dtype:
            raise GuardError(f"{primitive} gave {out.dtype}{list(out.shape)}")
    return results


class Callback:
    """What a native loop calls for a step, with the address of the pointers to its `buffers`."""

    def __init__(self, step: Opaque) -> None:
        self._step, self._locations = step, [*step.args, *step.results.values()]
        self.buffers = [location.buffer for location in self._locations]
        self._pointers = ctypes.c_size_t * len(self.buffers)
        self._kinds = [ctypes.c_char * buffer.nbytes for buffer in self.buffers]

    def __call__(self, address: int) -> None:
        places = zip(self._locations, self._kinds, self._pointers.from_address(address))
        arrays = [shown(location, kind.from_address(start)) for location, kind, start in places]
        args = arrays[: len(self._step.args)]
        if self._step.call.is_measured:  # the user's code may keep what it is given
            args = [arg.copy() for arg in args]
        for target, out in zip(arrays[len(args) :], evaluated(self._step, args)):
            target[...] = out
