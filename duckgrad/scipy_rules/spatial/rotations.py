"""The functions of quaternions behind `Rotation`, whose own methods run as twins.

SciPy has each twice: compiled, and in Python for any number of axes. Most rules run the latter.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from duckgrad import twins
from duckgrad.core import host
from duckgrad.core.primitive import with_batch
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64, Spec
from duckgrad.errors import UnsupportedError
from duckgrad.primitives.matrix_product import chain_matmul
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.table import refuse, replaces
from duckgrad.transforms.reverse import stop_gradient
from duckgrad.twins import making
from duckgrad.twins.calls import rule_for, step_for
from duckgrad.twins.exposure import any_followed
from duckgrad.twins.sessions import watching
from duckgrad.twins.steps import Args, Keywords, Step, calling, then

_COMPILED, _PYTHON = (
    sys.modules.get(f"scipy.spatial.transform._rotation_{kind}") for kind in ("cy", "xp")
)
Function = Callable[..., Array]


def _both(name: str) -> Callable[[Function], Function]:
    """Register a replacement for both of SciPy's functions of this name, if it has them."""
    return replaces(*(getattr(m, name) for m in (_COMPILED, _PYTHON) if hasattr(m, name)))


def _in_python(name: str, *args: Any, **kwargs: Any) -> Array:
    """Call the twin of SciPy's Python function, past any rule for it."""
    function = getattr(_PYTHON, name)
    return (making.twin_of(function, watching() is not None) or function)(*args, **kwargs)


for _name in ("from_euler", "from_davenport", "from_mrp", "as_mrp", "as_davenport", "approx_equal"):
    if hasattr(_COMPILED, _name) and hasattr(_PYTHON, _name):
        replaces(getattr(_COMPILED, _name))(partial(twins.call, getattr(_PYTHON, _name)))


def _series(coefficients: Sequence[float], x: Array) -> Array:
    """The polynomial whose coefficients begin with the constant term."""
    total: Array = 0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _canonical(quat: Array) -> Array:
    """Of a quaternion and its negative, the one whose first nonzero of w, x, y, z is positive."""
    x, y, z, w = (quat[..., k : k + 1] for k in range(4))
    return np.where(
        np.where(w != 0, w, np.where(x != 0, x, np.where(y != 0, y, z))) < 0, -quat, quat
    )


@_both("from_quat")
def _from_quat(
    quat: Array, normalize: bool = True, copy: bool = True, scalar_first: bool = False
) -> Array:
    quat = np.roll(quat, -1, -1) if scalar_first else quat
    if not normalize:
        return np.copy(quat) if copy else quat
    size = np.linalg.norm(quat, axis=-1, keepdims=True)
    host.alert(size == 0, message="Found zero norm quaternions in `quat`.", category=ValueError)
    return quat / size


@_both("as_quat")
def _as_quat(quat: Array, canonical: bool = False, scalar_first: bool = False) -> Array:
    quat = _canonical(quat) if canonical else np.copy(quat)
    return np.roll(quat, 1, -1) if scalar_first else quat


@_both("from_rotvec")
def _from_rotvec(rotvec: Array, degrees: bool = False) -> Array:
    """Near zero this uses series in the squared angle, which is smooth where the angle is not."""
    if rotvec.shape[-1:] != (3,):
        raise ValueError(f"Expected `rot_vec` to have shape (..., 3), got {rotvec.shape}")
    half = (np.deg2rad(rotvec) if degrees else rotvec) / 2
    squared = np.sum(half * half, -1, keepdims=True)
    near = squared < 1e-3
    angle = np.sqrt(np.where(near, 1, squared))
    sinc = _series((1, -1 / 6, 1 / 120, -1 / 5040, 1 / 362880), squared)
    cosine = _series((1, -1 / 2, 1 / 24, -1 / 720, 1 / 40320), squared)
    vector = half * np.where(near, sinc, np.sin(angle) / angle)
    return np.concatenate([vector, np.where(near, cosine, np.cos(angle))], -1)


@_both("as_rotvec")
def _as_rotvec(quat: Array, degrees: bool = False) -> Array:
    quat = _canonical(quat)
    vector, cosine = quat[..., :3], quat[..., 3:]
    squared = np.sum(vector * vector, -1, keepdims=True)
    near = squared < 1e-3
    sine, inverse = np.sqrt(np.where(near, 1, squared)), 1 / np.where(near, cosine, 1)
    series = _series([(-1) ** k / (2 * k + 1) for k in range(7)], squared * inverse * inverse)
    rotvec = 2 * vector * np.where(near, series * inverse, np.arctan2(sine, cosine) / sine)
    return np.rad2deg(rotvec) if degrees else rotvec


@_both("magnitude")
def _magnitude(quat: Array) -> Array:
    return np.linalg.norm(_as_rotvec(quat), axis=-1)


@rule_for(Rotation.magnitude)
def _magnitude_of(_: object, args: Args, kwargs: Keywords) -> Step | None:
    """The root is the last step, so that a square undoes it and keeps its curvature at zero."""
    if len(args) != 1 or not any_followed((getattr(args[0], "_quat", None),)):
        return None
    rotvec = step_for(Rotation.as_rotvec, args, kwargs)
    return then(rotvec, lambda found: calling(np.linalg.norm, (found,), {"axis": -1}))


@_both("inv")
def _inv(quat: Array) -> Array:
    return quat * np.array([-1.0, -1, -1, 1])


@_both("compose_quat")
def _compose(p: Array, q: Array) -> Array:
    u, s, v, t = p[..., :3], p[..., 3:], q[..., :3], q[..., 3:]
    scalar = s * t - np.sum(u * v, -1, keepdims=True)
    return np.concatenate([s * v + t * u + np.cross(u, v), scalar], -1)


@_both("apply")
def _apply(quat: Array, points: Array, inverse: bool = False) -> Array:
    u, s = quat[..., :3], -quat[..., 3:] if inverse else quat[..., 3:]
    along = 2 * np.sum(u * points, -1, keepdims=True) * u
    return (s * s - np.sum(u * u, -1, keepdims=True)) * points + along + 2 * s * np.cross(u, points)


@_both("as_matrix")
def _as_matrix(quat: Array) -> Array:
    return _apply(quat[..., None, :], np.eye(3), inverse=True)


@_both("pow")
def _pow(quat: Array, n: Any) -> Array:
    if np.size(n) != 1:
        raise ValueError("Array exponent must be a scalar")
    n = np.reshape(n, ())
    flips = (abs(n) == 1) & np.any(_canonical(quat) != quat, -1, keepdims=True)
    return _from_rotvec(n * _as_rotvec(quat)) * np.where(flips, -1, 1)  # ±1 keep the sign


@_both("setitem")
def _setitem(quat: Array, value: Array, indexer: Any) -> Array:
    changed: Array = np.copy(as_tensor(quat))
    changed[indexer, ...] = value
    return changed


def _by_scipy(name: str, is_flat: bool, *arrays: Array, pick: Any = ..., **options: Any) -> Array:
    """Return what SciPy's own function finds, or the item `pick` of that, with no derivative."""
    function = getattr(_COMPILED if is_flat else _PYTHON, name)

    def plain(*arrays: Array) -> Array:
        return function(*map(np.array, arrays), **options)[pick]

    return host.call_steady(plain, *stop_gradient(arrays))


@_both("as_euler")
def _as_euler(quat: Array, seq: str, **options: bool) -> Array:
    """SciPy's own angles, with its warning of gimbal lock, and the slopes of its formula."""
    found = _by_scipy("as_euler", quat.ndim == 2, quat, seq=seq, **options)
    formula = _in_python("as_euler", quat, seq, **options | {"suppress_warnings": True})
    return found + (formula - stop_gradient(formula))


# Best fits. Each is the eigenvector of a symmetric 4 x 4 matrix for its greatest eigenvalue.
def _leading(matrix: Array, quat: Array) -> Array:
    """Return `quat`, which SciPy has found, with the slopes of that eigenvector of `matrix`.

    The other eigenvalues may be equal, and are for an exact rotation.
    """

    def jvp(tangents: Sequence[Array], out: Sequence[Array], matrix: Array, _: Array) -> Array:
        q = out[0][..., None]
        along, value = q @ q.mT, q.mT @ matrix @ q
        response = (np.eye(4) - along) @ np.linalg.inv(value * (np.eye(4) + along) - matrix)
        return [chain_matmul(response, chain_matmul(tangents[0], q))[..., 0]]

    def batch(batched: Sequence[bool], *args: Array) -> list[Array]:
        return [_leading(*with_batch(batched, args))]

    specs = [Spec(quat.shape, FLOAT64)]
    return Routine("rotation", lambda _, quat: [quat], specs, jvp, batch=batch)(matrix, quat)[0]


def _agreement(matrix: Array) -> Array:
    """Return K such that q K q is the inner product of `matrix` with the matrix of q."""
    trace = np.trace(matrix, axis1=-2, axis2=-1)[..., None, None]
    twist = (matrix - matrix.mT)[..., [2, 0, 1], [1, 2, 0]][..., None]
    upper = np.concatenate([matrix + matrix.mT - trace * np.eye(3), twist], -1)
    return np.concatenate([upper, np.concatenate([twist.mT, trace], -1)], -2)


@_both("from_matrix")
def _from_matrix(matrix: Array, assume_valid: bool = False) -> Array:
    """SciPy takes the nearest rotation, so the slopes are those of that projection."""
    if assume_valid and matrix.shape[-2:] == (3, 3):
        return _in_python("from_matrix", matrix, assume_valid=True)
    quat = _by_scipy("from_matrix", matrix.ndim < 4, matrix)
    return _leading(_agreement(matrix), quat)


@_both("mean")
def _mean(quat: Array, weights: Any = None, axis: Any = None) -> Array:
    given = () if weights is None else (as_tensor(weights, FLOAT64),)
    found = _by_scipy("mean", quat.ndim == 2, quat, *given, axis=axis)
    outer = quat[..., None] * quat[..., None, :] * (given[0][..., None, None] if given else 1)
    axes = np.arange(quat.ndim - 1)[slice(None) if axis is None else np.ravel(axis).astype(int)]
    return _leading(np.reshape(np.sum(outer, tuple(set(axes.tolist()))), (*found.shape, 4)), found)


@_both("align_vectors")
def _align_vectors(
    a: Array, b: Array, weights: Array = None, return_sensitivity: bool = False
) -> tuple[Array, Array, None]:
    if return_sensitivity or a.size == 3:
        option = "`return_sensitivity`" if return_sensitivity else "a single pair of vectors"
        refuse("spatial.transform.Rotation.align_vectors", option)
    weights = np.ones(len(a)) if weights is None else weights
    message = "Rotation.align_vectors has no derivative with an infinite weight. Use a large one."
    host.alert(np.isinf(weights), message=message, category=UnsupportedError)
    found = _by_scipy("align_vectors", True, a, b, weights, pick=0)
    quat = _leading(_agreement((weights[:, None] * a).T @ b), found)
    squares = np.sum(weights[:, None] * np.square(a - _apply(quat, b)))
    return quat, np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))[()], None
