"""Sparse solvers, against dense NumPy and SciPy's own results."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg

import duckgrad as dg
from duckgrad.scipy_rules.sparse import direct, factors
from tests.oracles import assert_same, slope

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SIZE = 12
X, B = np.linspace(0.5, 1.5, SIZE), np.sin(np.arange(1, SIZE + 1))
STIFFNESS = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(SIZE, SIZE), format="csc")
OFFSETS = itertools.count(0.1, 0.1)  # for matrices whose factors no other test has left behind
eager_and_compiled = pytest.mark.parametrize("wrap", [lambda f: f, dg.jit], ids=["eager", "jit"])


def matrix(x):
    return STIFFNESS + sparse.diags_array(x, format="csc")


def dense_loss(x):
    return B @ np.linalg.solve(STIFFNESS.toarray() + np.diag(x), B)


@pytest.fixture
def factored(monkeypatch):
    """Gets an item for each factorisation."""
    calls, factor = [], direct._splu
    monkeypatch.setattr(direct, "_splu", lambda *a, **k: (calls.append(1), factor(*a, **k))[1])
    return calls


def stepped(x):
    u = B
    for _ in range(40):
        u = linalg.spsolve(matrix(x + u**2), u + B)
    return u @ B


def reused(x):
    solve = linalg.factorized(matrix(x))
    return solve(solve(B)) @ B


@pytest.mark.parametrize(
    "transform", [dg.grad, lambda f: dg.jit(dg.grad(f)), lambda f: dg.grad(dg.jit(f))]
)
@pytest.mark.parametrize(
    ("loss", "count"), [(lambda x: linalg.spsolve(matrix(x), B) @ B, 1), (reused, 1), (stepped, 40)]
)
def test_the_backward_pass_reuses_the_factors(factored, transform, loss, count):
    gradient, x = transform(loss), X + next(OFFSETS)
    gradient(X)
    factored.clear()
    found = gradient(x)
    assert 1 <= len(factored) <= count
    assert_same(found @ B, slope(loss, [x], [B], 1e-6), 1e-6)


def test_a_batch_has_one_factorisation_for_each_member(factored):
    xs = np.stack([X + next(OFFSETS) for _ in range(3)])
    found = dg.vmap(dg.grad(lambda x: linalg.spsolve(matrix(x), B) @ B))(xs)
    assert len(factored) == 3
    assert_same(found, dg.vmap(dg.grad(dense_loss))(xs), 1e-12)


def test_calls_with_no_derivative_leave_no_pile_of_factors():
    compiled = dg.jit(lambda x: linalg.spsolve(matrix(x), B) @ B)
    dg.grad(compiled)(X + next(OFFSETS))
    before = len(factors._KEPT)
    for _ in range(10):
        compiled(X + next(OFFSETS))
    assert len(factors._KEPT) <= before + 1


def test_jit_sees_edits_of_a_matrix_that_it_solves_with():
    a = STIFFNESS.tocsr() @ STIFFNESS.tocsr()  # its indices are not sorted
    compiled = dg.jit(lambda b: linalg.spsolve(a, b))
    for _ in range(4):
        assert_same(compiled(B), np.linalg.solve(a.toarray(), B), 1e-9)
        a.data *= 2


@eager_and_compiled
def test_factors_from_outside_solve_for_a_tensor(wrap):
    a = (STIFFNESS + 1j * sparse.eye_array(SIZE, k=2)).tocsc()
    lu, inverse = linalg.splu(a), np.linalg.inv(a.toarray())
    solve = lu.solve
    found = wrap(dg.grad(lambda b: np.real(B @ (solve(b) + lu.solve(b, "T")))))(X)
    assert_same(found, np.real(B @ (inverse + inverse.T)), 1e-12)


def test_factors_pass_for_scipys_and_outlive_the_transform():
    kept = []

    def loss(x):
        kept.append(linalg.splu(matrix(x)))
        assert isinstance(kept[0], linalg.SuperLU)
        return kept[0].solve(B) @ B

    dg.grad(loss)(X)
    plain = linalg.splu(matrix(X))
    assert type(kept[0].solve(X)) is np.ndarray
    assert_same(kept[0].solve(X), plain.solve(X), 0)
    assert_same(kept[0].perm_c, plain.perm_c, 0)


@eager_and_compiled
def test_a_singular_matrix_warns_or_raises_as_in_scipy(wrap):
    def loss(x):
        u = linalg.spsolve(sparse.diags_array(x, format="csc"), B)
        return np.nansum(u) + x.sum()

    with pytest.warns(linalg.MatrixRankWarning):
        assert_same(wrap(dg.grad(loss))(0 * X), np.ones(SIZE), 0)
    with pytest.raises(RuntimeError, match="singular"):
        wrap(dg.grad(lambda x: linalg.splu(matrix(x) * x[0]).solve(B)[0]))(0 * X)


@pytest.mark.parametrize("solver", [linalg.cg, linalg.gmres, linalg.bicgstab, linalg.minres])
@eager_and_compiled
def test_the_gradient_is_right_after_a_warm_start(wrap, solver):
    start = linalg.spsolve(matrix(X), B)

    def loss(x):
        jacobi = sparse.diags_array(1 / matrix(x).diagonal())
        u, info = solver(matrix(x), B, x0=start, rtol=1e-12, maxiter=2, M=jacobi)
        assert info == 0
        return 1e-20 * (B @ u)

    assert_same(1e20 * wrap(dg.grad(loss))(X), dg.grad(dense_loss)(X), 1e-9)


@eager_and_compiled
def test_a_solve_that_did_not_converge_warns(wrap):
    with pytest.warns(dg.ConvergenceWarning, match="cg did not converge"):
        wrap(dg.grad(lambda x: linalg.cg(matrix(x), B, maxiter=1)[0] @ B))(X)


def test_a_callback_sees_the_iterations_of_the_value_alone():
    seen, plain = [], []
    dg.grad(lambda x: linalg.cg(matrix(x), B, callback=seen.append)[0] @ B)(X)
    linalg.cg(matrix(X), B, callback=plain.append)
    assert len(seen) == len(plain)


def test_a_preconditioner_may_be_compiled_code():
    m = linalg.LinearOperator((SIZE, SIZE), lambda v: np.array(v.tolist()) / float(v.size))
    found = dg.grad(lambda x: linalg.cg(matrix(x), B, rtol=1e-13, M=m)[0] @ B)(X)
    assert_same(found, dg.grad(dense_loss)(X), 1e-9)


@eager_and_compiled
def test_single_precision_is_kept(wrap):
    def loss(x):
        a, b = STIFFNESS.astype("f") + sparse.diags_array(x), B.astype("f")
        return linalg.spsolve(a, b) @ b + linalg.cg(a, b)[0] @ b + 0 * linalg.eigsh(a, 1)[0][0]

    value, found = wrap(dg.value_and_grad(loss))(X.astype("f"))
    assert value.dtype == found.dtype == np.float32
    np.testing.assert_allclose(found, 2 * dg.grad(dense_loss)(X), atol=1e-4)


@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA", "BE"])
def test_eigenvalues_alone_come_in_scipys_order(which):
    def values(x):
        return linalg.eigsh(matrix(x - 2.8), 4, which=which, return_eigenvectors=False)

    value, tangent = dg.jvp(values, (X,), (B,))
    assert_same(value, values(X), 1e-10)
    assert_same(tangent, (values(X + 1e-6 * B) - values(X - 1e-6 * B)) / 2e-6, 1e-6)


@eager_and_compiled
def test_a_sum_of_repeated_eigenvalues_has_a_gradient(wrap):
    def total(x):
        a = sparse.diags_array(x)
        return linalg.eigsh(a, 2, sigma=0, v0=X, ncv=SIZE)[0].sum()

    found = wrap(dg.grad(total))(np.append([1.0, 1.0], np.arange(2.0, SIZE)))
    np.testing.assert_allclose(found, np.arange(SIZE) < 2, atol=1e-9)


@eager_and_compiled
def test_the_eigenvalues_of_a_constant_are_scipys(wrap):
    found = wrap(dg.grad(lambda x: linalg.eigsh(STIFFNESS, 2, v0=B)[0] @ x))(X[:2])
    assert_same(found, np.linalg.eigvalsh(STIFFNESS.toarray())[-2:], 1e-12)


def test_the_eigenvectors_of_an_operator_have_a_gradient():
    def loss(x):
        operator = linalg.LinearOperator((SIZE, SIZE), lambda v: STIFFNESS @ v + x * v)
        return linalg.eigsh(operator, 1, which="SA")[1][:, 0] ** 2 @ B

    def expected(x):
        return np.linalg.eigh(STIFFNESS.toarray() + np.diag(x))[1][:, 0] ** 2 @ B

    assert_same(dg.grad(loss)(X), dg.grad(expected)(X), 1e-8)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("unit", [True, False])
def test_a_triangular_solve_reads_what_scipys_does(lower, unit):
    def loss(x):
        a = (sparse.tril if lower else sparse.triu)(matrix(x) * x[3], format="csr")
        return linalg.spsolve_triangular(a, x, lower, unit_diagonal=unit) @ B

    value, found = dg.value_and_grad(loss)(X)
    assert_same(value, loss(X), 1e-12)
    assert_same(found @ B, slope(loss, [X], [B], 1e-6), 1e-6)


def test_the_exponential_has_its_slope_where_the_series_ends_at_once():
    def loss(x):
        first = linalg.expm_multiply(STIFFNESS * x[0], B)
        return (first + linalg.expm_multiply(-3 * STIFFNESS, x, 0.5, 1 + x[1], 3).sum(0)) @ B

    assert_same(dg.vjp(loss, X)[0], loss(X), 1e-12)
    assert_same(dg.grad(loss)(0 * X) @ B, slope(loss, [0 * X], [B], 1e-6), 1e-6)


@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        (lambda a: linalg.splu(a).U.diagonal(), dg.UnsupportedError, "`L` and `U`"),
        (lambda a: linalg.spilu(a).solve(B), dg.UnsupportedError, "spilu"),
        (lambda a: linalg.spsolve(a, STIFFNESS), dg.UnsupportedError, "sparse `b`"),
        (lambda a: linalg.lsqr(a, B)[0], dg.UnsupportedError, "lsqr"),
        (lambda a: linalg.eigsh(a, 1, sigma=1, mode="cayley")[0], dg.UnsupportedError, "cayley"),
        (lambda a: linalg.spsolve_triangular(a, B), ValueError, "lower triangular"),
        (lambda a: linalg.spsolve(a, B[1:]), ValueError, "dimension mismatch"),
        (lambda a: linalg.cg(a, B[1:]), ValueError, "incompatible"),
    ],
)
def test_what_has_no_rule_or_is_wrong_is_named(call, error, named):
    with pytest.raises(error, match=named):
        dg.grad(lambda x: call(matrix(x)).sum())(X)
