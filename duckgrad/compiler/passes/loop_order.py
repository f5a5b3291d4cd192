"""Choosing the order of a loop's axes, and unrolling short inner ones."""

import math

from duckgrad.compiler.passes.inlining import TINY
from duckgrad.geometry import Geometry, memory_order
from duckgrad.kernels import ir, rewrites
from duckgrad.kernels.ir import Loop
from duckgrad.traversal import walk

#: An inner axis this short wastes vector lanes, so the axis outside it is vectorised instead.
_SHORT = 8
_LARGEST_BODY = 600


def arranged(loop: Loop, final: bool) -> Loop:
    """Return `loop` with its axes in memory order, and its short inner axes unrolled.

    A `final` loop has no consumer whose shape it should match, so it is not unrolled if merging its
    axes gives a long enough inner one.
    """
    if len(loop.shape) < 2 or loop.size <= TINY or loop.stores[0].index is not None:
        return loop
    views = [Geometry(loop.shape, address.strides) for address in rewrites.addresses(loop)]
    footprints = [math.prod(n for n, stride in zip(*view[:2]) if stride) for view in views]
    largest = [view for view, size in zip(views, footprints) if size == max(footprints)]
    if (order := memory_order(loop.shape, largest)) is not None:
        loop = rewrites.permuted(loop, order)
    while len(loop.shape) > 1 and loop.shape[-1] <= _SHORT and loop.shape[-1] < max(loop.shape):
        dense = final and rewrites.merged(loop).shape[-1] > _SHORT
        if dense or ir.cost(walk(loop.roots)) * loop.shape[-1] > _LARGEST_BODY:
            break
        loop = rewrites.unrolled(loop, len(loop.shape) - 1)
    return loop
