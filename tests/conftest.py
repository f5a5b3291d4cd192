import importlib.util
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends import registry
from duckgrad.compiler import program

# Last on the path, so that the real metalcompute is used wherever it is installed.
sys.path.append(str(Path(__file__).parent / "standins"))

# Compiled kernels stay out of the user's own cache.
os.environ.setdefault("DUCKGRAD_CACHE_DIR", str(Path(tempfile.gettempdir(), "duckgrad-tests")))

program.VERIFY = True

HAS_CUDA = importlib.util.find_spec("cuda") is not None and "cuda" in registry.available()
GPUS = ["metal", *["cuda"] * HAS_CUDA]


@pytest.fixture(params=["cpu", *GPUS])
def device(request):
    return request.param


@pytest.fixture(params=["metal", "cuda"])
def gpu(request):
    """Each GPU backend, on its hardware if that is here, and otherwise on a stand-in."""
    if request.param in GPUS:
        return request.param
    if sys.platform != "linux":
        pytest.skip("the stand-in for CUDA is built for Linux")
    importlib.import_module("emulator.cuda").register("cuda-standin")
    return "cuda-standin"


@pytest.fixture
def make(device):
    """Make a tensor on `device`, of float32 unless told, since every device has that."""

    def make(data, dtype=np.float32, requires_grad=False):
        return dg.tensor(data, dtype=dtype, device=device, requires_grad=requires_grad)

    return make
