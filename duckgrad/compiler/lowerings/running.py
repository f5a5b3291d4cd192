"""Primitives that walk along an axis. No kernel fuses them, but they can run as loops alone."""

import math

from duckgrad.compiler.elements import Location, dense
from duckgrad.compiler.lowerings.base import Lowering
from duckgrad.compiler.statements import Opaque
from duckgrad.dtypes import INT64
from duckgrad.geometry import Geometry
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, apply, constant, where
from duckgrad.kernels.ir import Address, Buffer, Loop, Range, Store

#: One thread walks a row of a running result up to this long. Longer rows are cut into blocks.
_BLOCK = 256


def _load(location: Location) -> Expr:
    return ir.load(location.buffer, location.address)


def _filling(out: Location, value: Expr, combine: str | None = None) -> Loop:
    """Return the loop that stores `value` in each element of `out`."""
    return Loop(out.geometry.shape, (Store(out.buffer, out.address, value, combine),))


def _axis_last(location: Location, axis: int) -> Location:
    others = [k for k in range(len(location.geometry.shape)) if k != axis]
    return Location(location.buffer, location.geometry.transpose([*others, axis]))


def _at_row_start(location: Location) -> Expr:
    return ir.within(Range(len(location.geometry.shape) - 1, 0, 1))


class ExtremeIndex(Lowering):
    """`argmax` or `argmin`: find the extreme value, and then the least index that has it."""

    def __init__(self, combine: str) -> None:
        self.combine = combine

    def loops(self, step: Opaque) -> list[Loop]:
        (x,), out, axis = step.args, step.results[0], step.call.params["axis"]
        best = dense(Buffer(out.buffer.size, x.buffer.dtype), out.geometry.shape)
        shape, value = x.geometry.shape, _load(x)
        best, out = (Location(each.buffer, each.geometry.broadcast(shape)) for each in (best, out))
        index = ir.position(Address(0, tuple(int(k == axis) for k in range(len(shape)))))
        wins = value.eq(_load(best)) | apply("isnan", value)  # a NaN beats every number
        least = where(wins, index, constant(shape[axis], INT64))
        return [_filling(best, value, self.combine), _filling(out, least, "minimum")]

    serial_loops = loops


def _blocks(whole: Location, first: int, n: int, size: int, per_block: bool = False) -> Location:
    """View `n` blocks of each row from number `first`, of values by element or by block."""
    (*rows, _), (*outer, step), offset = whole.geometry
    inner = (step, 0) if per_block else (step * _BLOCK, step)
    geometry = Geometry((*rows, n, size), (*outer, *inner), offset + first * inner[0])
    return Location(whole.buffer, geometry)


def _stretches(length: int) -> list[tuple[int, int, int]]:
    """Return a long row's first block, its middle ones and its last, as arguments of `_blocks`."""
    count = (length - 1) // _BLOCK  # of the blocks that another follows
    found = (0, 1, _BLOCK), (1, count - 1, _BLOCK), (count, 1, length - count * _BLOCK)
    return [each for each in found if each[1]]


def _room(like: Location, *shape: int) -> Location:
    """Return a new buffer with the dtype and the rows of `like`, which have this `shape`."""
    whole = (*like.geometry.shape[:-1], *shape)
    return dense(Buffer(math.prod(whole), like.buffer.dtype), whole)


class Cumulative(Lowering):
    """A running sum or product."""

    def __init__(self, combine: str) -> None:
        self.combine = self.runs_by = combine

    def loops(self, step: Opaque) -> list[Loop]:
        axis = step.call.params["axis"]
        return self._along_rows(_axis_last(step.results[0], axis), _axis_last(step.args[0], axis))

    def serial_loops(self, step: Opaque) -> list[Loop]:
        axis = step.call.params["axis"]
        return [self.running(_axis_last(step.results[0], axis), _axis_last(step.args[0], axis))]

    def running(self, out: Location, x: Location, carry: Location | None = None) -> Loop:
        """Return the loop that walks each row in order, starting from its `carry` if it has one."""
        start = _load(x) if carry is None else apply(self.combine, _load(carry), _load(x))
        later = apply(self.combine, ir.previous(x.buffer.dtype), _load(x))
        return _filling(out, where(_at_row_start(x), start, later))

    def _along_rows(self, out: Location, x: Location) -> list[Loop]:
        """Cut each long row into blocks, and start each block from the total of those before."""
        if (length := x.geometry.shape[-1]) <= _BLOCK:
            return [self.running(out, x)]
        count = (length - 1) // _BLOCK
        totals, carries = _room(x, count), _room(x, count)
        terms = _load(_blocks(x, 0, count, _BLOCK))
        loops = [_filling(_blocks(totals, 0, count, _BLOCK, True), terms, self.combine)]
        loops += self._along_rows(carries, totals)
        for first, n, size in _stretches(length):
            carry = _blocks(carries, first - 1, n, size, True) if first else None
            loops.append(
                self.running(_blocks(out, first, n, size), _blocks(x, first, n, size), carry)
            )
        return loops


class Recurrence(Lowering):
    """``y[i] = a[i] * y[i - 1] + b[i]``."""

    def loops(self, step: Opaque) -> list[Loop]:
        return self._along_rows(*self._operands(step))

    def serial_loops(self, step: Opaque) -> list[Loop]:
        return [self._running(*self._operands(step))]

    def _operands(self, step: Opaque) -> tuple[str, Location, Location, Location]:
        """Return the operation that multiplies, and `y`, `a` and `b` with their axis last."""
        params = step.call.params
        out, a, b = (_axis_last(each, params["axis"]) for each in (step.results[0], *step.args))
        return "multiply" if params["ieee"] else "times", out, a, b

    def _running(
        self, product: str, out: Location, a: Location, b: Location, carry: Location | None = None
    ) -> Loop:
        """Return the loop that walks each row in order, starting from its `carry` if it has one."""
        start = _load(b) if carry is None else apply(product, _load(a), _load(carry)) + _load(b)
        later = apply(product, _load(a), ir.previous(out.buffer.dtype)) + _load(b)
        return _filling(out, where(_at_row_start(b), start, later))

    def _along_rows(self, product: str, out: Location, a: Location, b: Location) -> list[Loop]:
        """Cut each long row into blocks. Their ends follow a shorter recurrence of this form."""
        if (length := b.geometry.shape[-1]) <= _BLOCK:
            return [self._running(product, out, a, b)]
        count = (length - 1) // _BLOCK
        factors, sums, carries = _room(b, count, _BLOCK), _room(b, count, _BLOCK), _room(b, count)
        whole = [_blocks(each, 0, count, _BLOCK) for each in (a, b)]
        loops = [
            Cumulative(product).running(factors, whole[0]),
            self._running(product, sums, *whole),
        ]
        ends = (Location(each.buffer, each.geometry.select((..., -1))) for each in (factors, sums))
        loops += self._along_rows(product, carries, *ends)
        for first, n, size in _stretches(length):
            carry = _blocks(carries, first - 1, n, size, True) if first else None
            target, x, y = (_blocks(each, first, n, size) for each in (out, a, b))
            loops.append(self._running(product, target, x, y, carry))
        return loops
