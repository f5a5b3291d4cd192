"""Lowering a graph to loops over buffers, and to opaque calls where there is no kernel."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from duckgrad.compiler.passes.elements import Elements, Place, clamped, whole
from duckgrad.compiler.passes.factoring import assume
from duckgrad.compiler.passes.inlining import COMBINES, Form, Inlining
from duckgrad.compiler.passes.simplification import uniform
from duckgrad.core import regions
from duckgrad.core.graph import Graph, Var, part
from duckgrad.core.levels import Value
from duckgrad.core.tracing import guard
from duckgrad.dtypes import BOOL, DType, Shape
from duckgrad.geometry import Geometry, contiguous, coordinates
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, apply, bitcast, cast, constant
from duckgrad.kernels.ir import Address, Buffer, Loop, Store
from duckgrad.primitives import joins, products, reductions


class Statement(NamedTuple):
    """A loop that fills one buffer, or part of it."""

    loop: Loop
    partial: bool = False  # the rest of the buffer keeps what it held


class Opaque(NamedTuple):
    """A call that runs as it is. A result that nothing uses has no buffer."""

    var: Var
    args: Sequence[Place]
    results: dict[int, Place]  # by position among the results


@dataclass
class Lowered:
    inputs: list[Buffer] = field(default_factory=list)
    constants: dict[Buffer, Value] = field(default_factory=dict)
    steps: list[Statement | Opaque] = field(default_factory=list)
    outputs: list[Place] = field(default_factory=list)  # each is the whole of its buffer
    #: Booleans that start false. One that ends true means that its call has something to say.
    flags: dict[Buffer, Var] = field(default_factory=dict)


def lower(graph: Graph, dtypes: Collection[DType], distinct: bool = False) -> Lowered:
    """Lower `graph` for a device whose kernels know `dtypes`.

    With `distinct`, each output gets a buffer that is no input, constant or other output.
    """
    return _Lowering(graph, dtypes).run(distinct)


class _Lowering:
    def __init__(self, graph: Graph, dtypes: Collection[DType]) -> None:
        self.graph, self.dtypes = graph, dtypes
        self.plan = Inlining(graph, dtypes)
        self.result = Lowered()
        self.places: dict[Var, Place] = {}
        self.scratch: set[Buffer] = set()  # filled by statements, so they may write there again
        self.calls: dict[Var, Opaque] = {}

    def run(self, distinct: bool) -> Lowered:
        for var in self.graph.inputs:
            self.result.inputs.append(self.allocate(var).buffer)
        for position, var in enumerate(self.graph.steps):
            for arg in var.args:
                if arg.constant is not None and uniform(arg) is None:
                    self.place(arg)
            self.step(var, position)
        taken = {*self.result.inputs, *self.result.constants}
        for var in self.graph.outputs:
            place = self.place(var)
            entire = place.geometry.is_contiguous and place.buffer.size == var.size
            shared = place.buffer in self.result.constants or (distinct and place.buffer in taken)
            if shared or not entire:
                place = self.duplicate(var)
            taken.add(place.buffer)
            self.result.outputs.append(whole(place.buffer, var.shape))
        return self.result

    def allocate(self, var: Var) -> Place:
        place = self.places[var] = whole(Buffer(var.size, var.dtype), var.shape)
        return place

    def elements(self, domain: Shape) -> Elements:
        return Elements(domain, self.plan.forms, self.places)

    def emit(self, at: Elements, store: Store, partial: bool = False) -> None:
        self.scratch.add(store.buffer)
        self.result.steps.append(Statement(Loop(at.shape, (store,)), partial))

    def place(self, var: Var) -> Place:
        """Where `var` is in memory, putting it there if need be."""
        if (place := self.places.get(var)) is not None:
            return place
        if var.constant is not None:
            value = uniform(var)
            buffer = Buffer(var.size if value is None else 1, var.dtype)
            self.result.constants[buffer] = var.constant if value is None else value
            if value is not None:
                return Place(buffer, Geometry(var.shape, (0,) * var.ndim))
            place = self.places[var] = whole(buffer, var.shape)
            return place
        if not var.size:
            return self.allocate(var)
        if var.primitive is not regions.view:
            return self.duplicate(var)
        base, region = self.place(var.args[0]), var.params["region"]
        if not base.geometry.is_contiguous:
            if (found := coordinates(region, base.geometry.shape)) is not None:
                strides = [int(np.dot(step, base.geometry.strides)) for step in found.steps]
                offset = int(np.dot(found.start, base.geometry.strides)) + base.geometry.offset
                return Place(base.buffer, Geometry(var.shape, tuple(strides), offset))
            base = self.duplicate(var.args[0])
        return Place(base.buffer, region._replace(offset=region.offset + base.geometry.offset))

    def duplicate(self, var: Var) -> Place:
        """`var` in a new buffer."""
        place = whole(Buffer(var.size, var.dtype), var.shape)
        if var.dtype not in self.dtypes and var.size:
            copy = Var(var.shape, var.dtype, var.device, regions.copy, (var,))
            self.result.steps.append(Opaque(copy, [self.place(var)], {0: place}))
        elif var.size:
            self.fill(place, var)
        return place

    def fill(self, place: Place, var: Var, partial: bool = False) -> None:
        at = self.elements(var.shape)
        store = Store(place.buffer, at.address(place.geometry, at.index), at.at(var, at.index))
        self.emit(at, store, partial)

    def step(self, var: Var, position: int) -> None:
        form = self.plan.forms[var]
        if var.primitive is part:
            self.calls[var.args[0]].results[var.params["index"]] = self.allocate(var)
        elif form is Form.OPAQUE:
            args = [self.place(arg) for arg in var.args]
            if "graph" in var.params:  # a nested program takes its arguments in C order
                args = [
                    p if p.geometry.is_contiguous else self.duplicate(a)
                    for p, a in zip(args, var.args)
                ]
            call = self.calls[var] = Opaque(var, args, {})
            if not var.primitive.multiple:  # type: ignore[union-attr]
                call.results[0] = self.allocate(var)
            self.result.steps.append(call)
        elif not var.size:
            self.allocate(var)
        elif form is Form.REDUCE:
            self.reduce(var)
        elif form is Form.WRITE:
            self.write(var, position)
        elif var in self.plan.stored and form is not Form.CHECK:
            self.places[var] = self.duplicate(var)
        wraps = form is Form.MAP and var.primitive is regions.wrap_index
        if (form is Form.CHECK or wraps) and var.args[0].size:
            self.check(var)
        if form is Form.CHECK:
            self.places[var] = self.place(Var((), BOOL, constant=np.False_))

    def reduce(self, var: Var) -> None:
        x = var.args[0]
        if var.primitive is products.matmul:
            domain, axes = (*var.shape, x.shape[-1]), (var.ndim,)
        else:
            domain, axes = x.shape, var.params["axes"]
        combine: str | None = COMBINES.get(var.primitive, "add")  # type: ignore[arg-type]
        kept = reductions.reduced_shape(domain, axes)
        at = self.elements(kept if 0 in domain else domain)
        if 0 in domain:
            value = ir.identity(combine, var.dtype)  # type: ignore[arg-type]
        elif var.primitive is products.matmul:
            *stack, row, column, inner = at.index
            a, b = (
                at.at(arg, at.broadcast(arg.shape, (*stack, *index)))
                for arg, index in zip(var.args, ((row, inner), (inner, column)))
            )
            value = apply("times" if var.params["zero_wins"] else "multiply", a, b)
            value = value + 0 if domain[-1] == 1 else value  # as a sum, which is never -0
        else:
            value = cast(at.at(x, at.index), var.dtype)
        address = at.address(contiguous(kept), at.broadcast(kept, at.index))
        combine = None if all(address.strides) else combine
        self.emit(at, Store(self.allocate(var).buffer, address, value, combine))

    def write(self, var: Var, position: int) -> None:
        if var.primitive is joins.concatenate:
            target, axis, start = self.allocate(var), var.params["axis"], 0
            for piece in var.args:
                key = (*[slice(None)] * axis, slice(start, start := start + piece.shape[axis]))
                if piece.size:
                    self.fill(Place(target.buffer, target.geometry.select(key)), piece, True)
            return
        old, *operands = var.args
        target = self.places.get(old)  # type: ignore[assignment]
        in_scratch = target is not None and target.buffer in self.scratch
        if not in_scratch or self.plan.last_read[old] > position:
            target = self.duplicate(old)
        self.places[var] = target
        if not operands[0].size:
            return
        at = self.elements(operands[0].shape)
        values = [self._apart(at, at.at(arg, at.index), target.buffer) for arg in operands]
        if var.primitive is regions.scatter:
            combine = "add" if var.params["add"] else None
            address = Address(0, at.zero[1:])
            store = Store(target.buffer, address, values[0], combine, clamped(values[1], var.size))
        else:
            address = at.address(var.params["region"], at.index)
            value = ir.load(target.buffer, address) + values[0] if var.params["add"] else values[0]
            store = Store(target.buffer, address, value)
        self.emit(at, store, True)

    def _apart(self, at: Elements, value: Expr, buffer: Buffer) -> Expr:
        """`value`, by way of a temporary if it reads the buffer that is about to be written."""
        dense = contiguous(at.shape)
        store = Store(Buffer(dense.size, value.dtype), Address(0, dense.strides), value)
        if not any(load.data[0] is buffer for load in Loop(at.shape, (store,)).loads):
            return value
        self.emit(at, store)
        return ir.load(store.buffer, store.address)

    def check(self, var: Var) -> None:
        x = var.args[0]
        at = self.elements(x.shape)
        value = at.at(x, at.index)
        if var.primitive is guard:
            bits = np.dtype(f"u{x.dtype.itemsize}") if x.dtype.kind == "f" else x.dtype
            seen: Any = np.frombuffer(var.params["expected"], bits).reshape(x.shape)
            expected = Var(x.shape, bits, constant=seen)
            if uniform(expected) is None:
                self.place(expected)
            actual = value if bits == x.dtype else bitcast(value, bits)
            raised = actual.ne(at.at(expected, at.index))
        elif var.primitive is regions.wrap_index:
            index, size = cast(value, var.dtype), var.params["size"]
            raised = (index < (0 if x.dtype.kind == "u" else -size)) | (index >= size)
        else:
            raised = ~value if var.primitive is assume else cast(value, BOOL)
        if raised is constant(False, BOOL):
            return
        point = Address(0, ())
        if at.shape:
            found = Buffer(1, BOOL)
            self.emit(at, Store(found, Address(0, at.zero[1:]), raised, "maximum"))
            raised = ir.load(found, point)
        flag = Buffer(1, BOOL)
        self.result.flags[flag] = var
        self.emit(self.elements(()), Store(flag, point, ir.load(flag, point) | raised), True)
