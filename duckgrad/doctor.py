"""`duckgrad doctor`: what this installation has, and whether each device keeps NaNs safe."""

import importlib.util
import platform
import warnings
from importlib import metadata

import numpy as np

import duckgrad as dg
from duckgrad.backends import registry
from duckgrad.backends.cpu import threads
from duckgrad.core import devices
from duckgrad.errors import DeviceError

_PACKAGES = (
    "numpy",
    "llvmlite",
    "optree",
    "array-api-compat",
    "scipy",
    "metalcompute",
    "pyobjc-framework-Metal",
    "cuda-core",
    "pyopencl",
)


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _features() -> str:
    if importlib.util.find_spec("llvmlite") is None:
        return "not known"
    from duckgrad.backends.cpu import machine

    return " ".join(name[1:] for name in machine.host()[2].split(",") if name.startswith("+"))


def _masks_a_gap(device: str) -> bool:
    """Whether a gradient through a NaN is right, both eagerly and compiled."""
    x = dg.tensor([1, np.nan, 3], np.float32, device)
    gradient = dg.grad(lambda x: np.nansum(x * x))
    with warnings.catch_warnings():
        warnings.simplefilter("error", dg.JitWarning)
        return all(f(x).numpy().tolist() == [2, 0, 6] for f in (gradient, dg.jit(gradient)))


def _examined(device: str) -> tuple[str, bool]:
    """A line about `device`, and whether it is sound. One that is absent is no fault."""
    try:
        name = devices.get(device).description
    except DeviceError as error:
        is_absent = not isinstance(error, registry.BrokenDeviceError)
        return f"{'not available' if is_absent else 'FAILED'}: {error.__cause__}", is_absent
    try:
        passed = _masks_a_gap(device)
    except (DeviceError, dg.JitWarning) as error:
        return f"{name}; FAILED: {error}", False
    return f"{name}; NaN self-test {'passed' if passed else 'FAILED'}", passed


def main() -> int:
    """Print the report. The exit status is 1 if a device that is present fails in any way."""
    examined = {f"device {name}": _examined(name) for name in registry.names()}
    rows = {
        "duckgrad": dg.__version__,
        "Python": f"{platform.python_version()} on {platform.platform()}",
        **{package: _version(package) for package in _PACKAGES},
        "CPU features": _features(),
        "threads": threads.count(),
        **{name: line for name, (line, _) in examined.items()},
    }
    for name, value in rows.items():
        print(f"{name:<22} {value}")
    return int(not all(is_sound for _, is_sound in examined.values()))
