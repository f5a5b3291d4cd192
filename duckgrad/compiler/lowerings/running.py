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


class _Walk(Lowering):
    """A primitive whose loops suit a CPU as they do a GPU."""

    def serial_loops(self, step: Opaque) -> list[Loop] | None:
        return self.loops(step)


class ExtremeIndex(_Walk):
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


class Cumulative(Lowering):
    """A running sum or product."""

    def __init__(self, combine: str) -> None:
        self.combine = self.runs_by = combine

    def loops(self, step: Opaque) -> list[Loop]:
        axis = step.call.params["axis"]
        return self._along_rows(_axis_last(step.results[0], axis), _axis_last(step.args[0], axis))

    def serial_loops(self, step: Opaque) -> list[Loop]:
        axis = step.call.params["axis"]
        return [self._running(_axis_last(step.results[0], axis), _axis_last(step.args[0], axis))]

    def _running(self, out: Location, x: Location, carry: Location | None = None) -> Loop:
        """Return the loop that walks each row in order, starting from its `carry` if it has one."""
        start = _load(x) if carry is None else apply(self.combine, _load(carry), _load(x))
        later = apply(self.combine, ir.previous(x.buffer.dtype), _load(x))
        return _filling(out, where(_at_row_start(x), start, later))

    def _along_rows(self, out: Location, x: Location) -> list[Loop]:
        """Cut each long row into blocks, and start each block from the total of those before."""
        (*rows, length), op, dtype = x.geometry.shape, self.combine, x.buffer.dtype

        def blocks(whole: Location, first: int, n: int, size: int, per_block: bool) -> Location:
            """View `n` blocks from number `first`, of values by element or by block."""
            (*outer, step), offset = whole.geometry.strides, whole.geometry.offset
            inner = (step, 0) if per_block else (step * _BLOCK, step)
            geometry = Geometry((*rows, n, size), (*outer, *inner), offset + first * inner[0])
            return Location(whole.buffer, geometry)

        if length <= _BLOCK:
            return [self._running(out, x)]
        count = (length - 1) // _BLOCK  # of the blocks that another follows
        rest = length - count * _BLOCK
        totals, carries = (
            dense(Buffer(math.prod(rows) * count, dtype), (*rows, count)) for _ in range(2)
        )
        terms = _load(blocks(x, 0, count, _BLOCK, False))
        loops = [_filling(blocks(totals, 0, count, _BLOCK, True), terms, op)]
        loops += self._along_rows(carries, totals)
        for first, n, size in ((0, 1, _BLOCK), (1, count - 1, _BLOCK), (count, 1, rest)):
            if n:
                carry = blocks(carries, first - 1, n, size, True) if first else None
                target, source = (blocks(each, first, n, size, False) for each in (out, x))
                loops.append(self._running(target, source, carry))
        return loops


class Recurrence(_Walk):
    """``y[i] = a[i] * y[i - 1] + b[i]``."""

    def loops(self, step: Opaque) -> list[Loop]:
        params = step.call.params
        out, a, b = (_axis_last(each, params["axis"]) for each in (step.results[0], *step.args))
        product = "multiply" if params["ieee"] else "times"
        carried = apply(product, _load(a), ir.previous(out.buffer.dtype))
        return [_filling(out, where(_at_row_start(b), _load(b), carried + _load(b)))]
