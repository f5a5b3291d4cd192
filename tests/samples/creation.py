"""Samples of the functions that make arrays, and of those that describe them."""

import io
from functools import partial

import numpy as np

import duckgrad as dg
from tests.samples.sample import Sample, complexes, integers, positive, signed

a, row, col, cube, number = signed(3, 4), signed(4), signed(3), signed(2, 3, 4), signed()


def saved(function, x, **kwargs):
    file = io.BytesIO()
    function(file, x, **kwargs)
    file.seek(0)
    if function is np.savetxt:
        return file.read()
    loaded = np.load(file)
    return (loaded if function is np.save else loaded["arr_0"]).tobytes()


def like_a_tensor(function, *args, **kwargs):
    if not isinstance(function, partial):  # the oracle has its `like` already
        kwargs["like"] = dg.tensor(0.0)
    return function(*args, **kwargs)


MADE = [
    *(Sample(f, a, np.float32, "F", shape=(2, 5)) for f in (np.zeros_like, np.ones_like)),
    Sample(np.empty_like, a, dtype=int).through(lambda f, *args, **kw: f(*args, **kw) * 0),
    Sample(np.full_like, a, row),
    Sample(np.linspace, number, 3, 5, retstep=True),
    Sample(np.linspace, row, signed(2, 1), 3, endpoint=False, axis=-1),
    Sample(np.linspace, number, 9, 4, dtype=int),
    Sample(np.linspace, number, 2.0, 1),
    Sample(np.logspace, number, 1.0, 4),
    Sample(np.logspace, 0.0, col, 4, base=positive(3), axis=1),
    Sample(np.geomspace, -positive(), -positive(2, seed=1), 4, axis=1),
    Sample(np.geomspace, complexes(), 2.0, 3, endpoint=False),
    Sample(np.meshgrid, col, row, signed(2)),
    Sample(np.meshgrid, col, row, indexing="ij", sparse=True, copy=False),
    Sample(np.diag, row, -1),
    Sample(np.diag, a, k=1),
    Sample(np.diagflat, signed(2, 2), 2),
    Sample(np.trace, cube, 1, axis1=2, axis2=1),
    Sample(np.tril, cube, 1),
    Sample(np.triu, a, k=-1),
    Sample(np.triu, row),
]

DESCRIBED = [
    *(Sample(f, a) for f in (np.shape, np.ndim, np.size, np.common_type)),
    Sample(np.size, a, axis=1),
    Sample(np.can_cast, a, np.float32, casting="same_kind"),
    Sample(np.min_scalar_type, a),
    Sample(np.result_type, a, 1j, np.int8),
    *(
        Sample(f, row).through(lambda f, x: (f(x[::2], x[1::2]), f(x, x[1:]), f(x, x + 1)))
        for f in (np.shares_memory, np.may_share_memory)
    ),
    *(
        Sample(f, a, precision=2).unbatchable().only_as_given()
        for f in (np.array2string, np.array_repr, np.array_str)
    ),
    *(
        Sample(f, integers(0, 9, 3, 4)).through(saved).unbatchable()
        for f in (np.save, np.savetxt, np.savez, np.savez_compressed)
    ),
]

CONSTRUCTED = [
    Sample(np.array, [row, [number, 1, 2.0, number]], ndmin=3, order="F"),
    Sample(np.asarray, a, complex, copy=True),
    *(Sample(f, a) for f in (np.asanyarray, np.ascontiguousarray, np.asfortranarray)),
    Sample(np.require, a, None, ["F", "W"]),
    *(Sample(f, (2, 3), np.float32, "F") for f in (np.zeros, np.ones)),
    Sample(np.empty, (2, 0)),
    Sample(np.full, (2, 4), row),
    Sample(np.eye, 2, 3, k=1),
    Sample(np.identity, 2, int),
    Sample(np.tri, 3, k=-1),
    Sample(np.arange, np.array(0.3), 2.0, np.array(0.45)).unbatchable().only_as_given(),
    Sample(np.arange, 4, dtype=np.int8),
    Sample(np.fromiter, [number, 2.0, number], float, count=2),
    Sample(np.fromfunction, lambda i, j, x: i * x + j, (2, 3), x=number),
    Sample(np.frombuffer, b"abcd", np.uint16),
    Sample(np.fromstring, "1 2", sep=" "),
    Sample(np.fromfile, __file__, np.uint8, count=4),
    *(Sample(f, ["1,2", "3,4"], delimiter=",") for f in (np.loadtxt, np.genfromtxt)),
]
for sample in CONSTRUCTED:
    sample.against(partial(sample.function, like=np.empty(0))).through(like_a_tensor)

SAMPLES = [*MADE, *CONSTRUCTED, *DESCRIBED]
