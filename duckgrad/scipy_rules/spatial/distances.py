"""Distances between all pairs of points. A distance of zero is a kink, whose slope is 0."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import spatial
from scipy.spatial import distance

from duckgrad import twins
from duckgrad.core import host
from duckgrad.core.elementwise import times
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64, Spec
from duckgrad.primitives.matrix_product import chain_matmul
from duckgrad.scipy_rules import ufuncs as special
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.table import refuse, replaces
from duckgrad.transforms.reverse import stop_gradient
from duckgrad.twins import exposure

#: The most differences of coordinates that a Euclidean distance in many dimensions holds at once.
_MOST_HELD = 1 << 24


def _gaps(a: Array, b: Array) -> Array:
    return a[:, None] - b


def _weighted(terms: Array, w: Array) -> Array:
    return np.sum(terms if w is None else w * terms, -1)


def _root(squares: Array) -> Array:
    return np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))


def _is_large(a: Array, b: Array) -> bool:
    return bool(a.shape[1] > 4 and a.size * len(b) > _MOST_HELD)


def _squares_by_products(a: Array, b: Array) -> Array:
    """Return the squared distances, whose slopes come from matrix products."""

    def centred(a: Array, b: Array) -> tuple[Array, Array]:  # so that less cancels
        centre = stop_gradient(np.mean(np.where(np.isfinite(b), b, 0), 0))
        return a - centre, b - centre

    def jvp(tangents: Sequence[Array], _: Array, *points: Array) -> list[Array]:
        def part(t: Array, near: Array, far: Array) -> Array:
            return 2 * (np.sum(times(t, near), 1)[:, None] - chain_matmul(t, far.T))

        (a, b), (ta, tb) = centred(*points), tangents
        return [(0 if ta is None else part(ta, a, b)) + (0 if tb is None else part(tb, b, a).T)]

    def vjp(g: Sequence[Array], wanted: Selection, _: Array, *points: Array) -> list[Array]:
        a, b = centred(*points)
        return [
            2 * (times(np.sum(each, 1)[:, None], near) - chain_matmul(each, far)) if want else None
            for want, (each, near, far) in zip(wanted, [(g[0], a, b), (g[0].T, b, a)])
        ]

    specs = [Spec((len(a), len(b)), FLOAT64)]
    return Routine("cdist", lambda a, b: [distance.cdist(a, b, "sqeuclidean")], specs, jvp, vjp)(
        a, b
    )[0]


def _sqeuclidean(a: Array, b: Array, w: Array = None) -> Array:
    if w is None and _is_large(a, b):
        return _squares_by_products(a, b)
    return _weighted(np.square(_gaps(a, b)), w)


def _minkowski(a: Array, b: Array, p: Array = 2.0, w: Array = None) -> Array:
    host.alert(np.less_equal(p, 0), message="p must be greater than 0", category=ValueError)
    if not exposure.any_followed((p,)):
        if p == np.inf:
            sizes = abs(_gaps(a, b)) * (1 if w is None else w != 0)
            return np.max(np.where(np.isnan(sizes), 0, sizes), -1)  # SciPy passes over a NaN
        if p == 1:
            return _weighted(abs(_gaps(a, b)), w)
        if p == 2 and (w is not None or _is_large(a, b)):
            return _root(_sqeuclidean(a, b, w))
        if w is None:
            return np.linalg.norm(_gaps(a, b), p, -1)
    total = _weighted(abs(_gaps(a, b)) ** p, w)
    found = np.where(total == 0, 0, np.where(total == 0, 1, total) ** (1 / p))
    return np.where(p == np.inf, _minkowski(a, b, np.inf, w), found)


def _seuclidean(a: Array, b: Array, V: Array) -> Array:
    if V.shape != a.shape[1:]:
        raise ValueError("Variance vector V must have one entry for each dimension of the points.")
    return _minkowski(a / np.sqrt(V), b / np.sqrt(V))


def _mahalanobis(a: Array, b: Array, VI: Array) -> Array:
    gaps = _gaps(a, b)
    return _root(np.sum(gaps @ VI * gaps, -1))


def _cosine(a: Array, b: Array, w: Array = None) -> Array:
    a, b = (x / np.sqrt(_weighted(x * x, w))[:, None] for x in (a, b))
    found = 1 - (a if w is None else a * w) @ b.T
    return found + stop_gradient(np.clip(found, 0, 2) - found)  # only rounding is cut off


def _correlation(a: Array, b: Array, w: Array = None) -> Array:
    total = a.shape[1] if w is None else np.sum(w)
    a, b = (x - _weighted(x, w)[:, None] / total for x in (a, b))
    return _cosine(a, b, w)


def _canberra(a: Array, b: Array, w: Array = None) -> Array:
    sizes = abs(a)[:, None] + abs(b)
    return _weighted(abs(_gaps(a, b)) / np.where(sizes == 0, 1, sizes), w)


def _braycurtis(a: Array, b: Array, w: Array = None) -> Array:
    return _weighted(abs(_gaps(a, b)), w) / _weighted(abs(a[:, None] + b), w)


def _jensenshannon(a: Array, b: Array) -> Array:
    p, q = (a / np.sum(a, 1, keepdims=True))[:, None], b / np.sum(b, 1, keepdims=True)
    middle = (p + q) / 2
    return _root(np.sum(special.rel_entr(p, middle) + special.rel_entr(q, middle), -1) / 2)


_METRICS: dict[str, Callable[..., Array]] = {
    "braycurtis": _braycurtis,
    "canberra": _canberra,
    "chebyshev": lambda a, b, w=None: _minkowski(a, b, np.inf, w),
    "cityblock": lambda a, b, w=None: _minkowski(a, b, 1, w),
    "correlation": _correlation,
    "cosine": _cosine,
    "euclidean": lambda a, b, w=None: _minkowski(a, b, 2, w),
    "jensenshannon": _jensenshannon,
    "mahalanobis": _mahalanobis,
    "minkowski": _minkowski,
    "seuclidean": _seuclidean,
    "sqeuclidean": _sqeuclidean,
}


def _name_of(metric: object) -> str | None:
    """Return the full name of one of SciPy's metrics. None stands for a function of the user's."""
    if callable(metric):
        name = getattr(metric, "__name__", "")
        return name if name in _METRICS and getattr(distance, name) is metric else None
    if not isinstance(metric, str):
        raise TypeError("2nd argument metric must be a string identifier or a function.")
    known = getattr(distance, "_METRIC_ALIAS", {}).get(metric.lower())
    return str(getattr(known, "canonical_name", metric.lower()))


def _options(name: str, given: dict[str, Any], *sets: Array) -> dict[str, Any]:
    """Return a metric's options as tensors, with the spread of the points if that is left out."""
    found = {key: value for key, value in given.items() if value is not None}
    found |= {key: as_tensor(found[key], FLOAT64) for key in ("w", "V", "VI") if key in found}
    if "w" in found:
        if found["w"].shape != sets[0].shape[1:]:
            raise ValueError("Weights must have same size as input vector.")
        message = "Input weights should be all non-negative"
        host.alert(found["w"] < 0, message=message, category=ValueError)
    if name == "seuclidean" and "V" not in found:
        found["V"] = np.var(np.concatenate(sets), axis=0, ddof=1)
    if name == "mahalanobis" and "VI" not in found:
        if len(points := np.concatenate(sets)) <= points.shape[1]:
            raise ValueError(
                f"The number of observations ({len(points)}) is too small; the covariance matrix "
                "is singular."
            )
        found["VI"] = np.linalg.inv(np.atleast_2d(np.cov(points.T)))
    return found


def _all_pairs(function: Any, sets: Sequence[Any], metric: Any, options: dict[str, Any]) -> Array:
    """Return what `cdist` does for two sets of points, and `pdist` for one."""
    title, sets = f"spatial.distance.{function.__name__}", [*map(as_tensor, sets)]
    if options.pop("out", None) is not None:
        refuse(title, "`out`")
    if any(points.ndim != 2 for points in sets):
        raise ValueError("The points must be given as a 2-dimensional array.")
    if sets[0].shape[1] != sets[-1].shape[1]:
        raise ValueError("XA and XB must have the same number of columns (i.e. feature dimension.)")
    m, n, name = len(sets[0]), len(sets[-1]), _name_of(metric)
    if name is None:
        pairs = np.ndindex(m, n) if len(sets) == 2 else zip(*np.triu_indices(n, 1))
        each = [twins.call(metric, sets[0][i], sets[-1][j], **options) for i, j in pairs]
        return np.reshape(as_tensor(each, FLOAT64), (m, n) if len(sets) == 2 else len(each))
    if name not in _METRICS:  # the others count agreements, so they are steps
        if exposure.any_followed(options.values()) or name.startswith("test_"):
            refuse(title, f"the metric {name!r} and these options")
        return host.call_steady(partial(function, metric=metric, **options), *stop_gradient(sets))
    if any(points.dtype.kind == "c" for points in sets):
        refuse(title, "complex points")
    sets = [points.astype(FLOAT64) for points in sets]
    found = _METRICS[name](sets[0], sets[-1], **_options(name, options, *sets))
    return found if len(sets) == 2 else found[np.triu_indices(n, 1)]


@replaces(distance.cdist)
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Array:
    return _all_pairs(distance.cdist, (XA, XB), metric, options)


@replaces(distance.pdist)
def _pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Array:
    return _all_pairs(distance.pdist, (X,), metric, options)


@replaces(spatial.distance_matrix)
def _distance_matrix(x: Any, y: Any, p: Array = 2.0, threshold: int = 0) -> Array:
    return _cdist(x, y, "minkowski", p=p)


@replaces(distance.squareform)
def _squareform(X: Any, force: str = "no", checks: bool = True) -> Array:
    """SciPy arranges the elements' positions, counted from 1, and so also checks the shape."""
    X = np.atleast_1d(as_tensor(X))
    places = distance.squareform(np.arange(1, X.size + 1).reshape(X.shape), force, checks=False)
    if checks and X.ndim == 2:
        for fault, message in (
            (X != X.T, "Distance matrix 'X' must be symmetric."),
            (np.diagonal(X) != 0, "Distance matrix 'X' diagonal must be zero."),
        ):
            host.alert(fault, message=message, category=ValueError)
    return np.concatenate([np.zeros(1, X.dtype), np.ravel(X)])[places]
