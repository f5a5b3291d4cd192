"""Rewrites of a loop's axes that keep its meaning: reorder, merge, restrict and unroll."""

import itertools
from collections.abc import Sequence

from duckgrad.dtypes import BOOL
from duckgrad.kernels.expressions import Expr, apply, constant
from duckgrad.kernels.ir import Address, Loop, Range, Store, readdress, within
from duckgrad.traversal import walk

_ADDRESSED = ("load", "position")


def addresses(loop: Loop) -> list[Address]:
    """Return the address of each store and each load of the loop, and each `position`."""
    read = [e.data[1] if e.op == "load" else e.data for e in walk(loop.roots) if e.op in _ADDRESSED]
    return [store.address for store in loop.stores] + read


def is_serial(loop: Loop) -> bool:
    """Whether the loop must take the elements of a row one at a time, and in order."""
    return any(expr.op in ("previous", "position") for expr in walk(loop.roots))


def ranges(loop: Loop) -> set[Range]:
    """Return the ranges that the loop tests or clamps to."""
    exprs = walk(loop.roots)
    tested = {expr.data for expr in exprs if expr.op == "within"}
    return tested.union(*(expr.data[1].clamps for expr in exprs if expr.op == "load"))


def permuted(loop: Loop, order: Sequence[int]) -> Loop:
    """Return the loop over the axes in `order`. An axis that is left out must not matter to it."""
    new_axis = {axis: k for k, axis in enumerate(order)}

    def move(address: Address) -> Address:
        clamps = sorted(clamp._replace(axis=new_axis[clamp.axis]) for clamp in address.clamps)
        return Address(address.offset, tuple(address.strides[a] for a in order), tuple(clamps))

    stores = readdress(loop.stores, move, lambda r: within(r._replace(axis=new_axis[r.axis])))
    return Loop(tuple(loop.shape[axis] for axis in order), stores)


def merged(loop: Loop, first: int = 0) -> Loop:
    """Join neighbouring axes of the loop, from `first` on, wherever every address allows it."""
    if len(loop.shape) - first < 2:
        return loop
    fixed = {span.axis for span in ranges(loop)}
    strides = {address.strides for address in addresses(loop)}
    shape, kept = list(loop.shape), []
    for axis in range(len(shape)):
        inner = axis + 1
        is_free = first <= axis < len(shape) - 1 and not fixed & {axis, inner}
        if is_free and all(s[axis] == s[inner] * loop.shape[inner] for s in strides):
            shape[inner] *= shape[axis]
        else:
            kept.append(axis)
    return loop if len(kept) == len(shape) else permuted(Loop(tuple(shape), loop.stores), kept)


def pieces(loop: Loop, axis: int) -> list[tuple[int, int, tuple[Store, ...]]]:
    """Cut `axis` into stretches, on each of which no range of that axis starts or ends.

    Returns the start and stop of each, and its stores, which need not test or clamp that axis.
    """
    cuts = {end for span in ranges(loop) if span.axis == axis for end in span[1:]}
    if not cuts:
        return [(0, loop.shape[axis], loop.stores)]
    ends = itertools.pairwise(sorted(cuts | {0, loop.shape[axis]}))
    return [(low, high, _restricted(loop.stores, axis, low, False)) for low, high in ends]


def _restricted(stores: Sequence[Store], axis: int, at: int, fix: bool) -> tuple[Store, ...]:
    """Rewrite stores for the stretch of `axis` that holds `at`, or if `fix` for `at` alone."""

    def move(address: Address) -> Address:
        offset, strides, clamps = address
        nearest = at
        for clamp in clamps:
            if clamp.axis == axis:
                nearest = min(max(at, clamp.low), clamp.high - 1)
        if fix or nearest != at:
            offset += nearest * strides[axis]
            strides = (*strides[:axis], 0, *strides[axis + 1 :])
        return Address(offset, strides, tuple(clamp for clamp in clamps if clamp.axis != axis))

    def test(span: Range) -> Expr:
        return constant(span.low <= at < span.high, BOOL) if span.axis == axis else within(span)

    return readdress(stores, move, test)


def unrolled(loop: Loop, axis: int) -> Loop:
    """Remove `axis` from the loop, by repeating each store for each of its indices.

    A store that reduces along the axis stays one store, of the combined values.
    """
    kept = [k for k in range(len(loop.shape)) if k != axis]
    found: dict[object, Store] = {}
    for at in range(loop.shape[axis]):
        for store in _restricted(loop.stores, axis, at, True):
            key = (store.buffer, store.address)
            if (earlier := found.get(key)) is not None and store.combine is not None:
                store = store._replace(value=apply(store.combine, earlier.value, store.value))
            found[key] = store
    stores = [
        store._replace(combine=None) if all(store.address.strides[k] for k in kept) else store
        for store in found.values()
    ]
    return permuted(Loop(loop.shape, tuple(stores)), kept)
