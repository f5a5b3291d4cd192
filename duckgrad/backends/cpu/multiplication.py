"""Preparing calls of the native matrix product: whether to use it, and its tasks."""

import math
from functools import cache

from duckgrad.backends.cpu import machine
from duckgrad.backends.cpu.codegen import gemm
from duckgrad.backends.cpu.routines import NativeFunction
from duckgrad.dtypes import DType
from duckgrad.geometry import Geometry

#: Past this many multiplications, BLAS's tuning outweighs the cost of changing threads.
_LARGEST = 1 << 32
_TASK = 1 << 20  # multiplications that repay a thread
_WANTED_TASKS = 16


@cache
def _code(dtype: DType) -> tuple[machine.Code, int]:
    """Compile the matrix product for `dtype`, and return its code and its address."""
    code = machine.Code(gemm.emit(dtype, machine.vector_bytes()))
    return code, code.address("kernel")


def _stack(geometry: Geometry, stack: tuple[int, ...]) -> Geometry | None:
    """Lay out an operand's matrices, broadcast to `stack`, along two axes; None if impossible."""
    own = Geometry(geometry.shape[:-2], geometry.strides[:-2]).broadcast(stack)
    return own.reshape((math.prod(stack[:-1]), stack[-1] if stack else 1))


def gemm_call(
    a: Geometry, b: Geometry, stack: tuple[int, ...], dtype: DType, zero_wins: bool
) -> tuple[NativeFunction, list[int]] | None:
    """Return the function that computes ``a @ b``, and its arguments after the pointers.

    Return None to leave the product to BLAS. Only x86-64 with fused multiply-adds qualifies: other
    machines' BLAS may have matrix units.
    """
    (m, k), n, count = a.shape[-2:], b.shape[-1], math.prod(stack)
    left, right = _stack(a, stack), _stack(b, stack)
    work = count * m * n * k
    if dtype.char not in "fd" or "+fma" not in machine.host()[2].split(","):
        return None
    if left is None or right is None or not 0 < work <= _LARGEST:
        return None
    rows, columns = gemm.tile_shape(dtype, machine.vector_bytes())
    wanted = max(1, min(_WANTED_TASKS, work // _TASK) // count)
    for_threads = min(wanted, m // (8 * rows)) if n < 8 * columns else 1
    row_blocks = max(-(-m // gemm.MOST_ROWS), for_threads)
    column_blocks = max(1, min(-(-wanted // row_blocks), n // (4 * columns)))
    block_rows = -(-m // (row_blocks * rows)) * rows
    block_columns = -(-n // (column_blocks * columns)) * columns
    row_blocks, column_blocks = -(-m // block_rows), -(-n // block_columns)
    words = [
        int(zero_wins), m, n, k, block_rows, block_columns, row_blocks, column_blocks,
        *a.strides[-2:], *b.strides[-2:], left.shape[1], *left.strides, *right.strides,
    ]  # fmt: skip
    return NativeFunction(*_code(dtype), count * row_blocks * column_blocks), words
