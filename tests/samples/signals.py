import numpy as np

from tests.samples.sample import (
    Fixed,
    Sample,
    between,
    booleans,
    complexes,
    gappy,
    integers,
    signed,
)

KNOTS, POINTS = np.sort(between(-1.5, 1.5, 5)), between(-2.5, 2.5, 2, 4)
SPECIAL = np.array([1.0, np.inf, np.inf, 2.0, np.nan, 3.0, -np.inf])

SAMPLES = [
    *(
        sample
        for f in (np.convolve, np.correlate)
        for sample in (
            *(
                Sample(f, signed(n), signed(m), mode)
                for mode in ("full", "same", "valid")
                for n, m in ((9, 2), (4, 5))
            ),
            Sample(f, complexes(3), complexes(8), mode="same"),
            Sample(f, gappy(12), signed(2)),
            Sample(f, integers(-3, 4, 5), [1, 2]),
            Sample(f, booleans(5), booleans(2)),
        )
    ),
    Sample(np.interp, POINTS, KNOTS, signed(5)).only_as_given(),  # a NaN unsorts the knots
    Sample(np.interp, 0.1, KNOTS, complexes(5)),
    Sample(np.interp, POINTS, Fixed(KNOTS), signed(5), left=signed(), right=4),
    Sample(np.interp, POINTS, signed(5), signed(5, seed=1), period=np.array(2.3)).only_as_given(),
    Sample(np.interp, POINTS, [0.2], signed(1), right=-1.0),
    Sample(np.interp, np.arange(-1, 7.5, 0.5), np.arange(7), SPECIAL).kinked(),
    Sample(np.unwrap, 4 * signed(7)),
    Sample(np.unwrap, 4 * signed(5, 2), 4.0, axis=0),
    Sample(np.unwrap, signed(7), period=np.array(1.3)),
    *(Sample(np.unwrap, integers(-9, 9, 12), period=period) for period in (4, 5)),
]
