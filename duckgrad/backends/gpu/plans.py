"""Binding stages to a device's memory and launching them, and the writes that need no graph."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache, lru_cache, partial

from duckgrad.backends.gpu.arrays import DeviceArray
from duckgrad.backends.gpu.codegen import launches, parallel
from duckgrad.backends.gpu.codegen.dialects import Dialect
from duckgrad.backends.gpu.codegen.stages import Stage
from duckgrad.backends.gpu.device import Device, KernelError, Memory
from duckgrad.compiler.passes import arena
from duckgrad.compiler.statements import Opaque
from duckgrad.dtypes import DType
from duckgrad.geometry import Geometry
from duckgrad.kernels import ir
from duckgrad.kernels.ir import Address, Buffer, Loop, Store

#: Where a buffer is: some memory, and the byte at which it starts there.
Home = tuple[Memory, int]

#: Every launch takes its parameters and the arena.
RESERVED = 2


class BoundLaunch:
    """A launch of some stages, which keeps its parameters on the device to use again.

    They are uploaded afresh only when a buffer starts at another byte than in the last call.
    """

    def __init__(
        self, stages: Sequence[Stage], arena: Mapping[Buffer, int], dialect: Dialect
    ) -> None:
        self._written = cache(partial(launches.launch, stages, arena, dialect))
        self.launch = self._written(())
        self._last: tuple[list[int], Memory] | None = None

    def __call__(self, scratch: Memory, homes: dict[Buffer, Home]) -> None:
        """Launch with `scratch` as the arena, and each bound buffer where `homes` says."""
        device, bound = scratch.device, [homes[buffer] for buffer in self.launch.bound]
        starts = [0, *(start for _, start in bound)]
        if (last := self._last) is None or last[0] != starts:
            last = self._last = starts, device.parameters(self.launch, starts)
        numbers: dict[Memory, int] = {}  # Metal forbids two arguments to overlap
        blocks = tuple(numbers.setdefault(memory, len(numbers)) for memory, _ in bound)
        launch = self.launch if len(numbers) == len(bound) else self._written(blocks)
        device.run(launch, [last[1], scratch, *numbers])


class LaunchPlan:
    """Groups stages into launches, in order with the opaque calls between them.

    Buffers that are not `apart` lie in one arena of `nbytes`, at their `offsets`. The `flags` take
    its first bytes.
    """

    def __init__(
        self,
        device: Device,
        steps: Iterable[Stage | Opaque],
        apart: Container[Buffer],
        flags: Sequence[Buffer] = (),
    ) -> None:
        groups: list[list[Stage] | Opaque] = []
        run: list[Stage] = []
        most, joins = device.driver.most_buffers - RESERVED, device.driver.dialect.joins_stages
        for step in (*steps, None):
            if isinstance(step, Stage):
                run.append(step)
                continue
            groups += launches.grouped(run, apart, most) if joins else [[stage] for stage in run]
            groups += [] if step is None else [step]
            run = []
        touched = [
            [location.buffer for location in (*group.args, *group.results.values())]
            if isinstance(group, Opaque)
            else [buffer for stage in group for buffer in stage.buffers]
            for group in groups
        ]
        first = {flag: k for k, flag in enumerate(flags)}
        elsewhere = {b for buffers in touched for b in buffers if b in apart or b in first}
        offsets, self.nbytes = arena.assign_offsets(touched, elsewhere, len(flags))
        self.offsets = offsets | first
        dialect = device.driver.dialect
        self.steps = [
            g if isinstance(g, Opaque) else BoundLaunch(g, self.offsets, dialect) for g in groups
        ]


@lru_cache(maxsize=1024)
def _writing(
    device: Device, add: bool, *layouts: tuple[Geometry, DType]
) -> tuple[LaunchPlan, list[Buffer]]:
    """Plan a write in place, and return the plan and a buffer for each of `layouts`.

    The layouts are those of the target, of the new values and, for a scatter, of the addresses.
    """
    buffers = [Buffer(geometry.span[1], dtype) for geometry, dtype in layouts]
    addresses = [Address(geometry.offset, geometry.strides) for geometry, _ in layouts]
    old, new, *index = map(ir.load, buffers, addresses)
    shape = layouts[1][0].shape
    if index:
        start = Address(0, (0,) * len(shape))
        store = Store(buffers[0], start, new, "add" if add else None, index[0])
    else:
        store = Store(buffers[0], addresses[0], old + new if add else new)
    stages = parallel.stages(Loop(shape, (store,)), device.driver.dialect)
    return LaunchPlan(device, stages, buffers), buffers


def write_in_place(
    target: DeviceArray, new: DeviceArray, *addresses: DeviceArray, add: bool
) -> None:
    """Write or add `new`, which is not in the same memory, to `target`.

    With `addresses`, which are in range, `target` is in C order and only they are written.
    """
    if 0 in new.shape:
        return
    device, arrays = target.memory.device, (target, new, *addresses)
    starts, geometries = zip(*(array.split() for array in arrays))
    plan, buffers = _writing(device, add, *zip(geometries, (array.dtype for array in arrays)))
    homes = {b: (array.memory, start) for b, array, start in zip(buffers, arrays, starts)}
    scratch = device.allocate(plan.nbytes)
    for launch in plan.steps:
        assert isinstance(launch, BoundLaunch)
        try:
            launch(scratch, homes)
        except KernelError:
            target.memory.is_spoilt = True
            raise
