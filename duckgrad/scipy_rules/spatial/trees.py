"""k-d trees: SciPy finds the neighbours, and the distances to them are computed again."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
from scipy import sparse, spatial

from duckgrad import twins
from duckgrad.core import host
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64
from duckgrad.scipy_rules.table import refuse
from duckgrad.twins import exposure, unseen
from duckgrad.twins.calls import rule_for
from duckgrad.twins.sessions import is_followed, note_conversion, note_holder
from duckgrad.twins.steps import Args, Keywords, Step


def _coordinates(thing: Any) -> Array:
    x = as_tensor(thing) if exposure.any_followed((thing,)) else np.asarray(thing)
    if x.dtype.kind == "c":
        raise TypeError("KDTree does not work with complex data")
    return x.astype(FLOAT64)


def _constant(x: Array) -> Array:
    """Return `x` with no derivative, and as an ndarray unless it is traced or batched."""
    if type(x) is not Tensor:
        return x
    return x if is_followed(x := x.detach()) else x.numpy()


class Tree:
    """Stands for a `KDTree` or a `cKDTree` whose points a transform follows.

    SciPy's own tree is built when a query runs, and so anew in a compiled call with new points.
    """

    def __init__(self, kind: type, data: Array, build: Callable[[Array], Any], boxsize: Array):
        self._kind, self._build, self.data, self.boxsize = kind, build, data, boxsize
        self.n, self.m = data.shape

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    @property
    def mins(self) -> Array:
        return np.min(self.data, 0)

    @property
    def maxes(self) -> Array:
        return np.max(self.data, 0)

    def _ask(self, question: Callable[..., Any], *operands: Any, steady: bool = False) -> Array:
        """Return ``question(tree, *operands)``, with SciPy's own tree for each of ours."""
        given = (self, *operands)
        builds = [each._build if type(each) is Tree else np.asarray for each in given]
        arrays = [each.data if type(each) is Tree else _coordinates(each) for each in given]

        def search(*arrays: Array) -> Any:
            return question(*(build(array) for build, array in zip(builds, arrays)))

        return (host.call_steady if steady else host.call)(search, *map(_constant, arrays))

    def _lengths(self, gaps: Array, p: float) -> Array:
        if self.boxsize is not None:  # a side of 0 is not periodic
            gaps = gaps - self.boxsize * np.round(gaps / np.where(self.boxsize, self.boxsize, 1))
        return np.linalg.norm(gaps, p, -1)

    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: Any = np.inf,
        workers: int = 1,
    ) -> tuple[Array, Array]:
        """Return the distances to the nearest points, which have slopes, and their indices."""
        x, k, p = _coordinates(x), np.asarray(k).tolist(), float(p)

        def nearest(tree: Any, x: Array, bound: Array) -> Array:
            return tree.query(x, k, eps, p, float(bound), workers)[1]

        found = self._ask(nearest, x, distance_upper_bound, steady=True)
        points = self.data if self.n else np.zeros((1, self.m))
        points = (as_tensor(points) if type(found) is Tensor else points)[
            np.where(found < self.n, found, 0)
        ]
        lengths = self._lengths((x if found.ndim < x.ndim else x[..., None, :]) - points, p)
        return np.where(found < self.n, lengths, np.inf)[()], found[()]

    def query_ball_point(self, x: Any, r: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the indices of the points within `r` of each of `x`, or how many there are."""

        def within(tree: Any, x: Array, r: Array) -> Any:
            return tree.query_ball_point(x, r, *args, **kwargs)

        if kwargs.get("return_length") or any(args[4:]):
            return self._ask(within, x, r, steady=True)[()]
        if not (shape := _coordinates(x).shape[:-1]):
            return self._ask(lambda *given: np.array(within(*given), np.intp), x, r).tolist()
        lists = _unpacked(*self._ask(lambda *given: _packed(within(*given).ravel()), x, r))
        return np.fromiter(lists, object, len(lists)).reshape(shape)

    def query_ball_tree(self, other: Any, r: Any, *args: Any, **kwargs: Any) -> list[list[int]]:
        """Return, for each point, the indices of those of `other` within `r` of it."""

        def within(tree: Any, other: Any, r: Array) -> tuple[Array, Array]:
            return _packed(tree.query_ball_tree(other, float(r), *args, **kwargs))

        return _unpacked(*self._ask(within, _ours(other), r))

    def query_pairs(
        self, r: Any, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """Return the pairs of indices of the points that lie within `r` of each other."""
        if output_type not in ("set", "ndarray"):
            raise ValueError("Invalid output type")
        found = self._ask(lambda tree, r: tree.query_pairs(float(r), p, eps, "ndarray"), r)
        return set(map(tuple, found.tolist())) if output_type == "set" else found

    def count_neighbors(
        self, other: Any, r: Any, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Array:
        """Return how many pairs lie within each of `r`."""
        if exposure.any_followed((weights,)):
            refuse("spatial.KDTree.count_neighbors", "`weights` that a transform follows")

        def count(tree: Any, other: Any, r: Array) -> Array:
            return tree.count_neighbors(other, r[()], p, weights, cumulative)

        return self._ask(count, _ours(other), r, steady=True)[()]

    def sparse_distance_matrix(
        self, other: Any, max_distance: Any, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """Return the distances up to `max_distance`, as a COO matrix or as a dict."""
        if output_type not in ("coo_matrix", "dict"):
            option = f"output_type={output_type!r}, only with 'coo_matrix' or 'dict'"
            refuse("spatial.KDTree.sparse_distance_matrix", option)

        def pairs(tree: Any, other: Any, reach: Array) -> tuple[Array, Array]:
            found = tree.sparse_distance_matrix(other, float(reach), p, "ndarray")
            return found["i"], found["j"]

        i, j = self._ask(pairs, other := _ours(other), max_distance)
        lengths = self._lengths(as_tensor(self.data)[i] - as_tensor(other.data)[j], p)
        if output_type == "dict":
            return dict(zip(zip(i.tolist(), j.tolist()), lengths))
        return twins.call(sparse.coo_matrix, (lengths, (i, j)), shape=(self.n, other.n))


def _packed(lists: Any) -> tuple[Array, Array]:
    """Return lists of indices as two arrays: their lengths, and all their items."""
    return np.fromiter(map(len, lists), np.intp), np.fromiter(chain(*lists), np.intp)


def _unpacked(lengths: Array, items: Array) -> list[list[int]]:
    items = items.tolist()
    return [items[start:end] for start, end in pairwise(accumulate(lengths.tolist(), initial=0))]


def _ours(tree: Any) -> Tree:
    return tree if type(tree) is Tree else Tree(type(tree), tree.data, lambda _: tree, tree.boxsize)


def _planted(kind: type, /, data: Any, *args: Any, **kwargs: Any) -> Tree:
    data, last = _coordinates(data), list[Any]()
    boxsize = [*args[4:], kwargs.pop("boxsize", None)][0]
    if exposure.any_followed((boxsize,)) and as_tensor(boxsize).requires_grad:
        refuse("spatial.KDTree", "a `boxsize` that has a gradient")
    sides = None if boxsize is None else np.array(boxsize, float)
    if data.ndim != 2:
        raise ValueError("data must be of shape (n, m), where there are n points of dimension m")
    message = "data must be finite, check for nan or inf values"
    host.alert(~np.isfinite(data), message=message, category=ValueError)

    def build(points: Array) -> Any:
        tree = last[0] if last else None
        if tree is None or not np.array_equal(tree.data, points):
            last[:] = [tree := kind(np.array(points), *args[:4], boxsize=sides, **kwargs)]
        return tree

    box = None if sides is None else np.broadcast_to(sides, data.shape[1])
    note_holder(found := Tree(kind, data, build, box))
    return found


@rule_for(spatial.KDTree, spatial.cKDTree)
def _construct(kind: type, args: Args, kwargs: Keywords) -> Step | None:
    if not exposure.any_followed((*args, *kwargs.values())):
        return None
    note_conversion()
    return unseen.prepared(partial(_planted, kind), args, kwargs, None)


def _query(name: str, _: object, args: Args, kwargs: Keywords) -> Step | None:
    """The rule for a method of one of SciPy's own trees, which is given a tensor or one of ours."""
    given = (*args, *kwargs.values())
    if not exposure.any_followed(given) and Tree not in map(type, given):
        return None
    note_conversion()
    return unseen.prepared(getattr(_ours(args[0]), name), args[1:], kwargs, None)


for _name in filter(lambda name: name.startswith(("query", "count", "sparse")), vars(Tree)):
    rule_for(getattr(spatial.KDTree, _name), getattr(spatial.cKDTree, _name))(
        partial(_query, _name)
    )
