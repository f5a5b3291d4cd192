"""The methods of sparse matrices that compute with values which record, or with tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import libraries
from duckgrad.scipy_rules.sparse.matrices import (
    DECLINED,
    called,
    compressed,
    entries,
    fixed,
    kind_of,
    methods,
    operand,
    overrides,
    part,
    records,
)
from duckgrad.scipy_rules.sparse.patterns import Indices, Matrix, Pattern, merged, summed, taken
from duckgrad.twins import ndarrays
from duckgrad.twins.calls import rule_for
from duckgrad.twins.exposure import any_followed
from duckgrad.twins.steps import Args, Keywords, Step

#: The operations on two matrices, entry by entry, under SciPy's names for them.
_ENTRYWISE = {"_plus_": np.add, "_minus_": np.subtract, "_elmul_": np.multiply}
_ENTRYWISE |= {"_eldiv_": np.divide, "_maximum_": np.maximum, "_minimum_": np.minimum}
_UFUNC_METHODS = ["conjugate", "sqrt", "expm1", "log1p", "sin", "tan", "sinh", "tanh", "arcsin"]
_UFUNC_METHODS += ["arctan", "arcsinh", "arctanh", "deg2rad", "rad2deg"]


@overrides(*methods("_matmul_vector"), *methods("_matmul_multivector"))
def _times_dense(a: Matrix, x: Array) -> Array:
    if a.ndim > 2 or sparse.issparse(x) or x.ndim > 2 or not (any_followed((x,)) or records(a)):
        return DECLINED
    pattern, values = entries(a)
    out = pattern.product(values, operand(ndarrays.base_view(x)))
    return out[0] if a.ndim == 1 else out


@overrides(*methods("__matmul__", "csr"))
def _matmul(a: Matrix, x: Array) -> Array:
    """A short cut past SciPy's tests of the operand, for the product that loops repeat."""
    is_usual = type(x) is Tensor and x.ndim == 1 and a.shape[1:] == x.shape
    return _times_dense(a, x) if is_usual and type(a) is kind_of(a, a.format) else DECLINED


def _sorted(a: Matrix, shape: Any, rows: Indices, cols: Indices) -> tuple[Indices, ...]:
    """Return what `merged` does, for the format in which SciPy computes with `a`."""
    return merged(shape[::-1], cols, rows) if a.format == "csc" else merged(shape, rows, cols)


def _like(a: Matrix, shape: Any, data: Array, indices: Indices, indptr: Indices) -> Matrix:
    """Return the matrix of a `_sorted` pattern, in the format of `a` if that is compressed."""
    kind = kind_of(a, "csc" if a.format == "csc" else "csr")
    return compressed(kind, shape, data, indices, indptr)


def _nonzero(a: Matrix) -> tuple[Pattern, Array]:
    """Return the `entries` of a matrix, without the zeros that pad constant diagonals."""
    return entries(called(a, "tocsr") if a.format == "dia" else a)


@overrides(*methods("_matmul_sparse", "csr", "bsr", "dia"))
def _times_sparse(a: Matrix, b: Matrix) -> Matrix:
    if not (records(a) or records(b)):
        return DECLINED
    (left, x), (right, y) = _nonzero(a), _nonzero(b)
    right = right.transposed if b.ndim == 1 else right
    counts = np.bincount(right.rows, minlength=right.shape[0])
    lengths = counts[left.cols]  # each entry on the left meets one whole row on the right
    firsts = np.repeat(np.arange(len(lengths)), lengths)
    jumps = np.cumsum(counts)[left.cols] - np.cumsum(lengths)
    seconds = np.argsort(right.rows, kind="stable")[np.arange(len(firsts)) + jumps[firsts]]
    shape = left.shape[0], right.shape[1]
    indices, indptr, slots = _sorted(a, shape, left.rows[firsts], right.cols[seconds])
    data = summed(taken(x, firsts) * taken(y, seconds), slots, len(indices))
    made = _like(a, shape, data, indices, indptr)
    if a.ndim == b.ndim == 1:
        return np.sum(data)
    if 1 in (a.ndim, b.ndim):
        return called(made, "reshape", (*a.shape[:-1], *b.shape[1:]))
    if a.format == "bsr":
        return called(made, "tobsr", (a.blocksize[0], getattr(b, "blocksize", (1, 1))[1]))
    return called(made, "todia") if a.format == b.format == "dia" else made


@overrides(*methods("_binopt", "csr", "bsr"))
def _entrywise(a: Matrix, b: Matrix, op: str) -> Matrix:
    if op not in _ENTRYWISE or not (records(a) or records(b)):
        return DECLINED
    (left, x), (right, y) = entries(a), _nonzero(b)
    rows, cols = np.append(left.rows, right.rows), np.append(left.cols, right.cols)
    indices, indptr, slots = _sorted(a, left.shape, rows, cols)
    size, ours, theirs = len(indices), slots[: len(x)], slots[len(x) :]
    x, y = summed(x, ours, size), summed(y, theirs, size)
    if op == "_elmul_":
        counts = np.bincount(ours, minlength=size) * np.bincount(theirs, minlength=size)
        shared = np.flatnonzero(counts)
        x, y, indices = taken(x, shared), taken(y, shared), indices[shared]
        indptr = np.searchsorted(shared, indptr).astype(indptr.dtype)
    made = _like(a, a.shape, _ENTRYWISE[op](x, y), indices, indptr)
    return called(made, "tobsr", a.blocksize) if a.format == "bsr" else made


def _dense(a: Matrix) -> Array:
    if a.ndim > 2:
        slots = np.ravel_multi_index(tuple(map(fixed, part(a, "coords"))), a.shape)
        values = operand(part(a, "data"))
    else:
        pattern, values = entries(a)
        slots = pattern.rows * pattern.shape[1] + pattern.cols
    return summed(values, np.asarray(slots), math.prod(a.shape)).reshape(a.shape)


@overrides(*methods("toarray"))
def _toarray(a: Matrix, order: str | None = None, out: Array = None) -> Array:
    if not records(a):
        return DECLINED
    if out is None:
        return _dense(a)
    called(a, "_process_toarray_args", order, out)
    called(out, "__setitem__", ..., _dense(a))
    return out


@overrides(*methods("_add_dense", "csr", "coo"))
def _plus_dense(a: Matrix, x: Array) -> Array:
    if not (any_followed((x,)) or records(a)) or x.shape != a.shape:
        return DECLINED
    total = _dense(a) + operand(ndarrays.base_view(x))
    return total if isinstance(a, sparse.sparray) else called(total, "view", np.matrix)


@overrides(*methods("diagonal", "csr", "coo", "bsr"))
def _diagonal(a: Matrix, k: int = 0) -> Array:
    if a.ndim != 2 or not records(a):
        return DECLINED
    pattern, values = entries(a)
    chosen = np.flatnonzero(pattern.rows + k == pattern.cols)
    size = max(0, min(a.shape[0] + min(k, 0), a.shape[1] - max(k, 0)))
    return summed(taken(values, chosen), pattern.rows[chosen] + min(k, 0), size)


@overrides(*methods("sum", "dia", "dok", "lil"))
def _sum(a: Matrix, *args: object, **kwargs: object) -> Array:
    if a.format not in ("dia", "dok", "lil") or not records(a):
        return DECLINED
    return called(called(a, "tocsr"), "sum", *args, **kwargs)


@overrides(*methods("eliminate_zeros", "csr", "coo", "bsr"))
def _keep_zeros(a: Matrix) -> Any:
    """An entry that equals zero still has a derivative, so it stays."""
    return None if records(a) else DECLINED


@rule_for(np.absolute, np.negative, *(getattr(np, name) for name in _UFUNC_METHODS))
def _ufunc(ufunc: np.ufunc, args: Args, kwargs: Keywords) -> Step | None:
    """NumPy takes a matrix for an object, and calls its method of the ufunc's name."""
    if len(args) != 1 or kwargs or not libraries.is_sparse(type(args[0])):
        return None
    name = {"absolute": "__abs__", "negative": "__neg__"}.get(ufunc.__name__, ufunc.__name__)
    return (called, args[0], name) if hasattr(args[0], name) else None
