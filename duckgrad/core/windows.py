"""Reading and writing a *window*: a region whose start is an operand, as in ``u[i]`` in a loop.

The region has elements, none of them twice. With the start added, all lie inside the array.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from duckgrad.core import regions
from duckgrad.core.primitive import Patch, Primitive, Selection, linear, same_spec, with_batch
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec
from duckgrad.geometry import Geometry


def _moved(region: Geometry, start: Array) -> Geometry:
    return region._replace(offset=region.offset + int(start))


def _addresses(starts: Array, region: Geometry) -> Array:
    """Return the addresses of the window of each member of a batch."""
    return np.reshape(starts, (len(starts), *(1,) * len(region.shape))) + region.addresses()


def _read_batch(batched: Selection, x: Array, start: Array, *, region: Geometry) -> Array:
    if not batched[1]:
        return read(x, start, region=regions.batch_region(region, x))
    assert regions.gather.batch is not None
    return regions.gather.batch(batched, x, _addresses(start, region))


#: ``read(x, start, region=)``: a copy of the window.
read: Primitive = linear(
    "read_window",
    lambda x, start, *, region: regions.pick.value(x, region=_moved(region, start)),
    transpose=lambda g, x, start, *, region: Patch(write, (g, start), {"region": region}),
    batch=_read_batch,
    infer=lambda x, start, *, region: Spec(region.shape, x.dtype),
    operands=1,
)


def _write(x: Array, new: Array, start: Array, *, region: Geometry, **params: bool) -> Array:
    return regions.update.value(x, new, region=_moved(region, start), **params)


def _write_vjp(
    g: Array, wanted: Selection, out: None, x: Spec, new: Spec, start: Array, **params: Any
) -> Array:
    taken = read(g, start, region=params["region"]) if wanted[1] else None
    if wanted[0] and not params["add"]:
        g = write(g, regions.zeros(new, g), start, **params)
    return g, taken


def _write_batch(
    batched: Selection, x: Array, new: Array, start: Array, *, region: Geometry, **params: bool
) -> Array:
    x, new, _ = with_batch(batched, (x, new, start))
    params["inplace"] &= batched[0]
    if not batched[2]:
        return write(x, new, start, region=regions.batch_region(region, x), **params)
    assert regions.scatter.batch is not None
    return regions.scatter.batch((True,) * 3, x, new, _addresses(start, region), **params)


#: ``write(x, new, start, region=, add=, inplace=)``: as `regions.update`, for a window.
write: Primitive = regions.Write(
    "write_window",
    _write,
    same_spec,
    lambda tangents, out, *args, **params: regions.write_jvp(write, tangents, args, params),
    _write_vjp,
    _write_batch,
    keeps=False,
    writes=True,
)
