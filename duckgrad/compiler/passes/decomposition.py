"""Spelling out, in the body of a loop, the small calls that would otherwise go back to Python.

Linear algebra takes a quick way that is right for a finite matrix which is far from singular. For
any other, a branch calls NumPy after all, which gives its own result or its own error.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from duckgrad.compiler.builder import Builder
from duckgrad.compiler.passes.simplification import simplified
from duckgrad.control.derivatives import traced, values_of
from duckgrad.control.loops import Scan
from duckgrad.core import regions, tensor
from duckgrad.core.graph import Call, Constant, Graph, Var, part, parts_of
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Array
from duckgrad.dtypes import BOOL, Spec
from duckgrad.primitives import determinants, factorizations, solvers

#: The most rows of a matrix, and the most elements of any argument.
_LARGEST, _MOST = 8, 256
#: A pivot that is smaller than this, beside the largest element, may be a zero that was rounded.
_TINY = 1e-13


def _double(a: Array) -> Array:
    return a.astype(np.promote_types(a.dtype, float))


def _eliminated(a: Array, b: Array = None) -> tuple[list[Array], Array, Array]:
    """Do Gaussian elimination with partial pivoting on the rows of `a`, and beside them of `b`.

    Return the rows, the determinant, and whether every pivot was of a safe size.
    """
    n, whole = a.shape[-1], _double(a)
    if b is not None:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        whole = np.concatenate(
            [np.broadcast_to(x, (*stack, *x.shape[-2:])) for x in (whole, _double(b))], -1
        )
    rows = [whole[..., k, :] for k in range(n)]
    size: Array
    least, size, is_safe = _TINY * np.max(abs(a), (-2, -1))[..., None], 1.0, np.True_
    for k in range(n):
        for i in range(k + 1, n):
            swaps = abs(rows[i][..., k, None]) > abs(rows[k][..., k, None])
            rows[k], rows[i] = np.where(swaps, rows[i], rows[k]), np.where(swaps, rows[k], rows[i])
            size = np.where(swaps, -size, size)
        pivot = rows[k][..., k, None]
        size, is_safe = size * pivot, is_safe & (abs(pivot) > least)
        for i in range(k + 1, n):
            rows[i] = rows[i] - rows[i][..., k, None] / pivot * rows[k]
    return rows, size[..., 0], np.all(is_safe)


def _solved(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Return ``solve(a, b)``, the determinant of `a`, and whether those can be trusted."""
    (rows, size, is_safe), n = _eliminated(a, b), a.shape[-1]
    found: dict[int, Array] = {}
    for k in reversed(range(n)):
        rest = rows[k][..., n:]
        for j, known in found.items():
            rest = rest - rows[k][..., j, None] * known
        found[k] = rest / rows[k][..., k, None]
    return np.stack([found[k] for k in range(n)], -2), size, is_safe


def _cofactors(a: Array, **_: object) -> Sequence[Array]:
    inverse, size, is_safe = _solved(a, np.eye(a.shape[-1]))
    return size[..., None, None] * inverse.mT, is_safe & np.all(abs(size) > 1e-290)


def _slogdet(a: Array) -> Sequence[Array]:
    _, size, is_safe = _eliminated(a)
    return size / abs(size), np.log(abs(size)), is_safe & np.all(abs(size) > 1e-290)


def _cholesky(a: Array) -> Sequence[Array]:
    n, rest, columns, is_safe = a.shape[-1], _double(a), [], np.True_
    for k in range(n):
        pivot = rest[..., k, k, None].real
        is_safe = is_safe & (pivot > _TINY * abs(a[..., k, k, None]))
        below = np.where(np.arange(n) > k, rest[..., k] / np.sqrt(pivot), 0)
        columns.append(np.where(np.arange(n) == k, np.sqrt(pivot), below))
        rest = rest - below[..., None] * np.conj(below[..., None, :])
    return np.stack(columns, -1), np.all(is_safe)


def _survives(addresses: Array, *, axes: int) -> Sequence[Array]:
    rows = addresses.reshape(*addresses.shape[: addresses.ndim - axes], -1)
    later = np.triu(np.ones((rows.shape[-1],) * 2, bool), 1)
    return (~np.any((rows[..., None] == rows[..., None, :]) & later, -1).reshape(addresses.shape),)


#: Each gives the results, and last whether they can be trusted.
_MATRICES: dict[Primitive, Callable[..., Sequence[Array]]] = {
    solvers.solve: lambda a, b, **_: _solved(a, b)[::2],
    solvers.inverse: lambda a, **_: _solved(a, np.eye(a.shape[-1]))[::2],
    determinants.det: lambda a: _eliminated(a)[1:],
    determinants.slogdet: _slogdet,
    determinants.cofactors: _cofactors,
    factorizations.cholesky: _cholesky,
}
#: The same primitives under other identities, for the branch that calls NumPy.
RARE = {primitive: copy.copy(primitive) for primitive in _MATRICES}


def _formula(call: Call) -> Callable[..., Sequence[Array]] | None:
    if not all(arg.size and arg.dtype.char != "e" for arg in call.args):
        return None
    if call.primitive in _MATRICES and max(arg.size for arg in call.args) <= _MOST:
        is_plain = call.primitive is not determinants.cofactors or len(call.args) == 1
        return (
            _MATRICES[call.primitive] if is_plain and call.args[0].shape[-1] <= _LARGEST else None
        )
    return _survives if call.primitive is regions.survives and call.size <= 32 else None


@lru_cache(256)
def _spelt_out(
    formula: Callable[..., Sequence[Array]],
    primitive: Primitive,
    specs: tuple[Spec, ...],
    **params: Any,
) -> Graph:
    """Return the graph that stands for a call."""
    assert primitive.infer is not None
    inputs = [Var(*spec) for spec in specs]
    wanted = primitive.infer(*inputs, **params)
    wanted = wanted if primitive.multiple else [wanted]

    def run(values: Sequence[Any]) -> Sequence[Any]:
        args = list(map(tensor.expose, values))
        found = formula(*args, **params)
        results = [out.astype(spec.dtype) for out, spec in zip(found, wanted)]
        if primitive not in RARE:
            return values_of(results)
        is_right = reduce(np.logical_and, (np.all(np.isfinite(out)) for out in results), found[-1])
        steps = (
            parts_of(RARE[primitive], inputs, params)
            if primitive.multiple
            else [Call(wanted[0].shape, wanted[0].dtype, "cpu", RARE[primitive], inputs, params)]
        )
        carries = [Var((), BOOL), *(Var(*spec) for spec in wanted)]
        body = Graph([*carries, *inputs], steps, [Constant(np.False_), *steps[-len(wanted) :]])
        return values_of(
            Scan(body, len(carries), 0, 1, tested=True).bind([~is_right, *results, *args])[1:]
        )

    graph = traced(run, [np.broadcast_to(np.zeros((), dtype), shape) for shape, dtype in specs])
    assert graph is not None
    return graph


def decomposed(graph: Graph) -> Graph:
    """Return the body of a loop with its small calls of NumPy spelt out."""
    if not any(map(_formula, graph.steps)):
        return graph
    builder = Builder()
    new: dict[Var, Var] = {}
    results: dict[Var, list[Var]] = {}
    for call in graph.steps:
        args = [new.get(arg, arg) for arg in call.args]
        if (formula := _formula(call)) is not None:
            specs = tuple(Spec(arg.shape, arg.dtype) for arg in args)
            results[call] = builder.inlined(
                _spelt_out(formula, call.primitive, specs, **call.params), args
            )
            new[call] = results[call][0]
        elif call.primitive is part and call.args[0] in results:
            new[call] = results[call.args[0]][call.params["index"]]
        else:
            new[call] = builder.like(call, args)
    return simplified(Graph(graph.inputs, builder.steps, [new.get(v, v) for v in graph.outputs]))
