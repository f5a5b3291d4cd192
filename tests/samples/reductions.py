import numpy as np

from tests.samples.sample import Sample, booleans, complexes, gappy, integers, signed

MASK = np.array([[True, False, True, True], [True, True, False, True], [False, True, True, True]])
SUMS = (np.sum, np.prod, np.nansum, np.nanprod)
EXTREMA = (np.max, np.amax, np.min, np.amin, np.nanmax, np.nanmin)
MEANS = (np.mean, np.nanmean)
SPREADS = (np.var, np.std, np.nanvar, np.nanstd)
POSITIONS = (np.argmax, np.argmin, np.nanargmax, np.nanargmin)
RUNNING = (np.cumsum, np.cumprod, np.nancumsum, np.nancumprod)
CUMULATIVE = (np.cumulative_sum, np.cumulative_prod)
TRUTHS = (np.any, np.all, np.count_nonzero)
REDUCTIONS = (*SUMS, *EXTREMA, *MEANS, *SPREADS, np.ptp)
WITH_ZEROS = np.array([[2.0, 0.0, 3.0, -1.5], [0.0, 1.5, 0.0, 2.0]])


def data(f, *shape):
    return gappy(*shape) if f.__name__.startswith("nan") else signed(*shape)


def into(f, x, out, **keywords):
    return f(x, out=out.copy(), **keywords)


SAMPLES = [
    *(Sample(f, data(f, 3, 4)) for f in (*REDUCTIONS, *POSITIONS, *RUNNING)),
    *(Sample(f, data(f, 2, 3, 2), (0, -1), keepdims=True) for f in REDUCTIONS),
    *(Sample(f, integers(-3, 4, 3, 4).astype("i1"), 0) for f in (*REDUCTIONS, *RUNNING)),
    *(Sample(f, complexes(2, 3), axis=1) for f in (*SUMS, *MEANS, *SPREADS, *RUNNING)),
    *(Sample(f, data(f, 3, 4), 1, initial=0.5, where=MASK) for f in (*SUMS, *EXTREMA)),
    *(Sample(f, data(f, 3, 4), 1, where=MASK) for f in (*MEANS, *SPREADS)),
    *(Sample(f, data(f, 3, 4), 1, np.float32).kinked() for f in (*SUMS, *MEANS, *RUNNING)),
    *(Sample(f, data(f, 3, 4).astype("f2"), 1).kinked() for f in (np.sum, *MEANS)),
    *(Sample(f, data(f, 3, 4), 1, ddof=1) for f in SPREADS),
    *(Sample(f, data(f, 3, 4), 1, mean=signed(3, 1), correction=0.5) for f in SPREADS),
    *(Sample(f, signed(2), ddof=2).kinked() for f in SPREADS),
    *(Sample(f, data(f, 3, 4), 0, keepdims=True) for f in POSITIONS),
    *(Sample(f, signed(3, 4), signed(4), axis=0).through(into) for f in (np.sum, np.max, np.std)),
    *(Sample(f, signed(5)) for f in CUMULATIVE),
    *(Sample(f, signed(3, 4), axis=1, include_initial=True) for f in CUMULATIVE),
    *(Sample(f, WITH_ZEROS, axis=1) for f in (np.prod, np.cumprod)),
    *(Sample(f, booleans(3, 4), axis=1) for f in (*TRUTHS, np.sum, np.mean, np.max, np.argmax)),
    *(Sample(f, WITH_ZEROS, keepdims=True).kinked() for f in TRUTHS),
    *(Sample(f, booleans(3, 4), 0, where=MASK) for f in (np.any, np.all)),
    *(Sample(np.sum, booleans(70, 70), axis, keepdims=True) for axis in (None, 0)),
    Sample(np.prod, np.arange(1, 25), np.zeros(())).through(into),
    Sample(np.cumsum, signed(4), np.zeros(4, int)).through(into),
    Sample(np.sum, signed(3, 4), axis=()),
    Sample(np.sum, signed(3, 4), dtype=np.int32).kinked(),
]
