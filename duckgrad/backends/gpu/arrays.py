"""Arrays in the memory of a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends.gpu.device import Device, Memory
from duckgrad.core import devices, regions
from duckgrad.core.modes import Observer, current
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import HostArray, Level, Params, PayloadBox, Result, Value
from duckgrad.dtypes import DType
from duckgrad.geometry import Geometry, contiguous


class _OnDevice(Level):
    """The level of arrays on GPUs, beneath every transform and trace."""

    name = "device"

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
        device = next(arg.device for arg in args if type(arg) is DeviceArray)
        found = devices.get(device).evaluate(primitive, args, params)
        assert found is not None
        return found


_LEVEL = _OnDevice()
_LEVEL.order = -2


class DeviceArray(PayloadBox):
    """A strided array in a GPU's memory. Its geometry counts elements from the first byte."""

    __slots__ = ("__weakref__", "geometry", "memory")

    def __init__(self, memory: Memory, geometry: Geometry, dtype: DType) -> None:
        self.level = _LEVEL
        self.shape, self.dtype = geometry.shape, dtype
        self.memory, self.geometry, self.device = memory, geometry, memory.device.name

    def split(self) -> tuple[int, Geometry]:
        """Return the lowest byte that the array uses, and its geometry from there."""
        shape, strides, offset = self.geometry
        if 0 in shape:
            return 0, contiguous(shape)
        low = self.geometry.span[0]
        return low * self.dtype.itemsize, Geometry(shape, strides, offset - low)

    def peek(self) -> HostArray:
        if (observer := current().observer) is None:
            return self._downloaded()
        if (found := host_copies(observer).get(self)) is None:
            found = host_copies(observer)[self] = self._downloaded()
        return found

    def _downloaded(self) -> NDArray[Any]:
        """Copy the memory that the array spans to the host, and view the array in that copy."""
        start, geometry = self.split()
        stretch = self.memory.device.read(self.memory, start, geometry.span[1], self.dtype)
        return regions.strided(stretch, geometry)


_HOST_COPIES: WeakKeyDictionary[Observer, WeakKeyDictionary[DeviceArray, HostArray]]
_HOST_COPIES = WeakKeyDictionary()


def host_copies(observer: Observer) -> WeakKeyDictionary[DeviceArray, HostArray]:
    """Return the host copies that `observer` has seen, by the array that each is a copy of.

    An array must have only one, since an observer knows an array by its identity.
    """
    return _HOST_COPIES.setdefault(observer, WeakKeyDictionary())


def upload(data: Value, device: Device) -> DeviceArray:
    """Copy host data to a GPU, in its own dtype. Axes that it is broadcast along take no memory.

    An array that is on a GPU already is returned as it is.
    """
    if type(data) is DeviceArray:
        return data
    array = np.asarray(data)
    distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    geometry = contiguous(distinct.shape).broadcast(array.shape)
    return DeviceArray(device.upload(distinct), geometry, array.dtype)
