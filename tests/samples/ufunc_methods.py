import numpy as np

from tests.samples.reductions import MASK, WITH_ZEROS, into
from tests.samples.sample import (
    Fixed,
    Sample,
    booleans,
    complexes,
    gappy,
    integers,
    positive,
    signed,
)
from tests.samples.ufuncs import ufuncs

REORDERABLE = ufuncs("add multiply maximum minimum fmax fmin logaddexp logaddexp2 hypot")
ORDERED = ufuncs("subtract divide arctan2")
INTEGER = ufuncs("add maximum bitwise_and bitwise_xor gcd subtract")
LOGICAL = ufuncs("logical_and logical_or logical_xor equal")
REPEATED = np.array([2, 0, 2, -1, 2, 0])
EDGES = Fixed(np.array([0, 3, 1, 1, 2]))


def method(name, ufunc, *args, **keywords):
    """``ufunc.name(*args, **keywords)``, as a sample of the function that is registered."""

    def call(_, *args, **keywords):
        if name != "at":
            return getattr(ufunc, name)(*args, **keywords)
        target = args[0].copy()
        ufunc.at(target, *args[1:])
        return target

    return Sample(getattr(np.ufunc, name), *args, **keywords).through(call)


SAMPLES = [
    *(method("reduce", f, signed(3, 4)) for f in (*REORDERABLE, *ORDERED)),
    *(method("reduce", f, signed(2, 3, 2), (0, 2), keepdims=True) for f in REORDERABLE[::2]),
    *(
        method("reduce", f, signed(3, 4), 1, initial=0.7, where=MASK)
        for f in ufuncs("add fmin logaddexp hypot divide")
    ),
    *(method("reduce", f, integers(-9, 9, 3, 4).astype("i1"), 1) for f in INTEGER),
    *(method(name, f, booleans(3, 4)) for f in LOGICAL for name in ("reduce", "accumulate")),
    *(
        Sample(np.ufunc.reduce, np.int8([-100, 100]), np.zeros(())).through(
            lambda _, x, out, f=f: into(f.reduce, x, out)
        )
        for f in (np.subtract, np.logical_and)
    ),
    method("reduce", np.logical_and, WITH_ZEROS).kinked(),
    method("reduce", np.add, signed(5), dtype=np.float32).kinked(),
    *(method("accumulate", f, signed(4, 2)) for f in (*REORDERABLE, *ORDERED)),
    *(method("accumulate", f, integers(-9, 9, 2, 4), axis=-1) for f in INTEGER),
    method("accumulate", np.power, positive(4)),
    method("accumulate", np.divide, complexes(4)),
    method("accumulate", np.fmax, gappy(7)),
    *(
        method("reduceat", f, signed(2, 5), EDGES, axis=1)
        for f in ufuncs("add multiply maximum logaddexp subtract")
    ),
    method("reduceat", np.multiply, WITH_ZEROS.ravel(), [0, 3, 7]),
    method("reduceat", np.add, integers(0, 9, 12).astype("u1"), np.array([0, 9])).unbatchable(),
    *(method("outer", f, signed(2, 3), signed(4)) for f in ufuncs("subtract less divmod")),
    method("outer", np.multiply, signed(3), 2.0, dtype=np.float32).kinked(),
    *(method("at", f, signed(4), REPEATED, signed(6)) for f in (*REORDERABLE, *ORDERED)),
    *(method("at", f, integers(1, 9, 4).astype("i1"), REPEATED, 3) for f in INTEGER[:4]),
    *(method("at", f, signed(4), Fixed(REPEATED)) for f in ufuncs("negative sin")),
    method("at", np.add, signed(3, 4), (slice(1, None), REPEATED), signed(6)),
    method("at", np.multiply, signed(2, 3), (1, slice(None)), signed(3)),
    method("at", np.multiply, signed(3), [0, 0, 0, 1, 1], np.array([2.0, 0.0, 3.0, 0.0, 0.0])),
    method("at", np.ldexp, signed(4), Fixed(REPEATED), integers(-2, 3, 6)),
    method("at", np.add, integers(0, 9, 4), Fixed(REPEATED), 1.5),
    method("at", np.logical_or, booleans(4), REPEATED, booleans(6)),
]
