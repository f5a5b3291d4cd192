"""Building the expression for one element of a value, from loads of what is stored."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from duckgrad.compiler.builder import uniform
from duckgrad.core.graph import Call, Var
from duckgrad.dtypes import BOOL, Shape
from duckgrad.geometry import Geometry, contiguous
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, apply, constant
from duckgrad.kernels.ir import Address, Buffer, Range

#: A position along one axis of a value: a constant, then a coefficient for each axis of the loop.
Position: TypeAlias = tuple[int, ...]
#: Which element of a value each step of the loop wants: a position for each of the value's axes.
Index: TypeAlias = tuple[Position, ...]
#: The part of the loop in which an expression's value is used.
Bounds: TypeAlias = tuple[Range, ...]
#: Gives one element of a call that is not stored, from its arguments.
Compute: TypeAlias = Callable[["Elements", Call, Index, Bounds], Expr]


class Location(NamedTuple):
    """Where a value lies in memory."""

    buffer: Buffer
    geometry: Geometry

    @property
    def address(self) -> Address:
        """The address of each element, in a loop over the value's own shape."""
        return Address(self.geometry.offset, self.geometry.strides)


def dense(buffer: Buffer, shape: Shape) -> Location:
    """Return the location of a value that fills `buffer` in C order."""
    return Location(buffer, contiguous(shape))


def clamped(index: Expr, size: int) -> Expr:
    """Keep a computed address inside its buffer, even in a run whose index check will fail."""
    return apply("minimum", apply("maximum", index, 0), size - 1)


class Elements:
    """Builds the expressions of one loop over `domain`, whose axes of length one are left out."""

    def __init__(self, domain: Shape, locations: Mapping[Var, Location], compute: Compute) -> None:
        self.shape = tuple(n for n in domain if n != 1)
        self.locations, self._compute = locations, compute
        self.zero: Position = (0,) * (len(self.shape) + 1)
        axes = iter(range(1, len(self.zero)))
        #: The loop's own index, into a value whose shape is `domain`.
        self.index: Index = tuple(self.zero if n == 1 else self._unit(next(axes)) for n in domain)
        #: The first element of a buffer, whatever the loop's index.
        self.origin = Address(0, self.zero[1:])
        self._known: dict[tuple[Var, Index, Bounds], Expr] = {}

    def _unit(self, k: int) -> Position:
        return (*self.zero[:k], 1, *self.zero[k + 1 :])

    def weighted(self, start: int, index: Index, weights: Sequence[int]) -> Position:
        """Return the position ``start + Σ weights[k] · index[k]``."""
        total = [start, *self.zero[1:]]
        for position, weight in zip(index, weights):
            if weight:
                for k, coefficient in enumerate(position):
                    total[k] += weight * coefficient
        return tuple(total)

    def address(self, geometry: Geometry, index: Index) -> Address:
        """Return the address of the element at `index` of a value that has this geometry."""
        position = self.weighted(geometry.offset, index, geometry.strides)
        return Address(position[0], position[1:])

    def broadcast(self, shape: Shape, index: Index) -> Index:
        """Turn an index into a result into the index of an operand of `shape` that broadcasts."""
        last = index[len(index) - len(shape) :]
        return tuple([self.zero if n == 1 else position for n, position in zip(shape, last)])

    def at(self, var: Var, index: Index, bounds: Bounds = ()) -> Expr:
        """Return the element of `var` at `index`: a constant, a load, or else computed."""
        key = (var, index, bounds)
        if (found := self._known.get(key)) is None:
            if (value := uniform(var)) is not None:
                found = constant(value, var.dtype)
            elif (location := self.locations.get(var)) is not None:
                found = self.load(location, index, bounds)
            else:
                assert isinstance(var, Call)
                found = self._compute(self, var, index, bounds)
            self._known[key] = found
        return found

    def load(self, location: Location, index: Index, bounds: Bounds) -> Expr:
        """Load an element. Outside `bounds` its value is unused, but it stays in the buffer."""
        address = self.address(location.geometry, index)
        if bounds:
            low, high = ir.span(address, self.shape)
            if low < 0 or high > location.buffer.size:
                clamps = tuple(bound for bound in bounds if address.strides[bound.axis])
                address = address._replace(clamps=clamps)
        return ir.load(location.buffer, address)

    def inside(
        self, index: Index, start: Sequence[int], extent: Sequence[int], bounds: Bounds
    ) -> tuple[Expr, Index, Bounds] | None:
        """Work out where in the loop `index` lies in the block that has this start and extent.

        Returns the test for that, the index counted from the block's start, and the narrowed
        bounds; or None if the index is never in the block.
        """
        limits = {r.axis: r for r in bounds}
        test = constant(True, BOOL)
        for (offset, *coefficients), first, n in zip(index, start, extent):
            low, high = first - offset, first + n - 1 - offset
            axis = next((k for k, c in enumerate(coefficients) if c), None)
            if axis is None:
                if not low <= 0 <= high:
                    return None
                continue
            if (step := coefficients[axis]) < 0:
                low, high, step = -high, -low, -step
            outer = limits.get(axis, Range(axis, 0, self.shape[axis]))
            span = Range(axis, max(outer.low, -(-low // step)), min(outer.high, high // step + 1))
            if span.low >= span.high:
                return None
            if span != outer:
                limits[axis], test = span, test & ir.within(span)
        local = tuple(
            self.zero if n == 1 else (position[0] - first, *position[1:])
            for position, first, n in zip(index, start, extent)
        )
        return test, local, tuple(sorted(limits.values()))
