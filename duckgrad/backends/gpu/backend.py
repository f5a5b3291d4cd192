"""A GPU as a backend."""

from __future__ import annotations

from collections.abc import Sequence

from duckgrad.backends.gpu import arrays, eager, selftest
from duckgrad.backends.gpu.device import Device
from duckgrad.backends.gpu.driver import Driver
from duckgrad.backends.gpu.program import DeviceProgram
from duckgrad.core.devices import Program
from duckgrad.core.graph import Graph
from duckgrad.core.nodes import Node
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Array, HostArray, Params, Result, Value


class GpuBackend:
    """Runs everything through one driver, which must first pass the NaN self-test."""

    def __init__(self, name: str, driver: Driver) -> None:
        self.device = Device(name, driver)
        self.dtypes = driver.dtypes
        selftest.check(self.device)

    @property
    def description(self) -> str:
        return self.device.driver.description

    def upload(self, array: HostArray) -> Value:
        return arrays.upload(array, self.device)

    def evaluate(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
        return eager.evaluate(self.device, primitive, args, params)

    def backward(self, seeds: Sequence[tuple[Node, Array]], free: bool) -> None:
        """Return None, since a backward pass on a GPU goes node by node."""

    def program(self, graph: Graph) -> Program:
        return DeviceProgram(graph, self.device)

    def wait(self) -> None:
        self.device.wait()
