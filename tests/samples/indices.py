"""Samples of the functions that read or write by index."""

import numpy as np

from tests.samples.sample import Sample, booleans, complexes, integers, mutated, signed

a, b, row, col, cube = signed(3, 4), signed(3, 4, seed=1), signed(4), signed(3), signed(2, 3, 4)
mask, picks = booleans(3, 4), integers(0, 4, 3, 2)


def set_parts(z, real, imag):
    z.real, z.imag = real, imag


def set_flat(x, key, values):
    x.T.flat[key] = values


READS = [
    Sample(np.take, a, integers(-12, 12, 2, 3)),
    Sample(np.take, cube, 1, axis=1),
    Sample(np.take, a, [5, -7], axis=1, mode="wrap"),
    Sample(np.take, a, np.array([5, -7]), axis=0, mode="clip"),
    Sample(np.take_along_axis, a, picks, axis=1),
    Sample(np.take_along_axis, a, integers(0, 12, 5), None),
    Sample(np.compress, booleans(3), a, axis=1),
    Sample(np.extract, mask, a),
    Sample(np.choose, integers(0, 3, 4), [a, row, 2.0]),
    Sample(np.choose, integers(-4, 7, 3, 4), cube, mode="wrap"),
    *(Sample(f, mask) for f in (np.nonzero, np.flatnonzero, np.argwhere)),
    Sample(np.ix_, integers(0, 3, 2), booleans(4), [1]),
    Sample(np.diag_indices_from, signed(3, 3)),
    *(Sample(f, a, k=1) for f in (np.tril_indices_from, np.triu_indices_from)),
    Sample(np.ravel_multi_index, (picks, integers(0, 9, 2)), (4, 3), mode="clip", order="F"),
    Sample(np.unravel_index, picks, (2, 2), order="F"),
    Sample(np.packbits, mask, axis=1, bitorder="little"),
    Sample(np.unpackbits, np.array([5, 130], np.uint8), count=11).only_as_given(),
    Sample(lambda x, key: (x.T.flat[key], x.T.flat[3], x.flat[2:9:3]), a, picks),
]

WRITES = [
    Sample(np.copyto, a, row),
    Sample(np.copyto, a, b, casting="no", where=mask),
    Sample(np.put, a, np.array([7, 0, 7, -1, 3]), col),
    Sample(np.put, a, [20, -3], signed(), mode="clip"),
    Sample(np.put_along_axis, a, picks, signed(3, 2), 1),
    Sample(np.put_along_axis, a, np.array([5, 1]), signed(2), None),
    Sample(np.putmask, a, mask, col),
    Sample(np.place, a, mask, col),
    Sample(np.fill_diagonal, a, col),
    Sample(np.fill_diagonal, signed(7, 3), signed(2), wrap=True),
    Sample(np.fill_diagonal, signed(2, 2, 2), 1.5),
    Sample(set_parts, complexes(3, 4), row, b),
    Sample(set_flat, a, picks, row),
]

SAMPLES = [*READS, *(sample.through(mutated) for sample in WRITES)]
