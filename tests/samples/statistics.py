import numpy as np

from tests.samples.sample import Sample, complexes, integers, positive, signed

SAMPLES = [
    Sample(np.average, signed(3, 4)),
    Sample(np.average, signed(3, 4), axis=0, returned=True),
    Sample(np.average, signed(3, 4), weights=positive(3, 4), returned=True),
    Sample(np.average, complexes(3, 4), 1, positive(4), True, keepdims=True),
    Sample(np.average, signed(2, 3, 4), axis=(2, 0), weights=positive(4, 2)),
    Sample(np.average, integers(0, 9, 5), weights=integers(1, 4, 5)),
    Sample(np.cov, signed(5)),
    Sample(np.cov, complexes(3, 5), bias=True),
    Sample(np.cov, signed(5, 2), signed(5), rowvar=False, ddof=2),
    Sample(np.cov, signed(2, 5), fweights=integers(1, 4, 5)),
    Sample(np.cov, signed(2, 5), aweights=positive(5)),
    Sample(np.cov, signed(5), positive(5), fweights=integers(1, 4, 5), aweights=positive(5)),
    Sample(np.cov, signed(2, 5), dtype=np.float32).kinked(),
    Sample(np.corrcoef, signed(5)),
    Sample(np.corrcoef, signed(5), positive(5)),
    Sample(np.corrcoef, signed(5, 3), rowvar=False),
    Sample(np.corrcoef, complexes(2, 5)),
    Sample(np.corrcoef, signed(2, 5), dtype=np.float32).kinked(),
]
