"""What the driver of a new GPU is written with; see `duckgrad.register_backend`."""

from duckgrad.backends.cuda.driver import CudaDriver
from duckgrad.backends.gpu.blas import Factor, Product
from duckgrad.backends.gpu.codegen.dialects import CUDA, MSL, OPENCL, Dialect
from duckgrad.backends.gpu.driver import Blas, Driver
from duckgrad.backends.metal.direct import PyObjCDriver
from duckgrad.backends.metal.driver import MetalDriver
from duckgrad.backends.opencl.driver import OpenClDriver

__all__ = [
    "CUDA",
    "MSL",
    "OPENCL",
    "Blas",
    "CudaDriver",
    "Dialect",
    "Driver",
    "Factor",
    "MetalDriver",
    "OpenClDriver",
    "Product",
    "PyObjCDriver",
]
