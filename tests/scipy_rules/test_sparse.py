"""Sparse matrices whose values record, against SciPy and its finite differences."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import sparse

import duckgrad as dg
from tests.oracles import assert_all_same, assert_same, inner, random_like, slope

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
    "numpy": lambda a, b, x: np.sum(np.transpose(a)) + np.mean(np.negative(a.tocsr())),
    "transpose": lambda a, b, x: a.T,
    "reshape": lambda a, b, x: a.reshape(2, 8),
    "complex": lambda a, b, x: (a * (1 + 2j)).conj().T @ (x[:4] + 1j),
    "formats": lambda a, b, x: sum(a.asformat(form).tocsr() for form in FORMATS),
    "blocks": lambda a, b, x: a.tobsr((2, 2)).T @ a.tobsr((2, 1)) + a,
    "toarray": lambda a, b, x: a.toarray() + a.todense(),
    "diagonal": lambda a, b, x: a.diagonal()[:2] + a.diagonal(2) + a.trace(),
    "total": lambda a, b, x: a.sum() + a.mean(),
    "row sums": lambda a, b, x: a.sum(axis=1) + a.sum(axis=0).T + a.mean(1),
    "largest": lambda a, b, x: a.max() + abs(a + b).sum(),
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
    "bordered": lambda a, b, x: sparse.bmat([[a, x[1:5, None]], [x[None, :4], None]]),
    "bmat": lambda a, b, x: sparse.bmat([[a, None], [b, a]]) + sparse.block_diag([b, a]),
}


def dense(found):
    return np.asarray(found.toarray() if sparse.issparse(found) else found)


def operated(operation, kind, x, b):
    return operation(kind(sparse.coo_array((x, (ROWS, COLS)), shape=(4, 4))), b, x)


def is_offered(operation, kind):
    try:
        operated(operation, kind, VALUES, kind(DENSE))
    except (TypeError, NotImplementedError, AttributeError):
        return False
    return True


def check_operation(operation, kind, compiles):
    compute, classes = partial(operated, operation, kind, b=kind(DENSE)), []
    expected = compute(VALUES)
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
    both = (dg.jit if compiles else partial)(dg.vmap(dg.grad(loss)))(
        np.stack([VALUES, VALUES + 0.25])
    )
    assert_same(both, np.stack([gradient, dg.grad(loss)(VALUES + 0.25)]), 1e-12)


@pytest.mark.parametrize(("turn", "name"), list(enumerate(OPERATIONS)), ids=list(OPERATIONS))
def test_an_operation_has_scipys_class_value_and_slope(turn, name):
    """Each is tried in two of the classes that have it, so that all of them take turns."""
    able = [kind for kind in KINDS if is_offered(OPERATIONS[name], kind)]
    check_operation(OPERATIONS[name], able[turn % len(able)], compiles=True)
    check_operation(OPERATIONS[name], able[(turn + 7) % len(able)], compiles=False)


@pytest.mark.parametrize("kind", KINDS[::2])
def test_jit_sees_edits_of_a_captured_matrix(kind):
    a, x = kind(DENSE), VALUES[:4]
    compiled = dg.jit(dg.grad(lambda x: (a @ x) @ x))
    for turn in range(4):
        assert_same(compiled(x), (a + a.T) @ x, 1e-12)
        if a.format in ("lil", "dok"):
            a[turn, 3] = turn + 0.5
        elif turn < 2:
            a.data *= 2
        else:
            a.data = a.data + 1


def test_a_matrix_may_be_an_argument_of_a_compiled_function():
    compiled, x = dg.jit(dg.grad(lambda x, a: (a @ x) @ x)), VALUES[:4]
    first, second = sparse.csr_array(DENSE), sparse.dia_matrix(DENSE)
    for a in (first, second, first, first):
        assert_same(compiled(x, a), (a + a.T) @ x, 1e-12)
        a.data *= 2


def test_jit_sees_a_new_pattern_in_a_large_matrix():
    a, x = sparse.eye_array(2000, format="csr"), np.linspace(0, 1, 2000)
    compiled = dg.jit(lambda x: a @ x)
    for turn in range(3):
        assert_same(compiled(x), a @ x, 0)
        a.indices[turn] = 7
        a.data[turn] = 3


def test_an_edit_after_a_product_does_not_change_its_gradient():
    def loss(x):
        a = sparse.csr_array(DENSE)
        y = a @ x
        a.data[:], a.indices[:] = 0, 0
        return y.sum()

    assert_same(dg.grad(loss)(VALUES[:4]), DENSE.sum(0), 0)


def test_a_matrix_that_outlives_the_transform_is_plain():
    kept = {}

    def loss(x):
        a = sparse.coo_array((x, (ROWS, COLS)))
        kept.update({form: (2 * a).asformat(form) for form in FORMATS})
        return a.sum()

    dg.grad(loss)(VALUES)
    for matrix in kept.values():
        found = pickle.loads(pickle.dumps(matrix)) @ np.eye(4)
        assert b"duckgrad" not in pickle.dumps(matrix)
        assert_same(found, 2 * sparse.coo_array((VALUES, (ROWS, COLS))).toarray(), 1e-15)


def test_find_keeps_an_entry_that_equals_zero():
    gradient = dg.grad(lambda x: sparse.find(sparse.coo_array((x, (ROWS, COLS))))[2].sum())
    assert_same(gradient(VALUES), np.ones(9), 0)


@pytest.mark.parametrize("wrap", [lambda f: f, dg.jit])
def test_a_masked_nan_does_not_reach_the_gradient(wrap):
    def loss(values, x):
        return (sparse.csr_array((values, ([0, 1, 1], [0, 0, 1]))) @ x)[0]

    found = wrap(dg.grad(loss, (0, 1)))(np.array([2, np.nan, 1]), np.array([3, np.inf]))
    assert_all_same(found, [np.array([3.0, 0, 0]), np.array([2.0, 0])], 0)


def test_nothing_is_made_dense():
    size = 300_000  # a dense matrix would take 720 GB

    def loss(x):
        a = sparse.diags([x, x[1:]], [0, 1]).tocsr()
        return (a.T @ a + a)[1:, 1:].diagonal().sum()

    assert_same(dg.grad(loss)(np.ones(size))[1:], np.full(size - 1, 5.0), 0)
