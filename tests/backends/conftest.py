import sys

import pytest

from duckgrad.backends.cuda.driver import translated
from duckgrad.backends.gpu.codegen.dialects import CUDA
from duckgrad.backends.gpu.codegen.launches import ENTRY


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
