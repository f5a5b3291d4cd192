"""Running kernels with NumPy: the definition of the IR, against which emitters are tested."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.kernels.expressions import Expr
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, identity
from duckgrad.kernels.traversal import walk

Memory = Mapping[Buffer, NDArray[Any]]

_OPERATIONS: dict[str, Any] = {
    "where": np.where,
    "times": lambda x, y: np.where(np.isnan(x * y) & ((x == 0) | (y == 0)), 0, x * y),
    "quotient": lambda x, y: (x - np.fmod(x, y)) // y,
    "fma": lambda x, y, z: x * y + z,
}


def run(kernel: Kernel, memory: Memory) -> None:
    """Run `kernel` on a flat array for each of its buffers."""
    with np.errstate(all="ignore"):
        for loop in kernel.loops:
            _run(loop, memory)


def _run(loop: Loop, memory: Memory) -> None:
    grid = np.indices(loop.shape, sparse=True)
    values: dict[Expr, Any] = {}
    for expr in walk(loop.roots):
        values[expr] = _evaluate(expr, [values[arg] for arg in expr.args], grid, memory)
    for store in loop.stores:
        at = _locate(store.address, grid) + (0 if store.index is None else values[store.index])
        at, value = (np.broadcast_to(x, loop.shape).ravel() for x in (at, values[store.value]))
        target = memory[store.buffer]
        if store.combine is None:
            target[at] = value
            continue
        if store.index is None:
            target[at] = identity(store.combine, target.dtype).data
        getattr(np, store.combine).at(target, at, value)


def _locate(address: Address, grid: Sequence[Any]) -> Any:
    indices = list(grid)
    for axis, low, high in address.clamps:
        indices[axis] = np.clip(indices[axis], low, high - 1)
    return address.offset + sum(i * stride for i, stride in zip(indices, address.strides))


def _evaluate(expr: Expr, args: list[Any], grid: Sequence[Any], memory: Memory) -> Any:
    match expr.op:
        case "constant":
            return expr.data
        case "load":
            buffer, address = expr.data
            at = _locate(address, grid) + sum(args)
            if np.any(at < 0):
                raise IndexError("a load is before the start of its buffer")
            return memory[buffer][at]
        case "within":
            axis, low, high = expr.data
            return (low <= grid[axis]) & (grid[axis] < high)
        case "cast":
            return args[0].astype(expr.dtype)
        case "bitcast":
            return args[0].view(expr.dtype)
        case "rarely":
            return np.where(args[0], getattr(np, expr.data)(*args[2:]), args[1])
    return (_OPERATIONS.get(expr.op) or getattr(np, expr.op))(*args)
