"""What the driver of a new GPU is written with; see `duckgrad.register_backend`."""

from duckgrad.backends.cuda.driver import CudaDriver
from duckgrad.backends.gpu.blas import Factor, Product
from duckgrad.backends.gpu.codegen.dialects import CUDA, MSL, Dialect
from duckgrad.backends.gpu.driver import Blas, Driver
from duckgrad.backends.metal.driver import MetalDriver

__all__ = [
    "CUDA",
    "MSL",
    "Blas",
    "CudaDriver",
    "Dialect",
    "Driver",
    "Factor",
    "MetalDriver",
    "Product",
]
