"""A program on a GPU: launches, with round trips to the host for the calls that have no kernel."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from duckgrad.backends import registry
from duckgrad.backends.device import Device, Memory
from duckgrad.backends.products import Product, described
from duckgrad.compiler.gpu import routines
from duckgrad.compiler.gpu.plans import RESERVED, Bound, Home, Plan, write
from duckgrad.compiler.passes.elements import Place
from duckgrad.compiler.passes.lowering import Opaque
from duckgrad.compiler.program import Program, announce, can_continue, with_compiled_graph
from duckgrad.core import residence
from duckgrad.core.graph import Graph, GuardError, Var
from duckgrad.core.levels import Params, Value, bind
from duckgrad.core.primitive import Primitive
from duckgrad.core.regions import copy
from duckgrad.core.residence import Resident
from duckgrad.dtypes import BOOL, DType
from duckgrad.kernels import ir, parallel
from duckgrad.kernels.expressions import Expr, rewrite
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Store
from duckgrad.kernels.stages import Stage
from duckgrad.primitives.products import matmul


def kernel_dtypes(device: Device) -> frozenset[DType]:
    """Complex arithmetic stays with NumPy."""
    return frozenset(dtype for dtype in device.backend.dtypes if dtype.kind != "c")


def on_host(primitive: Primitive, args: Sequence[Value], params: Params, device: str) -> Value:
    """The result of a primitive's value rule on copies of `args`, as `device` will hold it."""
    arrays = [arg.peek() if type(arg) is Resident else arg for arg in args]
    with np.errstate(all="ignore"):  # kernels raise no floating-point warnings either
        found = bind(primitive, arrays, params)
    if primitive.multiple:
        return tuple(residence.narrowed(out, device) for out in found)
    return residence.narrowed(found, device)


def _with_host_constants(graph: Graph) -> Graph:
    """The graph with the constants that repeat one number on the host, where lowering sees them."""
    new: dict[Var, Var] = {}

    def renamed(var: Var) -> Var:
        value = var.constant
        if var not in new and type(value) is Resident and value.split()[1].span[1] <= 1:
            new[var] = Var(var.shape, var.dtype, var.device, constant=value.peek())
        return new.get(var, var)

    for var in graph.steps:
        args = [renamed(arg) for arg in var.args]
        new[var] = Var(var.shape, var.dtype, var.device, var.primitive, args, var.params)
    return Graph(graph.inputs, [new[v] for v in graph.steps], [renamed(v) for v in graph.outputs])


def _within_limit(loop: Loop, apart: Container[Buffer], most: int) -> Iterator[Loop]:
    """`loop`, after copies into the arena of the buffers that one launch has no room for."""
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

    def moved(expr: Any) -> Any:
        return expr if expr is None or not copies else rewrite([expr], redirected)[0]

    stores = (s._replace(value=moved(s.value), index=moved(s.index)) for s in loop.stores)
    yield Loop(loop.shape, tuple(stores))


class DeviceProgram(Program):
    """Host inputs are copied to the device, and the outputs that belong on the host come back."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.device = device = registry.get(name)
        most = device.backend.most_buffers - RESERVED
        super().__init__(_with_host_constants(graph), kernel_dtypes(device), most, distinct=True)
        self.graph, lowered = graph, self.lowered
        self.fresh = [True] * len(lowered.outputs)
        used = {buffer for each in self.steps for buffer in each.buffers}
        self._inputs = [(k, b) for k, b in enumerate(lowered.inputs) if b in used]
        self._constants = {b: self._home(v) for b, v in lowered.constants.items() if b in used}
        self._products: dict[Var, Product] = {}  # the calls that the backend's BLAS takes
        apart = {*lowered.inputs, *lowered.constants, *(p.buffer for p in lowered.outputs)}
        dialect, steps = device.backend.dialect, list[Stage | Opaque]()
        for step, *_ in self.steps:
            if isinstance(step, Kernel):
                loops = (each for loop in step.loops for each in _within_limit(loop, apart, most))
                steps += [stage for loop in loops for stage in parallel.stages(loop, dialect)]
            else:
                steps += self._routine(step)
        self._plan = Plan(device, steps, apart, list(lowered.flags))

    def _routine(self, call: Opaque) -> Sequence[Stage | Opaque]:
        var, dialect = call.var, self.device.backend.dialect
        if var.primitive is matmul and self.device.has_blas():
            a, b = (place.geometry for place in call.args)
            if (product := described(a, b, var.shape, var.dtype)) is not None:
                self._products[var] = product
                # The zero rule changes only those results that a plain product makes NaN.
                return [call, *[routines.matmul(call, dialect, True)] * var.params["zero_wins"]]
        found = routines.stages(call, kernel_dtypes(self.device), dialect)
        return [call] if found is None else found

    def _home(self, value: Value) -> Home:
        if type(value) is not Resident:
            return self.device.upload(np.asarray(value)), 0
        if not value.geometry.is_contiguous:
            value = bind(copy, (value,), {})
        return value.memory, value.split()[0]

    def __call__(self, inputs: Sequence[Value]) -> list[Value]:
        outputs = self.run({buffer: self._home(inputs[k]) for k, buffer in self._inputs})
        if outputs is None:
            return [bind(copy, (out,), {}) for out in self.graph.run(inputs)]
        return outputs

    def run(self, homes: dict[Buffer, Home]) -> list[Value] | None:
        """The outputs, given where the inputs are; or None if a check says that they are wrong."""
        device, flags = self.device, self.lowered.flags
        outputs = [Resident(device.allocate(b.nbytes), g, b.dtype) for b, g in self.lowered.outputs]
        homes |= self._constants
        homes |= {p.buffer: (out.memory, 0) for p, out in zip(self.lowered.outputs, outputs)}
        scratch = device.allocate(self._plan.nbytes)
        device.write(scratch, 0, np.zeros(len(flags), BOOL))

        def raised() -> list[Var]:
            states = device.read(scratch, 0, len(flags), BOOL)
            return [var for var, state in zip(flags.values(), states) if state]

        for step in self._plan.steps:
            if isinstance(step, Bound):
                step(scratch, homes)
            elif (product := self._products.get(step.var)) is not None:
                places = (*step.args, step.results[0])
                device.multiply(product, [self._start(p, scratch, homes) for p in places])
            elif can_continue(raised()):
                self._call(step, scratch, homes)
            else:
                return None
        if not can_continue(alerts := raised()):
            return None
        announce(alerts)
        wanted = self.graph.outputs
        return [out.peek() if var.device == "cpu" else out for out, var in zip(outputs, wanted)]

    def _start(self, place: Place, scratch: Memory, homes: dict[Buffer, Home]) -> Home:
        """Where the first element of `place` is."""
        memory, start = homes.get(place.buffer) or (scratch, self._plan.offsets[place.buffer])
        return memory, start + place.geometry.offset * place.buffer.dtype.itemsize

    def _call(self, step: Opaque, scratch: Memory, homes: dict[Buffer, Home]) -> None:
        def array(place: Place) -> Resident:
            (memory, start), dtype = self._start(place, scratch, homes), place.buffer.dtype
            return Resident(memory, place.geometry._replace(offset=start // dtype.itemsize), dtype)

        var = step.var
        args = [
            array(place).peek() if arg.device == "cpu" else array(place)
            for place, arg in zip(step.args, var.args)
        ]
        primitive: Any = var.primitive
        if "graph" in var.params:  # its own calls run where they belong
            found = primitive.value(*args, **with_compiled_graph(var.params))
        elif primitive is residence.transfer:
            found = args[0]
        else:
            found = on_host(primitive, args, var.params, var.device)
        for k, place in step.results.items():
            out = found[k] if primitive.multiple else found
            if out.shape != place.geometry.shape or out.dtype != place.buffer.dtype:
                raise GuardError(f"{primitive} gave {out.dtype}{list(out.shape)}")
            if type(out) is Resident and out.dtype in kernel_dtypes(self.device):
                write(array(place), out, add=False)
            else:
                data = out.peek() if type(out) is Resident else out
                self.device.write(*self._start(place, scratch, homes), data)

    def explain(self) -> str:
        steps = self._plan.steps
        calls = [s.var for s in steps if isinstance(s, Opaque) and s.var not in self._products]
        names = dict.fromkeys(
            str(var.params.get("function", var.primitive))
            + " (loop only)" * ("graph" in var.params)
            for var in calls
        )
        return (
            f"{super().explain()}\nlaunches on {self.device.name!r}: {len(steps) - len(calls)}; "
            f"on the host: {', '.join(names) or 'nothing'}"
        )
