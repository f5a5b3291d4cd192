"""Preparing the arguments of `scipy.linalg` as it does, and running it on stacks of matrices."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from duckgrad.core import host
from duckgrad.core.elementwise import has_nan
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import Shaped
from duckgrad.primitives.stacks import broadcast_spec


def floats(*operands: Array, check_finite: bool = False) -> list[Array]:
    """The operands as tensors of the dtype in which LAPACK would take them together."""
    tensors = [as_tensor(operand) for operand in operands]
    if check_finite:
        require_finite(*tensors)
    dtype = np.result_type(*(t.dtype for t in tensors), np.float32)
    return [as_tensor(t, dtype) for t in tensors]


def require_finite(*tensors: Array) -> None:
    for t in tensors:
        message = "array must not contain infs or NaNs"
        host.alert(~np.all(np.isfinite(t)), message=message, category=ValueError)


def square(a: Array, category: type[Exception] = ValueError) -> Array:
    """Return `a`, which must be a stack of square matrices."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise category(f"expected square matrix, not shape {a.shape}")
    return a


def by_columns(solve: Callable[[Array], Array], b: Array, rows: int) -> Array:
    """Give `solve` the right-hand side `b`, a vector or a stack of matrices, as matrices."""
    if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != rows:
        raise ValueError(f"incompatible dimensions: {rows} equations, and b of shape {b.shape}")
    return solve(b[:, None])[..., 0] if b.ndim == 1 else solve(b)


def results(*parts: Array, is_batch: bool) -> Sequence[Array]:
    """SciPy gives a tuple for one matrix, and a list where it loops over a stack."""
    return list(parts) if is_batch else parts


def each(
    function: Callable[..., Sequence[Array]], specs: Sequence[Shaped], *stacks: Array
) -> tuple[Array, ...]:
    """Call `function` on each matrix of the ndarrays `stacks`, and stack its results as `specs`."""
    shape = np.broadcast_shapes(*(stack.shape[:-2] for stack in stacks))
    spread = [np.broadcast_to(stack, shape + stack.shape[-2:]) for stack in stacks]
    found = tuple(np.zeros(spec.shape, spec.dtype) for spec in specs)
    for index in np.ndindex(shape) if any(out.size for out in found) else ():
        for out, part in zip(found, function(*(stack[index] for stack in spread)), strict=True):
            out[index] = part
    return found


def attempted(solve: Callable[..., Array], *args: Array) -> Array:
    """Solve a system of the chain rule, whose right-hand side comes last. It never raises."""
    try:
        return solve(*args)
    except (np.linalg.LinAlgError, ValueError):
        return np.nan


def zeroed(x: Array, b: Array, axis: int | tuple[int, ...]) -> Array:
    """The ndarray `x`, which is linear in `b`, with zeros where `b` is all zero along `axis`."""
    return np.where(np.any(b, axis, keepdims=True), x, 0) if has_nan(x) else x


def side_by_side(solve: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """Solve for stacks of ndarrays, in one call if they have only one matrix `a`."""
    spec = broadcast_spec(a, b)
    if math.prod(a.shape[:-2]) != 1 or not b.size:
        return each(lambda a, b: [solve(a, b)], [spec], a, b)[0]
    columns = np.moveaxis(b, -2, 0)
    flat = columns.reshape(len(columns), -1)
    x = np.broadcast_to(solve(a.reshape(a.shape[-2:]), flat), flat.shape)
    x = np.moveaxis(x.reshape(columns.shape), 0, -2)
    return np.array(x, spec.dtype, order="C").reshape(spec.shape)


def gathered(x: Array, index: Array, axis: int) -> Array:
    """`np.take_along_axis` of stacks of matrices, whose numbers of axes may differ."""
    ndim = max(x.ndim, index.ndim)
    x, index = (t[(None,) * (ndim - t.ndim)] for t in (x, index))
    return np.take_along_axis(x, index, axis)
