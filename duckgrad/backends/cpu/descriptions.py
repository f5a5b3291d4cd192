"""Describing eager work without its arrays, as the key of a program and as what to trace for it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from duckgrad.core import regions
from duckgrad.core.pending import Pending, Recipe
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Array, HostArray, Value, bind
from duckgrad.dtypes import DType, Spec
from duckgrad.geometry import Geometry, contiguous, layout, spanned
from duckgrad.levels.tracing import Trace

_ARRAYS = (np.ndarray, np.generic)


class _Slot(NamedTuple):
    """An array in memory: which input of the program holds it, and where."""

    number: int
    view: Geometry | None


class _Known(NamedTuple):
    """A scalar that is compiled in."""

    dtype: DType
    value: float


class _Step(NamedTuple):
    """A pending array: which of the `steps` computes it."""

    number: int


#: Arrays in nested tuples, each replaced by something that can be hashed.
Described: TypeAlias = "_Slot | _Known | _Step | Spec | tuple[Described, ...] | None"


def _address(array: Array) -> object:
    return array.__array_interface__["data"][0]


class Inputs:
    """Collects the distinct arrays that a program will take, and the calls for pending ones."""

    def __init__(self) -> None:
        self.arrays: list[HostArray] = []
        self.pending: list[Pending] = []
        self.on_host = True  # nothing but host arrays has been seen
        self._steps: list[tuple[Primitive, Described]] = []
        self._alike: dict[Hashable, list[tuple[int, Geometry | None]]] = {}  # by size and dtype
        self._seen: dict[int, _Slot | _Step] = {}

    def describe(self, saved: object) -> Described:
        """Describe an array, or nested sequences of them."""
        if saved is None or type(saved) is Spec:
            return saved
        if (found := self._seen.get(id(saved))) is not None:
            return found
        if type(saved) is Pending:
            if type(source := saved.source) is not Recipe:
                return self.describe(source)
            self._steps.append((source.primitive, self.operands(source.primitive, source.operands)))
            self.pending.append(saved)
            found = _Step(len(self._steps) - 1)
        elif isinstance(saved, tuple | list):
            return tuple(map(self.describe, saved))
        elif isinstance(saved, _ARRAYS):
            found = self._slot(saved)
        else:
            self.on_host = False
            return None
        self._seen[id(saved)] = found
        return found

    def _slot(self, array: HostArray) -> _Slot:
        """Find or add the input for an array. A matrix and its transpose share one."""
        memory, view = array, None
        if isinstance(array, np.ndarray) and not array.flags.c_contiguous:
            view = layout(array)
            memory = array.T if array.flags.f_contiguous else spanned(array, view)
        alike = (
            self._alike.setdefault((memory.size, memory.dtype.char), []) if array.ndim > 1 else []
        )
        for number, other in alike:
            if (view or other) and _address(self.arrays[number]) == _address(memory):
                return _Slot(number, view or contiguous(array.shape))
        alike.append((len(self.arrays), view))
        self.arrays.append(memory)
        return _Slot(len(self.arrays) - 1, view)

    def operands(self, primitive: Primitive | None, operands: Sequence[object]) -> Described:
        """Describe the operands of a call. A small whole exponent is known, and so is a product."""
        if primitive is not None and primitive.name == "power" and len(operands) == 2:
            base, exponent = operands
            if isinstance(exponent, np.floating) and abs(exponent) <= 16 and exponent.is_integer():
                return self.describe(base), _Known(exponent.dtype, float(exponent))
        return self.describe(operands)

    @property
    def key(self) -> Hashable:
        """The shapes and dtypes of the arrays, and the calls, as part of the key of a program."""
        return tuple((array.shape, array.dtype.char) for array in self.arrays), *self._steps

    def traced(self, trace: Trace) -> Tracers:
        """Add the arrays to `trace` as inputs, and then the calls."""
        tracers = Tracers(trace, [trace.input(array) for array in self.arrays], [])
        for primitive, operands in self._steps:
            tracers.steps.append(bind(primitive, tracers.restored(operands), {}))
        return tracers


class Tracers(NamedTuple):
    """What stands for some `Inputs` in a trace."""

    trace: Trace
    inputs: Sequence[Value]
    steps: list[Value]

    def restored(self, described: Described) -> Array:
        """Undo `Inputs.describe`."""
        match described:
            case None | Spec():
                return described
            case _Known(dtype, value):
                return self.trace.lift(dtype.type(value))
            case _Step(number):
                return self.steps[number]
            case _Slot(number, view):
                whole = self.inputs[number]
                return whole if view is None else bind(regions.view, (whole,), {"region": view})
        return tuple(map(self.restored, described))
