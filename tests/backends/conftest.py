import os
import sys

import pytest

from duckgrad.backends import registry
from duckgrad.backends.cuda.driver import translated
from duckgrad.backends.gpu.codegen.dialects import CUDA, MSL
from duckgrad.backends.gpu.codegen.launches import ENTRY
from duckgrad.core import devices
from tests.platforms import address_spaces


@pytest.fixture(autouse=True, scope="module")
def nvrtc_accepts_every_cuda_kernel():
    """After each module, the kernels that ran on the CUDA stand-in go through the real compiler."""
    yield
    if sources := getattr(sys.modules.get("emulator.cuda"), "SOURCES", None):
        kernels = [
            source.removeprefix(CUDA.prelude).replace(f" {ENTRY}(", f" {ENTRY}{k}(")
            for k, source in enumerate(sources)
        ]
        sources.clear()
        core = pytest.importorskip("cuda.core")
        source = CUDA.prelude + "\n".join(kernels)
        binary = translated(core, source, "sm_80", ofast_compile="max").code
        assert all(f".text.{ENTRY}{k}\0".encode() in binary for k in range(len(kernels)))


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_factories", dict(registry._factories))
    before = set(devices.opened)
    yield
    for name in set(devices.opened) - before:
        del devices.opened[name]
        devices.gpus.discard(name)


@pytest.fixture(autouse=True, scope="module")
def clang_accepts_the_address_spaces_of_every_metal_kernel():
    """After each module, the kernels that ran on a Metal stand-in go through clang, if asked."""
    yield
    sources = getattr(sys.modules.get("emulator.metal"), "SOURCES", ())
    if os.environ.get("DUCKGRAD_TEST_CLANG") and sources:
        ours = [source for source in sources if source.startswith(MSL.prelude)]
        sources.clear()
        assert not address_spaces.faults(ours)
