"""Pseudoinverses and least squares, differentiated at constant rank.

Each primitive is handed its value, which LAPACK has found, and the singular vectors `u` and `v` of
the values that were kept, with zeros for the rest. The products are ordered so that a derivative
loses the condition number once, as the value does, and not twice.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core.primitive import Selection
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.primitives.matrix_product import adjoint, chain_matmul, summed_matmul
from duckgrad.primitives.solvers import valued
from duckgrad.primitives.stacks import broadcast_spec, handed, stackwise, sum_of_terms


def _outside(t: Array, a: Array, p: Array, u: Array) -> Array:
    """(I - A P) t: the part of `t` that lies outside the range of A, which `u` spans."""
    found = t - chain_matmul(u, chain_matmul(adjoint(u), t))
    if Tensor in map(type, (found, a, p)):  # it may be differentiated, and `u` is a constant
        value = found.detach() if type(found) is Tensor else found
        found = valued(t - chain_matmul(a, chain_matmul(p, t)), value)
    spans_all = np.sum(abs(u) ** 2, (-2, -1), keepdims=True) > u.shape[-2] - 0.5
    return np.where(spans_all, 0, found)


def _unseen(t: Array, a: Array, p: Array, v: Array) -> Array:
    """(I - P A) t: the part of `t` that A takes to zero."""
    return _outside(t, p, a, v)


def _change(e: Array, a: Array, p: Array, u: Array, v: Array) -> Array:
    """-P E P + P Pᴴ Eᴴ (I - A P) + (I - P A) Eᴴ Pᴴ P."""
    if a.shape[-2] < a.shape[-1]:  # keep the square intermediates on the short side
        return adjoint(_change(adjoint(e), adjoint(a), adjoint(p), v, u))
    pe = chain_matmul(p, e)
    outside = _outside(chain_matmul(e, chain_matmul(p, adjoint(p))), a, p, u)
    return adjoint(outside) + chain_matmul(_unseen(adjoint(pe), a, p, v) - pe, p)


#: ``pseudoinverse(a, u, v, p)`` gives `p`. The transpose of its derivative is the same formula at
#: the adjoints.
pseudoinverse = stackwise(
    "pinv",
    handed,
    broadcast_spec,
    lambda tangents, out, a, u, v, p: _change(tangents[0], a, out, u, v),
    lambda g, wanted, out, a, u, v, p: (_change(g, adjoint(a), adjoint(out), v, u),),
)


def _fit_jvp(tangents: Sequence[Array], x: Array, *args: Array) -> Array:
    (a, b, p, u, v, _), (da, db, *_) = args, tangents
    if da is None:
        return chain_matmul(p, db)
    tilt = chain_matmul(adjoint(p), chain_matmul(adjoint(da), _outside(b, a, p, u)))
    moved = chain_matmul(p, sum_of_terms(db, tilt - chain_matmul(da, x)))
    return moved + _unseen(chain_matmul(adjoint(da), chain_matmul(adjoint(p), x)), a, p, v)


def _fit_vjp(g: Array, wanted: Selection, x: Array, *args: Array) -> Any:
    a, b, p, u, v, _ = args
    z = chain_matmul(adjoint(p), g)
    if not wanted[0]:
        return None, z
    pairs = [
        (-z, x),
        (_outside(b, a, p, u), chain_matmul(p, z)),
        (chain_matmul(adjoint(p), x), _unseen(g, a, p, v)),
    ]
    return sum_of_terms(*(summed_matmul(y, adjoint(w), a.shape) for y, w in pairs)), z


#: ``least_squares(a, b, p, u, v, x)`` gives `x`, which is ``p @ b``. Its derivative goes straight
#: to `a` and `b`, since one that went through the pseudoinverse `p` would cancel.
least_squares = stackwise("lstsq", handed, broadcast_spec, _fit_jvp, _fit_vjp)
