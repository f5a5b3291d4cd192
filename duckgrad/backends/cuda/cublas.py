"""Matrix products through cuBLAS, in its default maths mode, which does not round to TF32."""

import ctypes
from ctypes import byref, c_double, c_float, c_int, c_longlong, c_void_p

from duckgrad.backends.gpu.blas import Product
from duckgrad.errors import DeviceError


def library() -> ctypes.CDLL | None:
    """Load cuBLAS, or return None if it is not installed."""
    from cuda import pathfinder

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    except (RuntimeError, OSError):
        return None


def _check(status: int) -> None:
    if status:
        raise DeviceError(f"cuBLAS returned status {status}")


class Cublas:
    """A cuBLAS handle whose work goes through one stream."""

    def __init__(self, library: ctypes.CDLL, stream: int) -> None:
        self._library, self._handle = library, c_void_p()
        _check(library.cublasCreate_v2(byref(self._handle)))
        _check(library.cublasSetStream_v2(self._handle, c_void_p(stream)))

    def multiply(self, product: Product, left: int, right: int, out: int) -> None:
        """Start `product` on the matrices at the device addresses `left`, `right` and `out`.

        cuBLAS reads a row-major matrix as its transpose, so it is asked for Cᵀ = Bᵀ Aᵀ.
        """
        dtype, count, rows, columns, terms, a, b = product
        letter, number = ("S", c_float) if dtype.itemsize == 4 else ("D", c_double)
        status = getattr(self._library, f"cublas{letter}gemmStridedBatched")(
            self._handle,
            *map(c_int, (b.transposed, a.transposed, columns, rows, terms)),
            byref(number(1)),
            *(c_void_p(right), c_int(b.leading), c_longlong(b.step)),
            *(c_void_p(left), c_int(a.leading), c_longlong(a.step)),
            byref(number(0)),
            *(c_void_p(out), c_int(columns), c_longlong(rows * columns)),
            c_int(count),
        )
        _check(status)
