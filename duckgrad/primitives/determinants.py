"""Determinants, with derivatives of every order that are right at singular matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core.elementwise import chain, conjugated, times
from duckgrad.core.modes import current
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec, real_dtype
from duckgrad.primitives.matrix_product import adjoint
from duckgrad.primitives.reductions import product
from duckgrad.primitives.solvers import inverse
from duckgrad.primitives.stacks import (
    broadcast_spec,
    diagonal_of,
    on_diagonal,
    stackwise,
    sum_of_terms,
)


def _others(s: Any) -> Any:
    """For each element of the last axis, the product of the others: the gradient of `prod`."""
    assert product.vjp is not None
    one = np.ones((*s.shape[:-1], 1))
    return product.vjp(one, (True,), one, s, axes=(s.ndim - 1,), keepdims=True)[0]


def _by_svd(a: Any, direction: Any = None) -> Any:
    """The cofactors or their derivative, from cof(U S Vᴴ) = cof(U) cof(S) cof(Vᴴ)."""
    u, s, vh = np.linalg.svd(a)
    diagonal = on_diagonal(s.shape[-1])
    if direction is None:
        core = diagonal * _others(s)[..., None]
    else:
        e = adjoint(u) @ direction @ adjoint(vh)
        pairs = np.where(diagonal, 0, _others(np.where(diagonal, 1, s[..., None, :])))
        core = diagonal * (pairs @ diagonal_of(e)[..., None]) - pairs * e.mT
    sign = np.linalg.det(u) * np.linalg.det(vh)
    return sign[..., None, None] * (u.conj() @ core @ vh.conj())


def _by_minors(a: Any, *directions: Any) -> Any:
    """Each cofactor is a determinant, so its derivative needs cofactors of one order less."""
    n = a.shape[-1]
    out = np.zeros(broadcast_spec(a, *directions).shape, a.dtype)
    rest = np.nonzero(~on_diagonal(n))[1].reshape(n, n - 1)
    for i in range(n):
        *minors, last = (x[..., rest[i, :, None], rest[:, None, :]] for x in (a, *directions))
        out[..., i, :] = np.sum(_of_finite(*minors) * last, (-2, -1))
    return out * (-1) ** np.add.outer(range(n), range(n))


def _of_finite(a: Any, *directions: Any) -> Any:
    if len(directions) >= a.shape[-1]:  # a cofactor is a polynomial of degree n - 1
        return np.zeros(broadcast_spec(a, *directions).shape, a.dtype)
    if directions:
        return (_by_svd if len(directions) == 1 else _by_minors)(a, *directions)
    # The rounding errors of det and inv cancel, however near to singular `a` is.
    size = np.linalg.det(a)
    out = size[..., None, None] * inverse.value(a, strict=False).mT
    failed = ~np.isfinite(out).all((-2, -1)) | (abs(size) < np.finfo(a.dtype).tiny)
    if failed.any():
        out[failed] = _by_svd(a[failed])
    return out


def _cofactors(a: Any, *directions: Any, zero_wins: bool) -> Any:
    args = [x.astype(np.promote_types(x.dtype, np.float64)) for x in (a, *directions)]
    finite = [np.isfinite(x).all((-2, -1), keepdims=True) for x in args]
    with np.errstate(all="ignore"):
        out = _of_finite(*(np.where(ok, x, 0) for ok, x in zip(finite, args)))
        if a.shape[-1] > len(directions) + 1:  # otherwise the result does not depend on `a`
            out = np.where(finite[0], out, np.nan)
        for ok in finite[1:]:
            out = np.where(ok, out, np.nan)
        for direction in directions if zero_wins else ():
            out = times.value(out, direction.any((-2, -1), keepdims=True))
        return out.astype(a.dtype)


def _derived(a: Array, *directions: Array) -> Array:
    return cofactors(a, *directions, zero_wins=not current().ieee)


def _changed(k: int, e: Array, a: Array, *directions: Array) -> Array:
    """The derivative along `e` by argument `k`. It is symmetric and linear in the directions."""
    return _derived(a, e, *(d for j, d in enumerate(directions, 1) if j != k))


def _cofactors_jvp(tangents: Sequence[Array], out: Array, *args: Array, **_: Any) -> Array:
    return sum_of_terms(*(_changed(k, e, *args) for k, e in enumerate(tangents) if e is not None))


def _cofactors_vjp(g: Array, wanted: Selection, out: None, *args: Array, **_: Any) -> Any:
    g = conjugated(g)
    return [conjugated(_changed(k, g, *args)) if want else None for k, want in enumerate(wanted)]


#: ``cofactors(a, *directions, zero_wins=)``: ∂det/∂a, differentiated along each direction.
cofactors = stackwise(
    "cofactors", _cofactors, broadcast_spec, _cofactors_jvp, _cofactors_vjp, keeps_result=False
)

det = stackwise(
    "det",
    np.linalg.det,
    lambda a: Spec(a.shape[:-2], a.dtype),
    lambda tangents, out, a: np.sum(chain(tangents[0], _derived(a)), (-2, -1)),
    lambda g, wanted, out, a: (chain(g[..., None, None], conjugated(_derived(a))),),
    keeps_result=False,
)


def _slogdet_jvp(tangents: Sequence[Array], out: Sequence[Array], a: Array) -> Any:
    change = np.sum(chain(tangents[0], inverse(a, strict=False).mT), (-2, -1))  # of log(det(a))
    return chain(change.imag * 1j, out[0]) if a.dtype.kind == "c" else None, change.real


def _slogdet_vjp(gs: Sequence[Array], wanted: Selection, out: Sequence[Array], a: Array) -> Any:
    g_sign, g = gs
    if g_sign is not None and a.dtype.kind == "c":
        # With 1j on the left, the product with an np.float64 would be a Python number.
        g = sum_of_terms(g, chain(g_sign, np.conj(out[0])).imag * 1j)
    return (None if g is None else chain(g[..., None, None], adjoint(inverse(a, strict=False))),)


slogdet = stackwise(
    "slogdet",
    lambda a: tuple(np.linalg.slogdet(a)),
    lambda a: (Spec(a.shape[:-2], a.dtype), Spec(a.shape[:-2], real_dtype(a.dtype))),
    _slogdet_jvp,
    _slogdet_vjp,
    multiple=True,
)
