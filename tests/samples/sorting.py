import numpy as np

from tests.samples.sample import Fixed, Sample, booleans, complexes, gappy, integers, signed

TIED = np.array([[2.0, -1.0, 2.0, 0.5, 2.0], [1.0, 1.0, np.nan, -3.0, np.nan]])
GRID = np.sort(signed(6, seed=3))


def pivots(f, a, kth, axis=-1, **kwargs):
    """The part of a partition that NumPy specifies."""
    return np.moveaxis(f(a, kth, axis, **kwargs), axis or 0, 0)[list(np.atleast_1d(kth))]


SAMPLES = [
    *(
        sample
        for f in (np.sort, np.argsort)
        for sample in (
            Sample(f, signed(7)),
            *(Sample(f, signed(2, 3, 4), axis=axis) for axis in (0, -2, None)),
            Sample(f, gappy(3, 4), kind="stable"),
            Sample(f, complexes(2, 4)),
            Sample(f, TIED, stable=True).kinked(),
            Sample(f, integers(0, 4, 3, 5), 0, "mergesort"),
            Sample(f, booleans(6), stable=True),
        )
    ),
    Sample(np.partition, signed(9), 3),
    Sample(np.partition, signed(5, 3), (1, -1), axis=0).through(pivots),
    Sample(np.partition, signed(3, 4), 5, axis=None, kind="introselect"),
    Sample(np.argpartition, signed(9), -2),
    Sample(np.argpartition, signed(5, 3), [0, 2], axis=0),
    *(Sample(np.sort_complex, a) for a in (complexes(5), signed(2, 3), np.array([3, 1], "i2"))),
    Sample(np.lexsort, (signed(6), integers(0, 2, 6))),
    Sample(np.lexsort, integers(0, 3, 2, 4, 3), axis=0),
    Sample(np.searchsorted, GRID, signed(2, 3)),
    Sample(np.searchsorted, GRID, 0.1),
    Sample(np.searchsorted, Fixed(np.arange(5)), integers(-1, 6, 7), side="right"),
    Sample(np.searchsorted, signed(6), signed(4), sorter=np.argsort(signed(6))),
    Sample(np.digitize, signed(2, 3), GRID),
    Sample(np.digitize, integers(0, 5, 6), [4, 2, 1], right=True),
]
