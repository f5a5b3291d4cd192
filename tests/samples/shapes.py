"""Samples of the functions that rearrange, repeat, pad, join and split."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.samples.sample import Fixed, Sample, booleans, complexes, integers, signed

a, b, row, col, cube = signed(3, 4), signed(3, 4, seed=1), signed(4), signed(3), signed(2, 3, 4)
number = signed()


def scaled_edge(lane, widths, axis, kwargs):
    lane[: widths[0]] = lane[widths[0]] * kwargs["scale"]


VIEWS = [
    *(Sample(f, a) for f in (np.fliplr, np.flipud, np.flip, np.transpose, np.ravel, np.copy)),
    *(Sample(f, cube) for f in (np.matrix_transpose, np.linalg.matrix_transpose)),
    *(Sample(f, cube, 2, 0) for f in (np.moveaxis, np.rollaxis, np.swapaxes)),
    *(Sample(f, number, row, a) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)),
    Sample(np.flip, cube, axis=(0, -1)),
    Sample(np.rot90, cube, k=3, axes=(2, 1)),
    Sample(np.transpose, cube, axes=(1, 2, 0)),
    Sample(np.squeeze, signed(1, 3, 1), axis=-1),
    Sample(np.expand_dims, a, (0, 2)),
    Sample(np.diagonal, cube, offset=1, axis1=1, axis2=2),
    Sample(np.linalg.diagonal, cube, offset=-1),
    Sample(np.reshape, cube, (4, -1)),
    Sample(np.reshape, cube, (4, 6), order="F", copy=True),
    Sample(np.ravel, cube, order="F"),
    Sample(np.copy, cube, order="F"),
    Sample(np.astype, a, np.complex128),
    Sample(np.astype, a, np.int32, copy=False),
    Sample(np.broadcast_to, row, (3, 4)),
    Sample(np.broadcast_arrays, signed(3, 1), row),
    Sample(sliding_window_view, a, (2, 3)),
    Sample(sliding_window_view, a, 2, axis=1),
    Sample(lambda z: z.view(z.real.dtype), complexes(2, 3)),
    Sample(lambda x: x.copy().view(np.result_type(x, 1j)), a),
]

TILING = [
    Sample(np.roll, a, 5),
    Sample(np.roll, cube, (1, -2, 4), axis=(2, 1, 2)),
    Sample(np.roll, a, integers(1, 3), axis=1),
    Sample(np.tile, row, (2, 3)),
    Sample(np.tile, a, 2),
    Sample(np.repeat, a, 2),
    Sample(np.repeat, cube, 3, axis=-2),
    Sample(np.repeat, a, [2, 0, 1], axis=0),
    Sample(np.repeat, row, integers(0, 3, 4)),
    Sample(np.resize, a, (3, 5)),
    Sample(np.resize, a, 5),
    Sample(np.trim_zeros, row, "f")
    .through(lambda f, x, trim: f(x * [0, 1, 1, 0], trim))
    .unbatchable(),
    Sample(np.trim_zeros, np.array([[0, 0, 0], [0, 2, 1], [0, 0, 0]])).unbatchable(),
    Sample(np.apply_along_axis, lambda x, k: x[:, None] * x[:k], 1, cube, k=2),
    Sample(np.apply_along_axis, np.sum, -1, a),
    Sample(np.apply_over_axes, np.sum, cube, (0, -1)),
]

PADDING = [
    Sample(np.pad, a, 1),
    Sample(np.pad, a, ((1, 0), (2, 1)), constant_values=signed(2, 2)),
    Sample(np.pad, a, (2, 3), "linear_ramp", end_values=signed(2)),
    Sample(np.pad, a, ((1,), (2,)), "mean", stat_length=(2, 3)),
    Sample(np.pad, integers(0, 9, 3, 4), 2, "mean"),
    Sample(np.pad, a, 1, scaled_edge, scale=0.5).only_as_given(),
    *(Sample(np.pad, a, (1, 2), mode) for mode in ("edge", "maximum", "minimum", "median")),
    *(Sample(np.pad, a, ((1, 7), (9, 2)), mode) for mode in ("wrap", "reflect", "symmetric")),
    *(Sample(np.pad, a, (8, 3), mode, reflect_type="odd") for mode in ("reflect", "symmetric")),
]

JOINS = [
    *(Sample(f, [a, b], axis=-1) for f in (np.concatenate, np.stack)),
    *(Sample(f, [a, b]) for f in (np.vstack, np.hstack, np.dstack, np.column_stack)),
    Sample(np.concatenate, (a, row, 2.0), axis=None),
    Sample(np.concatenate, [a, integers(0, 5, 1, 4)], dtype=complex, casting="safe"),
    Sample(np.hstack, [number, row, 1.0]),
    Sample(np.vstack, [row, a], dtype=complex),
    Sample(np.column_stack, [col, a]),
    Sample(np.block, [[a, signed(3, 1)], [row, 1.0]]),
    Sample(np.append, a, number),
    Sample(np.append, a, b, axis=0),
    Sample(np.insert, a, -1, col, axis=1),
    Sample(np.insert, a, [1], signed(3, 2), axis=1),
    Sample(np.insert, a, np.array([7, 0, 7]), col),
    Sample(np.insert, a, slice(0, 3, 2), row, axis=0),
    Sample(np.delete, a, -2, axis=1),
    Sample(np.delete, a, slice(1, None, 3)),
    Sample(np.delete, a, np.array([0, 2]), axis=0),
    Sample(np.delete, row, booleans(4)),
    Sample(np.split, a, 2, axis=1),
    Sample(np.split, row, Fixed(np.array([1, 3, 9]))),
    Sample(np.array_split, a, 3, axis=-1),
    *(Sample(f, cube, [1]) for f in (np.vsplit, np.hsplit, np.dsplit)),
    Sample(np.unstack, cube, axis=1),
]

SAMPLES = [*VIEWS, *TILING, *PADDING, *JOINS]
