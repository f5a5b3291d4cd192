"""Moving values between the host and devices."""

from __future__ import annotations

from collections.abc import Sequence

from duckgrad.core.levels import Value, device_of
from duckgrad.errors import DeviceError


def send(value: Value, device: str) -> Value:
    """`value` on `device`."""
    if device_of(value) == device:
        return value
    raise DeviceError(f"There is no device {device!r}.")


def common_device(values: Sequence[Value]) -> str:
    """The one device of the values of some tensors."""
    devices = {device_of(value) for value in values}
    if len(devices) > 1:
        raise DeviceError(
            f"Tensors on {' and '.join(map(repr, sorted(devices)))} were mixed. "
            "Move one of them with .to_device()."
        )
    return devices.pop() if devices else "cpu"
