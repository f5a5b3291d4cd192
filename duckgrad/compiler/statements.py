"""A lowered graph: statements and opaque calls on buffers. And the builder that collects them."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from duckgrad.compiler.builder import uniform
from duckgrad.compiler.elements import Compute, Elements, Location, dense
from duckgrad.core import regions
from duckgrad.core.graph import Call, Var
from duckgrad.core.values import Value
from duckgrad.dtypes import BOOL, DType, Shape
from duckgrad.geometry import Geometry, contiguous
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, constant
from duckgrad.kernels.ir import Address, Buffer, Loop, Store


class Statement(NamedTuple):
    """A loop that fills one buffer, or part of it."""

    loop: Loop
    partial: bool = False  # the rest of the buffer keeps what it held


class Opaque(NamedTuple):
    """A call that no kernel can fuse. A result that nothing uses has no buffer."""

    call: Call
    args: Sequence[Location]
    results: dict[int, Location]  # by position among the results
    follows: Sequence[Buffer] = ()  # the flags that must have been tested before a loop starts


@dataclass
class Lowered:
    """A graph whose values have been given buffers, and whose calls have become steps on them."""

    inputs: list[Buffer] = field(default_factory=list)
    constants: dict[Buffer, Value] = field(default_factory=dict)
    steps: list[Statement | Opaque] = field(default_factory=list)
    outputs: list[Location] = field(default_factory=list)  # each is the whole of its buffer
    #: Booleans that start false. One that ends true means that the check of its call failed.
    flags: dict[Buffer, Call] = field(default_factory=dict)
    overwritten: list[Buffer] = field(default_factory=list)  # the inputs that it may write to


class Statements:
    """Collects the steps of a `Lowered`, and knows where each value is in memory.

    `dtypes` are those that the device's kernels know, and `views` the calls that only show a
    region of their argument. `last_read` gives the position of the last step that needs a value.
    With `has_loops`, the backend runs loops natively, and their carries change in place.
    """

    def __init__(
        self,
        dtypes: Collection[DType],
        views: Container[Var],
        last_read: Mapping[Var, float],
        compute: Compute,
        has_loops: bool = False,
    ) -> None:
        self._has_loops = has_loops
        self._stops: list[Buffer] = []  # the flags since the last loop, but for mere warnings
        self.lowered = Lowered()
        self.locations: dict[Var, Location] = {}
        self.opaques: dict[Var, Opaque] = {}
        self.position = 0  # in the graph, of the call that is being lowered
        self._dtypes, self._views, self._last_read = dtypes, views, last_read
        self._compute = compute
        self._scratch: set[Buffer] = set()  # filled by statements, so they may write there again

    def elements(self, domain: Shape) -> Elements:
        """Start a loop over `domain`."""
        return Elements(domain, self.locations, self._compute)

    def add(self, at: Elements, store: Store, partial: bool = False) -> None:
        """Finish the loop that `at` began, with `store` as its body."""
        self._scratch.add(store.buffer)
        self.lowered.steps.append(Statement(Loop(at.shape, (store,)), partial))

    def give_over(self, buffer: Buffer) -> None:
        """Let statements write to `buffer`, although it is an input."""
        self._scratch.add(buffer)
        self.lowered.overwritten.append(buffer)

    def allocate(self, var: Var) -> Location:
        """Give `var` a new buffer, which the caller must fill."""
        location = self.locations[var] = dense(Buffer(var.size, var.dtype), var.shape)
        return location

    def locate(self, var: Var) -> Location:
        """Return where `var` is in memory, and put it there first if need be."""
        if (location := self.locations.get(var)) is not None:
            return location
        if var.constant is not None:
            value = uniform(var)
            buffer = Buffer(var.size if value is None else 1, var.dtype)
            self.lowered.constants[buffer] = var.constant if value is None else value
            if value is not None:
                return Location(buffer, Geometry(var.shape, (0,) * var.ndim))
            location = self.locations[var] = dense(buffer, var.shape)
            return location
        if not var.size:
            return self.allocate(var)
        if not isinstance(var, Call) or var not in self._views:
            return self.duplicate(var)
        base, region = self.locate(var.args[0]), var.params["region"]
        if (composed := base.geometry.compose(region)) is not None:
            return Location(base.buffer, composed)
        return Location(self.duplicate(var.args[0]).buffer, region)

    def duplicate(self, var: Var) -> Location:
        """Copy or compute `var` into a new buffer, and return that location."""
        location = dense(Buffer(var.size, var.dtype), var.shape)
        if var.dtype not in self._dtypes and var.size:
            copy = Call(var.shape, var.dtype, var.device, regions.copy, (var,))
            self.lowered.steps.append(Opaque(copy, [self.locate(var)], {0: location}))
        elif var.size:
            self.fill(location, var)
        return location

    def fill(self, location: Location, var: Var, partial: bool = False) -> None:
        """Add the statement that stores `var` at `location`."""
        at = self.elements(var.shape)
        address = at.address(location.geometry, at.index)
        self.add(at, Store(location.buffer, address, at.at(var, at.index)), partial)

    def overwritable(self, var: Var) -> Location:
        """Return a location of `var` that may be changed: its own, if no later step reads it."""
        location = self.locations.get(var)
        if location is None or location.buffer not in self._scratch:
            return self.duplicate(var)
        return self.duplicate(var) if self._last_read[var] > self.position else location

    def apart(self, at: Elements, value: Expr, buffer: Buffer) -> Expr:
        """Return `value`, through a temporary if it reads `buffer`, which is to be written."""
        packed = contiguous(at.shape)
        store = Store(Buffer(packed.size, value.dtype), Address(0, packed.strides), value)
        if not any(load.data[0] is buffer for load in Loop(at.shape, (store,)).loads):
            return value
        self.add(at, store)
        return ir.load(store.buffer, store.address)

    def opaque(self, call: Call, carries: int = 0) -> None:
        """Add `call` as a step that runs outside kernels. A loop has so many `carries`."""
        is_native = bool(call.subgraphs) and self._has_loops
        args = [self.locate(arg) for arg in call.args[carries * is_native :]]
        if call.subgraphs:  # a nested program takes its arguments in C order
            args = [
                location if location.geometry.is_contiguous else self.duplicate(arg)
                for location, arg in zip(args, call.args[carries * is_native :])
            ]
        step = self.opaques[call] = Opaque(call, args, {}, self._stops if is_native else ())
        if is_native:
            self._stops, taken = [], {location.buffer for location in args}
            for k, arg in enumerate(call.args[:carries]):
                location = self.overwritable(arg)
                step.results[k] = self.duplicate(arg) if location.buffer in taken else location
                taken.add(step.results[k].buffer)
                self._scratch.add(step.results[k].buffer)
            args[:0] = step.results.values()
        if not call.primitive.multiple:
            step.results[0] = self.allocate(call)
        self.lowered.steps.append(step)

    def flag(self, at: Elements, call: Call, failed: Expr, stops: bool) -> None:
        """Add the statements that raise a flag for `call` if `failed` is true anywhere in `at`."""
        if failed is constant(False, BOOL):
            return
        point = Address(0, ())
        if at.shape:
            found = Buffer(1, BOOL)
            self.add(at, Store(found, at.origin, failed, "maximum"))
            failed = ir.load(found, point)
        flag = Buffer(1, BOOL)
        self.lowered.flags[flag] = call
        self._stops += [flag] * stops
        self.add(self.elements(()), Store(flag, point, ir.load(flag, point) | failed), True)
