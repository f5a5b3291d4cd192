"""Sparse matrices whose values record, against SciPy and its finite differences."""

import numpy as np
import pytest
from scipy import sparse

import duckgrad as dg
from tests.oracles import assert_same, inner, random_like, slope

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning"),
]

FORMATS = ["csr", "csc", "coo", "dia", "bsr", "lil", "dok"]
KINDS = [getattr(sparse, f"{form}_{kind}") for form in FORMATS for kind in ("array", "matrix")]
ROWS, COLS = np.array([3, 0, 1, 2, 0, 3, 1, 2, 0]), np.array([3, 0, 1, 2, 2, 0, 1, 3, 1])
VALUES = np.array([2.0, 3.0, 1.5, -2.5, 0.0, 0.7, 1.1, -0.4, 0.9])  # one is stored as zero
DENSE = np.array([[1.0, 0, 2, 0], [0, 3, 0, 0], [4, 0, 5, 0], [0, 6, 0, 7]])


def assigned(a, key, value):
    a = a.copy()
    a[key] = value
    return a


def changed(a, method, *args):
    a = a.copy()
    getattr(a, method)(*args)
    return a


def updated(a, b, x):
    a = a.copy()
    a *= x[4] + 2
    a += b
    a /= x[1]
    return a


def accumulated(a, x):
    made = type(a)((4, 4))
    for row, col, value in zip(ROWS, COLS, x):
        made[row, col] += value
    return made


#: Each takes a matrix that records, a constant one of the same class, and the recording values.
OPERATIONS = {
    "times vector": lambda a, b, x: a @ x[:4] + a.dot(DENSE[0]) + x[4:8] @ a,
    "times matrix": lambda a, b, x: a @ x[:8].reshape(4, 2) + (DENSE[:2] @ a).T,
    "constant times": lambda a, b, x: b @ x[:4] + x[4:8] @ b + b.T.dot(x[1:5]),
    "constant times matrix": lambda a, b, x: x[:8].reshape(2, 4) @ b @ (b @ x[:4, None]),
    "star": lambda a, b, x: b * x[1:5],
    "star reflected": lambda a, b, x: x[1:5] * a,
    "scaled": lambda a, b, x: x[4] * b + b * x[0] - a / x[1],
    "scaled by zero": lambda a, b, x: b * x[4],
    "in place": updated,
    "sum": lambda a, b, x: a + b - a.T,
    "cancelling": lambda a, b, x: a - type(a)(sparse.coo_array((VALUES, (ROWS, COLS)))),
    "plus dense": lambda a, b, x: (a + DENSE) - (x[:4] - b) + (b + x[:4, None]),
    "multiply": lambda a, b, x: a.multiply(b) + a.multiply(a),
    "multiply dense": lambda a, b, x: a.multiply(DENSE) + b.multiply(x[1:5, None]),
    "maximum": lambda a, b, x: a.maximum(b),
    "product": lambda a, b, x: a @ b @ a.T,
    "constant product": lambda a, b, x: b @ a,
    "power": lambda a, b, x: a.power(3) + a**2,
    "ufunc": lambda a, b, x: -a.tocsr().tanh(),
    "transpose": lambda a, b, x: a.T,
    "reshape": lambda a, b, x: a.reshape(2, 8),
    "complex": lambda a, b, x: (a * (1 + 2j)).conj().T @ (x[:4] + 1j),
    "formats": lambda a, b, x: sum(a.asformat(form).tocsr() for form in FORMATS),
    "blocks": lambda a, b, x: a.tobsr((2, 2)).T @ a.tobsr((2, 1)) + a,
    "toarray": lambda a, b, x: a.toarray() + a.todense(),
    "diagonal": lambda a, b, x: a.diagonal()[:2] + a.diagonal(2) + a.trace(),
    "total": lambda a, b, x: a.sum() + a.mean(),
    "row sums": lambda a, b, x: a.sum(axis=1) + a.sum(axis=0).T + a.mean(1),
    "largest": lambda a, b, x: a.max() + abs(a).sum() * 0,
    "entry": lambda a, b, x: a[1, 1] * a[0, 2] + a[1, 0] + a[-1, 0],
    "slice": lambda a, b, x: a[:3, 1:],
    "strides": lambda a, b, x: a[::-2, ::2],
    "row": lambda a, b, x: a[0, :],
    "fancy": lambda a, b, x: a[[2, 0, 0], :][:, np.array([True, False, True, True])],
    "mesh": lambda a, b, x: a[np.ix_([0, 3], [2, 0])],
    "pairs": lambda a, b, x: a[[0, 1, 3], [2, 1, 1]],
    "set entry": lambda a, b, x: assigned(assigned(a, (1, 3), x[4]), (0, 0), 5.0),
    "set constant": lambda a, b, x: assigned(b, (-1, 0), x[4]),
    "set row": lambda a, b, x: assigned(assigned(a, (1, slice(None)), x[2:6]), 3, 0),
    "set block": lambda a, b, x: assigned(b, np.ix_([0, 3], [1, 2]), x[2:6].reshape(2, 2)),
    "accumulate": lambda a, b, x: accumulated(a, x),
    "setdiag": lambda a, b, x: changed(b, "setdiag", x[3:6], 1),
    "eliminate": lambda a, b, x: changed(a, "eliminate_zeros"),
    "from dense": lambda a, b, x: type(a)(x.reshape(3, 3)),
    "triangle": lambda a, b, x: sparse.triu(a, 1) + 2 * sparse.tril(a),
    "kron": lambda a, b, x: sparse.kron(a, b) + sparse.kronsum(b, a),
    "stacks": lambda a, b, x: sparse.vstack([sparse.hstack([a, b]), sparse.hstack([b, a])]),
    "bmat": lambda a, b, x: sparse.bmat([[a, None], [b, a]]) + sparse.block_diag([b, a]),
}


def dense(found):
    return np.asarray(found.toarray() if sparse.issparse(found) else found)


def check_operation(operation, kind):
    b, classes = kind(DENSE), []

    def compute(x):
        return operation(kind(sparse.coo_array((x, (ROWS, COLS)), shape=(4, 4))), b, x)

    try:
        expected = compute(VALUES)
    except (TypeError, NotImplementedError, AttributeError):
        pytest.skip("SciPy lacks this operation in this format")
    weights, direction = random_like(dense(expected), 1), random_like(VALUES, 2)

    def loss(x):
        return inner([weights], [dense(compute(x))])

    def classified(x):
        classes.append(type(compute(x)))
        return loss(x)

    value, gradient = dg.value_and_grad(classified)(VALUES)
    assert classes == [type(expected)]
    assert_same(value, loss(VALUES), 1e-12)
    assert_same(gradient @ direction, slope(loss, [VALUES], [direction], 1e-6), 1e-6)
    both = dg.jit(dg.vmap(dg.grad(loss)))(np.stack([VALUES, VALUES + 0.25]))
    assert_same(both, np.stack([gradient, dg.grad(loss)(VALUES + 0.25)]), 1e-12)
