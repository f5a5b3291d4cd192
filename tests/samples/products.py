"""Matrix and vector products, and Einstein summation."""

import numpy as np

from tests.oracles import NUMPY
from tests.samples.sample import Sample, booleans, complexes, integers, signed


def pair(left, right, make=signed):
    return make(*left), make(*right, seed=1)


SAMPLES = [
    Sample(np.matmul, *pair((3, 4), (4, 2))),
    Sample(np.matmul, *pair((4,), (4,), complexes)),
    Sample(np.matmul, *pair((4,), (2, 4, 3))),
    Sample(np.matmul, *pair((2, 3, 4), (4,))),
    Sample(np.matmul, *pair((2, 1, 3, 4), (3, 4, 2), complexes)),
    Sample(np.matmul, signed(3, 4), complexes(2, 4, 1)),
    Sample(np.matmul, *pair((3, 1), (1, 2))),
    Sample(np.matmul, *pair((4, 3, 2), (2, 5, 4)), axes=[(1, 0), (2, 1), (0, 2)]),
    Sample(np.matmul, integers(-3, 4, 2, 3), signed(3, 2), dtype=np.complex128),
    Sample(np.matmul, booleans(2, 3), booleans(3, 2)),
    Sample(np.linalg.matmul, *pair((2, 3, 4), (4, 2))),
    Sample(np.matvec, *pair((2, 3, 4), (4,), complexes)),
    Sample(np.matvec, *pair((4, 3), (4, 2)), axes=[(1, 0), 0, 0]),
    Sample(np.vecmat, *pair((2, 3), (3, 4), complexes)),
    Sample(np.vecdot, *pair((2, 3), (3,), complexes)),
    Sample(np.vecdot, *pair((3,), (2, 3), complexes), keepdims=True),
    Sample(np.vecdot, *pair((3, 2), (3, 1)), axis=0, keepdims=True),
    Sample(np.vecdot, *pair((3, 2), (2, 3)), axes=[0, 1]),
    Sample(np.linalg.vecdot, *pair((3, 2), (3, 2), complexes), axis=-2),
    Sample(np.dot, *pair((3,), (3,))),
    Sample(np.dot, *pair((2, 3), (3, 4), complexes)),
    Sample(np.dot, *pair((2, 2, 3), (4, 3, 2))),
    Sample(np.dot, signed(3), 2.5),
    Sample(np.vdot, *pair((2, 3), (3, 2), complexes)),
    Sample(np.inner, *pair((2, 3), (2, 4, 3), complexes)),
    Sample(np.inner, *pair((), (2, 3))),
    Sample(np.outer, *pair((2, 2), (3,))),
    Sample(np.linalg.outer, *pair((2,), (3,), complexes)),
    Sample(np.kron, *pair((2, 3), (3, 2))),
    Sample(np.kron, *pair((2,), (2, 1, 3), complexes)),
    Sample(np.cross, *pair((2, 3), (3,))),
    Sample(np.cross, *pair((3, 2), (2, 3), complexes), axisa=0, axisc=0),
    Sample(np.linalg.cross, *pair((3, 2), (3, 2)), axis=0),
    Sample(np.tensordot, *pair((2, 3, 4), (3, 4, 2))),
    Sample(np.tensordot, *pair((2, 3, 4), (4, 2, 2), complexes), axes=([-1, 0], [0, 2])),
    Sample(np.tensordot, *pair((2,), (3,)), 0),
    Sample(np.linalg.tensordot, *pair((2, 3), (2, 4)), axes=(0, 0)),
    Sample(np.linalg.multi_dot, list(pair((2, 3), (3,)))),
    Sample(np.linalg.multi_dot, [signed(3), signed(3, 4), complexes(4, 2), signed(2)]),
    Sample(np.linalg.multi_dot, [signed(4, 1), signed(1, 4), signed(4, 2)]),
    Sample(np.einsum, "ij,jk->ki", *pair((2, 3), (3, 4), complexes)),
    Sample(np.einsum, "ii", signed(3, 3)),
    Sample(np.einsum, "jii->ij", signed(2, 3, 3)),
    Sample(np.einsum, "ii,ij->j", *pair((3, 3), (3, 2))),
    Sample(np.einsum, "ij, ij -> i", *pair((2, 3), (2, 3))),
    Sample(np.einsum, "ba,Ca", *pair((2, 3), (4, 3))),
    Sample(np.einsum, "...ij,...j", *pair((2, 1, 3, 4), (3, 4))),
    Sample(np.einsum, "i...,i...->...", *pair((3, 2), (1, 4, 1))),
    Sample(np.einsum, "bij,bjk->bik", *pair((2, 3, 4), (2, 4, 2)), order="F"),
    Sample(np.einsum, "i,,j->ij", signed(2), 2.0, complexes(3)),
    Sample(np.einsum, "i,jk,ij->k", signed(2), signed(3, 4), signed(2, 3)),
    Sample(np.einsum, "ij,jk,kl", *pair((2, 3), (3, 4)), signed(4, 2), optimize="optimal"),
    Sample(np.einsum, "i,i,i", *pair((3,), (3,)), signed(3), optimize=["einsum_path", (0, 1, 2)]),
    Sample(np.einsum, signed(2, 3), [30, 1], signed(4, 3), [..., 1]),
    Sample(np.einsum, signed(2, 3), [0, 1], signed(3), [1], [1, 0]),
    Sample(np.einsum, "ij,j", integers(-3, 4, 2, 3), signed(3), dtype=np.complex128),
    Sample(np.einsum, "ij,kj->i", booleans(2, 3), booleans(2, 3, seed=1)),
    Sample(np.einsum_path, "ij,jk,k->i", *pair((2, 3), (3, 4)), signed(4)).kinked(),
]
if NUMPY < (2, 5):  # which drops vectors of two elements
    SAMPLES += [
        Sample(np.cross, *pair((4, 2), (4, 2))),
        Sample(np.cross, *pair((2, 4), (3, 4)), axis=0),
        Sample(np.cross, *pair((3,), (2,))),
    ]
