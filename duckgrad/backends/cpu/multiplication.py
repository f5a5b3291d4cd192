"""Preparing calls of the native matrix product: whether to use it, and its tasks.

After a call of BLAS its threads spin for a while, which halves the speed of our kernels. BLAS also
cannot honour the zero rule, and its bits depend on the number of threads.
"""

import math
from functools import cache
from typing import NamedTuple

from duckgrad.backends.cpu import machine, threads
from duckgrad.backends.cpu.codegen import gemm
from duckgrad.backends.cpu.codegen.gemm import Tile
from duckgrad.backends.cpu.routines import NativeFunction, by_hand
from duckgrad.dtypes import DType
from duckgrad.geometry import Geometry

#: One matrix product with more multiplications than this outlasts the spinning of BLAS's threads.
_LARGEST = 1 << 32
#: A few dozen rows times a larger `b` than this are quicker in BLAS.
_FLAT_BYTES = 1 << 23
_TASK = 1 << 19  # multiplications that repay a thread
#: The most terms that are summed in registers, before they are added to the result.
_DEPTH = 256
#: By the width of a vector: the bytes of a task's panels. That is half of the second-level cache
#: on most CPUs with such vectors.
_PANEL_BYTES = {64: 1 << 19, 32: 3 << 16}
#: Copying a column of `b` takes about as long as multiplying so many rows by it, and fetching a
#: row of `a` as long as multiplying it by so many columns.
_COLUMN_COST, _ROW_COST = 32, 16


class Call(NamedTuple):
    """A native function, and its arguments after the pointers."""

    function: NativeFunction
    words: list[int]


_product, _mirror = cache(gemm.emit), cache(gemm.emit_mirror)


def _stack(geometry: Geometry, stack: tuple[int, ...]) -> Geometry | None:
    """Lay out an operand's matrices, broadcast to `stack`, along two axes; None if impossible."""
    own = Geometry(geometry.shape[:-2], geometry.strides[:-2]).broadcast(stack)
    return own.reshape((math.prod(stack[:-1]), stack[-1] if stack else 1))


def _tile(dtype: DType, n: int) -> Tile:
    """Return the largest tile that leaves registers for the operands, and suits `n` columns."""
    lanes = machine.vector_bytes() // dtype.itemsize
    if machine.vector_bytes() < 64:
        return Tile(6, 2, lanes)
    return Tile(6, 4, lanes) if n > 2 * lanes else Tile(8, 2, lanes)


def _cut(length: int, parts: int, unit: int) -> int:
    """Return the least multiple of `unit` of which so many `parts` cover `length`."""
    return -(-length // (parts * unit)) * unit


def _block(m: int, n: int, widest: int, tile: Tile, tasks: int, workers: int) -> tuple[int, int]:
    """Choose a block's rows and columns, so that `workers` end soonest with at most `tasks`."""

    def time(block: tuple[int, int]) -> float:
        rows, columns = block
        rounds = -(-(-(-m // rows) * -(-n // columns)) // workers)
        one = rows * columns + _COLUMN_COST * columns + _ROW_COST * rows
        return (rounds + 0.1 * (workers > 1)) * one  # one thread is usually late

    fewest = -(-n // widest)
    most = min(tasks, 4 * workers)
    return min(
        (
            (_cut(m, down, tile.rows), _cut(n, across, tile.columns))
            for across in range(fewest, fewest + most)
            for down in range(1, max(most // across, 1 + (across * 2 <= tasks)) + 1)
            if down * across <= max(tasks, fewest)
        ),
        key=time,
    )


def gemm_calls(
    a: Geometry, b: Geometry, stack: tuple[int, ...], dtype: DType, zero_wins: bool, is_shared: bool
) -> list[Call] | None:
    """Return the call that computes ``a @ b``, or None to leave the product to BLAS.

    If the operands' memory `is_shared` and one is the other's transpose, the call computes a
    triangle, and a second one completes the result.

    Only x86-64 with fused multiply-adds qualifies. Other machines' BLAS may have matrix units.
    """
    (m, k), n, count = a.shape[-2:], b.shape[-1], math.prod(stack)
    left, right, work = _stack(a, stack), _stack(b, stack), m * n * k
    if dtype.char not in "fd" or "+fma" not in machine.host()[2].split(","):
        return None
    if left is None or right is None or not count or not 0 < work <= _LARGEST:
        return None
    swapped = b.transpose([*range(len(b.shape) - 2), len(b.shape) - 1, len(b.shape) - 2])
    is_symmetric = is_shared and a == swapped and n > 32
    tile, workers = _tile(dtype, n // 16 if is_symmetric else n), threads.count()
    in_place = m <= 2 * tile.rows and b.strides[-1] == 1 and b.strides[-2] > 0
    # With few rows the time goes to reading `b`, which is quickest along a few of its rows at once.
    is_flat = m <= 64 and n >= 512 and k <= 1 << 14 and b.strides[-1] == 1
    if is_flat and not in_place and k * n * dtype.itemsize > _FLAT_BYTES:
        return None
    depth = _cut(k, -(-k // (_DEPTH // 8 if is_flat else _DEPTH)), 1)
    widest = _PANEL_BYTES[machine.vector_bytes()] // (max(depth, 32) * dtype.itemsize)
    if a.strides[-2] == 1:  # each block copies `a`, so there should be few
        widest *= 2
    if is_symmetric and workers > 1:  # blocks differ in their work, so there must be many to share
        widest = min(widest, n // (2 * workers))
    widest = max(widest // tile.columns, 1) * tile.columns
    members = min(count, max(1, _TASK // work))
    rows, columns = _block(m, n, widest, tile, max(1, work // _TASK), -(-workers // count))
    row_blocks, column_blocks = -(-m // rows), -(-n // columns)
    words = [
        int(zero_wins), int(is_symmetric), int(in_place), m, n, k, depth, count, members,
        rows, columns, row_blocks, column_blocks,
        *a.strides[-2:], *b.strides[-2:], left.shape[1], *left.strides, *right.strides,
    ]  # fmt: skip
    tasks = -(-count // members) * row_blocks * column_blocks
    calls = [Call(NativeFunction(*by_hand(_product(dtype, tile)), tasks), words)]
    if is_symmetric:
        shares = max(1, min(workers, n * n >> 15))
        function = NativeFunction(*by_hand(_mirror(dtype, tile.lanes)), count * shares)
        calls.append(Call(function, [n, shares]))
    return calls
