import numpy as np
import scipy.special

import duckgrad as dg
from duckgrad.primitives.piecewise import CLIP
from tests.samples.sample import (
    Sample,
    between,
    booleans,
    complexes,
    gappy,
    integers,
    mutated,
    signed,
)
from tests.samples.ufuncs import SPECIAL

BROKEN = np.array([1.5, np.nan, np.inf, -0.5, -np.inf])
NEAR = np.array([1.5 + 1e-7, np.nan, np.inf, 0.5, np.inf])


def pieces(f, x, *rest):
    return f(x, [x < -1, x > 0.5], *rest)


SAMPLES = [
    Sample(np.where, booleans(3, 4), signed(4), signed(3, 1)),
    Sample(np.where, booleans(4), 2, signed(4)),
    Sample(np.where, booleans(3, 4)).unbatchable(),
    Sample(np.select, [booleans(6), booleans(6, seed=2)], [signed(6), 2.0], signed(2, 1)),
    Sample(np.select, [booleans(6)], [signed(6)]),
    Sample(np.piecewise, signed(7), [-1.0, 2.0]).through(pieces),
    Sample(np.piecewise, signed(3, 4), [np.exp, 2.0, np.sin]).through(pieces).unbatchable(),
    Sample(np.clip, signed(3, 4), -1, 0.9),
    Sample(np.clip, signed(3, 4), between(-1, 0, 4), between(-0.5, 1, 3, 1)),
    Sample(np.clip, signed(5), None, 0.9),
    Sample(np.clip, signed(5), min=signed(5, seed=1)),
    Sample(np.clip, signed(5), -1, 1, dtype=np.float32).kinked(),
    Sample(np.clip, integers(0, 255, 6).astype("u1"), -4, 100),
    Sample(np.clip, integers(-5, 5, 6), None, 0.5),
    Sample(np.clip, SPECIAL, -1, 1).kinked(),
    Sample(np.clip, signed(5)).through(lambda f, x: f(y := x.copy(), -1, 1, y)),
    Sample(CLIP, signed(5), -1.0, 0.9),
    Sample(np.nan_to_num, gappy(3, 4)),
    Sample(np.nan_to_num, SPECIAL).kinked(),
    Sample(np.nan_to_num, BROKEN, nan=signed(), posinf=signed(5), neginf=-3),
    Sample(np.nan_to_num, BROKEN, copy=False, nan=2, posinf=3, neginf=4).through(mutated),
    Sample(np.nan_to_num, np.array([1 + 2j, complex(np.nan, 3), complex(2, np.inf)]), posinf=5),
    Sample(np.nan_to_num, integers(0, 9, 4)),
    *(Sample(f, signed(6) * 40, n) for f in (np.round, np.around) for n in (0, 2, -1)),
    *(Sample(np.round, x, n) for x in (integers(-99, 99, 6), complexes(4)) for n in (1, -1)),
    *(Sample(f, signed(6)) for f in (np.fix, np.modf, np.frexp, np.sinc, np.i0, np.angle)),
    *(Sample(f, SPECIAL).kinked() for f in (np.modf, np.frexp, np.isposinf, np.isneginf)),
    *(Sample(f, integers(-9, 9, 6)) for f in (np.modf, np.sinc, np.i0, np.isposinf)),
    *(Sample(f, np.array([0.0, 1e-9, -0.01, 0.33, 9.0])) for f in (np.sinc, np.i0)),
    Sample(np.sinc, complexes(4)),
    Sample(np.divmod, signed(3, 4), signed(4)),
    Sample(np.divmod, integers(-9, 9, 6), 4),
    *(Sample(f, x) for f in (np.real, np.imag) for x in (complexes(4), signed(4))),
    Sample(np.angle, complexes(5)),
    Sample(np.angle, complexes(5), deg=True),
    *(Sample(np.real_if_close, x).unbatchable() for x in (complexes(3), signed(3))),
    Sample(np.real_if_close, signed(3) + 1e-5j, tol=1e-3).unbatchable(),
    *(
        Sample(f, x)
        for f in (np.iscomplex, np.isreal, np.iscomplexobj, np.isrealobj)
        for x in (np.array([1j, 2]), signed(3))
    ),
    Sample(np.isclose, BROKEN, NEAR),
    Sample(np.isclose, BROKEN, NEAR, rtol=0, atol=2, equal_nan=True),
    Sample(np.isclose, integers(0, 3, 5), 1),
    *(Sample(f, signed(2, 3), signed(3)).unbatchable() for f in (np.array_equal, np.array_equiv)),
    *(Sample(f, signed(3), signed(3)).unbatchable() for f in (np.allclose, np.array_equiv)),
    *(
        Sample(f, BROKEN, BROKEN, equal_nan=equal).unbatchable()
        for f in (np.allclose, np.array_equal)
        for equal in (False, True)
    ),
    Sample(dg.nans_to, gappy(3, 4), signed(4)).against(lambda x, v: np.where(np.isnan(x), v, x)),
    Sample(dg.relu, signed(3, 4)).against(lambda x: np.maximum(x, 0)),
    Sample(dg.logsumexp, signed(3, 4), 0, True).against(
        lambda x, axis, keepdims: np.logaddexp.reduce(x, axis, keepdims=keepdims)
    ),
    *(
        Sample(getattr(dg, name), signed(2, 3, 2), axis=axis)
        .against(getattr(scipy.special, name))
        .only_as_given()
        for name in ("softmax", "log_softmax", "logsumexp")
        for axis in (-1, (0, 2), None)
    ),
]
