"""Numbered sets of the elements by which a function is differentiated.

Each element of each array in a graph gets the *label* of the set that it depends on. An operation
that only moves elements then only moves labels. Label 0 is the empty set, and label ``k + 1`` is
the set of element ``k`` alone. A union lists the members of its small parts and the labels of its
large ones, so that ``x - x.mean()`` and a running total take memory in proportion to their work.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from duckgrad.system import memory

Labels: TypeAlias = NDArray[np.int32]
Integers: TypeAlias = NDArray[np.signedinteger[Any]]

#: A set with more members than this joins a union under its label.
SMALL = 48
#: The bytes that one entry of a Jacobian takes while it is found and coloured.
_ENTRY_BYTES = 48


def _spans(starts: Integers, counts: Integers) -> Integers:
    """Return the ranges that have these starts and lengths, one after another."""
    ends = np.cumsum(counts, dtype=np.int64)
    shifts: Integers = np.repeat(starts - (ends - counts), counts)
    return shifts + np.arange(shifts.size)


def _distinct(keys: Integers) -> Integers:
    """Sort `keys` in place, and return each once."""
    keys.sort(kind="stable")  # quickest, since they are nearly in order
    return keys.compress(np.append(True, keys[1:] != keys[:-1]))


def _grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    """Return `array`, or a longer copy, so that it has room for `size` elements."""
    if size <= array.size:
        return array
    return np.concatenate([array, np.empty(max(size - array.size, array.size // 2), array.dtype)])


def check_entries(count: int) -> None:
    """Raise if a pattern of so many entries cannot fit in memory."""
    if count * _ENTRY_BYTES > memory() or count >= 2**31:
        raise MemoryError(
            f"This derivative is not sparse: it has about {count:,} entries, too many for memory. "
            "Look for a sum, a solve or a custom function that links every result to every "
            "argument, or take products with the matrix by jvp, vjp or hvp."
        )


class Sets:
    """The table of sets of `size` elements. It only grows."""

    def __init__(self, size: int) -> None:
        self.size, self._count = size, size + 1
        self._starts = np.concatenate([[0], np.arange(size + 1)])  # of each set in `_members`
        self._members = np.arange(1, size + 1, dtype=np.int32)

    def _add(self, counts: Integers, members: Integers | Sequence[int]) -> int:
        """Add sets of these sizes, whose members are given in order. Return the first label."""
        first, used = self._count, int(self._starts[self._count])
        check_entries((used + len(members)) // 8)
        self._count += len(counts)
        self._starts = _grown(self._starts, self._count + 1)
        self._starts[first + 1 : self._count + 1] = used + counts.cumsum()
        self._members = _grown(self._members, used + len(members))
        self._members[used : used + len(members)] = members
        return first

    def _one(self, labels: Iterable[int]) -> int:
        """Return the union of a few sets, with less overhead than `grouped`."""
        parts = {}
        for label in labels:
            start, stop = self._starts[label : label + 2].tolist()
            parts[label] = self._members[start:stop].tolist() if stop - start <= SMALL else [label]
        members = sorted(set().union(*parts.values()))
        for label, part in parts.items():
            if len(part) == len(members):
                return label
        return self._add(np.array([len(members)]), members)

    def grouped(self, groups: Integers, labels: Labels, count: int) -> Labels:
        """Return the union of the `labels` in each of `count` groups. Both arrays are flat."""
        out, present = np.zeros(count, np.int32), np.flatnonzero(labels)
        if not present.size:
            return out
        keys = _distinct(groups[present].astype(np.int64) << 32 | labels[present])
        groups, labels = keys >> 32, keys.astype(np.int32)
        sizes = self._starts[labels + 1] - self._starts[labels]
        is_large = sizes > SMALL
        sizes[is_large] = 1
        members = self._members[_spans(self._starts[labels], sizes)]
        members[np.cumsum(sizes)[is_large] - 1] = labels[is_large]
        keys = _distinct(np.repeat(groups << 32, sizes) | members)
        totals = np.bincount(keys >> 32, minlength=count)
        is_whole = sizes == totals[groups]  # that part holds all the others
        out[groups[is_whole]] = labels[is_whole]
        is_new = (out == 0) & (totals > 0)
        first = self._add(totals[is_new], keys[is_new[keys >> 32]].astype(np.int32))
        out[is_new] = np.arange(first, self._count)
        return out

    def pair(self, one: Labels, other: Labels) -> Labels:
        """Return the union of two arrays of sets, element by element."""
        if one is other:
            return one
        if not one.shape and not other.shape:
            return np.array(self._one({int(one), int(other)}), np.int32)
        low, out = np.asarray(np.minimum(one, other)), np.asarray(np.maximum(one, other))
        mixed = (low != out) & (low != 0)
        lows, highs = low[mixed], out[mixed]
        if lows.size <= 8:
            out[mixed] = list(map(self._one, zip(lows.tolist(), highs.tolist())))
            return out
        pairs, places = np.unique(lows.astype(np.int64) << 32 | highs, return_inverse=True)
        both = np.stack([pairs >> 32, pairs], 1).astype(np.int32).ravel()
        out[mixed] = self.grouped(np.arange(both.size) >> 1, both, pairs.size)[places]
        return out

    def union(self, parts: Iterable[Labels | None]) -> Labels | None:
        """Return the union of arrays that broadcast together. None is an array of empty sets."""
        given = [part for part in parts if part is not None]
        return reduce(self.pair, given) if given else None

    def reduced(self, labels: Labels, axes: Iterable[int] | None = None) -> Labels:
        """Return the union along `axes`, which are kept, or else over all as a 0-d array."""
        shape, rank = labels.shape, labels.ndim
        chosen = range(rank) if axes is None else [axis % rank for axis in axes]
        kept = () if axes is None else tuple(1 if k in chosen else n for k, n in enumerate(shape))
        count = math.prod(kept)
        if count == 1 and 0 < labels.size <= 32:
            return np.full(kept, self._one(set(labels.ravel().tolist())), np.int32)
        groups = np.broadcast_to(np.arange(count).reshape(kept), shape)
        return self.grouped(groups.ravel(), labels.ravel(), count).reshape(kept)

    def matrix(self, labels: Labels) -> sparse.csr_array:
        """Return a boolean matrix with a row for each label, and a column for each element."""
        wanted, rows = np.unique(labels.ravel(), return_inverse=True)
        starts, size = self._starts[: self._count + 1], self.size
        members, sizes = self._members[: starts[-1]], np.diff(starts)
        table = sparse.csr_array(
            (np.ones(members.size, bool), members, starts), shape=(self._count,) * 2
        )
        front, parts, found = table[wanted], [], np.zeros(wanted.size, np.int64)
        while True:  # each round replaces the labels of large sets by their members
            parts.append(front[:, 1 : size + 1])
            if not (large := front[:, size + 1 :]).nnz:
                break
            found += np.diff(parts[-1].indptr)
            check_entries(int(np.minimum(found + large @ sizes[size + 1 :], size).sum()))
            large = sparse.csr_array(
                (large.data, large.indices + size + 1, large.indptr), front.shape
            )
            front = large @ table
        while len(parts) > 1:
            parts = [sum(parts[k + 1 : k + 2], parts[k]) for k in range(0, len(parts), 2)]
        check_entries(int(np.diff(parts[0].indptr)[rows].sum()))
        parts[0].sort_indices()
        return parts[0][rows]

    def holds(self, whole: Labels | None, part: Labels | None) -> bool:
        """Whether each set of `whole` has all the elements of that of `part`, of the same shape."""
        if part is None or whole is None:
            return part is None or not part.any()
        differs = (whole != part) & (part != 0)
        if not differs.any():
            return True
        pairs = np.unique(whole[differs].astype(np.int64) << 32 | part[differs])
        outer, inner = (self.matrix(each.astype(np.int32)) for each in (pairs >> 32, pairs))
        return not (inner > outer).nnz
