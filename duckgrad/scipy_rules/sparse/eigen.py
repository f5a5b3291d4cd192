"""`eigsh`: some eigenvalues and eigenvectors of a Hermitian matrix, or of a pair of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from duckgrad.core.elementwise import chain, conjugated
from duckgrad.core.modes import current
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.sparse.iterative import bound, floats_for, solve_again
from duckgrad.scipy_rules.sparse.matrices import part
from duckgrad.scipy_rules.sparse.operators import Arguments
from duckgrad.scipy_rules.sparse.systems import System, change_of
from duckgrad.scipy_rules.table import refuse
from duckgrad.twins.calls import rule_for
from duckgrad.twins.exposure import any_followed
from duckgrad.twins.sessions import note_conversion
from duckgrad.twins.steps import Args, Keywords, Step, done

#: The keys by which ARPACK sorts eigenvalues when it is asked for no vectors, by `which`.
_ORDERS: dict[str, Callable[[Array], Array]] = {
    "LM": np.abs,
    "SM": lambda w: -np.abs(w),
    "SA": np.negative,
}


class _Pencil:
    """The problem A v = w M v, as a function of the arrays of `arguments`."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments, self._a = arguments, arguments.applying("A")
        has_mass = "M" in arguments.operators
        self._m = arguments.applying("M") if has_mass else lambda arrays, x, is_adjoint: x

    def _pinned(self, arrays: Sequence[Array], x: Array, is_adjoint: bool) -> Array:
        """Multiply by A - w M + diag(pin), given the arrays and then `w` and `pin`."""
        *held, w, pin = arrays
        return self._a(held, x, is_adjoint) - w * self._m(held, x, is_adjoint) + pin * x

    def _solve(self, arrays: Sequence[Array], b: Array, is_adjoint: bool) -> Array:
        *held, w, pin = arrays
        given = self._arguments.plain(held)
        mass = sparse.eye_array(len(b)) if given.get("M") is None else given["M"]
        parts = given["A"], mass, sparse.diags_array(pin)
        if any(isinstance(each, linalg.LinearOperator) for each in parts):
            a, m, diagonal = map(linalg.aslinearoperator, parts)
            solver = linalg.gmres if b.dtype.kind == "c" else linalg.minres
            rtol = np.finfo(b.dtype).eps ** 0.85
            return solve_again(solver, b, A=a - m * w[()] + diagonal, rtol=rtol)
        a, m, diagonal = map(sparse.csc_array, parts)
        try:
            return linalg.splu((a - m * w + diagonal).astype(b.dtype)).solve(b)
        except RuntimeError:
            return np.full_like(b, np.nan)

    def _turn(self, arrays: Sequence[Array], w: Array, v: Array, side: Array) -> Array:
        """Solve (A - w M) z = side, which is singular along `v`.

        Adding to the diagonal where `v` is largest makes it regular, and leaves one solution.
        """
        spot = (np.arange(len(v)) == np.argmax(np.abs(v))).astype(v.dtype)
        size = np.max(
            np.abs(self._a(arrays, spot, False)) + np.abs(w * self._m(arrays, spot, False))
        )
        pin = spot * np.where(size == 0, 1, size)
        return System("eigsh", self._pinned, self._solve).solved(side, [*arrays, w, pin], False)

    def jvp(self, tangents: Sequence[Array], out: Array, *arrays: Array) -> list[Array]:
        """The tangents of the values and the vectors. That of a repeated value's vector is NaN."""
        values, vectors = out
        close = np.finfo(values.dtype).eps ** 0.75 * np.max(np.abs(values))
        is_repeated = np.sum(np.abs(values[:, None] - values) <= close, 1) > 1
        slopes, turns = [], []
        for w, v in zip(values, vectors.T):
            weighted = self._m(arrays, v, False)
            da, dm = (change_of(f, arrays, tangents, v, False) for f in (self._a, self._m))
            residual, norm = da - w * dm, np.real(_inner(v, weighted))
            slopes.append(np.real(_inner(v, residual)) / norm)
            z = self._turn(arrays, w, v, (slopes[-1] * weighted - residual).astype(v.dtype))
            turns.append(z - v * ((_inner(weighted, z) + np.real(_inner(v, dm)) / 2) / norm))
        unknown = np.where(is_repeated, np.nan, 1).astype(values.dtype)
        return [np.stack(slopes).astype(values.dtype), chain(np.stack(turns, 1), unknown)]


def _inner(a: Array, b: Array) -> Array:
    return np.sum(conjugated(a) * b)


def _eigenpairs(arguments: Arguments, *arrays: Array) -> tuple[Array, Array]:
    given = arguments.plain(arrays)
    w, v = linalg.eigsh(**given | {"return_eigenvectors": True})
    key = _ORDERS.get(given.get("which", "LM"))
    is_sorted = given.get("return_eigenvectors", True) or given.get("sigma") is not None
    if is_sorted or key is None or len(w) == len(v):
        return w, v
    order = np.argsort(key(w), kind="stable")
    return w[order], v[:, order]


@rule_for(linalg.eigsh)
def _eigsh(solver: Callable[..., Any], args: Args, kwargs: Keywords) -> Step | None:
    if (given := bound(solver, args, kwargs)) is None:
        return None
    name, arguments, size = "sparse.linalg.eigsh", Arguments(), given["A"].shape[0]
    dtype, count = floats_for(part(given["A"], "dtype")), min(int(given.get("k", 6)), size)
    arrays = arguments.parted(name, given, dtype, varying=["A", "M"])
    is_followed = any_followed(arrays)
    if count <= 0 or (not is_followed and current().trace is None):  # ARPACK cannot be traced
        return None
    if is_followed and given.get("mode", "normal") != "normal":
        refuse(name, f"mode={given['mode']!r}")
    note_conversion()
    specs = [Spec((count,), np.finfo(dtype).dtype), Spec((size, count), dtype)]
    function = partial(_eigenpairs, arguments)
    w, v = Routine("eigsh", function, specs, _Pencil(arguments).jvp, raises=True)(*arrays)
    wants_vectors = given.get("return_eigenvectors", True) or count == size
    return done((w, v) if wants_vectors else w)
