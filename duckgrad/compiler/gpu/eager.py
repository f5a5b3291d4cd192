"""One primitive at a time on a GPU: each call is a program of one operation."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from duckgrad.backends import registry
from duckgrad.compiler.gpu import plans
from duckgrad.compiler.gpu.offloading import DeviceProgram, kernel_dtypes, on_host
from duckgrad.core import elementwise, host, regions, residence
from duckgrad.core.graph import Graph, Var
from duckgrad.core.levels import Params, Value
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive
from duckgrad.core.residence import Resident
from duckgrad.core.tracing import guard
from duckgrad.core.ufuncs import UFUNCS
from duckgrad.dtypes import DType
from duckgrad.geometry import Geometry, coordinates

#: These only report, so that the host must see their operand anyway.
_REPORTS = (guard, host.alert)


def execute(primitive: Primitive, args: Sequence[Value], params: Params) -> Value:
    """Apply a primitive to host data and arrays on one device."""
    observer = current().observer
    if primitive is regions.view and observer is None:
        return _view(args[0], params["region"])
    if primitive is elementwise.constant:
        return args[0]
    if primitive is residence.transfer or "graph" in params:
        return primitive.value(*args, **params)
    device = residence.common_device(arg.device for arg in args if type(arg) is Resident)
    args = [a if type(a) is Resident else residence.narrowed(np.asarray(a), device) for a in args]
    params = residence.in_precision(params, device)
    if primitive in _REPORTS:
        return on_host(primitive, args, params, device)
    known = kernel_dtypes(registry.get(device))
    is_plain = primitive.infer is not None and not primitive.multiple
    may_stay = is_plain and observer is None and all(arg.dtype in known for arg in args)
    if may_stay and (found := _on_device(primitive, args, params, device)) is not None:
        return found
    params = {**params, "inplace": False} if "inplace" in params else params
    found = on_host(primitive, args, params, device)
    if primitive.multiple:
        return tuple(_returned(out, device) for out in found)
    return _returned(found, device)


def _returned(out: Value, device: str) -> Resident:
    """A result of the host's on the device, with memory for every element: it may be written."""
    placed = residence.upload(np.array(out), device)
    if (observer := current().observer) is not None:
        residence.twins(observer)[placed] = out
    return placed


def _placed(value: Value, device: str) -> Resident:
    return value if type(value) is Resident else residence.upload(value, device)


def _view(x: Resident, region: Geometry) -> Resident:
    if not region.size or x.geometry.is_contiguous:
        moved = region._replace(offset=region.offset + x.geometry.offset)
        return Resident(x.memory, moved, x.dtype)
    if (found := coordinates(region, x.shape)) is None:
        return _view(execute(regions.copy, (x,), {}), region)
    offset, *strides = (int(np.dot(at, x.geometry.strides)) for at in (found.start, *found.steps))
    composed = Geometry(region.shape, tuple(strides), x.geometry.offset + offset)
    return Resident(x.memory, composed, x.dtype)


def _on_device(primitive: Primitive, args: Sequence[Value], params: Params, device: str) -> Value:
    """The result, or None if the host must compute it or say what is wrong."""
    if primitive is regions.pick:
        return execute(regions.copy, (_view(args[0], params["region"]),), {})
    if primitive is regions.update or primitive is regions.scatter:
        return _written(*(_placed(arg, device) for arg in args), **params)
    exponent = None  # a known one makes a power a product
    if primitive is UFUNCS[np.power] and type(args[1]) is not Resident and not args[1].shape:
        args, exponent = args[:1], (args[1].tobytes(), args[1].dtype)
    key = tuple(params.items())
    try:
        hash(key)
    except TypeError:
        return None
    arrays = [_placed(arg, device) for arg in args]
    starts, geometries = zip(*(array.split() for array in arrays))
    layouts = tuple(zip(geometries, (array.dtype for array in arrays)))
    program = _program(device, primitive, key, layouts, exponent)
    homes = zip(program.lowered.inputs, zip((array.memory for array in arrays), starts))
    outputs = program.run(dict(homes))
    return outputs and outputs[0]


@lru_cache(maxsize=4096)
def _program(
    device: str,
    primitive: Any,
    params: tuple[tuple[str, Any], ...],
    layouts: tuple[tuple[Geometry, DType], ...],
    exponent: tuple[bytes, DType] | None,
) -> DeviceProgram:
    inputs = [Var((geometry.span[1],), dtype, device) for geometry, dtype in layouts]
    views = [
        Var(geometry.shape, var.dtype, device, regions.view, (var,), {"region": geometry})
        for var, (geometry, _) in zip(inputs, layouts)
    ]
    args = list(views)
    if exponent is not None:
        args.append(Var((), exponent[1], constant=np.frombuffer(*exponent)[0]))
    shape, dtype = primitive.infer(*args, **dict(params))
    out = Var(shape, residence.held(dtype, device), device, primitive, args, dict(params))
    return DeviceProgram(Graph(inputs, [*views, out], [out]), device)


def _written(
    x: Resident, *operands: Resident, add: bool, inplace: bool, region: Geometry | None = None
) -> Resident:
    """`update` or `scatter`. In place, it costs only what it writes."""
    if not (inplace and x.geometry.is_contiguous):
        x = execute(regions.copy, (x,), {})
    new, *addresses = (
        execute(regions.copy, (each,), {}) if each.memory is x.memory else each for each in operands
    )
    plans.write(x if region is None else _view(x, region), new, *addresses, add=add)
    return x
