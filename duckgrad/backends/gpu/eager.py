"""One primitive at a time on a GPU: each call is a program of one operation."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np

from duckgrad.backends.gpu import plans
from duckgrad.backends.gpu.arrays import DeviceArray, host_copies, upload
from duckgrad.backends.gpu.device import Device
from duckgrad.backends.gpu.program import DeviceProgram, kernel_dtypes, on_host
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.core import devices, regions
from duckgrad.core.graph import Call, Constant, Graph, Var
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import HostArray, Params, Result, Value
from duckgrad.dtypes import DType
from duckgrad.geometry import Geometry


def evaluate(device: Device, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
    """Apply a primitive to arrays on `device` and to host data."""
    observer, lowering = current().observer, lowering_of(primitive)
    if lowering.is_view and observer is None:
        return _view(upload(args[0], device), params["region"])
    if lowering.changes_device or primitive.graphs or (primitive.aliases and not lowering.is_view):
        out: Result = primitive.value(*args, **params)  # these rules take arrays on any device
        return out
    name = devices.common_device(arg.device for arg in args if type(arg) is DeviceArray)
    args = [a if type(a) is DeviceArray else devices.narrowed(np.asarray(a), name) for a in args]
    params = devices.narrowed_params(params, name)
    if lowering.only_checks:
        return on_host(primitive, args, params, name)
    known = kernel_dtypes(device)
    is_plain = primitive.infer is not None and not primitive.multiple
    may_stay = is_plain and observer is None and all(arg.dtype in known for arg in args)
    if may_stay and (result := _on_device(device, primitive, args, params)) is not None:
        return result
    found = on_host(primitive, args, primitive.in_place(params, False), name)
    if isinstance(found, tuple):
        return tuple(_returned(out, device) for out in found)
    return _returned(found, device)


def _returned(out: HostArray, device: Device) -> DeviceArray:
    """Upload a result of the host's, with memory for every element, since it may be written."""
    uploaded = upload(np.array(out), device)
    if (observer := current().observer) is not None:
        host_copies(observer)[uploaded] = out
    return uploaded


def _copy(x: DeviceArray) -> DeviceArray:
    """Copy `x` into new memory on its device, in C order."""
    found = evaluate(x.memory.device, regions.copy, (x,), {})
    assert type(found) is DeviceArray
    return found


def _view(x: DeviceArray, region: Geometry) -> DeviceArray:
    """Return `region` of `x` as a view: of `x` if strides can say that, else of a copy."""
    if (composed := x.geometry.compose(region)) is None:
        return _view(_copy(x), region)
    return DeviceArray(x.memory, composed, x.dtype)


def _on_device(
    device: Device, primitive: Primitive, args: Sequence[Value], params: Params
) -> Value | None:
    """Compute a result with kernels. None means that the host must, or must say what is wrong."""
    lowering = lowering_of(primitive)
    if lowering.reads_region:
        return _copy(_view(upload(args[0], device), params["region"]))
    if primitive.writes:
        return _written(*(upload(arg, device) for arg in args), **params)
    known, last = None, args[-1]
    if lowering.wants_known_operand and type(last) is np.ndarray and not last.shape:
        args, known = args[:-1], (last.tobytes(), last.dtype)
    key = tuple(params.items())
    try:
        hash(key)
    except TypeError:
        return None
    arrays = [upload(arg, device) for arg in args]
    starts, geometries = zip(*(array.split() for array in arrays))
    layouts = tuple(zip(geometries, (array.dtype for array in arrays)))
    program = _program(device, primitive, key, layouts, known)
    homes = zip(program.lowered.inputs, zip((array.memory for array in arrays), starts))
    outputs = program.run(dict(homes))
    return None if outputs is None else outputs[0]


@lru_cache(maxsize=4096)
def _program(
    device: Device,
    primitive: Primitive,
    params: tuple[tuple[str, Hashable], ...],
    layouts: tuple[tuple[Geometry, DType], ...],
    known: tuple[bytes, DType] | None,
) -> DeviceProgram:
    """Compile one call on operands with these layouts, and then perhaps on a `known` scalar."""
    name = device.name
    inputs = [Var((geometry.span[1],), dtype, name) for geometry, dtype in layouts]
    views = [
        Call(geometry.shape, var.dtype, name, regions.view, (var,), {"region": geometry})
        for var, (geometry, _) in zip(inputs, layouts)
    ]
    args: list[Var] = [*views] if known is None else [*views, Constant(np.frombuffer(*known)[0])]
    assert primitive.infer is not None
    shape, dtype = primitive.infer(*args, **dict(params))
    out = Call(shape, devices.narrowed_dtype(dtype, name), name, primitive, args, dict(params))
    return DeviceProgram(Graph(inputs, [*views, out], [out]), device)


def _written(
    x: DeviceArray, *operands: DeviceArray, add: bool, inplace: bool, region: Geometry | None = None
) -> DeviceArray:
    """Do an `update` or a `scatter`. In place, it costs only what it writes."""
    if not (inplace and x.geometry.is_contiguous):
        x = _copy(x)
    new, *addresses = (_copy(each) if each.memory is x.memory else each for each in operands)
    plans.write_in_place(x if region is None else _view(x, region), new, *addresses, add=add)
    return x
