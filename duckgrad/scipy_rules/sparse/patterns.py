"""Where the entries of a sparse matrix lie, and its product with a dense array."""

from __future__ import annotations

import copy
import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from duckgrad.control.derivatives import on_values, run_batched, values_of
from duckgrad.core import regions
from duckgrad.core.elementwise import chain, conjugated, has_nan, times
from duckgrad.core.modes import current
from duckgrad.core.primitive import Selection
from duckgrad.core.tensor import expose
from duckgrad.core.values import Array
from duckgrad.dtypes import Shape, Spec, is_inexact
from duckgrad.primitives.stacks import sum_of_terms
from duckgrad.scipy_rules.routines import Routine

Indices: TypeAlias = NDArray[np.signedinteger[Any]]
#: One of SciPy's sparse arrays or matrices.
Matrix: TypeAlias = Any

#: A traced product with several columns is left to SciPy if it has more terms.
_MOST_TERMS = 1 << 22


def taken(values: Array, positions: Indices) -> Array:
    """Return ``values.ravel()[positions]``. Nothing may write to `positions` afterwards."""
    return regions.gather(values, positions.astype(np.int64, copy=False))


def summed(values: Array, slots: Indices, size: int) -> Array:
    """Return an array of `size` elements, with each of `values` added at its slot."""
    start = regions.zeros(Spec((size,), values.dtype), values)
    slots = slots.astype(np.int64, copy=False)
    return regions.scatter(start, values, slots, add=True, inplace=False)


def expanded(indptr: Indices) -> Indices:
    """Return the row of each entry of a compressed matrix."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def merged(shape: Shape, rows: Indices, cols: Indices) -> tuple[Indices, Indices, Indices]:
    """Return `indices` and `indptr` of these entries, sorted and merged, and the slot of each."""
    kind = np.int32 if max(*shape, len(rows)) < 2**31 else np.int64
    rows, cols = rows.astype(kind), cols.astype(kind)
    found = sparse.csr_array((np.ones(len(rows), bool), (rows, cols)), shape=shape)
    found.data = np.arange(found.nnz)
    slots = np.ravel(found[rows, cols]) if len(rows) else rows
    return found.indices, found.indptr, slots


class Pattern:
    """The row and the column of each entry of a matrix. An entry may be repeated."""

    def __init__(self, shape: Shape, rows: Indices, cols: Indices) -> None:
        self.shape = shape
        self.rows, self.cols = (index.astype(np.int64, copy=False) for index in (rows, cols))

    @cached_property
    def transposed(self) -> Pattern:
        return Pattern(self.shape[::-1], self.cols, self.rows)

    @cached_property
    def _blank(self) -> Matrix:
        blank = sparse.coo_array(self.shape)
        blank.coords, blank.has_canonical_format = (self.rows, self.cols), False
        return blank

    def filled(self, values: NDArray[Any]) -> Matrix:
        """Return the plain matrix that has these values. It shares all of its arrays."""
        matrix = copy.copy(self._blank)
        matrix.data = values
        return matrix

    def product(self, values: Array, x: Array, is_chained: bool = False) -> Array:
        """Multiply the matrix that has these values by a vector or a matrix.

        `is_chained` says that this is a product of the chain rule.
        """
        dtype = np.promote_types(values.dtype, x.dtype)
        values, x = (a if a.dtype == dtype else a.astype(dtype) for a in (values, x))
        zero_wins = is_chained and not current().ieee
        width = x.shape[1] if x.ndim == 2 else 0
        is_compiled = current().trace is not None and width * len(self.rows) <= _MOST_TERMS
        if is_compiled or not is_inexact(dtype):
            return self._by_terms(values, x, zero_wins)

        def multiply(values: Array, x: Array) -> list[Array]:
            out = self.filled(values) @ x
            return [self._by_terms(values, x, True) if zero_wins and has_nan(out) else out]

        def batch(batched: Selection, values: Array, x: Array) -> list[Array]:
            if batched[0]:
                run = on_values(lambda values, x: self._by_terms(values, x, zero_wins))
                return [expose(run_batched(run, values_of([values, x]), batched, [True])[0])]
            columns = np.moveaxis(x, 0, 1)
            flat = columns.reshape(len(columns), len(x) * (width if x.ndim == 3 else 1))
            out = self.product(values, flat, is_chained)
            return [np.moveaxis(out.reshape(len(out), *columns.shape[1:]), 1, 0)]

        def links() -> list[tuple[Indices, Indices]]:
            rows, cols = (_whole_rows(each, width or 1).ravel() for each in (self.rows, self.cols))
            return [(rows, np.arange(len(rows)) // (width or 1)), (rows, cols)]

        spec = Spec((self.shape[0], *x.shape[1:]), dtype)
        rules = self._jvp, self._vjp, batch
        routine = Routine("sparse product", multiply, [spec], *rules, links=links)
        return routine(values, x)[0]

    def _by_terms(self, values: Array, x: Array, zero_wins: bool) -> Array:
        """The same product as a sum of its terms, which compiles to native code."""
        multiply = times if zero_wins else operator.mul
        if x.ndim == 1:
            return summed(multiply(values, taken(x, self.cols)), self.rows, self.shape[0])
        height, width = self.shape[0], x.shape[1]
        terms = multiply(values[:, None], taken(x, _whole_rows(self.cols, width)))
        return summed(terms, _whole_rows(self.rows, width), height * width).reshape(height, width)

    def outer(self, g: Array, x: Array) -> Array:
        """Return the entries of ``g @ x.conj().T`` that lie in the pattern, so that zero wins."""
        if x.ndim == 1:
            return chain(taken(g, self.rows), taken(conjugated(x), self.cols))
        rows, cols = (_whole_rows(index, x.shape[1]) for index in (self.rows, self.cols))
        return np.sum(chain(taken(g, rows), taken(conjugated(x), cols)), 1)

    def _jvp(self, tangents: Sequence[Array], out: Array, values: Array, x: Array) -> list[Array]:
        pairs = (tangents[0], x), (values, tangents[1])
        terms = (None if a is None or b is None else self.product(a, b, True) for a, b in pairs)
        return [sum_of_terms(*terms)]

    def _vjp(
        self, g: Sequence[Array], wanted: Selection, out: Array, values: Array, x: Array
    ) -> list[Array]:
        return [
            self.outer(g[0], x) if wanted[0] else None,
            self.transposed.product(conjugated(values), g[0], True) if wanted[1] else None,
        ]


def _whole_rows(rows: Indices, width: int) -> Indices:
    """Return the positions of all the elements in these rows of a dense matrix."""
    return rows[:, None] * width + np.arange(width)
