"""Samples of `scipy.sparse` and `scipy.sparse.linalg`."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from tests.samples.sample import Fixed, Sample, complexes, positive, signed

COORDS = Fixed((np.array([0, 2, 1, 2, 0]), np.array([1, 0, 1, 0, 2])))
INDICES, INDPTR = Fixed(np.array([2, 0, 1, 1, 0])), Fixed(np.array([0, 2, 3, 5]))
CONSTANT = sparse.csr_array(np.array([[1.0, 0, 2], [0, 3, 0], [4, 0, 0]]))


def densified(function, *args, **kwargs):
    return function(*args, **kwargs).toarray()


def general(x):
    """A matrix of order 6 that is far from singular."""
    return sparse.diags_array([x[:5], 5 + x[5:11], x[11:15]], offsets=[-1, 0, 2], format="csc")


def hermitian(x):
    a = general(x)
    return a + a.conj().T + sparse.diags_array(np.arange(6.0) * 3)


def of(make, then=lambda found: found):
    """For `through`: give the function the matrix that `make` builds from the first argument."""
    return lambda function, x, *args, **kwargs: then(function(make(x), *args, **kwargs))


def of_blocks(arrange):
    return lambda function, x: function(arrange(general(x)[:3, :3], CONSTANT)).toarray()


def first(found):
    return found[0]


def projections(found):
    """Eigenvalues, and what does not depend on the signs of the eigenvectors."""
    w, v = found
    return w, v * v[:1].conj()


def factored(splu, x, b):
    lu = splu(general(x))
    return lu.solve(b), lu.solve(b[:, 0], "T"), lu.solve(b[:, 1], trans="H")


def preconditioned(gmres, x, b):
    a = general(x)
    m = linalg.LinearOperator(a.shape, linalg.spilu(a, drop_tol=0.5).solve)
    return gmres(a, b, rtol=1e-13, M=m)[0]


def matrix_free(operator, x, b):
    a = operator((6, 6), lambda v: (5 + x**2) * v + x[0] * np.roll(v, 1), dtype=float)
    return a @ b, linalg.gmres(a, b, rtol=1e-13)[0]


def generalised(eigsh, x, mass):
    m = sparse.diags_array([mass + 1, np.full(5, 0.2), np.full(5, 0.2)], offsets=[0, 1, -1])
    return projections(eigsh(hermitian(x), 2, M=m.tocsc(), sigma=0))


def toarray(found):
    return found.toarray()


x, z, b = signed(15), complexes(15), signed(6)
SAMPLES = [
    Sample(sparse.coo_array, (signed(5), COORDS)).through(densified),
    Sample(sparse.csr_array, (signed(5), INDICES, INDPTR)).through(densified),
    Sample(sparse.csc_array, (complexes(5), COORDS), complexes(3, 2)).through(
        lambda f, given, x: f(given) @ x
    ),
    Sample(sparse.csr_matrix, signed(3, 3), signed(3)).through(
        lambda f, a, x: (f(a) * CONSTANT) * x + x @ CONSTANT
    ),
    Sample(sparse.dia_array, (signed(2, 3), [0, -1]), shape=(3, 3)).through(densified),
    Sample(sparse.bsr_array, (signed(5, 2, 1), INDICES, INDPTR)).through(densified),
    Sample(sparse.lil_array, signed(2, 3)).through(densified),
    Sample(sparse.dok_array, signed(2, 3)).through(densified),
    Sample(sparse.diags, [signed(), signed(3)], [-1, 0], (3, 3)).through(densified),
    Sample(sparse.diags_array, signed(3), offsets=1).through(densified),
    Sample(sparse.spdiags, signed(2, 4), [0, 2], 3, 4).through(densified),
    Sample(sparse.kron, x, CONSTANT).through(of(general, toarray)),
    Sample(sparse.kronsum, x, CONSTANT).through(of(general, toarray)),
    Sample(sparse.tril, x).through(of(general, toarray)),
    Sample(sparse.triu, x, 1).through(of(general, toarray)),
    Sample(sparse.bmat, x).through(of_blocks(lambda a, c: [[a, c], [None, a.T]])),
    Sample(sparse.block_array, x).through(of_blocks(lambda a, c: [[a, c], [c, a]])),
    Sample(sparse.hstack, x).through(of_blocks(lambda a, c: [a.tocsr(), c])),
    Sample(sparse.vstack, x).through(of_blocks(lambda a, c: [a, c])),
    Sample(sparse.block_diag, x).through(of_blocks(lambda a, c: [a, c, a])),
    Sample(sparse.find, x).through(of(general, lambda found: found[2])),
    Sample(linalg.spsolve, x, b).through(of(general)),
    Sample(linalg.spsolve, z, signed(6, 2)).through(of(lambda z: general(z).tocsr())),
    Sample(linalg.spsolve_triangular, z, b).through(
        of(lambda z: sparse.tril(general(z), 0, "csr"))
    ),
    Sample(linalg.splu, z, complexes(6, 2)).through(factored),
    Sample(linalg.factorized, x, b).through(lambda f, x, b: f(general(x))(b)),
    Sample(linalg.cg, x, b, positive(6), rtol=1e-13).through(of(hermitian, first)),
    Sample(linalg.minres, x, b, rtol=1e-14, shift=1.0).through(of(hermitian, first)),
    Sample(linalg.gmres, x, b).through(preconditioned),
    Sample(linalg.bicgstab, z, b, rtol=1e-13).through(of(general, first)),
    *(
        Sample(solver, x, b, rtol=1e-13).through(of(general, first))
        for solver in (linalg.bicg, linalg.cgs, linalg.lgmres, linalg.gcrotmk, linalg.qmr)
    ),
    Sample(linalg.tfqmr, x, b, rtol=1e-13).through(of(general, first)),
    Sample(linalg.LinearOperator, signed(6, seed=1), b).through(matrix_free),
    Sample(linalg.expm_multiply, x / 4, b).through(of(general)).unbatchable(),
    Sample(linalg.eigsh, z, 2, which="SA").through(of(hermitian, projections)),
    Sample(linalg.eigsh, x, positive(6)).through(generalised),
]
