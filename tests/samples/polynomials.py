import numpy as np
from numpy.polynomial import polynomial

from tests.oracles import NUMPY
from tests.samples.sample import Sample, complexes, integers, positive, signed

X = np.sort(signed(7))


def symmetric(f, p):
    """Functions of the roots that do not depend on their order."""
    roots = f(p)
    return np.sum(roots), np.sum(roots**2), np.sum(np.exp(roots))


SAMPLES = [
    Sample(np.vander, signed(4)),
    Sample(np.vander, np.array([0.0, 1.5, -2.0]), 4, increasing=True),
    *(Sample(np.vander, integers(-3, 4, 3), N=n) for n in (0, 1, 3)),
    Sample(np.polyval, signed(4), signed(2, 3)),
    Sample(np.polyval, complexes(3), 0.7),
    Sample(np.polyval, [1, 0, 2], signed(4)),
    Sample(np.polyval, signed(3, 2), signed(4, 1)),
    *(
        Sample(f, signed(n), data(m))
        for f in (np.polyadd, np.polysub, np.polymul)
        for n, m, data in ((4, 2, signed), (2, 3, complexes))
    ),
    Sample(np.polymul, [0, 0, 2, 1], signed(3)),
    Sample(np.polydiv, signed(5), np.array([2.0, -0.7, 0.9])),
    Sample(np.polydiv, complexes(2), signed(4)),
    Sample(np.polydiv, np.array([1, 3, 2]), [1, 1]),
    *(Sample(np.polyder, signed(4), m) for m in (1, 2, 5)),
    Sample(np.polyint, signed(3)),
    Sample(np.polyint, signed(3), 2, signed(2)),
    Sample(np.polyint, complexes(3), m=2, k=1.5),
    Sample(np.poly, signed(4)),
    Sample(np.poly, complexes(3)).unbatchable(),
    Sample(np.poly, signed(3, 3)).unbatchable(),
    Sample(np.roots, np.array([1.0, -0.5, -4.0, 2.5])),
    Sample(np.roots, np.array([1.1, -0.4, 0.9, 1.5])).through(symmetric),
    Sample(np.roots, np.array([1.0, -3.0, 2.0, 0.0])).through(symmetric),
    Sample(np.roots, complexes(4)).through(symmetric),
    Sample(np.polyfit, X, signed(7), 2),
    Sample(np.polyfit, X, signed(7, 2), 1, w=positive(7), cov=True),
    Sample(np.polyfit, X, signed(7), 2, cov="unscaled"),
    Sample(np.polyfit, X, signed(7), 2, rcond=1e-6, full=True),
]
if NUMPY >= (2, 4):  # they did not dispatch before
    SAMPLES += [
        Sample(polynomial.polyval2d, signed(4), positive(4), signed(3, 2)),
        Sample(polynomial.polygrid2d, signed(4), positive(2), signed(3, 2, 2)),
    ]
