"""The stages of the calls that a GPU runs itself, although no kernel can fuse them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from duckgrad.compiler.passes.elements import Place, whole
from duckgrad.compiler.passes.lowering import Opaque
from duckgrad.core import regions, residence
from duckgrad.core.primitive import Primitive
from duckgrad.dtypes import INT64
from duckgrad.geometry import Geometry, contiguous
from duckgrad.kernels import ir, parallel
from duckgrad.kernels.dialects import Dialect
from duckgrad.kernels.expressions import Expr, apply, constant, make, where
from duckgrad.kernels.ir import Address, Buffer, Loop, Range, Store
from duckgrad.kernels.stages import Stage, position, previous
from duckgrad.primitives import products, reductions

#: One thread walks a row of a running result up to this long. Longer rows are cut into blocks.
_BLOCK = 256


def _address(place: Place) -> Address:
    return Address(place.geometry.offset, place.geometry.strides)


def _load(place: Place) -> Expr:
    return ir.load(place.buffer, _address(place))


def _filling(out: Place, value: Expr, combine: str | None = None) -> Loop:
    return Loop(out.geometry.shape, (Store(out.buffer, _address(out), value, combine),))


def _viewed(place: Place, change: Callable[..., Any], *args: Any) -> Place:
    return Place(place.buffer, change(place.geometry, *args))


def _along(place: Place, axis: int) -> Place:
    """`place` with `axis` last."""
    others = [k for k in range(len(place.geometry.shape)) if k != axis]
    return _viewed(place, Geometry.transpose, [*others, axis])


def _first(place: Place) -> Expr:
    return ir.within(Range(len(place.geometry.shape) - 1, 0, 1))


def _copy(out: Place, x: Place, **_: Any) -> list[Loop]:
    return [_filling(out, _load(x))]


def _position(combine: str, out: Place, x: Place, *, axis: int) -> list[Loop]:
    """The extreme value, then the least index that has it. A NaN beats every number."""
    best = whole(Buffer(out.buffer.size, x.buffer.dtype), out.geometry.shape)
    shape, value = x.geometry.shape, _load(x)
    best, out = (_viewed(place, Geometry.broadcast, shape) for place in (best, out))
    index = position(Address(0, tuple(int(k == axis) for k in range(len(shape)))))
    wins = value.eq(_load(best)) | apply("isnan", value)
    least = where(wins, index, constant(shape[axis], INT64))
    return [_filling(best, value, combine), _filling(out, least, "minimum")]


def _scan(op: str, out: Place, x: Place) -> list[Loop]:
    """The running result along the last axis: each block starts from the total of those before."""
    *rows, length = x.geometry.shape
    dtype = x.buffer.dtype

    def running(out: Place, x: Place, carry: Place | None = None) -> Loop:
        start = _load(x) if carry is None else apply(op, _load(carry), _load(x))
        return _filling(out, where(_first(x), start, apply(op, previous(dtype), _load(x))))

    if length <= _BLOCK:
        return [running(out, x)]
    count = (length - 1) // _BLOCK  # of the blocks that another follows
    rest = length - count * _BLOCK
    totals, carries = (whole(Buffer(math.prod(rows) * count, dtype), (*rows, count)) for _ in "tc")

    def blocks(place: Place, first: int, n: int, size: int, is_summary: bool = False) -> Place:
        (*outer, step), offset = place.geometry.strides, place.geometry.offset
        inner = (step, 0) if is_summary else (step * _BLOCK, step)
        geometry = Geometry((*rows, n, size), (*outer, *inner), offset + first * inner[0])
        return Place(place.buffer, geometry)

    summing = blocks(totals, 0, count, _BLOCK, True)
    loops = [_filling(summing, _load(blocks(x, 0, count, _BLOCK)), op), *_scan(op, carries, totals)]
    for first, n, size in ((0, 1, _BLOCK), (1, count - 1, _BLOCK), (count, 1, rest)):
        if n:
            carry = blocks(carries, first - 1, n, size, True) if first else None
            loops.append(running(blocks(out, first, n, size), blocks(x, first, n, size), carry))
    return loops


def _accumulate(op: str, out: Place, x: Place, *, axis: int) -> list[Loop]:
    return _scan(op, _along(out, axis), _along(x, axis))


def _recur(out: Place, a: Place, b: Place, *, axis: int, ieee: bool) -> list[Loop]:
    out, a, b = (_along(place, axis) for place in (out, a, b))
    carried = apply("multiply" if ieee else "times", _load(a), previous(out.buffer.dtype))
    return [_filling(out, where(_first(b), _load(b), carried + _load(b)))]


_LOOPS: dict[Primitive | None, Callable[..., list[Loop]]] = {
    regions.copy: _copy,
    residence.transfer: _copy,
    reductions.argmax: partial(_position, "maximum"),
    reductions.argmin: partial(_position, "minimum"),
    reductions.cumsum: partial(_accumulate, "add"),
    reductions.cumprod: partial(_accumulate, "multiply"),
    reductions.recur: _recur,
}


def matmul(call: Opaque, dialect: Dialect, repairs: bool = False) -> Stage:
    """The tiled product; see `parallel.product`."""
    (a, b), out = call.args, call.results[0]
    shape = (*call.var.shape, a.geometry.shape[-1])
    factors = (
        Place(a.buffer, a.geometry.select((..., None, slice(None))).broadcast(shape)),
        _along(b, len(b.geometry.shape) - 2),
    )
    right = factors[1].geometry.select((..., None, slice(None), slice(None))).broadcast(shape)
    loads = _load(factors[0]), _load(Place(b.buffer, right))
    term = make("times" if call.var.params["zero_wins"] else "multiply", loads, call.var.dtype)
    address = Address(0, (*contiguous(call.var.shape).strides, 0))
    return parallel.product(shape, Store(out.buffer, address, term, "add"), dialect, repairs)


def stages(call: Opaque, dtypes: frozenset[np.dtype[Any]], dialect: Dialect) -> list[Stage] | None:
    """The stages of `call`, or None if it must run on the host."""
    var = call.var
    is_known = var.primitive in _LOOPS or var.primitive is products.matmul
    if not is_known or any(each.dtype not in dtypes for each in (var, *var.args)):
        return None
    if not var.size:
        return []
    if var.primitive is products.matmul:
        return [matmul(call, dialect)]
    loops = _LOOPS[var.primitive](call.results[0], *call.args, **var.params)
    return [stage for loop in loops for stage in parallel.stages(loop, dialect)]
