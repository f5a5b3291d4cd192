"""Evenly spaced samples, differentiable in their ends, and coordinate grids."""

import math
import operator
from typing import Any

import numpy as np

from duckgrad.core import host, views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import operands
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.functions.shapes import broadcast_arrays, with_rank


def _finished(samples: Array, dtype: Any, axis: int = 0) -> Array:
    samples = as_tensor(samples, dtype)
    return np.moveaxis(samples, 0, axis) if axis else samples


@composite(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: str | None = None,
) -> Any:
    if (num := operator.index(num)) < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    common = operands.result_type(start, stop, 1.0)
    start, stop = as_tensor(start, common), as_tensor(stop, common)
    span, intervals = stop - start, num - bool(endpoint)
    step = span / intervals if intervals > 0 else math.nan
    counts = np.arange(num, dtype=common).reshape(num, *(1,) * span.ndim)
    samples = counts * (step if intervals > 0 else span) + start
    if endpoint and num > 1:
        samples = np.where(counts.real == counts.real[-1], stop, samples)
    if dtype is not None and np.issubdtype(dtype, np.integer):
        samples = np.floor(samples)
    samples = _finished(samples, dtype, axis)
    if device is not None:
        samples = samples.to_device(device)
    return (samples, step) if retstep else samples


@composite(np.logspace)
def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: Array = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    if np.ndim(base):
        given = [as_tensor(each) for each in (start, stop, base)]
        start, stop, base = (with_rank(a, max(b.ndim for b in given)) for a in given)
        base = np.expand_dims(base, axis)
    return _finished(np.power(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


@composite(np.geomspace)
def geomspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    start, stop = as_tensor(start), as_tensor(stop)
    zero = (start == 0) | (stop == 0)
    host.alert(zero, message="Geometric sequence cannot include zero", category=ValueError)
    common = np.result_type(start.dtype, stop.dtype, 1.0, np.dtype(dtype))
    sign = np.sign(as_tensor(start, common))
    start, stop = as_tensor(start, common) / sign, as_tensor(stop, common) / sign
    samples = logspace(np.log10(start), np.log10(stop), num, endpoint, dtype=common)
    samples[:1] = start  # the ends are exact
    if num > 1 and endpoint:
        samples[-1] = stop
    return _finished(samples * sign, dtype, axis)


@composite(np.meshgrid, direct=False)
def meshgrid(
    *xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = tuple(
        views.reshape(line, (1,) * axis + (line.size,) + (1,) * (len(xi) - 1 - axis))
        for line, axis in zip(map(as_tensor, xi), axes)
    )
    if not sparse:
        grids = broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids
