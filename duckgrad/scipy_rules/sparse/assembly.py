"""Making sparse matrices of values that record: from arrays, and entry by entry in LIL and DOK.

SciPy stores no entry that equals zero. Here every value that records is stored.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from duckgrad import twins
from duckgrad.core import tensor, views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import Shape, is_inexact
from duckgrad.geometry import Geometry
from duckgrad.scipy_rules.sparse.matrices import (
    DECLINED,
    called,
    fixed,
    is_varying,
    kind_of,
    methods,
    operand,
    overrides,
    part,
    records,
    watched_lists,
)
from duckgrad.scipy_rules.sparse.patterns import Matrix
from duckgrad.twins import ndarrays
from duckgrad.twins.calls import rule_for, step_for
from duckgrad.twins.exposure import any_followed
from duckgrad.twins.sessions import note_conversion, note_holder, watching
from duckgrad.twins.steps import Args, Keywords, Step

#: The indices or the values of a LIL matrix: a list for each row.
Lists: TypeAlias = NDArray[np.object_]


def _kernel(name: str) -> Any:
    return getattr(getattr(sparse, "_csparsetools", None), name, None)


def _constant(index: Any) -> Any:
    """Return index arrays, which may be nested, as constants."""
    if not any_followed((index,)):
        return index
    return type(index)(map(_constant, index)) if isinstance(index, tuple | list) else fixed(index)


@rule_for(*methods("__init__", "coo", "csr", "bsr", "dia", "dok"))
def _construct(init: Callable[..., None], args: Args, kwargs: Keywords) -> Step | None:
    if len(args) < 2 or not any_followed(args[1:2]):
        return None
    made, given, *rest = args
    if isinstance(given, tuple):
        if not any_followed(given[1:]):
            return None
        return step_for(init, (made, (given[0], *_constant(given[1:])), *rest), kwargs)
    dense = as_tensor(operand(ndarrays.base_view(given)))
    if not is_inexact(dense.dtype):
        return step_for(init, (made, fixed(dense), *rest), kwargs)
    if made.format not in ("coo", "dok"):  # the others go by way of COO
        return None
    full = kind_of(made, "coo")(np.ones(dense.shape, bool), *rest[:1], shape=kwargs.get("shape"))
    twins.call(setattr, full, "data", dense.flatten())
    note_conversion()
    return step_for(init, (made, full, *rest), kwargs)


@overrides(getattr(getattr(sparse, "_coo", None), "_get_dense_data_and_coords", None))
def _assigned_entries(x: Array, shape: Shape) -> Any:
    """Return the values that are assigned to a part of a COO array, and their places in it."""
    if not is_varying(x) or not shape:
        return DECLINED
    values = operand(x) if x.shape == shape else np.broadcast_to(operand(x).squeeze(), shape)
    return values.flatten(), np.ones(shape, bool).nonzero()


@rule_for(sparse.hstack, sparse.vstack, sparse.bmat, sparse.block_array)
def _join(join: Callable[..., Matrix], args: Args, kwargs: Keywords) -> Step | None:
    """These put their blocks in an array of objects, so a dense one is made sparse first."""

    def converted(block: Any, depth: int) -> Any:
        if depth and isinstance(block, list | tuple):
            return [converted(each, depth - 1) for each in block]
        return twins.call(sparse.coo_matrix, block) if any_followed((block,)) else block

    if not args or not isinstance(args[0], list | tuple) or not any_followed(args[0]):
        return None
    blocks = converted(operand(args[0]), 1 if join in (sparse.hstack, sparse.vstack) else 2)
    return step_for(join, (blocks, *args[1:]), kwargs)


@overrides(sparse.find)
def _find(A: Matrix) -> Any:
    if not sparse.issparse(A) or not records(A):
        return DECLINED
    made = twins.call(sparse.coo_array, A, copy=True)
    called(made, "sum_duplicates")
    return part(made, "row"), part(made, "col"), part(made, "data")


def _scalars(values: Array) -> list[Tensor]:
    """Return the elements of an array as scalars, which `as_tensor` joins again in one step."""
    cell = tensor.wrap(views.keep(as_tensor(values).flatten()))._cell
    return [tensor.make(cell, Geometry((), (), k), tensor.SCALAR) for k in range(values.size)]


def _stored(x: Array, dtype: np.dtype[Any]) -> Tensor:
    """Return one value as a matrix stores it."""
    if x.size != 1:
        raise ValueError("Trying to assign a sequence to an item")
    t = as_tensor(operand(x), dtype)
    return t if t._kind == tensor.SCALAR else t.reshape(())[()]


# LIL


@overrides(*methods("tolil", "csr"))
def _tolil(a: Matrix, copy: bool = False) -> Matrix:
    if a.ndim != 2 or not records(a):
        return DECLINED
    called(a, "sum_duplicates")
    made, starts = kind_of(a, "lil")(a.shape, dtype=a.dtype), fixed(part(a, "indptr")).tolist()
    cols, values = fixed(part(a, "indices")).tolist(), _scalars(operand(part(a, "data")))
    for row, span in enumerate(map(slice, starts, starts[1:])):
        made.rows[row], made.data[row] = cols[span], values[span]
    note_holder(made.data)
    return made


def _will_change(data: Lists) -> None:
    if (journal := watching()) is not None and journal.is_outside(data):
        journal.refuse("it changes a LIL matrix from outside it. Change a .copy()")


def _insert(m: int, n: int, rows: Lists, data: Lists, i: int, j: int, x: Any) -> None:
    _kernel("lil_insert")(m, n, rows, data, i, j, 1 if type(x) is Tensor else x)
    if type(x) is Tensor:
        data[i][bisect_left(rows[i], j % n)] = x
        note_holder(data)


@overrides(*methods("__setitem__", "lil"))
def _set_lil(a: Matrix, key: Any, x: Any) -> Any:
    _will_change(data := part(a, "data"))
    if not is_varying(x) or not is_inexact(a.dtype) or not _is_entry(key := _constant(key), 2):
        return DECLINED
    _insert(a.shape[0], a.shape[1], a.rows, data, int(key[0]), int(key[1]), _stored(x, a.dtype))
    return None


def _is_entry(key: Any, ndim: int) -> bool:
    """Whether a subscript names one entry."""
    indices = key if type(key) is tuple else (key,)
    return len(indices) == ndim and all(
        not np.ndim(index) and np.asarray(index).dtype.kind in "iu" for index in indices
    )


@overrides(_kernel("lil_insert"))
def _set_one(m: int, n: int, rows: Lists, data: Lists, i: int, j: int, x: Any) -> Any:
    if not is_varying(x):
        return DECLINED
    _insert(m, n, rows, data, int(i), int(j), _stored(x, x.dtype))
    return None


@overrides(_kernel("lil_fancy_set"))
def _set_many(m: int, n: int, rows: Lists, data: Lists, i: Array, j: Array, x: Array) -> Any:
    if not is_varying(x):
        return DECLINED
    for row, col, value in zip(fixed(i).flat, fixed(j).flat, _scalars(operand(x))):
        _insert(m, n, rows, data, int(row), int(col), value)
    return None


@overrides(_kernel("lil_get1"))
def _get_one(m: int, n: int, rows: Lists, data: Lists, i: int, j: int) -> Any:
    if (journal := watching()) is None:
        return DECLINED
    found = _kernel("lil_get1")(m, n, rows, data, int(i), int(j))
    for lists in (rows, data):
        if journal.is_outside(lists):
            journal.pass_on(lists, lists[int(i)])
            journal.read_whole(lists[int(i)])
    return found


@overrides(_kernel("lil_get_row_ranges"))
def _get_ranges(m: int, n: int, rows: Lists, data: Lists, *results: Any) -> Any:
    if any_followed((*watched_lists(data),)):
        note_holder(results[1])
    watched_lists(rows)
    return DECLINED


@overrides(_kernel("lil_fancy_get"))
def _get_many(m: int, n: int, rows: Lists, data: Lists, *results: Any) -> Any:
    watched_lists(rows)
    if not any_followed(watched_lists(data)):
        return DECLINED
    new_rows, new_data, i, j = *results[:2], fixed(results[2]), fixed(results[3])
    for at in np.ndindex(i.shape):
        value = _kernel("lil_get1")(m, n, rows, data, i[at], j[at])
        _insert(i.shape[0], i.shape[1], new_rows, new_data, at[0], at[1], value)
    return None


@overrides(_kernel("lil_flatten_to_array"))
def _flatten(lists: Lists, out: Array) -> Any:
    if not any_followed(watched_lists(lists)):
        return DECLINED
    values = as_tensor([value for row in lists for value in row], out.dtype)
    called(out, "__setitem__", ..., values if is_inexact(out.dtype) else fixed(values))
    return None


@overrides(*methods("_mul_scalar", "lil", "dok"))
def _scaled(a: Matrix, factor: Any) -> Matrix:
    if not (any_followed((factor,)) or records(a)):
        return DECLINED
    return called(called(called(a, "tocsr"), "_mul_scalar", factor), "asformat", a.format)


# DOK


@overrides(*methods("_set_intXint", "dok"), *methods("_set_int", "dok"))
def _set_key(a: Matrix, *key_and_value: Any) -> Any:
    *key, x = key_and_value
    if not is_varying(x):
        return DECLINED
    _put(a, key, _stored(x, a.dtype))
    return None


def _put(a: Matrix, key: Args, x: Tensor) -> None:
    called(part(a, "_dict"), "__setitem__", tuple(map(int, key)) if key[1:] else int(key[0]), x)


@overrides(*methods("_set_arrayXarray", "dok"), *methods("_set_array", "dok"))
def _set_keys(a: Matrix, *keys_and_values: Array) -> Any:
    *keys, x = keys_and_values
    if not is_varying(x):
        return DECLINED
    for *key, value in zip(*(fixed(index).flat for index in keys), _scalars(operand(x))):
        _put(a, key, value)
    return None


@overrides(*methods("__getitem__", "dok"))
def _get_keys(a: Matrix, key: Any) -> Any:
    if a.format != "dok" or _is_entry(key := _constant(key), a.ndim) or not records(a):
        return DECLINED
    model = type(a)(a.shape)[key]
    found = twins.call(kind_of(a, "coo"), called(called(a, "tocsr"), "__getitem__", key))
    return called(called(found, "reshape", model.shape), "asformat", model.format)


@overrides(*methods("tocoo", "dok"))
def _dok_tocoo(a: Matrix, copy: bool = False) -> Matrix:
    if not records(a):
        return DECLINED
    held = operand(part(a, "_dict"))
    coords = tuple(np.array(list(held)).reshape(len(held), a.ndim).T)
    data = as_tensor(list(held.values()), a.dtype)
    return twins.call(kind_of(a, "coo"), (data, coords), shape=a.shape)
