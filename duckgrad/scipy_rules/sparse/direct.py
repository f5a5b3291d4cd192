"""Sparse direct solvers: `spsolve`, `splu`, `spilu`, `factorized` and `spsolve_triangular`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from duckgrad import twins
from duckgrad.core import host
from duckgrad.core.elementwise import conjugated
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.dtypes import BOOL, INT64, DType, Spec
from duckgrad.errors import warn
from duckgrad.scipy_rules.routines import Routine, linear
from duckgrad.scipy_rules.sparse.factors import Store
from duckgrad.scipy_rules.sparse.matrices import (
    DECLINED,
    Layout,
    called,
    entries,
    fixed,
    operand,
    overrides,
    records,
)
from duckgrad.scipy_rules.sparse.patterns import Matrix, Pattern, taken
from duckgrad.scipy_rules.sparse.systems import System, applying
from duckgrad.scipy_rules.table import refuse
from duckgrad.twins import ndarrays
from duckgrad.twins.calls import rule_for, step_for
from duckgrad.twins.exposure import any_followed
from duckgrad.twins.sessions import note_holder, watching
from duckgrad.twins.steps import Args, Keywords, Step

_SUPERLU = getattr(getattr(linalg, "_dsolve", None), "_superlu", None)


def dense(b: Array) -> Array:
    """Return a right-hand side as a tensor or a plain ndarray."""
    b = operand(ndarrays.base_view(b))
    return as_tensor(b) if holds_tensor(b) else np.asarray(b)


def _side(b: Array, size: int, dtype: DType, trans: str) -> Array:
    """Return the right-hand side for `SuperLU.solve`, or raise as that does."""
    b = dense(b)
    if trans not in ("N", "T", "H"):
        raise ValueError("trans must be N, T, or H")
    if not np.can_cast(b.dtype, dtype):
        raise TypeError(
            f"Cannot cast array data from {b.dtype!r} to {dtype!r} according to the rule 'safe'"
        )
    if b.ndim not in (1, 2) or len(b) != size:
        raise ValueError("b is of incompatible size")
    return b if b.dtype == dtype else b.astype(dtype)


class Factors:
    """Stands for the `SuperLU` object of a CSC matrix whose values record."""

    def __init__(
        self,
        factor: Callable[..., Any],
        options: Keywords,
        data: Array,
        indices: Array,
        indptr: Array,
    ) -> None:
        shape = self.shape = (len(indptr) - 1,) * 2
        layout = Layout("csc", shape, data.shape, [fixed(indptr), fixed(indices)])
        key = data.dtype, repr(options), *(index.tobytes() for index in layout.arrays)
        store = Store(lambda values: factor(values, *layout.arrays[::-1], **options), key)

        def solve(arrays: Sequence[Array], b: Array, is_adjoint: bool) -> Array:
            try:
                return store.factors(arrays[0], True).solve(b, "H" if is_adjoint else "N")
            except RuntimeError:
                return np.full_like(b, np.nan)

        is_exact, self._store = not options.get("ilu"), store
        self._system = System("spsolve", applying(layout), solve, is_exact, store.expect_derivative)
        self._values = operand(data).copy()
        note_holder(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return linalg.SuperLU  # type: ignore[no-any-return]

    def factor(self) -> Factors:
        """Factor the matrix now, which raises if it is singular."""
        store, order = self._store, Spec(self.shape[:1], np.dtype(np.int32))

        def function(values: Array) -> list[Array]:
            lu = store.factors(values)
            return [lu.perm_r, lu.perm_c, lu.nnz]

        routine = Routine("splu", function, [order, order, Spec((), INT64)], raises=True)
        self.perm_r, self.perm_c, count = routine(self._values)
        self.nnz = count[()]
        return self

    def solve(self, rhs: Array, trans: str = "N") -> Array:
        """Solve with the matrix, its transpose ("T") or its adjoint ("H")."""
        b, store = _side(rhs, self.shape[0], self._values.dtype, trans), self._store
        is_strict = hasattr(self, "perm_r")  # `splu` raises where `spsolve` warns

        def function(b: Array, values: Array) -> list[Array]:
            try:
                return [store.factors(values).solve(b, "N" if trans == "N" else "H")]
            except RuntimeError:
                if is_strict:
                    raise
                warn("Matrix is exactly singular", linalg.MatrixRankWarning)
                return [np.full_like(b, np.nan)]

        b = conjugated(b) if trans == "T" else b
        (x,) = self._system.solution(function, b, [self._values], trans != "N")
        return conjugated(x) if trans == "T" else x

    def _refuse_factor(self) -> NoReturn:
        refuse("sparse.linalg.splu", "a use of its factors `L` and `U`")

    L = U = property(_refuse_factor)


def _splu(data: Array, indices: Array, indptr: Array, **options: Any) -> Any:
    return _SUPERLU.gstrf(len(indptr) - 1, len(data), data, indices, indptr, **options)  # type: ignore[union-attr]


@overrides(getattr(_SUPERLU, "gstrf", None))
def _factor(size: int, count: int, data: Array, *pattern: Array, **options: Any) -> Any:
    if not any_followed((data,)):
        return DECLINED
    return Factors(_splu, operand(options), data, *pattern).factor()


@overrides(getattr(_SUPERLU, "gssv", None))
def _factor_and_solve(size: int, count: int, *args: Array, options: Keywords) -> Any:
    data, indices, indptr, b, is_csc = args
    if not any_followed((data, b)):
        return DECLINED
    settings = {"csc_construct_func": sparse.csc_array, "options": options}
    return Factors(_splu, settings, data, indices, indptr).solve(b, "N" if is_csc else "T"), 0


@rule_for(linalg.spsolve, linalg.splu, linalg.spilu)
def _prepare(solver: Callable[..., Any], args: Args, kwargs: Keywords) -> Step | None:
    """These sort their matrix in place, so under a trace an outside one is copied first."""
    given = dict(zip(("A", "b"), args)) | kwargs
    a, b = given.get("A"), given.get("b")
    has_columns = solver is linalg.spsolve and sparse.issparse(b) and b.shape[1:] > (1,)  # type: ignore[union-attr]
    if has_columns and (records(a) or records(b)):
        refuse("sparse.linalg.spsolve", "a sparse `b` of several columns, in place of b.toarray()")
    is_outside = (journal := watching()) is not None and journal.is_outside(a)
    if not args or not is_outside or getattr(a, "format", None) not in ("csr", "csc"):
        return None
    if copy.copy(a).has_canonical_format:  # type: ignore[union-attr]
        made = copy.copy(a)
        for name in ("data", "indices", "indptr"):
            setattr(made, name, twins.call(getattr, a, name))
    else:
        made = called(a, "copy")
    return step_for(solver, (made, *args[1:]), kwargs)


@overrides(linalg.SuperLU.solve)
def _solve_factored(lu: Any, rhs: Array, trans: str = "N") -> Array:
    """Solve with factors that are constants."""
    if not any_followed((rhs,)) and not holds_tensor(rhs):
        return DECLINED
    dtype = lu.solve(np.zeros((lu.shape[0], 0), BOOL)).dtype
    b = _side(rhs, lu.shape[0], dtype, trans)
    b = conjugated(b) if trans == "T" else b
    there, back = ("N", "H") if trans == "N" else ("H", "N")
    x = linear("solve", lambda b: lu.solve(b, there), lambda g: lu.solve(g, back), b, b)
    return conjugated(x) if trans == "T" else x


@overrides(linalg.spsolve_triangular)
def _solve_triangle(
    A: Matrix,
    b: Array,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    if not (any_followed((b,)) or records(A)):
        return DECLINED
    if not sparse.issparse(A) or A.format not in ("csr", "csc"):
        warn("CSC or CSR matrix format is required.", sparse.SparseEfficiencyWarning)
    whole, values = entries(A if sparse.issparse(A) else twins.call(sparse.csc_array, A))
    depth = whole.rows - whole.cols if lower else whole.cols - whole.rows
    if (depth < 0).any():
        message = f"spsolve_triangular needs a{' lower' if lower else 'n upper'} triangular matrix."
        stray = taken(values, np.flatnonzero(depth < 0)) != 0
        host.alert(stray, message=message, category=ValueError)
    used = np.flatnonzero(depth >= bool(unit_diagonal))
    pattern, b = Pattern(whole.shape, whole.rows[used], whole.cols[used]), dense(b)
    dtype = np.result_type(values.dtype, b.dtype, np.float32)

    def solve(arrays: Sequence[Array], b: Array, is_adjoint: bool) -> Array:
        matrix = pattern.filled(arrays[0]).tocsr()
        matrix, is_lower = (matrix.conj().T, not lower) if is_adjoint else (matrix, lower)
        return linalg.spsolve_triangular(matrix, b, is_lower, unit_diagonal=unit_diagonal)

    return System("spsolve_triangular", applying(pattern), solve).solution(
        lambda b, *arrays: [solve(arrays, b, False)], b.astype(dtype), [taken(values, used)]
    )[0]
