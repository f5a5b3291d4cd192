import numpy as np
from scipy import linalg

from tests.samples.sample import Sample, complexes, positive, signed


def heavy(*shape, make=signed, seed=0):
    """Matrices with a large diagonal, so that either triangle makes a positive definite one."""
    return make(*shape, seed=seed) + np.eye(*shape[-2:]) * (2 * shape[-1] + np.arange(shape[-1]))


def first(function, *args, **kwargs):
    return function(*args, **kwargs)[0]


def unsigned(function, *args, **kwargs):
    """Eigenpairs without their signs, which LAPACK flips at the slightest change of the matrix."""
    w, v = function(*args, **kwargs)
    return w, v * np.sign(v[..., :1, :].real)


def band(rows, n, main, make=signed):
    return make(rows, n) + 4 * rows * (np.arange(rows) == main)[:, None]


def floats_of(function, *args, **kwargs):
    """The results without those that count or index."""
    return [x for x in function(*args, **kwargs) if np.asarray(x).dtype.kind in "fc"]


def regulated(function, a, b, q, r, **kwargs):
    """A Riccati equation's weights must be Hermitian."""
    return function(a, b, q + q.conj().mT, r + r.conj().mT, **kwargs)


A, B, C, D = heavy(4, 4), heavy(4, 4, seed=1), heavy(3, 3, make=complexes), complexes(3, 3)
STACK = heavy(2, 3, 3)

TRIANGULAR = [
    Sample(linalg.solve_triangular, A, signed(4), lower=True),
    Sample(linalg.solve_triangular, C, signed(2, 3, 2), trans="C", unit_diagonal=True),
    Sample(linalg.solve_triangular, complexes(40, 40) / 9, signed(40), "T", unit_diagonal=True),
    Sample(linalg.cho_solve, (heavy(2, 40, 40, make=complexes), True), signed(40, 2)),
    Sample(linalg.cholesky, A),
    Sample(linalg.cholesky, C, lower=True),
    Sample(linalg.cho_factor, C).through(first),
    Sample(linalg.cho_solve, (A, True), signed(4)),
    Sample(linalg.cho_solve, STACK, complexes(3, 2)).through(
        lambda f, a, b: f(linalg.cho_factor(a), b)
    ),
]

HERMITIAN = [
    Sample(linalg.eigh, A).through(unsigned),
    Sample(linalg.eigh, D, lower=False).through(unsigned),
    Sample(linalg.eigh, STACK, subset_by_index=[0, 1]),
    Sample(linalg.eigh, D, C, subset_by_index=[1, 1]),
    Sample(linalg.eigh, signed(4, 4), B, type=2, lower=False),
    Sample(linalg.eigh, signed(3, 3), STACK, type=3),
    Sample(linalg.eigh, A, subset_by_value=(-np.inf, 10)),
    Sample(linalg.eigvalsh, A, B, subset_by_index=[1, 2]),
]

STRUCTURES = ["diagonal", "lower triangular", "upper triangular", "pos", "sym", "her"]
SYSTEMS = [
    Sample(linalg.solve, STACK, complexes(3)),
    *(Sample(linalg.solve, C, signed(3, 2), assume_a=kind) for kind in STRUCTURES),
    Sample(linalg.solve, A, signed(4), assume_a="tridiagonal", transposed=True),
    Sample(linalg.inv, STACK),
    Sample(linalg.inv, C, assume_a="pos", lower=True),
    Sample(linalg.det, D),
    Sample(linalg.norm, complexes(4)),
    Sample(linalg.norm, A, 1),
    Sample(linalg.lstsq, signed(5, 3), signed(5)).through(floats_of),
    Sample(linalg.lstsq, signed(2, 2, 3), complexes(2, 2)).through(first),
    Sample(linalg.pinv, complexes(4, 2)),
    Sample(linalg.pinv, signed(3, 3) * [1, 1, 0.01], atol=0.1),
    Sample(linalg.pinvh, D, lower=False),
    Sample(linalg.lu, signed(4, 4)),
    Sample(linalg.lu, complexes(2, 4), permute_l=True),
    Sample(linalg.lu, signed(2, 4, 2), p_indices=True).through(floats_of),
    Sample(linalg.lu_factor, D).through(first),
    *(
        Sample(linalg.lu_solve, D, signed(2, 3, 2), trans=trans).through(
            lambda f, a, b, trans: f(linalg.lu_factor(a), b, trans)
        )
        for trans in (0, 1)
    ),
]

STRUCTURED = [
    Sample(linalg.solve_banded, (1, 1), band(3, 5, 1), signed(2, 5, 2)),
    Sample(linalg.solve_banded, (2, 1), band(4, 6, 1, complexes), signed(6)),
    Sample(linalg.solveh_banded, band(2, 5, 1, complexes), signed(5)),
    Sample(linalg.solveh_banded, band(3, 5, 0, complexes), signed(5, 2), lower=True),
    Sample(linalg.cholesky_banded, band(3, 40, 0), lower=True),
    Sample(linalg.cholesky_banded, band(2, 4, 1, complexes)),
    Sample(linalg.cho_solve_banded, (band(3, 5, 2, complexes), False), signed(5)),
    Sample(linalg.solve_toeplitz, A[0], signed(4, 2)),
    Sample(linalg.solve_toeplitz, (C[0], complexes(2, 3)), signed(3)),
    Sample(linalg.matmul_toeplitz, (signed(3), signed(4)), signed(4, 2)),
    Sample(linalg.solve_circulant, A[0], signed(4, 2)),
    Sample(linalg.eigh_tridiagonal, signed(5), signed(4)),
    Sample(linalg.eigh_tridiagonal, signed(2, 6), signed(5), select="i", select_range=(0, 1)),
    Sample(linalg.eigvalsh_tridiagonal, signed(5), signed(4)),
]

DECOMPOSITIONS = [
    Sample(linalg.qr, signed(4, 2)),
    Sample(linalg.qr, complexes(4, 3), mode="economic", pivoting=True).through(floats_of),
    Sample(linalg.qr, signed(4, 3), mode="r"),
    Sample(linalg.rq, complexes(2, 3)),
    Sample(linalg.svd, signed(4, 3)),
    Sample(linalg.svd, complexes(3, 4), full_matrices=False, lapack_driver="gesvd"),
    Sample(linalg.svdvals, STACK),
    Sample(linalg.orth, signed(4, 2)).unbatchable(),
    Sample(linalg.null_space, signed(2, 3)).unbatchable(),
    Sample(linalg.polar, np.eye(3)),
    Sample(linalg.polar, complexes(2, 4), side="left"),
    Sample(linalg.orthogonal_procrustes, complexes(5, 3), signed(5, 3)),
    Sample(linalg.eig, signed(4, 4), left=True),
    Sample(linalg.eig, D),
    Sample(linalg.eig, A * np.arange(1, 5), B, left=True),
    Sample(linalg.eigvals, signed(4, 4), B),
]

JORDAN = 2 * np.eye(3) + np.eye(3, k=1)
FUNCTIONS = [
    *(Sample(f, x) for f in (linalg.expm, linalg.sqrtm, linalg.logm) for x in (JORDAN, D)),
    Sample(linalg.sqrtm, STACK),
    Sample(linalg.logm, A * [1, -1, 1, 1]),
    Sample(linalg.expm_frechet, signed(3, 3), D),
    Sample(linalg.fractional_matrix_power, C, positive()),
    *(Sample(f, signed(2, 2)) for f in (linalg.cosm, linalg.sinm, linalg.tanm)),
    *(Sample(f, signed(2, 2)) for f in (linalg.coshm, linalg.sinhm, linalg.tanhm)),
]

EQUATIONS = [
    Sample(linalg.solve_sylvester, A, STACK, signed(4, 3)),
    Sample(linalg.solve_continuous_lyapunov, C, D),
    Sample(linalg.solve_discrete_lyapunov, D / 8, C),
    Sample(linalg.solve_discrete_lyapunov, A / 20, B, method="bilinear"),
    *(
        Sample(f, *args, **kwargs).through(regulated)
        for f in (linalg.solve_continuous_are, linalg.solve_discrete_are)
        for args, kwargs in [
            ((signed(3, 3), signed(3, 1), STACK, positive(1, 1)), {}),
            ((D, complexes(3, 2), C, heavy(2, 2)), {"e": C.T / 5, "s": complexes(3, 2, seed=1)}),
        ]
    ),
]

CONSTRUCTORS = [
    Sample(linalg.toeplitz, complexes(3)),
    Sample(linalg.toeplitz, signed(2, 3), signed(4)),
    Sample(linalg.circulant, signed(2, 3)),
    Sample(linalg.hankel, signed(3), signed(4)),
    Sample(linalg.block_diag, A, signed(2), D),
    Sample(linalg.companion, signed(2, 4)),
    Sample(linalg.leslie, signed(3), signed(2)),
    Sample(linalg.fiedler, signed(3)),
    Sample(linalg.fiedler_companion, signed(5)).unbatchable(),
    Sample(linalg.khatri_rao, signed(2, 3), D),
    Sample(linalg.convolution_matrix, signed(3), 4, mode="same"),
    Sample(linalg.diagsvd, signed(2), 2, 3),
]

SAMPLES = [
    *TRIANGULAR, *HERMITIAN, *SYSTEMS, *STRUCTURED, *DECOMPOSITIONS, *FUNCTIONS, *EQUATIONS,
    *CONSTRUCTORS,
]  # fmt: skip
