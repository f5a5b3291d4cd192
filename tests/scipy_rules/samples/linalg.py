import numpy as np
from scipy import linalg

from tests.samples.sample import Sample, complexes, signed


def heavy(*shape, make=signed, seed=0):
    """Matrices with a large diagonal, so that either triangle makes a positive definite one."""
    return make(*shape, seed=seed) + np.eye(*shape[-2:]) * (2 * shape[-1] + np.arange(shape[-1]))


def first(function, *args, **kwargs):
    return function(*args, **kwargs)[0]


def unsigned(function, *args, **kwargs):
    """Eigenpairs without their signs, which LAPACK flips at the slightest change of the matrix."""
    w, v = function(*args, **kwargs)
    return w, v * np.sign(v[..., :1, :].real)


A, B, C, D = heavy(4, 4), heavy(4, 4, seed=1), heavy(3, 3, make=complexes), complexes(3, 3)
STACK = heavy(2, 3, 3)

TRIANGULAR = [
    Sample(linalg.solve_triangular, A, signed(4), lower=True),
    Sample(linalg.solve_triangular, C, signed(2, 3, 2), trans="C", unit_diagonal=True),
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

SAMPLES = [*TRIANGULAR, *HERMITIAN]
