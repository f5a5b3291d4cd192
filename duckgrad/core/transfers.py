"""Moving a value, with its derivative, from one device to another."""

from __future__ import annotations

from duckgrad.core import devices, elementwise, views
from duckgrad.core.modes import changed, current
from duckgrad.core.primitive import Primitive, linear
from duckgrad.core.tensor import expose
from duckgrad.core.values import Array, Box, Value, bind, device_of, example
from duckgrad.dtypes import Spec


def send(value: Value, device: str) -> Value:
    """Return `value` on `device`, with its derivative, and in single precision if it must be."""
    if device_of(value) == device:
        return value
    dtype = devices.narrowed_dtype(value.dtype, device)
    if dtype != value.dtype and isinstance(value, Box):
        value = bind(elementwise.cast, (value,), {"dtype": dtype})
    with changed(observer=None):
        moved = bind(transfer, (value,), {"device": device, "source": device_of(value)})
    trace = current().trace
    return moved if trace is None or isinstance(value, Box) else trace.lift(moved)


def _value(x: Value, *, device: str, source: str) -> Value:
    return devices.get(device).upload(devices.narrowed(example(x), device))


def _transpose(g: Array, x: Spec, *, device: str, source: str) -> Array:
    return expose(send(views.value_of(g), source))


#: ``transfer(x, device=, source=)``: a copy on another device.
transfer: Primitive = linear(
    "to_device",
    _value,
    transpose=_transpose,
    batch=lambda batched, x, **params: transfer(x, **params),
    infer=lambda x, *, device, source: Spec(x.shape, devices.narrowed_dtype(x.dtype, device)),
)
