"""Running kernels with NumPy: the definition of the IR, against which emitters are tested."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from duckgrad.kernels.expressions import Expr
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, identity
from duckgrad.traversal import walk

BufferArrays = Mapping[Buffer, NDArray[Any]]
#: An expression's values at all the indices of a loop, in a shape that broadcasts to the loop's.
_Values: TypeAlias = NDArray[Any] | np.generic
#: The indices along each axis of a loop, shaped to broadcast against each other.
_Grid: TypeAlias = Sequence[NDArray[np.intp]]

_OPERATIONS: dict[str, Callable[..., _Values]] = {
    "where": np.where,
    "times": lambda x, y: np.where(np.isnan(x * y) & ((x == 0) | (y == 0)), 0, x * y),
    "quotient": lambda x, y: (x - np.fmod(x, y)) // y,
    "fma": lambda x, y, z: x * y + z,
}


def run(kernel: Kernel, memory: BufferArrays, numbers: Sequence[np.generic] = ()) -> None:
    """Run `kernel` on a flat array for each of its buffers, and on the scalars that it takes."""
    with np.errstate(all="ignore"):
        for loop in kernel.loops:
            _run(loop, memory, numbers)


def _run(loop: Loop, memory: BufferArrays, numbers: Sequence[np.generic]) -> None:
    """Run one loop: compute all its values, and only then store them."""
    grid, exprs = np.indices(loop.shape, sparse=True), walk(loop.roots)

    def evaluated(grid: _Grid, previous: _Values | None = None) -> dict[Expr, Any]:
        values: dict[Expr, Any] = {}
        for expr in exprs:
            if expr.op in ("previous", "number"):
                values[expr] = previous if expr.op == "previous" else numbers[expr.data]
            else:
                values[expr] = _evaluate(expr, [values[arg] for arg in expr.args], grid, memory)
        return values

    if any(expr.op == "previous" for expr in exprs):  # one index of the last axis at a time
        stored = loop.stores[0].value
        columns = [np.zeros((*loop.shape[:-1], 1), stored.dtype)]
        for k in range(loop.shape[-1]):
            found = evaluated([*grid[:-1], grid[-1][..., k : k + 1]], columns[-1])[stored]
            columns.append(np.broadcast_to(found, columns[0].shape))
        values = evaluated(grid, np.concatenate(columns[:-1], -1))
    else:
        values = evaluated(grid)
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


def _evaluate(expr: Expr, args: list[Any], grid: _Grid, memory: BufferArrays) -> Any:
    """Compute one operation at every index of the loop at once."""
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
        case "position":
            return np.asarray(_locate(expr.data, grid), expr.dtype)
        case "cast":
            return args[0].astype(expr.dtype)
        case "bitcast":
            return args[0].view(expr.dtype)
        case "rarely":
            return np.where(args[0], getattr(np, expr.data)(*args[2:]), args[1])
    return (_OPERATIONS.get(expr.op) or getattr(np, expr.op))(*args)


def _locate(address: Address, grid: _Grid) -> Any:
    """Return the value of `address` at every index of the loop."""
    indices = list(grid)
    for axis, low, high in address.clamps:
        indices[axis] = np.clip(indices[axis], low, high - 1)
    return address.offset + sum(i * stride for i, stride in zip(indices, address.strides))
