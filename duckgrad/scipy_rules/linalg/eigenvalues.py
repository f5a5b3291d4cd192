"""Eigenvalues and eigenvectors of general matrices, and of pairs of them."""

from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.errors import UnsupportedError
from duckgrad.primitives.matrix_product import adjoint
from duckgrad.primitives.solvers import valued
from duckgrad.scipy_rules.linalg.operands import floats, gathered, results, square
from duckgrad.scipy_rules.table import refuse, replaces

_SINGULAR = (
    "scipy.linalg.eig has no derivative with a matrix b that is singular, or nearly so. Remove the "
    "unknowns that b does not weigh, or exchange a and b and take the reciprocals."
)
_REPEATED = (
    "scipy.linalg.eig has no derivative with left=True or a matrix b where eigenvalues are "
    "repeated. Pass right=False for the values alone, or use eigh if the matrices are Hermitian."
)


def _require_same(ours: Array, theirs: Array, message: str) -> None:
    """Raise unless the formula that is differentiated gives SciPy's result."""
    slack = np.finfo(theirs.dtype).eps ** (1 / 3) * np.max(
        abs(theirs), -1, keepdims=True, initial=0
    )
    host.alert(abs(ours - theirs) > slack, message=message, category=UnsupportedError)


def _matching(ours: Array, theirs: Array) -> Array:
    """For each of the eigenvalues `theirs`, the place of the nearest of `ours` that is free."""
    order = np.zeros(theirs.shape, int)
    for index in np.ndindex(theirs.shape[:-1]):
        distances = abs(theirs[index][:, None] - ours[index])
        for k, row in enumerate(distances):
            order[index][k] = nearest = np.argmin(row)
            distances[:, nearest] = np.inf
    return order


def _scaled_like(v: Array, theirs: Array) -> Array:
    """The vectors `v` with length one, and the phase that `theirs` have in their largest entry."""
    if not v.size:
        return theirs
    row = np.argmax(abs(theirs.real), -2, keepdims=True)
    ratio = gathered(theirs, row, -2) * np.conj(gathered(v, row, -2))
    v = v * np.where(ratio == 0, 1, ratio)
    v = v / np.linalg.norm(v, axis=-2, keepdims=True)
    return as_tensor(v if theirs.dtype.kind == "c" else v.real, theirs.dtype)


def _scipy_eig(*pair: Array, left: bool, right: bool) -> tuple[Array, ...]:
    found = linalg.eig(*pair, left=left, right=right, check_finite=False)
    return tuple(found) if left or right else (found,)


@replaces(linalg.eig)
def eig(
    a: Array,
    b: Array = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    if homogeneous_eigvals:
        refuse("linalg.eig", "homogeneous_eigvals=True")
    pair = list(map(square, floats(a, *([] if b is None else [b]), check_finite=check_finite)))
    their_w, *theirs = host.call(_scipy_eig, *pair, left=left, right=right)
    if b is not None:
        if any(each.dtype.kind == "c" for each in theirs):
            refuse("linalg.eig", "a matrix b and complex eigenvectors, whose phase is arbitrary")
        host.alert(~np.isfinite(their_w), message=_SINGULAR, category=UnsupportedError)
    w, v = np.linalg.eig(pair[0] if b is None else np.linalg.solve(pair[1], pair[0]))
    order = host.call_steady(_matching, w, their_w)
    matched = as_tensor(gathered(w, order, -1), their_w.dtype)
    if b is not None:
        _require_same(matched, their_w, _SINGULAR)
    w = valued(matched, their_w)
    if not theirs:
        return w
    v = gathered(v, order[..., None, :], -1)
    ours = [adjoint(np.linalg.inv(v if b is None else pair[1] @ v))] if left else []
    ours = list(map(_scaled_like, [*ours, v], theirs))
    for vectors, expected in zip(ours, theirs) if left or b is not None else ():
        _require_same(vectors.mT, expected.mT, _REPEATED)
    return results(w, *ours, is_batch=w.ndim > 1)
