"""Sampling the spline of an image at any coordinates, with operations that compile."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from duckgrad.core.regions import gather
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64, INT64, Spec
from duckgrad.scipy_rules.ndimage.correlations import extended, folded
from duckgrad.scipy_rules.ndimage.outputs import MODES, fills
from duckgrad.scipy_rules.table import refuse

#: How the coefficients go on beyond an edge, where that is not the mode itself.
_COEFFICIENTS = {"constant": "mirror", "wrap": "mirror", "grid-wrap": "wrap"}
_FAR = 2.0**52


class Taps(NamedTuple):
    """The coefficients along one axis that each point reads, and the weight of each."""

    indices: list[Array]
    weights: list[Array]
    inside: Array  # where the result is not `cval`


def _moved_inside(at: Array, n: int, mode: str) -> Array:
    """Return coordinates that give the same values as `at`, and lie in the image or at its edge."""
    if n == 1 or mode not in ("wrap", "mirror", "reflect"):
        return at
    if mode == "wrap":
        rest = np.fmod(at, n - 1)
        return np.where(at < 0, rest + (n - 1), np.where(at > n - 1, rest, at))
    gap = int(mode == "reflect")
    period = 2 * (n - 1 + gap)
    rest = np.fmod(np.where(at < 0, -at - gap, at), period)
    return np.where(rest >= np.where(at < 0, n - 1 + gap, n), period - gap - rest, rest)


def _weights(t: Array, order: int) -> list[Array]:
    """Return the B-splines on the integers that are not zero at `t`, which is between 0 and 1."""
    if not order:
        return [1.0]
    weights = [1 - t, t]
    for degree in range(2, order + 1):
        rising = [w * ((t + (degree - 1 - k)) * (1 / degree)) for k, w in enumerate(weights)]
        falling = list(map(operator.sub, weights, rising))
        weights = [falling[0], *map(operator.add, rising, falling[1:]), rising[-1]]
    return weights


def _taps(at: Array, n: int, order: int, mode: str) -> Taps:
    """With "grid-constant", the indices are for an axis with one `cval` added at each end."""
    at = _moved_inside(at, n, mode)
    if mode == "constant":
        inside = (at >= 0) & (at <= n - 1)
    else:
        inside = True if mode in ("nearest", "grid-constant") else ~np.isnan(at)
    at = at if order % 2 else at + 0.5
    cell = np.floor(at)
    if order == 1 and mode in ("constant", "wrap"):  # the last pixel has a slope on one side only
        cell = np.minimum(cell, n - 2)
    first = np.where(abs(cell) < _FAR, cell, np.where(cell > 0, _FAR, -_FAR)).astype(INT64)
    indices = [first + (k - order // 2) for k in range(order + 1)]
    if mode == "grid-constant":
        indices = [folded(index + 1, n + 2, "nearest") for index in indices]
    else:
        indices = [folded(index, n, _COEFFICIENTS.get(mode, mode)) for index in indices]
    return Taps(indices, _weights(at - cell, order), inside)


def _prepared(
    image: Array, coordinates: Sequence[Array], order: int, mode: str, cval: Array, padding: int
) -> tuple[Array, list[Taps]]:
    image = as_tensor(image, FLOAT64)
    if not image.size:
        refuse("ndimage", "an empty image")
    with np.errstate(invalid="ignore"):
        taps = [_taps(at + padding, n, order, mode) for at, n in zip(coordinates, image.shape)]
    if mode == "grid-constant":
        image = extended(image, [(1, 1)] * image.ndim, "constant", cval)
    return image, taps


def _weighted(weights: Sequence[Array], values: Any) -> Array:
    return functools.reduce(operator.add, map(operator.mul, values, weights))


def _masked(values: Array, taps: Sequence[Taps], cval: Array) -> Array:
    inside = functools.reduce(operator.and_, [each.inside for each in taps])
    return values if inside is True else np.where(inside, values, cval)


@fills("geometric_transform", 5)
def _at_points(
    image: Array,
    mapping: object,
    coordinates: Array,
    matrix: Array,
    offset: Array,
    out: Spec,
    order: int,
    mode: int,
    cval: Array,
    padding: int,
    *_: object,
) -> Array:
    if mapping is not None:
        refuse("ndimage.geometric_transform", "a mapping; map_coordinates has one")
    if coordinates is None:
        grid = np.indices(out.shape, float, sparse=True)
        rows = [sum(map(operator.mul, row, grid), start) for row, start in zip(matrix, offset)]
    else:
        rows = list(coordinates.astype(FLOAT64))
    image, taps = _prepared(image, rows, order, MODES[mode], cval, padding)
    strides = [math.prod(image.shape[axis + 1 :]) for axis in range(image.ndim)]
    steps = [[index * stride for index in each.indices] for each, stride in zip(taps, strides)]
    flat = image.reshape(-1)

    def from_axis(axis: int, addresses: Array) -> Array:
        if axis == len(taps):
            return gather(flat, addresses)
        values = (from_axis(axis + 1, addresses + step) for step in steps[axis])
        return _weighted(taps[axis].weights, values)

    return _masked(from_axis(0, 0), taps, cval)


@fills("zoom_shift", 3)
def _on_grid(
    image: Array,
    zoom: Array,
    shift: Array,
    out: Spec,
    order: int,
    mode: int,
    cval: Array,
    padding: int,
    grid_mode: bool,
) -> Array:
    rows = []
    for axis, at in enumerate(np.indices(out.shape, float, sparse=True)):
        at = at if shift is None else at + shift[axis]
        if zoom is not None:
            at = (at + 0.5) * zoom[axis] - 0.5 if grid_mode else at * zoom[axis]
        rows.append(at)
    image, taps = _prepared(image, rows, order, MODES[mode], cval, padding)
    for axis, each in enumerate(taps):
        values = [np.take(image, index.reshape(-1), axis) for index in each.indices]
        image = _weighted(each.weights, values)
    return _masked(image, taps, cval)
