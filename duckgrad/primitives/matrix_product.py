"""The matrix product, with and without the zero rule."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import devices
from duckgrad.core.devices import LARGE
from duckgrad.core.elementwise import conjugated, has_nan
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive, Saved, Selection, aligned
from duckgrad.core.values import Array, Result, Value
from duckgrad.dtypes import Shape, Spec

#: A product with so many multiplications runs on the threads of kernels.
SHARED_PRODUCT = 32 * LARGE


def _product(a: Any, b: Any) -> Any:
    # A sum starts from +0, so no element is -0.
    return a * b + 0.0 if a.shape[-1] == 1 and a.dtype.kind == "f" else a @ b


def may_have_erred(out: Any, *factors: Any, is_kept: bool = False) -> bool:
    """Whether NumPy might report a floating-point error in the sums of products that gave `out`.

    A kernel reports none, so NumPy must then do the work again. A NaN that is given is no error.
    If `out` `is_kept` from writes, its bounds are remembered.
    """
    heeded = {kind for kind, how in np.geterr().items() if how != "ignore"} - {"divide"}
    if not heeded or "under" in heeded:
        return bool(heeded)
    if devices.cpu().bounds(out, is_kept).is_finite:
        return False
    ranges = [devices.cpu().bounds(x, is_kept=False) for x in factors]
    if any(each.below or each.above for each in ranges):
        return True
    largest = math.prod(each.size for each in ranges) * factors[0].shape[-1]
    return not largest < float(np.finfo(out.dtype).max)


def _matmul(a: Any, b: Any, *, zero_wins: bool) -> Any:
    if a.dtype.char in "fd" and a.size * b.shape[-1] >= SHARED_PRODUCT:
        # BLAS would leave its threads spinning against those of the large operations around.
        found = devices.cpu().evaluate(matmul, (a, b), {"zero_wins": zero_wins})
        if found is not None and (zero_wins or not may_have_erred(found, a, b, is_kept=True)):
            return found
    if not zero_wins:
        return _product(a, b)
    with np.errstate(all="ignore"):
        out = _product(a, b)
        return repaired(a, b) if has_nan(out) else out


def repaired(a: Any, b: Any) -> Any:
    """``a @ b`` with every term that has a zero factor left out."""
    if a.dtype.kind == "c":
        real = repaired(a.real, b.real) - repaired(a.imag, b.imag)
        out = real.astype(a.dtype)
        out.imag = repaired(a.real, b.imag) + repaired(a.imag, b.real)
        return out
    finite_a, finite_b = np.isfinite(a), np.isfinite(b)
    out = np.where(finite_a, a, 0) @ np.where(finite_b, b, 0)
    clean_a = finite_a.all(axis=tuple(range(a.ndim - 1)))
    suspects = np.flatnonzero(~(clean_a & finite_b.all(axis=(*range(b.ndim - 2), -1))))
    a, b = a[..., suspects], b[..., suspects, :]

    def meet(left: Any, right: Any) -> Any:
        if not (left.any() and right.any()):
            return np.False_
        return left.astype(np.float32) @ right.astype(np.float32) > 0

    for sign in (1, -1):
        signed = sign * b
        infinite = meet(a == np.inf, signed > 0) | meet(a == -np.inf, signed < 0)
        infinite = infinite | meet(a > 0, signed == np.inf) | meet(a < 0, signed == -np.inf)
        np.add(out, sign * np.inf, out=out, where=infinite)
    np.copyto(out, np.nan, where=meet(np.isnan(a), b != 0) | meet(a != 0, np.isnan(b)))
    return out


def chain_matmul(a: Array, b: Array, *more: Array) -> Array:
    """A matrix product of the chain rule, of stacks of matrices, from left to right."""
    if more:
        return chain_matmul(chain_matmul(a, b), *more)
    dtype = np.promote_types(a.dtype, b.dtype)
    a, b = (x if x.dtype == dtype else x.astype(dtype) for x in (a, b))
    return matmul(a, b, zero_wins=not current().ieee)


def summed_matmul(a: Array, b: Array, shape: Shape) -> Array:
    """`chain_matmul`, as the cotangent of an operand of this `shape`.

    Along the axes over which that operand was broadcast, the members of the stack are laid side by
    side in one product, so that no matrix is made for each.
    """
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    own, rank = (1,) * (len(stack) + 2 - len(shape)) + shape[:-2], len(stack)
    summed = [k for k, n in enumerate(stack) if n != own[k]]
    (m, depth), n = a.shape[-2:], b.shape[-1]
    if not summed or m * n <= depth * (m + n):  # the products are no larger than their factors
        return chain_matmul(a, b)
    kept = [k for k in range(rank) if k not in summed]
    depth *= math.prod(stack[k] for k in summed)
    a, b = (np.broadcast_to(x, (*stack, *x.shape[-2:])) for x in (a, b))
    a = np.reshape(np.transpose(a, (*kept, rank, *summed, rank + 1)), (*shape[:-2], m, depth))
    b = np.reshape(np.transpose(b, (*kept, *summed, rank, rank + 1)), (*shape[:-2], depth, n))
    return chain_matmul(a, b)


def adjoint(a: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return conjugated(a.mT)


def _jvp(tangents: Sequence[Array], out: Array, a: Array, b: Array, **_: Any) -> Array:
    da, db = tangents
    if da is None or db is None:
        return chain_matmul(a, db) if da is None else chain_matmul(da, b)
    return chain_matmul(da, b) + chain_matmul(a, db)


def _vjp(g: Array, wanted: Selection, out: None, a: Array, b: Array, **_: Any) -> Any:
    return (
        summed_matmul(g, adjoint(b), a.shape) if wanted[0] else None,
        summed_matmul(adjoint(a), g, b.shape) if wanted[1] else None,
    )


def _infer(a: Array, b: Array, **_: Any) -> Spec:
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return Spec((*stack, a.shape[-2], b.shape[-1]), a.dtype)


def stacked(a: Array, b: Array, **params: Any) -> Array:
    """`matmul`, as one large product in place of many thin ones if they share a matrix."""
    if a.ndim > 2 and b.ndim == 2:
        rows = np.reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
        return np.reshape(matmul(rows, b, **params), (*a.shape[:-1], b.shape[-1]))
    if a.ndim == 2 and b.ndim > 2 and b.shape[-1] == 1:
        return stacked(b.mT, a.mT, **params).mT
    return matmul(a, b, **params)


def _batch(batched: Selection, a: Array, b: Array, **params: Any) -> Array:
    return stacked(*aligned(batched, (a, b)), **params)


class _Matmul(Primitive):
    def save(
        self, args: Sequence[Value], out: Result, wanted: Selection
    ) -> tuple[Sequence[Saved], None]:
        return [
            x if is_read else Spec(x.shape, x.dtype) for x, is_read in zip(args, wanted[::-1])
        ], None


#: ``matmul(a, b, zero_wins=)`` of stacks of matrices with one dtype.
matmul: Primitive = _Matmul("matmul", _matmul, _infer, _jvp, _vjp, _batch)


def _dot_jvp(tangents: Sequence[Array], out: Array, a: Array, b: Array) -> Array:
    left, right = _as_matrices(a, b)
    given = [t if t is None else np.reshape(t, x.shape) for t, x in zip(tangents, (left, right))]
    return np.reshape(_jvp(given, None, left, right), a.shape[:-1] + b.shape[1:])


def _dot_vjp(g: Array, wanted: Selection, out: None, a: Array, b: Array) -> Any:
    left, right = _as_matrices(a, b)
    found = _vjp(np.reshape(g, (left.shape[0], right.shape[1])), wanted, None, left, right)
    return [part if part is None else np.reshape(part, x.shape) for part, x in zip(found, (a, b))]


def _as_matrices(a: Array, b: Array) -> list[Array]:
    """The operands of `dot`, or their specs, with a vector as a row or as a column."""
    shapes = (1, *a.shape)[-2:], (*b.shape, 1)[:2]
    return [
        Spec(shape, x.dtype) if type(x) is Spec else np.reshape(x, shape)
        for x, shape in zip((a, b), shapes)
    ]


#: ``dot(a, b)`` of vectors or matrices. It is only ever on an eager tape, which a shortcut made.
dot: Primitive = _Matmul("dot", np.matmul, None, _dot_jvp, _dot_vjp)
