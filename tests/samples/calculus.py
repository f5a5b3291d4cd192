import numpy as np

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

UNEVEN, EVEN = np.cumsum(positive(5)), np.arange(5.0)

SAMPLES = [
    Sample(np.diff, signed(3, 4)),
    *(Sample(np.diff, complexes(4, 3), n, axis=0) for n in (0, 2)),
    Sample(np.diff, signed(3, 4), prepend=0, append=signed(3, 2)),
    Sample(np.diff, signed(4), prepend=signed()),
    Sample(np.diff, booleans(6)),
    Sample(np.ediff1d, signed(2, 3)),
    Sample(np.ediff1d, signed(4), to_end=signed(2), to_begin=1),
    Sample(np.gradient, signed(3, 4)),
    Sample(np.gradient, integers(0, 9, 5).astype("u1"), 2),
    Sample(np.gradient, complexes(3, 4), positive(), edge_order=2),
    Sample(np.gradient, signed(5, 3), UNEVEN, 0.5),
    Sample(np.gradient, signed(2, 5, 2), UNEVEN, axis=-2, edge_order=2),
    Sample(np.gradient, signed(5), EVEN, edge_order=2),
    Sample(np.gradient, gappy(5), EVEN).kinked(),
    *(Sample(np.gradient, gappy(5), Fixed(x)) for x in (EVEN, UNEVEN, np.array([0, 1, 3, 4, 8]))),
    Sample(np.trapezoid, signed(5)),
    Sample(np.trapezoid, complexes(3, 4), dx=positive()),
    Sample(np.trapezoid, signed(5, 2), UNEVEN, axis=0),
    Sample(np.trapezoid, signed(3, 4), positive(3, 4)),
]
