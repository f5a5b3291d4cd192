"""The roots of a polynomial as a function of its coefficients."""

from typing import Any

import numpy as np

from duckgrad.core.elementwise import chain
from duckgrad.core.primitive import Primitive, same_spec, with_batch
from duckgrad.core.values import Array


def powers(x: Array, count: int) -> Array:
    """1, x, x², ... along a new last axis."""
    repeated = np.broadcast_to(x[..., None], (*x.shape, max(count - 1, 0)))
    factors = np.concatenate([np.ones_like(x)[..., None], repeated], -1)
    return np.cumprod(factors[..., :count], -1)


def _slopes(roots: Array, p: Array) -> Array:
    """p(r) = 0 gives ∂r/∂p[k] = -r ** (n - k) / p'(r). There is a row for each root."""
    count = p.shape[-1]
    basis = powers(roots, count)[..., ::-1]
    derivative = p[..., None, :-1] * np.arange(count - 1, 0, -1, dtype=p.dtype)
    return -basis / np.sum(derivative * basis[..., 1:], -1, keepdims=True)


def _jvp(tangents: Any, out: Array, roots: Array, p: Array) -> Array:
    return np.sum(chain(tangents[1][..., None, :], _slopes(out, p)), -1)


def _vjp(g: Array, wanted: Any, out: Array, roots: Array, p: Array) -> Any:
    return None, np.sum(chain(g[..., None], np.conj(_slopes(out, p))), -2)


#: ``roots_of(roots, p)`` gives constant `roots` their derivative by the coefficients `p`. Unlike
#: that of a companion matrix, it holds for first and last coefficients that are zero.
roots_of: Primitive = Primitive(
    "roots_of",
    lambda roots, p: roots.copy(),
    same_spec,
    _jvp,
    _vjp,
    lambda batched, *args: roots_of(*with_batch(batched, args)),
)
