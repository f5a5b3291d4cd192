"""The names of devices, and what a backend must do to stand behind one."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from duckgrad.dtypes import FLOAT32, FLOAT64, SUPPORTED, DType
from duckgrad.errors import DeviceError

if TYPE_CHECKING:
    from duckgrad.backends.device import Device
    from duckgrad.kernels.dialects import Dialect

#: A package adds a device with an entry point in this group, which names a `Backend`'s factory.
ENTRY_POINTS = "duckgrad.backends"


class Backend(Protocol):
    """The driver of one device. Its calls take effect in order, and never two at once."""

    description: str
    dialect: Dialect
    dtypes: frozenset[DType]  # those that a tensor may have there
    most_buffers: int  # that one launch may be given

    def allocate(self, nbytes: int) -> Any:
        """Memory of at least one byte, which is freed when it is dropped, or `MemoryError`."""

    def upload(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        """Copy bytes in. The caller may change `data` as soon as this returns."""

    def download(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        """Fill `data`, once all earlier launches have finished."""

    def compile(self, source: str, name: str) -> Any:
        """The function `name` of `source`."""

    def launch(self, function: Any, threads: int, memories: Sequence[Any]) -> None:
        """Run about `threads` threads in groups of 32 to 1024; one group if `threads` is 1."""

    def wait(self) -> None:
        """Return when all launches have finished."""


def _built_in(name: str) -> Callable[[], Backend]:
    return lambda: importlib.import_module(f"duckgrad.backends.{name}.driver").Driver()


_factories: dict[str, Callable[[], Backend]] = {name: _built_in(name) for name in ("metal", "cuda")}
opened: dict[str, Device] = {}
_lock = threading.RLock()


def register_backend(name: str, factory: Callable[[], Backend]) -> None:
    """Make `name` a device. `factory` is called when it is first used, and gives its `Backend`.

    >>> def unplugged():
    ...     raise OSError("no card was found")
    >>> dg.register_backend("card", unplugged)
    >>> dg.tensor([1.0], device="card")
    Traceback (most recent call last):
    duckgrad.errors.DeviceError: The device 'card' cannot be used: no card was found
    """
    if not isinstance(name, str) or not callable(factory):
        raise TypeError("register_backend takes a name and a function that returns the backend.")
    with _lock:
        if name == "cpu" or name in opened:
            raise ValueError(f"The device {name!r} is in use. Register another name.")
        _factories[name] = factory


@cache
def _plugins() -> dict[str, Callable[[], Backend]]:
    points = importlib.import_module("importlib.metadata").entry_points(group=ENTRY_POINTS)
    return {point.name: lambda point=point: point.load()() for point in points}  # type: ignore[misc]


def names() -> list[str]:
    """Every device that is registered, whether or not this machine has it."""
    return list(dict.fromkeys(["cpu", *_factories, *_plugins()]))


def get(name: str) -> Device:
    """The device `name`, other than the CPU. Its first use opens it and runs the NaN self-test."""
    if (device := opened.get(name)) is not None:
        return device
    with _lock:
        if name not in opened:
            if (factory := _factories.get(name) or _plugins().get(name)) is None:
                known = ", ".join(map(repr, names()))
                raise DeviceError(f"There is no device {name!r}. The devices are {known}.")
            try:
                device = importlib.import_module("duckgrad.backends.device").Device(name, factory())
                importlib.import_module("duckgrad.backends.selftest").check(device)
            except Exception as error:
                raise DeviceError(f"The device {name!r} cannot be used: {error}") from error
            opened[name] = device
    return opened[name]


def _opens(name: str) -> bool:
    try:
        dtypes_on(name)
    except DeviceError:
        return False
    return True


def available() -> list[str]:
    """The devices that work on this machine. Asking loads their drivers."""
    return list(filter(_opens, names()))


def dtypes_on(name: str | None) -> frozenset[DType]:
    return SUPPORTED if name is None or name == "cpu" else get(name).backend.dtypes


def default_float(name: str | None) -> DType:
    return FLOAT64 if FLOAT64 in dtypes_on(name) else FLOAT32


def synchronize(device: str = "cpu") -> None:
    """Wait until `device` has finished its work. Only timing needs this: reading a tensor waits.

    >>> dg.synchronize("cpu")
    """
    if device != "cpu":
        get(device).wait()
