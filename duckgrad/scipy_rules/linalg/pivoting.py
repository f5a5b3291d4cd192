"""The LU factorization. LAPACK chooses the order of the rows, which is a constant to the rules."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core import host
from duckgrad.core.elementwise import conjugated
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import Spec, real_dtype
from duckgrad.primitives.matrix_product import adjoint, chain_matmul
from duckgrad.primitives.solvers import chain_divide, chain_solve, valued
from duckgrad.primitives.stacks import broadcast_spec, diagonal_of, handed, on_diagonal, stackwise
from duckgrad.scipy_rules.linalg.operands import (
    by_columns,
    each,
    floats,
    gathered,
    require_finite,
    results,
    square,
)
from duckgrad.scipy_rules.linalg.triangular import Triangle, substituted
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.table import replaces

_INDEX = np.dtype(np.int32)


def _unit_lower(packed: Array) -> Array:
    m, n = packed.shape[-2:]
    return np.where(np.eye(m, n, dtype=bool), 1, np.tril(packed))


def _unpacked(packed: Array) -> tuple[Array, Array, Array]:
    """L, U, and U without its last pivot, by which nothing is divided and which may be zero."""
    n, upper = packed.shape[-1], np.triu(packed)
    return _unit_lower(packed), upper, np.where(on_diagonal(n) & (np.arange(n) == n - 1), 1, upper)


def _jvp(tangents: Sequence[Array], packed: Array, *_: Array) -> Array:
    """L⁻¹ dA U⁻¹ is the sum of L⁻¹ dL, below the diagonal, and dU U⁻¹."""
    lower, upper, divisor = _unpacked(packed)
    moved = chain_solve(lower, tangents[0], "lower")
    below = np.tril(chain_divide(moved, divisor, "upper"), -1)
    return np.tril(chain_matmul(lower, below), -1) + np.triu(moved - chain_matmul(below, upper))


def _vjp(g: Array, wanted: Selection, packed: Array, *_: Spec) -> Any:
    lower, upper, divisor = map(adjoint, _unpacked(packed))
    below = np.tril(chain_matmul(lower, np.tril(g, -1)) - chain_matmul(np.triu(g), upper), -1)
    return (chain_solve(lower, np.triu(g) + chain_divide(below, divisor, "lower"), "upper"),)


#: ``_known(a, packed)`` gives the constant `packed`, both factors of a square `a` whose rows are
#: already in order, with its derivative by `a`.
_known = stackwise(
    "known_lu",
    handed,
    broadcast_spec,
    _jvp,
    _vjp,
    keeps=False,
)


def _order(pivots: Array, rows: int) -> Array:
    """The order in which LAPACK's exchanges leave the rows, as a column."""

    def exchanged(swaps: Array) -> list[Array]:
        order = list(range(rows))
        for k, other in enumerate(swaps[:, 0].tolist()):
            order[k], order[other] = order[other], order[k]
        return [np.array(order)[:, None]]

    specs = [Spec((*pivots.shape[:-1], rows, 1), _INDEX)]
    return Routine("row order", partial(each, exchanged, specs), specs)(pivots[..., None])[0]


def _lapack_factors(a: Array) -> Array:
    return linalg.get_lapack_funcs("getrf", (a,))(a)[:2]


def _factored(a: Array) -> tuple[Array, Array, Array]:
    """Both factors in one matrix, the exchanges of rows, and the order that they lead to."""
    if a.ndim < 2:
        raise ValueError("The input array must be at least two-dimensional.")
    *stack, m, n = a.shape
    k = min(m, n)
    specs = [Spec(a.shape, a.dtype), Spec((*stack, k), _INDEX)]
    packed, pivots = Routine("lu_factor", partial(each, _lapack_factors, specs), specs)(a)
    order = _order(pivots, m)
    a = gathered(a, order, -2)
    head = _known(a[..., :k, :k], packed[..., :k, :k])
    if m == n:
        return head, pivots, order
    if m < n:
        whole = np.concatenate([head, substituted(_unit_lower(head), a[..., k:], "lower")], -1)
    else:
        rest = substituted(np.triu(head).mT, a[..., k:, :].mT, "lower").mT
        whole = np.concatenate([head, rest], -2)
    return valued(whole, packed), pivots, order


@replaces(linalg.lu_factor)
def lu_factor(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Sequence[Array]:
    packed, pivots, _ = _factored(*floats(a, check_finite=check_finite))
    message = "A diagonal number is exactly zero. Singular matrix."
    host.alert(diagonal_of(packed) == 0, message=message, category=linalg.LinAlgWarning)
    return results(packed, pivots, is_batch=packed.ndim > 2)


@replaces(linalg.lu)
def lu(
    a: Array,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Array, ...]:
    packed, _, order = _factored(*floats(a, check_finite=check_finite))
    k, places = min(packed.shape[-2:]), np.argsort(order, -2)
    lower, upper = _unit_lower(packed[..., :k]), np.triu(packed[..., :k, :])
    if permute_l:
        return gathered(lower, places, -2), upper
    if p_indices:
        return places[..., 0].astype(_INDEX), lower, upper
    return (places == np.arange(packed.shape[-2])).astype(real_dtype(packed.dtype)), lower, upper


@replaces(linalg.lu_solve)
def lu_solve(
    lu_and_piv: Sequence[Array],
    b: Array,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    packed, pivots = lu_and_piv
    packed, b = floats(packed, b)
    if trans not in (0, 1, 2):
        raise ValueError(f"trans must be 0, 1 or 2, not {trans!r}")
    if check_finite:
        require_finite(b)
    order = _order(as_tensor(pivots), square(packed).shape[-1])
    packed = conjugated(packed) if trans == 1 else packed
    lower = partial(Triangle(lower=True, unit=True, is_adjoint=trans > 0).solve, packed)
    upper = partial(Triangle(lower=False, is_adjoint=trans > 0).solve, packed)

    def solve(b: Array) -> Array:
        if trans:
            return gathered(lower(upper(b)), np.argsort(order, -2), -2)
        return upper(lower(gathered(b, order, -2)))

    return by_columns(solve, b, packed.shape[-1])
