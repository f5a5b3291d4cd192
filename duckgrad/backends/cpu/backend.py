"""The CPU as a backend. It loads LLVM only when it first has something to compile or share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from duckgrad import locks
from duckgrad.backends.cpu import chains, eager, sharing
from duckgrad.core.devices import LARGE, Program
from duckgrad.core.elementwise import Elementwise
from duckgrad.core.graph import Graph
from duckgrad.core.nodes import Node
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Array, HostArray, Params, Result, Value
from duckgrad.dtypes import SUPPORTED, Shape


class CpuBackend:
    """Compiles graphs to native code, and speeds up eager work on large arrays."""

    dtypes = SUPPORTED

    def __init__(self) -> None:
        self._has_seen_large = False  # until it has, no tape is worth a look

    @property
    def description(self) -> str:
        with locks.loading:
            from duckgrad.backends.cpu import machine

        return machine.host()[1]

    def upload(self, array: HostArray) -> Value:
        return np.array(array, order="C")

    def evaluate(
        self, primitive: Primitive, args: Sequence[Value], params: Params
    ) -> Result | None:
        arrays = [arg for arg in args if type(arg) is np.ndarray or isinstance(arg, np.generic)]
        if len(arrays) < len(args):
            return None
        if not isinstance(primitive, Elementwise):
            return eager.evaluate(primitive, arrays, params)
        spec = primitive.result_spec(*arrays)
        if spec.size < LARGE:
            return None
        self._has_seen_large = True
        if isinstance(primitive.function, np.ufunc):
            rows_first = all(a.ndim < 2 or abs(a.strides[-1]) <= a.itemsize for a in arrays)
            return sharing.apply(primitive.function, arrays, *spec) if rows_first else None
        if spec.size >= 4 * LARGE and primitive.prefers_kernel and spec.dtype.char in "fd":
            return eager.evaluate(primitive, arrays, params)
        return None

    def backward(self, seeds: Sequence[tuple[Node, Array]], free: bool) -> dict[Node, Array] | None:
        return eager.backward(seeds, free) if self._has_seen_large else None

    def admits(self, shape: Shape) -> bool:
        self._has_seen_large = True
        return chains.admits(shape)

    compute = staticmethod(chains.compute)
    store = staticmethod(chains.store)
    by_lines = staticmethod(sharing.by_lines)
    copy = staticmethod(sharing.copy)
    bounds = staticmethod(chains.bounds)

    def program(self, graph: Graph) -> Program:
        with locks.loading:
            from duckgrad.backends.cpu.program import NativeProgram

        return NativeProgram(graph)

    def wait(self) -> None:
        """All work on the CPU is finished when its call returns."""
