"""The CPU where llvmlite is not installed. NumPy does all the work, one primitive at a time."""

from __future__ import annotations

import math
import platform
from collections.abc import Callable, Sequence

import numpy as np

from duckgrad.backends.cpu.backend import CpuBackend
from duckgrad.control.derivatives import values_of
from duckgrad.control.loops import Scan, scan
from duckgrad.control.pullbacks import Pullback, pullback
from duckgrad.core import tensor
from duckgrad.core.bounds import Bounds
from duckgrad.core.graph import Graph, part
from duckgrad.core.nodes import Node
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Array, HostArray, Params, Value
from duckgrad.dtypes import Shape, Spec
from duckgrad.errors import PerformanceWarning, warn

_NO_COMPILER = (
    "llvmlite is not installed, so nothing is compiled: traces are replayed by NumPy, and loops "
    "are slow. Install llvmlite. On an Intel Mac, pip has it only up to Python 3.13."
)


class PlainProgram:
    """Replays a graph. Like a kernel, it gives no floating-point warnings."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.fresh: Sequence[bool] = [False] * len(graph.outputs)

    def __call__(self, inputs: Sequence[Value]) -> Sequence[Value]:
        graph = self._graph
        with np.errstate(all="ignore"):
            if not self._is_one_loop():
                return graph.run(inputs)
            call = graph.steps[0]
            if call.primitive is pullback:
                return Pullback(**call.params).stepwise(inputs)
            loop = Scan(**call.params)
            return values_of(loop.unrolled(loop.graph.run, list(map(tensor.expose, inputs))))

    def _is_one_loop(self) -> bool:
        """Whether the graph is what a loop makes to have itself compiled, and would make again."""
        graph, rest = self._graph, self._graph.steps[1:]
        return (
            bool(rest)
            and graph.steps[0].primitive in (scan, pullback)
            and [*graph.steps[0].args, *rest] == [*graph.inputs, *graph.outputs]
            and all(c.primitive is part and c.params["index"] == k for k, c in enumerate(rest))
        )

    def repeated(self, inputs: Sequence[Value]) -> Callable[[], Sequence[Value]]:
        """Return a call of the program on what `inputs` hold at the time."""
        return lambda: [np.array(out) for out in self(inputs)]

    def explain(self) -> str:
        return f"kernels: 0, opaque calls: {len(self._graph.steps)}. {_NO_COMPILER}"


class PlainBackend(CpuBackend):
    """Declines all that needs native code."""

    def __init__(self) -> None:
        self._has_warned = False

    @property
    def description(self) -> str:
        return f"{platform.machine()}, with no compiler since llvmlite is not installed"

    def evaluate(self, primitive: Primitive, args: Sequence[Value], params: Params) -> None:
        return None

    def backward(self, seeds: Sequence[tuple[Node, Array]], free: bool) -> None:
        return None

    def admits(self, shape: Shape) -> bool:
        return False

    @staticmethod
    def by_lines(
        function: Callable[[Array, Array], object], x: Array, axis: int, spec: Spec
    ) -> HostArray:
        function(x, out := np.empty(*spec))
        return out

    @staticmethod
    def copy(array: HostArray) -> HostArray:
        return array.copy()

    @staticmethod
    def bounds(array: HostArray, is_kept: bool = True) -> Bounds:
        return Bounds(-math.inf, math.inf, below=True, above=True)

    def program(self, graph: Graph) -> PlainProgram:
        if not self._has_warned:
            self._has_warned = True
            warn(_NO_COMPILER, PerformanceWarning)
        return PlainProgram(graph)
