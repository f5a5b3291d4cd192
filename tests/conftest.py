import functools
import importlib
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends import registry
from duckgrad.compiler import program
from duckgrad.core import devices

# Last on the path, so that the real packages are used wherever they are installed.
HAS_STANDINS = sys.platform == "linux"
if HAS_STANDINS:
    sys.path.append(str(Path(__file__).parent / "standins"))

# Compiled kernels stay out of the user's own cache.
os.environ.setdefault("DUCKGRAD_CACHE_DIR", str(Path(tempfile.gettempdir(), "duckgrad-tests")))

program.VERIFY = True

#: The GPU backends to test. OpenCL is tested only if it is asked for, since it may be slow.
WANTED = os.environ.get("DUCKGRAD_TEST_GPUS", "metal cuda").split()


@functools.cache
def opened(name):
    """The device to test for a backend: its hardware, or else a stand-in, or else None."""
    try:
        devices.get(name)
    except registry.BrokenDeviceError:
        raise
    except dg.DeviceError:
        if name != "cuda" or not HAS_STANDINS:
            return None
        importlib.import_module("emulator.cuda").register("cuda-standin")
        return "cuda-standin"
    return name


@pytest.fixture(params=["cpu", *(name for name in WANTED if opened(name) == name)])
def device(request):
    return request.param


@pytest.fixture(params=WANTED)
def gpu(request):
    """Each GPU backend, on its hardware if that is here, and otherwise on a stand-in."""
    if request.param not in WANTED:
        pytest.skip(f"{request.param} is not in DUCKGRAD_TEST_GPUS")
    return opened(request.param) or pytest.skip(f"there is no {request.param} device")


@pytest.fixture
def make(device):
    """Make a tensor on `device`, of float32 unless told, since every device has that."""

    def make(data, dtype=np.float32, requires_grad=False):
        return dg.tensor(data, dtype=dtype, device=device, requires_grad=requires_grad)

    return make
