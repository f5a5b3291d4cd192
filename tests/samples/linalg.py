"""The functions of `numpy.linalg`, and those that follow `scipy.linalg`."""

import numpy as np
import scipy.linalg

from duckgrad.functions import matrices
from tests.samples.sample import Sample, complexes, integers, signed

la = np.linalg
KINDS = (signed, complexes)


def dominant(*shape, make=signed):
    """Well conditioned, and positive definite whichever triangle is read."""
    return make(*shape) + 3 * shape[-1] * np.eye(shape[-1])


def of_rank_two(function, left, right, *args, **kwargs):
    """A perturbation of the factors keeps the rank, and so keeps the function smooth."""
    return function(left @ right, *args, **kwargs)


def projectors(function, a):
    """The extra vectors of a full SVD are fixed only as a subspace."""
    u, s, vh = function(a)
    k = s.shape[-1]
    rest = u[..., k:] if a.shape[-2] > k else vh[..., k:, :].mT
    return u[..., :k], s, vh[..., :k, :], rest @ np.conj(rest.mT)


def scipys(name, *args, **kwargs):
    return Sample(getattr(matrices, name), *args, **kwargs).against(getattr(scipy.linalg, name))


SINGULAR = np.array([[[1.0, 2, 3], [2, 4, 6], [1, 0, 1]], [[1, 2, 3], [2, 4, 6], [3, 6, 9]]])

SAMPLES = [
    Sample(la.solve, dominant(3, 3), signed(3)),
    Sample(la.solve, dominant(2, 3, 3, make=complexes), signed(3)),
    Sample(la.solve, dominant(3, 3), complexes(2, 3, 2)),
    Sample(la.solve, dominant(2, 1, 3, 3), integers(0, 4, 2, 3, 1)),
    *(Sample(la.inv, dominant(2, 3, 3, make=make)) for make in KINDS),
    Sample(la.tensorinv, dominant(6, 6).reshape(2, 3, 6)).only_as_given(),
    Sample(la.tensorinv, dominant(4, 4).reshape(4, 2, 2), ind=1).only_as_given(),
    Sample(la.tensorsolve, dominant(6, 6).reshape(2, 3, 6), signed(2, 3)),
    Sample(la.tensorsolve, dominant(4, 4).reshape(2, 4, 2), signed(2, 2), axes=(1,)),
    *(Sample(la.matrix_power, signed(2, 3, 3), n) for n in (0, 1, 6, -3)),
    Sample(la.matrix_power, integers(0, 3, 2, 2), 3),
    *(Sample(f, make(2, 3, 3)) for f in (la.det, la.slogdet) for make in KINDS),
    Sample(la.det, SINGULAR),
    Sample(la.det, signed(1, 1)),
    Sample(la.cholesky, dominant(2, 3, 3)),
    *(Sample(la.cholesky, dominant(3, 3, make=complexes), upper=up) for up in (False, True)),
    *(Sample(la.eigh, make(2, 3, 3), side) for make in KINDS for side in "Lu"),
    Sample(la.eigvalsh, signed(4, 4)),
    Sample(la.eigvalsh, complexes(2, 3, 3), UPLO="U"),
    *(Sample(f, make(2, 3, 3)) for f in (la.eig, la.eigvals) for make in KINDS),
    Sample(la.eig, signed(3, 3) + np.diag([0.0, 10, 20])),
    *(
        Sample(la.svd, make(*shape), full_matrices=False)
        for make in KINDS
        for shape in ((2, 4, 3), (3, 4), (7, 2), (2, 7))
    ),
    Sample(la.svd, complexes(3, 3)),
    Sample(la.svd, signed(4, 3)),
    Sample(la.svd, signed(2, 2, 3)),
    *(Sample(la.svd, complexes(*shape)).through(projectors) for shape in ((5, 2), (2, 4))),
    Sample(la.svd, signed(3, 4), compute_uv=False),
    Sample(la.svd, complexes(2, 3, 3), hermitian=True),
    Sample(la.svd, signed(3, 3), compute_uv=False, hermitian=True),
    Sample(la.svdvals, complexes(2, 4, 2)),
    *(Sample(la.qr, make(*shape)) for make in KINDS for shape in ((2, 4, 3), (3, 3), (2, 4))),
    *(Sample(la.qr, make(2, 4, 2), mode) for make in KINDS for mode in ("complete", "r", "raw")),
    *(Sample(la.qr, signed(2, 3), mode) for mode in ("complete", "raw", "economic")),
    *(Sample(la.pinv, make(*shape)) for make in KINDS for shape in ((2, 4, 2), (2, 3))),
    Sample(la.pinv, complexes(4, 2), signed(2, 3), rtol=None).through(of_rank_two),
    Sample(la.pinv, signed(3, 2), signed(2, 4), 1e-6).through(of_rank_two),
    Sample(la.pinv, complexes(4, 3), rcond=0.5),
    Sample(la.pinv, signed(2, 3, 3), rtol=[0.6, 1e-3]),
    Sample(la.pinv, complexes(2, 3, 3), hermitian=True),
    Sample(la.lstsq, signed(5, 3), signed(5)),
    Sample(la.lstsq, complexes(4, 2), signed(4, 3), rcond=-1),
    Sample(la.lstsq, signed(2, 4), complexes(2)),
    Sample(la.lstsq, signed(3, 3), signed(3, 2), 0.6),
    Sample(la.matrix_rank, SINGULAR),
    Sample(la.matrix_rank, signed(3, 3), 2.0, hermitian=True),
    Sample(la.matrix_rank, signed(3, 4), rtol=0.5),
    *(Sample(la.cond, signed(2, 3, 3), p) for p in (None, -2, 1, "fro", -np.inf)),
    Sample(la.cond, complexes(4, 2)),
    Sample(la.cond, SINGULAR, 1).kinked(),
    *(Sample(la.norm, make(2, 3, 2)) for make in KINDS),
    Sample(la.norm, integers(0, 4, 2, 3), keepdims=True),
    *(Sample(la.norm, complexes(2, 4), p, 1) for p in (2, 1, 0, 3, 0.5, -1, np.inf, -np.inf)),
    *(
        Sample(la.norm, signed(3, 2, 4), p, (2, 0), keepdims=True)
        for p in ("fro", "nuc", 2, -2, 1, -1, np.inf, -np.inf)
    ),
    Sample(la.vector_norm, signed(2, 3)),
    Sample(la.vector_norm, complexes(2, 3, 2), axis=(0, -1), ord=3, keepdims=True),
    Sample(la.matrix_norm, signed(2, 3, 2)),
    Sample(la.matrix_norm, complexes(3, 2), ord=2),
    Sample(la.trace, signed(2, 3, 4), offset=1, dtype=np.complex128),
    scipys("solve_triangular", dominant(3, 3), signed(3)),
    scipys("solve_triangular", dominant(2, 3, 3), signed(2, 3, 2), "T", lower=True).only_as_given(),
    scipys("solve_triangular", complexes(3, 3), signed(3, 2), 2, unit_diagonal=True),
    scipys("cho_solve", (dominant(3, 3), True), signed(3)),
    scipys("cho_solve", (dominant(3, 3) + 1j * np.triu(signed(3, 3), 1), False), signed(3, 2)),
    scipys("expm", signed(2, 3, 3)),
    scipys("expm", 3 * complexes(3, 3)),
]
