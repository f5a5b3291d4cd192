"""Sylvester, Lyapunov and Riccati equations. The derivative of each solves a Sylvester equation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core.modes import current
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec
from duckgrad.primitives.matrix_product import adjoint, chain_matmul, summed_matmul
from duckgrad.primitives.solvers import chain_divide, chain_solve, inverse
from duckgrad.primitives.stacks import broadcast_spec, stackwise, sum_of_terms
from duckgrad.scipy_rules.linalg.operands import attempted, each, floats, square, zeroed
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.table import replaces

_METHODS: dict[str, Callable[..., Array]] = {
    "sylvester": linalg.solve_sylvester,
    "lyapunov": lambda a, _, q: linalg.solve_continuous_lyapunov(a, q),
}


def _solve(a: Array, b: Array, q: Array, *, method: str) -> Array:
    specs = [broadcast_spec(a, b, q)]
    if method in _METHODS:
        return each(lambda *args: [_METHODS[method](*args)], specs, a, b, q)[0]
    with np.errstate(all="ignore"):
        (x,) = each(lambda *args: [attempted(linalg.solve_sylvester, *args)], specs, a, b, q)
    return zeroed(x, q, (-2, -1)) if method == "zero wins" else x


def chain_sylvester(a: Array, b: Array, q: Array) -> Array:
    """The X with A X + X B = Q, as a product of the chain rule. It never raises."""
    dtype = np.result_type(a.dtype, b.dtype, q.dtype)
    given = (x if x.dtype == dtype else x.astype(dtype) for x in (a, b, q))
    return _sylvester(*given, method="lenient" if current().ieee else "zero wins")


def _jvp(tangents: Sequence[Array], x: Array, a: Array, b: Array, q: Array, **_: Any) -> Array:
    da, db, dq = tangents
    left = None if da is None else -chain_matmul(da, x)
    right = None if db is None else -chain_matmul(x, db)
    return chain_sylvester(a, b, sum_of_terms(dq, left, right))


def _vjp(g: Array, wanted: Selection, x: Array, a: Array, b: Array, q: Array, **_: Any) -> Any:
    y = chain_sylvester(adjoint(a), adjoint(b), g)
    ga = summed_matmul(-y, adjoint(x), a.shape) if wanted[0] else None
    return ga, summed_matmul(adjoint(x), -y, b.shape) if wanted[1] else None, y


#: ``_sylvester(a, b, q, method=)`` of stacks with one dtype. The `_METHODS` raise as SciPy does.
#: "lenient" gives NaN instead, as "zero wins" does unless `q` is zero.
_sylvester = stackwise("sylvester", _solve, broadcast_spec, _jvp, _vjp, raises=True)


@replaces(linalg.solve_sylvester)
def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    a, b, q = floats(a, b, q)
    if q.shape[-2:] != (square(a).shape[-1], square(b).shape[-1]):
        raise ValueError(f"q of shape {q.shape} does not fit a {a.shape} and b {b.shape}")
    return _sylvester(a, b, q, method="sylvester")


@replaces(linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    a, q = (square(np.atleast_2d(x)) for x in floats(a, q))
    if a.shape[-1] != q.shape[-1]:
        raise ValueError("Matrix a and q should have the same shape.")
    return _sylvester(a, adjoint(a), q, method="lyapunov")


def _stein(f: Array, c: Array) -> Array:
    """The Z with Fᴴ Z F - Z = C. Cayley's transform makes it a Sylvester equation."""
    identity = np.eye(f.shape[-1], dtype=f.dtype)
    m = inverse(f + identity, strict=False)
    g = identity - 2 * m
    return chain_sylvester(adjoint(g), g, 2 * chain_matmul(adjoint(m), c, m))


def _riccati_jvp(
    is_discrete: bool, names: str, tangents: Sequence[Array], out: Sequence[Array], *args: Array
) -> list[Array]:
    """The change of X that cancels the residual's. The gain K is optimal, so it counts as fixed."""
    (x,), given, moving = out, dict(zip(names, args)), dict(zip(names, tangents))
    a, b, r, e, s = map(given.get, "abres")
    da, db, dq, dr, de, ds = map(moving.get, "abqres")
    xe = x if e is None else x @ e
    if is_discrete:
        gain = chain_solve(r + adjoint(b) @ x @ b, adjoint(sum_of_terms(adjoint(a) @ x @ b, s)))
    else:
        gain = chain_solve(r, adjoint(sum_of_terms(adjoint(xe) @ b, s)))
    loop = a - b @ gain
    by_loop, by_e = (x @ loop, -xe) if is_discrete else (xe, x @ loop)
    half = sum_of_terms(
        None if da is None else chain_matmul(adjoint(by_loop), da),
        None if db is None else -chain_matmul(adjoint(by_loop), db, gain),
        None if dq is None else 0.5 * dq,
        None if dr is None else 0.5 * chain_matmul(adjoint(gain), dr, gain),
        None if de is None else chain_matmul(adjoint(by_e), de),
        None if ds is None else -chain_matmul(ds, gain),
    )
    f, c = loop if e is None else chain_solve(e, loop), -half - adjoint(half)
    z = _stein(f, c) if is_discrete else chain_sylvester(adjoint(f), f, c)
    z = z if e is None else chain_divide(chain_solve(adjoint(e), z), e)
    return [np.broadcast_to(z, x.shape)]


def _riccati(solver: Callable[..., Array], balanced: bool, **operands: Array) -> Array:
    names = "".join(name for name, x in operands.items() if x is not None)
    given = floats(*(operands[name] for name in names))
    dtype = np.promote_types(given[0].dtype, np.float64)
    given = [np.atleast_2d(x) for x in given]
    specs = [Spec(broadcast_spec(*given, given[0]).shape, dtype)]

    def solve(*matrices: Array) -> list[Array]:
        return [solver(**dict(zip(names, matrices)), balanced=balanced)]

    def jvp(tangents: Sequence[Array], out: Sequence[Array], *args: Array) -> list[Array]:
        is_discrete = solver is linalg.solve_discrete_are
        return _riccati_jvp(is_discrete, names, tangents, out, *(x.astype(dtype) for x in args))

    return Routine(solver.__name__, partial(each, solve, specs), specs, jvp, raises=True)(*given)[0]


@replaces(linalg.solve_continuous_are)
def solve_continuous_are(
    a: Array, b: Array, q: Array, r: Array, e: Array = None, s: Array = None, balanced: bool = True
) -> Array:
    return _riccati(linalg.solve_continuous_are, balanced, a=a, b=b, q=q, r=r, e=e, s=s)


@replaces(linalg.solve_discrete_are)
def solve_discrete_are(
    a: Array, b: Array, q: Array, r: Array, e: Array = None, s: Array = None, balanced: bool = True
) -> Array:
    return _riccati(linalg.solve_discrete_are, balanced, a=a, b=b, q=q, r=r, e=e, s=s)
