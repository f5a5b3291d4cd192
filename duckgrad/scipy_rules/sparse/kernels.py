"""The compiled loops with which SciPy moves the entries of a matrix, when it is given tensors.

They write their results to their arguments. Each runs on labels in the place of the values, and the
labels that come out say which value goes where.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dtypes import is_inexact
from duckgrad.scipy_rules.sparse.matrices import fixed, is_varying, operand
from duckgrad.scipy_rules.sparse.patterns import Indices, expanded, merged, summed, taken
from duckgrad.scipy_rules.table import refuse
from duckgrad.twins import items
from duckgrad.twins.calls import rule_for
from duckgrad.twins.exposure import any_followed
from duckgrad.twins.sessions import note_conversion, watching
from duckgrad.twins.steps import Args, Keywords, Step, done, run

_KERNELS = {
    name: kernel
    for name, kernel in vars(getattr(sparse, "_sparsetools", object)).items()
    if callable(kernel) and not name.startswith("_")
}
#: Those that copy values from their first array of floats to their last, which may be the same.
_MOVERS = {"coo_tocsr", "csr_tocsc", "bsr_tocsr", "dia_tocsr", "bsr_transpose", "csr_hstack"}
_MOVERS |= {"csr_row_index", "csr_row_slice", "csr_column_index2", "get_csr_submatrix"}
_MOVERS |= {"csr_sort_indices", "bsr_sort_indices"}
#: Those that do so too, but add up repeated entries; each with the position of its `indptr`.
_MERGERS = {"csr_sample_values": 2, "csr_tobsr": 4}
_COMPARISONS = {"ne", "lt", "gt", "le", "ge"}


def _is_array(thing: object) -> bool:
    return type(thing) is Tensor or isinstance(thing, np.ndarray)


def _write(target: Array, values: Array) -> None:
    """Write `values` to the start of `target`, as an assignment in a twin does."""
    if target.ndim == 1:
        run(*items.set_item(values, target, slice(len(values))))
    else:
        run(*items.set_item(values.reshape(target.shape), target, ...))


def _run(kernel: Callable[..., Any], args: Args, labels: dict[int, Indices]) -> Any:
    """Run a kernel on copies of its arrays, or on `labels`, and write back those it changes."""
    before = {k: fixed(arg) for k, arg in enumerate(args) if _is_array(arg) and k not in labels}
    after = {k: array.copy() if array.ndim else array[()] for k, array in before.items()}
    found = kernel(*(dict(enumerate(args)) | after | labels).values())
    for k, array in after.items():
        if array.tobytes() != before[k].tobytes():
            _write(args[k], array)
    return found


def _labelled(values: Array, labels: Indices) -> Array:
    """Return the value that each label stands for. Labels count from 1, and 0 stands for zero."""
    if not values.size:
        return np.zeros(labels.shape, values.dtype)
    found = taken(values, np.maximum(labels - 1, 0))
    return found if labels.all() else np.where(labels > 0, found, 0)


def _move(kernel: Callable[..., Any], args: Args) -> Any:
    floats = [k for k, arg in enumerate(args) if _is_array(arg) and is_inexact(arg.dtype)]
    source, target = floats[0], floats[-1]
    values = operand(args[source])
    labels = {target: np.zeros(args[target].shape, np.int64)}
    labels[source] = np.arange(1, values.size + 1).reshape(values.shape)
    found = _run(kernel, args, labels)
    if type(found) is tuple:
        return *found[:-1], _labelled(values, found[-1])
    _write(args[target], _labelled(values, labels[target]))
    return found


def _merged(shape: Args, indptr: Array, indices: Array, data: Array) -> list[Array]:
    """Return the arrays of a CSR matrix with its repeated entries added up."""
    rows = expanded(old := fixed(indptr))
    cols, starts, slots = merged(tuple(shape), rows, fixed(indices)[: len(rows)])
    values = summed(operand(data)[: len(rows)], slots, len(cols))
    return [starts.astype(old.dtype), cols.astype(old.dtype), values]


def _sum_duplicates(height: int, width: int, indptr: Array, indices: Array, data: Array) -> None:
    """Add up the repeated entries of a CSR matrix whose indices are sorted."""
    starts = fixed(indptr)
    cols, is_first = fixed(indices)[: starts[-1]], np.ones(starts[-1] + 1, bool)
    np.not_equal(cols[1:], cols[:-1], out=is_first[1:-1])
    is_first[starts] = True
    slots = np.cumsum(is_first) - 1
    _write(data, summed(operand(data)[: len(cols)], slots[:-1], int(slots[-1])))
    _write(indices, cols[is_first[:-1]])
    _write(indptr, slots[starts])


@rule_for(*_KERNELS.values())
def _kernel(kernel: Callable[..., Any], args: Args, kwargs: Keywords) -> Step | None:
    name = kernel.__name__
    if not any(map(is_varying, args)) or not _COMPARISONS.isdisjoint(name.split("_")):
        is_sorting = watching() is not None and name.endswith(("sort_indices", "sum_duplicates"))
        return (_run, kernel, args, {}) if is_sorting or any_followed(args) else None
    note_conversion()
    if name in _MERGERS:
        start = _MERGERS[name]
        args = (*args[:start], *_merged(args[:2], *args[start : start + 3]), *args[start + 3 :])
    elif name == "csr_sum_duplicates":
        return _sum_duplicates, *args
    elif name == "csr_eliminate_zeros":
        return done(None)
    elif name not in _MOVERS:
        refuse("sparse", f"this operation on a matrix of its shape and format, which runs {name}")
    return _move, kernel, args
