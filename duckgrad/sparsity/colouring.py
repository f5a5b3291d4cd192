"""Choosing the few directions whose derivatives hold all the entries of a pattern.

Columns that share no row get one *colour*, and one forward pass gives them all. So it is with rows
and backward passes. A few full rows would give each column a colour of its own, so those are left
to backward passes; and the other way round.
"""

from __future__ import annotations

from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from duckgrad.sparsity.sets import Integers


class Colouring(NamedTuple):
    """The colour of each column and of each row, or -1 for one that is in no direction.

    An entry is found in forward mode if it `goes_forward`, and otherwise in reverse.
    """

    columns: Integers
    rows: Integers
    goes_forward: NDArray[np.bool_]  # for each entry of the pattern, in order

    @property
    def directions(self) -> int:
        """How many colours there are in all."""
        return int(self.columns.max(initial=-1) + self.rows.max(initial=-1)) + 2


def _greedy(pattern: sparse.csr_array) -> Integers:
    """Give each row in turn the first colour that no row which shares a column with it has."""
    taken = [0] * pattern.shape[1]  # the colours that each column has met, as bits
    colours, indices = np.full(pattern.shape[0], -1), memoryview(pattern.indices)
    used = np.flatnonzero(np.diff(pattern.indptr))
    if np.bincount(pattern.indices).max(initial=0) == used.size:  # all meet in one column
        colours[used] = np.arange(used.size)
        return colours
    found = []
    for start, stop in pairwise([*pattern.indptr[used].tolist(), pattern.nnz]):
        columns = indices[start:stop].tolist()
        met = reduce(or_, map(taken.__getitem__, columns))
        bit = ~met & (met + 1)
        found.append(bit.bit_length() - 1)
        for column in columns:
            taken[column] |= bit
    colours[used] = found
    return colours


def _kept(pattern: sparse.csr_array, rows: Integers, is_kept: Integers) -> sparse.csr_array:
    """Return `pattern` with only the chosen entries. `rows` has the row of each entry."""
    counts = np.bincount(rows[is_kept], minlength=pattern.shape[0])
    arrays = pattern.data[is_kept], pattern.indices[is_kept], np.cumsum(np.append(0, counts))
    return sparse.csr_array(arrays, shape=pattern.shape)


def _split(lengths: Integers) -> tuple[int, int]:
    """Choose which lines to leave to the other mode, given how many entries each has.

    Returns about how many directions that needs, and the most entries of a line that stays. The
    second mode is worth compiling only if it halves the work.
    """
    longest = np.append(np.sort(lengths)[::-1], 0)
    costs = np.arange(longest.size) + longest
    best = int(np.argmin(costs[:-1])) if lengths.size else 0
    best = best if 2 * costs[best] < costs[0] else 0
    return int(costs[best]), int(longest[best])


def least_colours(pattern: sparse.csr_array) -> int:
    """Return a quick guess, from below, of how many directions `coloured` will take."""
    return min(_split(np.diff(pattern.indptr))[0], _split(np.bincount(pattern.indices))[0])


def coloured(pattern: sparse.csr_array, forward: bool | None = None) -> Colouring:
    """Colour `pattern` with as few directions as is quickly done. `forward` forces one mode."""
    row_lengths = np.diff(pattern.indptr)
    rows = np.repeat(np.arange(pattern.shape[0]), row_lengths)
    column_lengths = np.bincount(pattern.indices, minlength=pattern.shape[1])

    def colouring(goes_forward: NDArray[np.bool_]) -> Colouring:
        # An entry is read from a sum over its whole row or column, so all of that line counts.
        in_rows = np.bincount(rows[goes_forward], minlength=pattern.shape[0]) > 0
        in_columns = np.bincount(pattern.indices[~goes_forward], minlength=pattern.shape[1]) > 0
        seeded_rows = np.bincount(rows[~goes_forward], minlength=pattern.shape[0]) > 0
        seeded_columns = np.bincount(pattern.indices[goes_forward], minlength=pattern.shape[1]) > 0
        by_columns = _kept(pattern, rows, in_rows[rows] & seeded_columns[pattern.indices])
        by_rows = _kept(pattern, rows, seeded_rows[rows] & in_columns[pattern.indices])
        return Colouring(_greedy(by_columns.T.tocsr()), _greedy(by_rows), goes_forward)

    if forward is not None:
        return colouring(np.full(pattern.nnz, forward))
    (forward_cost, row_limit), (reverse_cost, column_limit) = map(
        _split, (row_lengths, column_lengths)
    )
    plans = [
        (forward_cost, row_lengths[rows] <= row_limit),
        (reverse_cost, column_lengths[pattern.indices] > column_limit),
    ]
    (_, first), (cost, second) = sorted(plans, key=lambda plan: plan[0])
    found = colouring(first)
    if found.directions <= 2 * cost:  # the other could not do much better
        return found
    return min(found, colouring(second), key=lambda each: each.directions)
