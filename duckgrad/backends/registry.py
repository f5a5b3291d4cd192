"""The names of devices, and how the backend of each is opened."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable
from functools import cache, partial

from duckgrad import locks
from duckgrad.backends.gpu.driver import Driver
from duckgrad.core import devices
from duckgrad.errors import DeviceError

#: A package adds a device with an entry point in this group, which names a driver's factory.
ENTRY_POINTS = "duckgrad.backends"


#: The environment variable that chooses Metal's driver: "metalcompute" or "pyobjc".
METAL_DRIVER = "DUCKGRAD_METAL_DRIVER"


class BrokenDeviceError(DeviceError):
    """A device is there, but it rejects duckgrad's kernels or gets them wrong."""


def _metal() -> Driver:
    from duckgrad.backends.metal.direct import PyObjCDriver
    from duckgrad.backends.metal.driver import MetalDriver

    drivers: dict[str, Callable[[], Driver]] = {"metalcompute": MetalDriver, "pyobjc": PyObjCDriver}
    if chosen := os.environ.get(METAL_DRIVER):
        if chosen not in drivers:
            raise DeviceError(f"{METAL_DRIVER} is {chosen!r}. Set it to {' or '.join(drivers)}.")
        return drivers[chosen]()
    try:
        importlib.import_module("metalcompute")
    except ImportError:
        return PyObjCDriver()
    return MetalDriver()


def _opencl() -> Driver:
    from duckgrad.backends.opencl.driver import OpenClDriver

    return OpenClDriver()


def _cuda() -> Driver:
    from duckgrad.backends.cuda.driver import CudaDriver

    return CudaDriver()


_factories: dict[str, Callable[[], Driver]] = {"metal": _metal, "cuda": _cuda, "opencl": _opencl}


def register_backend(name: str, factory: Callable[[], Driver]) -> None:
    """Make `name` a device. `factory` is called when it is first used, and gives its driver.

    `duckgrad.drivers` has what a driver is written with.

    >>> def unplugged():
    ...     raise OSError("no card was found")
    >>> dg.register_backend("card", unplugged)
    >>> dg.tensor([1.0], device="card")
    Traceback (most recent call last):
    duckgrad.errors.DeviceError: The device 'card' cannot be used: no card was found
    """
    if not isinstance(name, str) or not callable(factory):
        raise TypeError("register_backend takes a name and a function that returns the driver.")
    with locks.loading:
        if name == "cpu" or name in devices.opened:
            raise ValueError(f"The device {name!r} is in use. Register another name.")
        _factories[name] = factory


@cache
def _plugins() -> dict[str, Callable[[], Driver]]:
    """Return the factories that installed packages offer, without importing those packages."""
    from importlib import metadata  # it is slow to load

    points = metadata.entry_points(group=ENTRY_POINTS)
    return {point.name: partial(lambda point: point.load()(), point) for point in points}


def names() -> list[str]:
    """Return every device that is registered, whether or not this machine has it."""
    return list(dict.fromkeys(["cpu", *_factories, *_plugins()]))


def open_backend(name: str) -> devices.Backend:
    """Make the backend of a device. Only `devices.get` calls this, and only once for each name."""
    if name == "cpu" and importlib.util.find_spec("llvmlite") is None:
        from duckgrad.backends.cpu.plain import PlainBackend

        return PlainBackend()
    if name == "cpu":
        from duckgrad.backends.cpu.backend import CpuBackend

        return CpuBackend()
    if (factory := _factories.get(name) or _plugins().get(name)) is None:
        known = ", ".join(map(repr, names()))
        raise DeviceError(f"There is no device {name!r}. The devices are {known}.")
    try:
        driver = factory()
    except Exception as error:
        raise DeviceError(f"The device {name!r} cannot be used: {error}") from error
    from duckgrad.backends.gpu.backend import GpuBackend

    try:
        return GpuBackend(name, driver)
    except Exception as error:
        raise BrokenDeviceError(f"The device {name!r} cannot be used: {error}") from error


def _opens(name: str) -> bool:
    try:
        devices.get(name)
    except DeviceError:
        return False
    return True


def available() -> list[str]:
    """Return the devices that work on this machine. Asking loads their drivers."""
    return list(filter(_opens, names()))


def synchronize(device: str = "cpu") -> None:
    """Wait until `device` has finished its work. Only timing needs this: reading a tensor waits.

    >>> dg.synchronize("cpu")
    """
    devices.get(device).wait()


Backend = Driver  # a released name, which programs import
