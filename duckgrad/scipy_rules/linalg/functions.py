"""Functions of a matrix. No rule uses eigenvectors, so each is right at repeated eigenvalues."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core import host
from duckgrad.core.elementwise import chain, no_derivative
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, doubles, inexact
from duckgrad.functions import matrices
from duckgrad.primitives import exponential
from duckgrad.primitives.matrix_product import adjoint, chain_matmul
from duckgrad.primitives.solvers import inverse, valued
from duckgrad.primitives.stacks import broadcast_spec, diagonal_of, handed, stackwise
from duckgrad.scipy_rules.linalg.equations import chain_sylvester
from duckgrad.scipy_rules.linalg.operands import floats, require_finite, results, square
from duckgrad.scipy_rules.table import refuse, replaces

#: So many square roots bring eigenvalues that span 60 decades within the reach of the nodes.
_ROOTS = 6
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)


def _known(name: str, derivative: Callable[[Array, Array], Array]) -> Primitive:
    """A primitive of ``(a, x)`` that gives the constant x = f(a), with its derivative by `a`.

    ``derivative(x, e)`` is that along `e`. At the adjoint of `x` it is its own transpose.
    """
    return stackwise(
        name,
        handed,
        broadcast_spec,
        lambda tangents, x, *_: derivative(x, tangents[0]),
        lambda g, wanted, x, *_: (derivative(adjoint(x), g),),
        keeps=False,
    )


def _root_change(root: Array, e: Array) -> Array:
    return chain_sylvester(root, root, e)


def _log_change(log: Array, e: Array) -> Array:
    """log A = 2ˢ log R for a high root R, where d log R = ∫ M dR M dt with M = (I + t (R - I))⁻¹.

    The roots come from the logarithm, and so are on its branch.
    """
    identity = np.eye(log.shape[-1], dtype=log.dtype)
    level = no_derivative(np.mean(diagonal_of(log).real, -1))[..., None, None]
    roots = [exponential.expm((log - level * identity) / 2**_ROOTS)]
    while len(roots) < _ROOTS:
        roots.append(roots[-1] @ roots[-1])
    for root in reversed(roots):
        e = _root_change(root, e)
    t, weights = (x.astype(level.dtype)[:, None, None] for x in ((_NODES + 1) / 2, _WEIGHTS / 2))
    m = inverse(identity + t * (roots[0] - identity)[..., None, :, :], strict=False)
    integral = np.sum(weights * chain_matmul(m, e[..., None, :, :], m), -3)
    return chain(integral, 2**_ROOTS * np.exp(-level))


_root, _log = _known("sqrtm", _root_change), _known("logm", _log_change)


def _double(a: Array) -> Array:
    return doubles(square(a))


def _applied(function: Callable[..., Array], known: Primitive, a: Array, **options: Any) -> Array:
    """SciPy's value, which is complex for a real matrix only where it has to be, with its rule."""
    if not options.get("disp", True):
        refuse(f"linalg.{function.__name__}", "disp=False")
    if a.ndim < 2:
        refuse(f"linalg.{function.__name__}", "fewer than two axes")
    x = host.call(function, a, **options)
    return known(as_tensor(a, x.dtype), x) if x.size else x


@replaces(linalg.sqrtm)
def sqrtm(A: Array, **options: Any) -> Array:
    return _applied(linalg.sqrtm, _root, inexact(A), **options)


@replaces(linalg.logm)
def logm(A: Array, **options: Any) -> Array:
    return _applied(linalg.logm, _log, np.atleast_2d(inexact(A)), **options)


@replaces(linalg.expm)
def expm(A: Array) -> Array:
    return matrices.expm(as_tensor(A))


@replaces(linalg.expm_frechet)
def expm_frechet(
    A: Array,
    E: Array,
    method: str | None = None,
    compute_expm: bool = True,
    check_finite: bool = True,
) -> Any:
    (a,), (e,) = (map(_double, floats(x, check_finite=check_finite)) for x in (A, E))
    a, e = np.broadcast_arrays(a, as_tensor(e, np.result_type(a, e)))
    assert exponential.expm.jvp is not None
    value = exponential.expm(a)
    change = exponential.expm.jvp([e], value, as_tensor(a, e.dtype))
    return results(value, change, is_batch=a.ndim > 2) if compute_expm else change


@replaces(linalg.fractional_matrix_power)
def fractional_matrix_power(A: Array, t: Array) -> Array:
    a = square(inexact(A))
    require_finite(a)
    if isinstance(t, int | float | np.number) and t == int(t):
        return np.linalg.matrix_power(a, int(t))
    value = host.call(linalg.fractional_matrix_power, a, as_tensor(t))
    formula = exponential.expm(t * logm(_double(a)))
    return valued(
        as_tensor(formula if value.dtype.kind == "c" else formula.real, value.dtype), value
    )
