"""Sorting and searching along the last axis."""

from typing import Any

import numpy as np

from duckgrad.core.elementwise import Elementwise, common
from duckgrad.core.primitive import Primitive, Rule, Selection, linear, same_spec, with_batch
from duckgrad.core.values import Array
from duckgrad.dtypes import INT64, Spec


def _ascending(x: Any) -> tuple[Any, Any]:
    """The flat positions that sort each row, or a slice if they are sorted, and their values."""
    if (x[..., :-1] <= x[..., 1:]).all():
        return slice(None), x.ravel()
    order = np.argsort(x).reshape(-1, x.shape[-1])
    order += np.arange(0, x.size, x.shape[-1])[:, None]
    return order.ravel(), x.ravel()[order.ravel()]


def _matched(t: Any, source: Any, target: Any) -> Any:
    out = np.empty(t.size, t.dtype)
    if t.size:
        with np.errstate(invalid="ignore"):  # complex comparisons warn of NaN
            (origins, keys), (places, _) = _ascending(source), _ascending(target)
        moved = t.ravel()[origins]
        opens = np.ones(t.size + 1, bool)
        opens[1:-1] = (keys[1:] != keys[:-1]) & ~np.isnan(keys[:-1])
        opens[:: t.shape[-1]] = True
        if not opens.all():
            starts = np.flatnonzero(opens)
            counts = np.diff(starts)
            sums = np.add.reduceat(moved, starts[:-1], dtype=np.promote_types(t.dtype, np.float32))
            moved = np.repeat(sums / counts, counts)
        out[places] = moved
    return out.reshape(t.shape)


#: ``matched(t, source, target)``, where each row of `target` is a permutation of that of `source`:
#: the same permutation of `t`, averaged over tied values. NaNs tie with each other.
matched: Primitive = linear(
    "matched",
    _matched,
    transpose=lambda g, t, source, target: matched(g, target, source),
    batch=lambda batched, *args: matched(*with_batch(batched, args)),
    infer=same_spec,
    operands=1,
)


def _permutation(name: str, value: Rule) -> Primitive:
    primitive: Primitive = Primitive(
        name,
        value,
        same_spec,
        lambda tangents, out, x, **_: matched(tangents[0], x, out),
        lambda g, wanted, out, x, **_: (matched(g, out, x),),
        lambda batched, x, **params: primitive(x, **params),
    )
    return primitive


def _order(name: str, value: Rule) -> Primitive:
    primitive: Primitive = Primitive(
        name,
        value,
        lambda x, **_: Spec(x.shape, INT64),
        batch=lambda batched, x, **params: primitive(x, **params),
    )
    return primitive


#: ``sort(x, kind=)`` and ``argsort(x, kind=)``.
sort = _permutation("sort", np.sort)
argsort = _order("argsort", np.argsort)
#: ``partition(x, kth=)`` and ``argpartition(x, kth=)``, with a tuple of ranks.
partition = _permutation("partition", np.partition)
argpartition = _order("argpartition", np.argpartition)


def _searchsorted(a: Any, v: Any, *, side: Any) -> Any:
    if a.ndim == 1:
        return np.searchsorted(a, v, side)
    out = np.empty(v.shape, INT64)
    for row in np.ndindex(a.shape[:-1]):
        out[row] = np.searchsorted(a[row], v[row], side)
    return out


def _searchsorted_batch(batched: Selection, a: Array, v: Array, *, side: str) -> Array:
    if batched[0]:
        return searchsorted(*with_batch(batched, (a, v)), side=side)
    stack = a.ndim - 1
    return np.moveaxis(searchsorted(a, np.moveaxis(v, 0, stack), side=side), stack, 0)


#: ``searchsorted(a, v, side=)`` in a stack of rows, with whose shape the shape of `v` begins.
searchsorted: Primitive = Primitive(
    "searchsorted",
    _searchsorted,
    lambda a, v, *, side: Spec(v.shape, INT64),
    batch=_searchsorted_batch,
)

#: ``borrowed(value, formula)`` is `value` with the derivative of `formula`, which has its shape
#: and equals it but for rounding. It serves where a result must be exactly NumPy's.
borrowed = Elementwise("borrowed", lambda x, y: x.copy(), common, (0, 1), lambda x, y: x)
