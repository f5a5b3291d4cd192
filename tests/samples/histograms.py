import numpy as np

from tests.samples.sample import Sample, booleans, complexes, gappy, integers, positive, signed

EDGES = np.array([-1.7, -0.1, 0.9, 1.8])
X, Y, WEIGHTS = signed(9), signed(9, seed=1), positive(9, seed=2)

SAMPLES = [
    Sample(np.bincount, integers(0, 4, 7)),
    Sample(np.bincount, integers(0, 4, 7), signed(7)),
    Sample(np.bincount, booleans(5), weights=signed(5), minlength=4),
    Sample(np.histogram_bin_edges, signed(3, 4), 3),
    Sample(np.histogram_bin_edges, X, "sturges"),
    Sample(np.histogram_bin_edges, X, 4, (-1, 2), WEIGHTS),
    Sample(np.histogram, X),
    Sample(np.histogram, X, "sqrt", density=True),
    Sample(np.histogram, signed(3, 4), 3, weights=complexes(3, 4)),
    Sample(np.histogram, X, EDGES, density=True, weights=WEIGHTS).only_as_given(),  # NaN edges
    Sample(np.histogram, X, EDGES.tolist(), weights=WEIGHTS),
    Sample(np.histogram, X, 3, (np.array(-1.1), np.array(1.7)), True),
    Sample(np.histogram, gappy(9), 4, range=(-2, 1), weights=WEIGHTS),
    Sample(np.histogram, integers(0, 6, 9), [0, 2, 5], weights=integers(1, 4, 9)),
    Sample(np.histogram2d, X, Y, 2, weights=WEIGHTS),
    Sample(np.histogram2d, X, Y, EDGES, density=True),
    Sample(np.histogram2d, X, Y, [2, EDGES], [(-1, 2), None], True, WEIGHTS),
    Sample(np.histogramdd, signed(9, 3), (2, 3, 2), density=True, weights=WEIGHTS),
    Sample(np.histogramdd, (X, Y), 2, [(-2, 2), (-1, 1)]),
    Sample(np.histogramdd, X, [EDGES], weights=WEIGHTS),
]
