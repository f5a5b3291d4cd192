"""SciPy's helpers that apply a function to the elements that a mask picks, as `np.where`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad import twins
from duckgrad.core.values import Array
from duckgrad.scipy_rules.stats.private import private
from duckgrad.scipy_rules.stats.standard import Function
from duckgrad.scipy_rules.table import replaces


def _chosen(where: Array, function: Function, operands: Sequence[Array], other: Array) -> Array:
    """Return `function` of the operands where the mask holds, and `other` elsewhere."""
    if isinstance(where, np.ndarray | np.bool_ | bool) and not np.any(where):
        return other
    with np.errstate(all="ignore"):
        return np.where(where, twins.call(function, *operands), other)


@replaces(*private("_continuous_distns.xpx.apply_where"))
def _apply_where(
    cond: Array,
    args: Any,
    f1: Function,
    f2: Function | None = None,
    /,
    *,
    fill_value: Array = None,
    xp: object = None,
) -> Array:
    operands: Sequence[Array] = args if isinstance(args, tuple) else (args,)
    shape = np.broadcast_shapes(*map(np.shape, (cond, *operands)))
    operands = [np.broadcast_to(operand, shape) for operand in operands]
    other = fill_value if f2 is None else _chosen(np.logical_not(cond), f2, operands, 0.0)
    found = _chosen(cond, f1, operands, other)
    return np.copy(np.broadcast_to(found, np.broadcast_shapes(shape, np.shape(found))))


@replaces(*private("_continuous_distns._lazyselect"))
def _lazyselect(
    condlist: Sequence[Array],
    choicelist: Sequence[Function],
    arrays: Sequence[Array],
    default: float = 0,
) -> Array:
    shape = np.broadcast_shapes(*map(np.shape, arrays))

    def flat(a: Array) -> Array:
        return np.ravel(np.broadcast_to(a, shape))

    operands, found = [*map(flat, arrays)], flat(float(default))
    for where, function in zip(condlist, choicelist):
        found = _chosen(flat(where), function, operands, found)
    return np.reshape(found, shape)
