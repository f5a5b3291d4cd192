"""The B-splines at given points, sums of their products, and the spline through given data."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from duckgrad.core.elementwise import chain
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.scipy_rules.interpolate.objects import interval_of, over
from duckgrad.scipy_rules.routines import Routine


class Basis(NamedTuple):
    """The functions that are not zero at each point: the number of the first, and their values."""

    first: Array
    values: list[Array]


def basis(t: Array, k: int, x: Array, nu: int = 0) -> Basis:
    """Return derivative `nu` of the B-splines of degree `k` on the knots `t`, by de Boor's rule."""
    if nu < 0:
        raise ValueError("The order of a derivative cannot be negative")
    t = as_tensor(t)
    first = interval_of(t[k : len(t) - k], x)
    knots = [t[first + j] for j in range(1, 2 * k + 1)]
    values = [np.where(np.isnan(x), np.nan, float(nu <= k))]
    for degree in range(1, k + 1):
        raised: list[Array] = [0.0]
        for value, low, high in zip(values, knots[k - degree :], knots[k:]):
            share = value / np.where(high == low, np.inf, high - low)
            down, up = (high - x, x - low) if degree <= k - nu else (-degree, degree)
            raised[-1:] = raised[-1] + share * down, share * up
        values = raised
    return Basis(first, values)


def combined(c: Array, bases: Sequence[Basis]) -> Array:
    """Return the sum of `c` times a function of each basis, which are for its leading axes."""
    c = as_tensor(c)

    def summed(*index: Array) -> Array:
        if len(index) == len(bases):
            return c[index]
        first, values = bases[len(index)]
        terms = (
            summed(*index, first + j) * over(value, c.ndim - len(bases))
            for j, value in enumerate(values)
        )
        return functools.reduce(operator.add, terms)

    return summed()


def not_a_knot(x: Array, k: int) -> Array:
    """Return the knots of the spline of degree `k` through `x`, with no conditions at its ends."""
    sites, dropped = x if k % 2 else (x[1:] + x[:-1]) / 2, (k + 1) // 2
    inner = sites[dropped : len(sites) - dropped]
    return np.concatenate([np.repeat(x[:1], k + 1), inner, np.repeat(x[-1:], k + 1)])


def _solved(rows: Array, columns: Array, entries: Array, rhs: Array) -> Array:
    """Solve a real sparse system, given as triplets, for the columns of `rhs`."""

    def function(rows: Array, columns: Array, entries: Array, rhs: Array) -> list[Array]:
        try:
            return [splu(csc_array((entries, (rows, columns)), (len(rhs),) * 2)).solve(rhs)]
        except RuntimeError:
            raise np.linalg.LinAlgError("The collocation matrix is singular.") from None

    def jvp(tangents: Sequence[Array], out: Array, *args: Array) -> list[Array]:
        (rows, columns, entries, rhs), (change, drive) = args, tangents[2:]
        if change is not None:
            pushed = as_tensor(np.zeros(rhs.shape))
            np.add.at(pushed, rows, chain(change[:, None], as_tensor(out[0])[columns]))
            drive = -pushed if drive is None else drive - pushed
        return [_solved(rows, columns, entries, drive)]

    def vjp(g: Sequence[Array], wanted: Selection, out: Array, *args: Array) -> list[Array]:
        rows, columns, entries, _ = args
        back = _solved(columns, rows, entries, g[0])
        if not wanted[2]:
            return [None, None, None, back]
        products = chain(as_tensor(back)[rows], as_tensor(out[0])[columns])
        return [None, None, -products.sum(1), back]

    return Routine("collocation", function, [rhs], jvp, vjp)(rows, columns, entries, rhs)[0]


def collocated(bases: Sequence[Basis], y: Array) -> Array:
    """Return the coefficients that give the values `y` at the points of `bases`, end to end.

    A function whose number is beyond the last stands for one at the start, as in a periodic spline.
    """
    if y.dtype.kind == "c":
        return collocated(bases, y.real) + 1j * collocated(bases, y.imag)
    n, width = len(y), len(bases[0].values)
    entries = np.concatenate([np.stack(each.values, 1) for each in bases])
    columns = (np.concatenate([each.first for each in bases])[:, None] + np.arange(width)) % n
    rows, rhs = np.repeat(np.arange(n), width), y.reshape(n, math.prod(y.shape[1:]))
    return _solved(rows, columns.reshape(-1), entries.reshape(-1), rhs).reshape(y.shape)


def through_grid(grid: Sequence[Array], c: Array, degrees: Sequence[int]) -> tuple[Array, Array]:
    """Return the knots of each axis and the coefficients, for the spline through values `c`."""
    knots = tuple(not_a_knot(x, k) for x, k in zip(grid, degrees))
    for axis, (x, t, k) in enumerate(zip(grid, knots, degrees)):
        c = np.moveaxis(collocated([basis(t, k, x)], np.moveaxis(c, axis, 0)), 0, axis)
    return knots, c
