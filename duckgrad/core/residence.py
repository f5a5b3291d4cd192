"""Arrays on devices, moving values between devices, and which device an operation runs on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends import registry
from duckgrad.core import elementwise, regions, views
from duckgrad.core.levels import Array, Box, Level, Params, Value, bind, device_of
from duckgrad.core.modes import changed, current
from duckgrad.core.primitive import Primitive, linear
from duckgrad.dtypes import FLOAT32, DType, Spec
from duckgrad.errors import DeviceError, UnsupportedError
from duckgrad.geometry import Geometry, contiguous

if TYPE_CHECKING:
    from duckgrad.backends.device import Memory


class Ground(Level):
    """The level of arrays on devices, beneath every transform and trace."""

    name = "device"
    #: Runs a primitive on a device. The compiler, which is a layer above, puts it here.
    execute: Callable[[Primitive, Sequence[Value], Params], Value]

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Value:
        return self.execute(primitive, args, params)


DEVICES = Ground()
DEVICES.order = -2


class Resident(Box):
    """A strided array in a device's memory. Its geometry counts elements from the first byte."""

    __slots__ = ("__weakref__", "device", "geometry", "memory")

    def __init__(self, memory: Memory, geometry: Geometry, dtype: DType) -> None:
        self.level, self.inner = DEVICES, None
        self.shape, self.dtype = geometry.shape, dtype
        self.memory, self.geometry, self.device = memory, geometry, memory.device.name

    def split(self) -> tuple[int, Geometry]:
        """The lowest byte that the array uses, and its geometry from there."""
        shape, strides, offset = self.geometry
        if 0 in shape:
            return 0, contiguous(shape)
        low = self.geometry.span[0]
        return low * self.dtype.itemsize, Geometry(shape, strides, offset - low)

    def peek(self) -> Value:
        if (observer := current().observer) is None:
            return self._downloaded()
        if (found := twins(observer).get(self)) is None:
            found = twins(observer)[self] = self._downloaded()
        return found

    def _downloaded(self) -> NDArray[Any]:
        start, geometry = self.split()
        stretch = self.memory.device.read(self.memory, start, geometry.span[1], self.dtype)
        return regions.strided(stretch, geometry)


_TWINS: WeakKeyDictionary[Any, WeakKeyDictionary[Resident, Value]] = WeakKeyDictionary()


def twins(observer: Any) -> WeakKeyDictionary[Resident, Value]:
    """The one host copy of each array, since an observer knows an array by its identity."""
    return _TWINS.setdefault(observer, WeakKeyDictionary())


def upload(data: Any, device: str) -> Resident:
    """A copy of host data, in its own dtype. Axes that it is broadcast along take no memory."""
    array = np.asarray(data)
    distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    geometry = contiguous(distinct.shape).broadcast(array.shape)
    return Resident(registry.get(device).upload(distinct), geometry, array.dtype)


def held(dtype: DType, device: str) -> DType:
    """`dtype`, or single precision in its place on a device that has no double."""
    if dtype.char not in "dD" or dtype in registry.dtypes_on(device):
        return dtype
    return FLOAT32 if dtype.kind == "f" else np.dtype(np.complex64)


def require(dtype: Any, device: str | None) -> None:
    """Refuse a dtype that was asked for by name. Python's `float` means the device's default."""
    if device is None or dtype is None or dtype is float or dtype is complex:
        return
    if (narrow := held(np.dtype(dtype), device)) != np.dtype(dtype):
        raise UnsupportedError(
            f"The device {device!r} has no {np.dtype(dtype)}. Use {narrow}, as in "
            f".astype(np.{narrow}), or keep the tensor on device='cpu'."
        )


def narrowed(data: Any, device: str) -> Any:
    """Host data in a dtype that `device` has."""
    if (dtype := held(data.dtype, device)) == data.dtype:
        return data
    with np.errstate(over="ignore"):
        return data.astype(dtype)


def send(value: Value, device: str) -> Value:
    """`value` on `device`, with its derivative, and in single precision if it must be."""
    if device_of(value) == device:
        return value
    if (dtype := held(value.dtype, device)) != value.dtype and isinstance(value, Box):
        value = bind(elementwise.cast, (value,), {"dtype": dtype})
    with changed(observer=None):
        moved = bind(transfer, (value,), {"device": device, "source": device_of(value)})
    trace = current().trace
    return moved if trace is None or isinstance(value, Box) else trace.lift(moved)


def _carried(x: Any, *, device: str, source: str) -> Value:
    x = x.peek() if type(x) is Resident else x
    return np.array(x, order="C") if device == "cpu" else upload(narrowed(x, device), device)


def _returned(g: Array, x: Spec, *, device: str, source: str) -> Array:
    return views.expose(send(views.value_of(g), source))


#: ``transfer(x, device=, source=)``: a copy on another device.
transfer: Primitive = linear(
    "to_device",
    _carried,
    transpose=_returned,
    batch=lambda batched, x, **params: transfer(x, **params),
    infer=lambda x, *, device, source: Spec(x.shape, held(x.dtype, device)),
)


def mixed(devices: Iterable[str]) -> DeviceError:
    return DeviceError(
        f"Tensors on {' and '.join(map(repr, sorted(devices)))} were mixed. "
        "Move one of them with .to_device()."
    )


def common_device(devices: Iterable[str]) -> str:
    """Where an operation runs whose operands are on these devices. Host data follows the rest."""
    found = set(devices) - {"cpu"}
    if len(found) > 1:
        raise mixed(found)
    return found.pop() if found else "cpu"


def in_precision(params: Params, device: str) -> Params:
    """The parameters of a primitive, asking for no dtype that `device` lacks."""
    dtype = params.get("dtype")
    return params if dtype is None else {**params, "dtype": held(dtype, device)}
