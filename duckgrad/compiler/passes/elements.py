"""The expression for one element of a value, in terms of loads from what is stored."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from duckgrad.compiler.passes.inlining import Form, box_of, expression
from duckgrad.compiler.passes.simplification import uniform
from duckgrad.core import regions
from duckgrad.core.graph import Var
from duckgrad.dtypes import BOOL, Shape
from duckgrad.geometry import Geometry, contiguous, coordinates
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, apply, constant, where
from duckgrad.kernels.ir import Address, Buffer, Range

#: A position along one axis: a constant, then a coefficient for each axis of the loop.
Position: TypeAlias = tuple[int, ...]
Index: TypeAlias = tuple[Position, ...]
#: The part of the loop in which an expression's value is used.
Bounds: TypeAlias = tuple[Range, ...]


class Place(NamedTuple):
    """Where a value lies in memory."""

    buffer: Buffer
    geometry: Geometry


def clamped(index: Expr, size: int) -> Expr:
    """An address that is safe even in a call whose index check is going to fail."""
    return apply("minimum", apply("maximum", index, 0), size - 1)


class Elements:
    """Builds the expressions of one loop over `domain`, whose axes of length one are left out."""

    def __init__(
        self, domain: Shape, forms: Mapping[Var, Form], places: Mapping[Var, Place]
    ) -> None:
        self.shape = tuple(n for n in domain if n != 1)
        self.forms, self.places = forms, places
        self.zero: Position = (0,) * (len(self.shape) + 1)
        axes = iter(range(1, len(self.zero)))
        self.index: Index = tuple(self.zero if n == 1 else self._unit(next(axes)) for n in domain)
        self._known: dict[tuple[Var, Index, Bounds], Expr] = {}

    def _unit(self, k: int) -> Position:
        return (*self.zero[:k], 1, *self.zero[k + 1 :])

    def _sum(self, start: int, index: Index, weights: Sequence[int]) -> Position:
        total = [start, *self.zero[1:]]
        for position, weight in zip(index, weights):
            if weight:
                for k, coefficient in enumerate(position):
                    total[k] += weight * coefficient
        return tuple(total)

    def address(self, geometry: Geometry, index: Index) -> Address:
        position = self._sum(geometry.offset, index, geometry.strides)
        return Address(position[0], position[1:])

    def broadcast(self, shape: Shape, index: Index) -> Index:
        last = index[len(index) - len(shape) :]
        return tuple([self.zero if n == 1 else position for n, position in zip(shape, last)])

    def at(self, var: Var, index: Index, bounds: Bounds = ()) -> Expr:
        key = (var, index, bounds)
        if (found := self._known.get(key)) is None:
            if (value := uniform(var)) is not None:
                found = constant(value, var.dtype)
            elif (place := self.places.get(var)) is not None:
                found = self._load(place, index, bounds)
            else:
                found = self.compute(var, index, bounds)
            self._known[key] = found
        return found

    def _load(self, place: Place, index: Index, bounds: Bounds) -> Expr:
        address = self.address(place.geometry, index)
        if bounds:
            low, high = ir.span(address, self.shape)
            if low < 0 or high > place.buffer.size:
                clamps = tuple(bound for bound in bounds if address.strides[bound.axis])
                address = address._replace(clamps=clamps)
        return ir.load(place.buffer, address)

    def compute(self, var: Var, index: Index, bounds: Bounds = ()) -> Expr:
        """The element, from the arguments of `var`."""
        form = self.forms[var]
        if form is Form.MAP:
            args = [self.at(a, self.broadcast(a.shape, index), bounds) for a in var.args]
            return expression(var, args)  # type: ignore[return-value]
        base = var.args[0]
        if form is Form.VIEW:
            region = var.params["region"]
            if (found := coordinates(region, base.shape)) is None:
                if (value := uniform(base)) is not None:
                    return constant(value, var.dtype)
                return self._load(Place(self.places[base].buffer, region), index, bounds)
            columns = list(zip(*found.steps)) or [()] * base.ndim
            in_base = tuple(map(self._sum, found.start, [index] * base.ndim, columns))
            return self.at(base, in_base, bounds)
        if form is Form.GATHER:
            if (value := uniform(base)) is not None:
                return constant(value, var.dtype)
            at = clamped(self.at(var.args[1], index, bounds), base.size)
            return ir.load(self.places[base].buffer, Address(0, self.zero[1:]), at)
        if var.primitive is regions.update:
            return self._updated(var, index, bounds)
        return self._joined(var, index, bounds)

    def _inside(
        self, index: Index, start: Sequence[int], extent: Sequence[int], bounds: Bounds
    ) -> tuple[Expr, Index, Bounds] | None:
        """The test that `index` is in a box, the index within the box, and the narrowed bounds."""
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

    def _updated(self, var: Var, index: Index, bounds: Bounds) -> Expr:
        old, new = var.args
        axes, extent = box_of(var) or [], [1] * var.ndim
        for axis, n in zip(axes, new.shape):
            if axis is not None:
                extent[axis] = n
        start = coordinates(var.params["region"], var.shape).start  # type: ignore[union-attr]
        before = self.at(old, index, bounds)
        if (found := self._inside(index, start, extent, bounds)) is None:
            return before
        test, local, narrowed = found
        value = self.at(new, tuple(self.zero if a is None else local[a] for a in axes), narrowed)
        if not var.params["add"]:
            return where(test, value, before)
        return where(test, value, 0) if uniform(old) == 0 else where(test, before + value, before)

    def _joined(self, var: Var, index: Index, bounds: Bounds) -> Expr:
        start, result = [0] * var.ndim, None
        for part in var.args:
            found = self._inside(index, start, part.shape, bounds) if part.size else None
            if found is not None:
                value = self.at(part, *found[1:])
                result = value if result is None else where(found[0], value, result)
            start[var.params["axis"]] += part.shape[var.params["axis"]]
        return result  # type: ignore[return-value]


def whole(buffer: Buffer, shape: Shape) -> Place:
    return Place(buffer, contiguous(shape))
