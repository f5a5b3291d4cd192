"""Counting and summing by bin. NumPy finds the bins; weights and edges carry derivatives."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import host, regions
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import indexing
from duckgrad.dispatch.operands import as_tensor, promotion_type
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import FLOAT64, is_inexact
from duckgrad.primitives import sorting


def binned_sums(bins: Array, values: Array, size: int) -> Array:
    """For each of `size` bins, the sum of the rows of `values` that `bins` puts in it."""
    sums: Array = np.zeros_like(values, order="C", shape=(size, *values.shape[1:]))
    indexing.write_at(sums, indexing.locate(sums, (bins,)), values, add=True)
    return sums


def _double(weights: Array, shape: tuple[int, ...]) -> Tensor:
    weights = as_tensor(weights)
    if weights.dtype.kind == "c":
        raise TypeError(f"Cannot cast weights from {weights.dtype} to float64")
    if weights.shape != shape:
        raise ValueError(f"The weights have shape {weights.shape}, but the data need {shape}.")
    return as_tensor(weights, FLOAT64)


@composite(np.bincount)
def bincount(x: Array, /, weights: Array = None, minlength: int = 0) -> Array:
    x = as_tensor(x, np.intp if isinstance(x, list | tuple) and not x else None)
    counts = host.call(np.bincount, x, minlength=minlength)
    if weights is None:
        return counts
    weights = _double(weights, x.shape)
    return binned_sums(as_tensor(x, np.intp), weights, len(counts)) if x.size else counts


def _even_edges(a: Any, *limits: Any, bins: Any, weak: Sequence[bool], joint: bool) -> Any:
    span: Any = [x.item() if plain else x[()] for x, plain in zip(limits, weak)] or None
    if joint:  # histogramdd has dtypes and checks of its own
        ends = a[[a.argmin(), a.argmax()]] if a.size else a
        return np.histogramdd(ends[:, None], [bins], [span])[1][0]
    return np.histogram_bin_edges(a, bins, span)


def _edges(a: Tensor, bins: Any, span: Any, joint: bool = False) -> Array:
    """The edges of the bins for the 1-d `a`."""
    if not isinstance(bins, str) and np.ndim(bins):
        edges = as_tensor(bins)
        if edges.ndim != 1 or (joint and not edges.size):
            raise ValueError(f"`bins` must be a 1d array of edges, not one of shape {edges.shape}")
        message = "`bins` must increase monotonically, when an array"
        host.alert(edges[:-1] > edges[1:], message=message, category=ValueError)
        return edges
    given = [] if span is None else list(span)
    limits = [as_tensor(x) for x in given]
    weak = tuple(not isinstance(promotion_type(x), np.dtype) for x in given)
    bins = bins if isinstance(bins, str) else operator.index(bins)
    edges = host.call(_even_edges, a, *limits, bins=bins, weak=weak, joint=joint)
    if not limits and not (a.size and is_inexact(a.dtype)):
        return edges
    low, high = (as_tensor(x, edges.dtype) for x in limits or (np.min(a), np.max(a)))
    steps = np.linspace(0, 1, len(edges), dtype=edges.dtype)
    return sorting.borrowed(edges, low * (1 - steps) + high * steps)


def _even_places(edges: Tensor, column: Tensor) -> Array:
    """``searchsorted(edges, column, "right")`` for even edges: a quotient, corrected by one."""
    edges, x, count = edges.detach(), as_tensor(column.detach(), edges.dtype), len(edges) - 1
    low, high = edges[0], edges[-1]
    share = (np.where((x >= low) & (x <= high), x, low) - low) / (high - low)
    guess = np.minimum(as_tensor(share * count, np.intp), count - 1)
    below, above = (regions.gather(edges, guess + k) for k in (0, 1))
    return np.where(x <= high, guess + 1 + (x >= above) - (x < below), count + 1)


def _totals(
    columns: Sequence[Tensor], edges: Sequence[Tensor], weights: Tensor, is_even: bool = False
) -> Array:
    """The weight in each cell of a grid. Each axis gets a spare bin at both ends for outliers."""
    cells: Array = 0
    for column, bounds in zip(columns, edges):
        if is_even:
            place = _even_places(bounds, column)
        else:
            place = sorting.searchsorted(bounds, column, side="right")
        if len(bounds):
            place = np.where(column == bounds[-1], len(bounds) - 1, place)  # the last bin is closed
        cells = cells * (len(bounds) + 1) + place
    shape = [len(bounds) + 1 for bounds in edges]
    sums = np.reshape(binned_sums(cells, weights, math.prod(shape)), shape)
    return sums[(slice(1, -1),) * len(shape)].copy()


def _flat_sample(a: Array, bins: Any, weights: Array) -> Array:
    a = as_tensor(a)
    if weights is not None and as_tensor(weights).shape != a.shape:
        raise ValueError("weights should have the same shape as a.")
    if weights is not None and isinstance(bins, str):
        raise TypeError("The number of bins cannot be estimated for weighted data")
    return np.ravel(a)


@composite(np.histogram_bin_edges)
def histogram_bin_edges(
    a: Array, bins: Any = 10, range: Any = None, weights: Array = None
) -> Array:
    return _edges(_flat_sample(a, bins, weights), bins, range)


@composite(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Array = None
) -> tuple[Array, Array]:
    a = _flat_sample(a, bins, weights)
    edges = _edges(a, bins, range)
    weights = np.ones_like(a, np.intp) if weights is None else np.ravel(as_tensor(weights))
    dtype = weights.dtype
    if is_inexact(dtype) and weights.device == "cpu":  # a long running sum drifts in float32
        weights = as_tensor(weights, np.promote_types(dtype, FLOAT64))
    is_even = (isinstance(bins, str) or not np.ndim(bins)) and edges.dtype.char in "fd"
    totals = as_tensor(_totals([a], [edges], weights, is_even and a.dtype.kind != "c"), dtype)
    if density:
        return totals / as_tensor(edges[1:] - edges[:-1], FLOAT64) / np.sum(totals), edges
    return totals, edges


@composite(np.histogramdd)
def histogramdd(
    sample: Array,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Array = None,
) -> tuple[Array, list[Array]]:
    points = as_tensor(sample)
    if points.ndim > 2:
        raise ValueError(f"histogramdd takes a sample of shape (N, D), not {points.shape}")
    if points.ndim < 2:
        columns: list[Array] = [np.ravel(points)]
    else:
        columns = list(points.T if hasattr(sample, "shape") else points)
    bins = bins if np.iterable(bins) else [bins] * len(columns)
    spans = [None] * len(columns) if range is None else range
    if len(bins) != len(columns) or len(spans) != len(columns):
        raise ValueError(f"bins and range need one entry for each of {len(columns)} dimensions")
    edges = [_edges(*each, joint=True) for each in zip(columns, bins, spans)]
    first = columns[0]
    weights = np.ones_like(first, FLOAT64) if weights is None else _double(weights, first.shape)
    totals = _totals(columns, edges, weights)
    if density:
        mass = np.sum(totals)
        for after, bounds in enumerate(reversed(edges)):
            totals = totals / np.reshape(np.diff(bounds), (-1, *(1,) * after))
        totals = totals / mass
    return totals, edges


@composite(np.histogram2d)
def histogram2d(
    x: Array,
    y: Array,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Array = None,
) -> tuple[Array, ...]:
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    if np.iterable(bins) and len(list(bins)) > 2:
        bins = [bins, bins]
    totals, edges = histogramdd([as_tensor(x), as_tensor(y)], bins, range, density, weights)
    return totals, *edges
