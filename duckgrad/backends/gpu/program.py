"""A program on a GPU: launches, with round trips to the host for the calls that have no kernel."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

import numpy as np

from duckgrad.backends.gpu import routines
from duckgrad.backends.gpu.arrays import DeviceArray
from duckgrad.backends.gpu.blas import Product, described
from duckgrad.backends.gpu.codegen import parallel
from duckgrad.backends.gpu.codegen.stages import Stage
from duckgrad.backends.gpu.device import Device, Memory
from duckgrad.backends.gpu.plans import RESERVED, BoundLaunch, Home, LaunchPlan, write_in_place
from duckgrad.compiler.elements import Location
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.program import (
    ScheduledProgram,
    announce,
    can_continue,
    with_compiled_subgraphs,
)
from duckgrad.compiler.statements import Opaque
from duckgrad.core import devices
from duckgrad.core.graph import Call, Constant, Graph, GuardError, Var
from duckgrad.core.primitive import Primitive
from duckgrad.core.regions import copy
from duckgrad.core.values import HostArray, Params, Value, bind, bind_any, example
from duckgrad.dtypes import BOOL, DType
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, rewrite
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Store


def kernel_dtypes(device: Device) -> frozenset[DType]:
    """Return the dtypes that kernels on `device` know. Complex arithmetic stays with NumPy."""
    return frozenset(dtype for dtype in device.driver.dtypes if dtype.kind != "c")


def on_host(
    primitive: Primitive, args: Sequence[Value], params: Params, device: str
) -> HostArray | tuple[HostArray, ...]:
    """Run a primitive's NumPy rule on copies of `args`, and cast the result to suit `device`."""
    with np.errstate(all="ignore"):  # kernels raise no floating-point warnings either
        found = bind_any(primitive, list(map(example, args)), params)
    if isinstance(found, tuple):
        return tuple(devices.narrowed(example(out), device) for out in found)
    return devices.narrowed(example(found), device)


def _with_host_constants(graph: Graph) -> Graph:
    """Bring the constants that one number fills to the host, where the compiler can see them."""
    new: dict[Var, Var] = {}

    def renamed(var: Var) -> Var:
        value = var.constant
        if var not in new and type(value) is DeviceArray and value.split()[1].span[1] <= 1:
            new[var] = Constant(value.peek(), var.device)
        return new.get(var, var)

    steps = []
    for call in graph.steps:
        steps.append(call.with_args([renamed(arg) for arg in call.args]))
        new[call] = steps[-1]
    return Graph(graph.inputs, steps, [renamed(var) for var in graph.outputs])


def _within_limit(loop: Loop, apart: Container[Buffer], most: int) -> Iterator[Loop]:
    """Yield loops that do what `loop` does, each using at most `most` buffers that are `apart`.

    The buffers that one launch has no room for are first copied into the arena, and read from
    there.
    """
    written = {store.buffer for store in loop.stores}
    read = dict.fromkeys(load.data[0] for load in loop.loads)
    only_read = [buffer for buffer in read if buffer not in written]
    used = [buffer for buffer in (*written, *only_read) if buffer in apart]
    copies = {buffer: Buffer(buffer.size, buffer.dtype) for buffer in used[most:]}
    flat = Address(0, (1,))
    for buffer, duplicate in copies.items():
        yield Loop((buffer.size,), (Store(duplicate, flat, ir.load(buffer, flat)),))

    def redirected(expr: Expr) -> Expr:
        if expr.op == "load" and expr.data[0] in copies:
            return ir.load(copies[expr.data[0]], expr.data[1], *expr.args)
        return expr

    def moved(expr: Expr) -> Expr:
        return rewrite([expr], redirected)[0] if copies else expr

    stores = (
        s._replace(value=moved(s.value), index=s.index and moved(s.index)) for s in loop.stores
    )
    yield Loop(loop.shape, tuple(stores))


class DeviceProgram(ScheduledProgram):
    """A graph compiled for a GPU.

    A call copies any host inputs to the device, and copies back the outputs that belong on the
    host.
    """

    def __init__(self, graph: Graph, device: Device) -> None:
        self.device = device
        most = device.driver.most_buffers - RESERVED
        super().__init__(_with_host_constants(graph), kernel_dtypes(device), most, distinct=True)
        self.graph, lowered = graph, self.lowered
        self.fresh: Sequence[bool] = [True] * len(lowered.outputs)
        used = {buffer for each in self.steps for buffer in each.buffers}
        self._inputs = [(k, b) for k, b in enumerate(lowered.inputs) if b in used]
        self._constants = {b: self._home(v) for b, v in lowered.constants.items() if b in used}
        self._products: dict[Var, Product] = {}  # the calls that the driver's BLAS takes
        apart = {*lowered.inputs, *lowered.constants, *(out.buffer for out in lowered.outputs)}
        dialect, steps = device.driver.dialect, list[Stage | Opaque]()
        for step, *_ in self.steps:
            if isinstance(step, Kernel):
                loops = (each for loop in step.loops for each in _within_limit(loop, apart, most))
                steps += [stage for loop in loops for stage in parallel.stages(loop, dialect)]
            else:
                steps += self._steps_of(step)
        self._plan = LaunchPlan(device, steps, apart, list(lowered.flags))

    def _steps_of(self, step: Opaque) -> Sequence[Stage | Opaque]:
        """Return the stages that do an opaque call, or the call itself if BLAS or the host does."""
        call, dialect = step.call, self.device.driver.dialect
        if lowering_of(call.primitive).is_product and self.device.has_blas():
            a, b = (location.geometry for location in step.args)
            if (product := described(a, b, call.shape, call.dtype)) is not None:
                self._products[call] = product
                # The zero rule changes only those results that a plain product makes NaN.
                return [
                    step,
                    *[routines.tiled_product(step, dialect, True)] * call.params["zero_wins"],
                ]
        found = routines.stages_of(step, kernel_dtypes(self.device), dialect)
        return [step] if found is None else found

    def _home(self, value: Value) -> Home:
        """Return where `value` lies in C order on the device, copying it there if need be."""
        if type(value) is not DeviceArray:
            return self.device.upload(np.asarray(value)), 0
        if not value.geometry.is_contiguous:
            return self._home(bind(copy, (value,), {}))
        return value.memory, value.split()[0]

    def __call__(self, inputs: Sequence[Value]) -> list[Value]:
        outputs = self.run({buffer: self._home(inputs[k]) for k, buffer in self._inputs})
        if outputs is None:
            return [bind(copy, (out,), {}) for out in self.graph.run(inputs)]
        return outputs

    def run(self, homes: dict[Buffer, Home]) -> list[Value] | None:
        """Compute the outputs from the inputs at `homes`, to which other buffers are added.

        Return None if a failed check says that the outputs would be wrong.
        """
        device, flags = self.device, self.lowered.flags
        outputs = [
            DeviceArray(device.allocate(b.nbytes), g, b.dtype) for b, g in self.lowered.outputs
        ]
        homes |= self._constants
        homes |= {at.buffer: (out.memory, 0) for at, out in zip(self.lowered.outputs, outputs)}
        scratch = device.allocate(self._plan.nbytes)
        device.write(scratch, 0, np.zeros(len(flags), BOOL))

        def raised() -> list[Call]:
            states = device.read(scratch, 0, len(flags), BOOL)
            return [call for call, state in zip(flags.values(), states) if state]

        for step in self._plan.steps:
            if isinstance(step, BoundLaunch):
                step(scratch, homes)
            elif (product := self._products.get(step.call)) is not None:
                locations = (*step.args, step.results[0])
                device.multiply(product, [self._start(at, scratch, homes) for at in locations])
            elif can_continue(raised()):
                self._run_opaque(step, scratch, homes)
            else:
                return None
        if not can_continue(alerts := raised()):
            return None
        announce(alerts)
        wanted = self.graph.outputs
        return [out.peek() if var.device == "cpu" else out for out, var in zip(outputs, wanted)]

    def _start(self, location: Location, scratch: Memory, homes: dict[Buffer, Home]) -> Home:
        """Return the memory and the byte at which the first element of `location` is."""
        memory, start = homes.get(location.buffer) or (scratch, self._plan.offsets[location.buffer])
        return memory, start + location.geometry.offset * location.buffer.dtype.itemsize

    def _run_opaque(self, step: Opaque, scratch: Memory, homes: dict[Buffer, Home]) -> None:
        """Run an opaque call from Python, and write its results to their buffers."""

        def array(location: Location) -> DeviceArray:
            (memory, start), dtype = self._start(location, scratch, homes), location.buffer.dtype
            return DeviceArray(
                memory, location.geometry._replace(offset=start // dtype.itemsize), dtype
            )

        call = step.call
        args = [
            array(location).peek() if arg.device == "cpu" else array(location)
            for location, arg in zip(step.args, call.args)
        ]
        primitive = call.primitive
        if call.subgraphs:  # its own calls run where they belong
            found = primitive.value(*args, **with_compiled_subgraphs(call))
        elif lowering_of(primitive).changes_device:
            found = args[0]
        else:
            found = on_host(primitive, args, call.params, call.device)
        for k, location in step.results.items():
            out = found[k] if isinstance(found, tuple) else found
            if out.shape != location.geometry.shape or out.dtype != location.buffer.dtype:
                raise GuardError(f"{primitive} gave {out.dtype}{list(out.shape)}")
            if type(out) is DeviceArray and out.dtype in kernel_dtypes(self.device):
                write_in_place(array(location), out, add=False)
            else:
                data = np.asarray(example(out))
                self.device.write(*self._start(location, scratch, homes), data)

    def explain(self) -> str:
        steps = self._plan.steps
        calls = [s.call for s in steps if isinstance(s, Opaque) and s.call not in self._products]
        names = dict.fromkeys(call.label + " (loop only)" * bool(call.subgraphs) for call in calls)
        return (
            f"{super().explain()}\nlaunches on {self.device.name!r}: {len(steps) - len(calls)}; "
            f"on the host: {', '.join(names) or 'nothing'}"
        )
