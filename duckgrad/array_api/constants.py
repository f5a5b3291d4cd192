"""The standard's constants and dtypes. The dtypes are NumPy's own."""

from math import e, inf, nan, pi

import numpy as np

__all__ = [
    "bool", "complex64", "complex128", "e", "float16", "float32", "float64", "inf", "int8", "int16",
    "int32", "int64", "nan", "newaxis", "pi", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

newaxis = None

bool = np.dtype(np.bool_)
int8, int16, int32, int64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
uint8, uint16, uint32, uint64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
float16, float32, float64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
complex64, complex128 = (np.dtype(f"c{size}") for size in (8, 16))
