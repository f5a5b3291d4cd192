"""`scipy.linalg` at repeated values, on large bands, with masked members and in compiled loops."""

import tracemalloc

import numpy as np
import pytest
from scipy import linalg

import duckgrad as dg
from duckgrad.errors import DegenerateWarning
from tests.oracles import assert_all_same, assert_same, numeric_gradient, slope
from tests.samples.sample import complexes, positive, signed
from tests.scipy_rules.samples.linalg import A, B, band, heavy

pytestmark = pytest.mark.filterwarnings("error")
WEIGHTS = signed(4, 4, seed=5)


def assert_true_gradient(f, x, tolerance=1e-6):
    want, direction = numeric_gradient(f, x), signed(*x.shape)
    assert_same(dg.grad(f)(x), want, tolerance)
    assert_same(dg.jvp(f, [x], [direction])[1], np.sum(want * direction), 10 * tolerance)


def inside(f, x):
    """What `f` gives within a transform."""
    return dg.jvp(f, [x], [np.zeros_like(x)])[0]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(
    "kind", ["banded", "tridiagonal", "lower triangular", "upper triangular", "pos", "sym", "her"]
)
def test_solve_reads_the_entries_that_scipy_does(kind, lower, transposed):
    def f(a):
        return linalg.solve(a, WEIGHTS, lower, assume_a=kind, transposed=transposed)[1, 2]

    assert_true_gradient(f, A)


@pytest.mark.parametrize(
    "f",
    [
        linalg.cholesky,
        linalg.inv,
        linalg.det,
        linalg.pinv,
        linalg.sqrtm,
        lambda a: linalg.eigh(a, driver="evd")[1],
        lambda a: linalg.polar(a)[0],
        lambda a: linalg.lu(a)[1],
        lambda a: linalg.solve_banded((1, 2), a[[1, 0, 2, 3]], a),
        lambda a: linalg.solve_toeplitz(a[0], a),
        lambda a: linalg.solve_continuous_lyapunov(a, a),
        lambda a: linalg.solve_discrete_are(a / 20, a, a + a.T, a + a.T),
    ],
)
def test_single_precision_has_scipys_dtype_and_the_same_gradient(f):
    single, gradient = A.astype(np.float32), dg.grad(lambda a: np.sum(f(a) * WEIGHTS))
    assert_same(inside(f, single), f(single), 1e-3)
    assert_same(gradient(single), gradient(A).astype(np.float32), 1e-2)


@pytest.mark.parametrize("transform", [dg.grad, lambda f: dg.jit(dg.grad(f))])
@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda a: linalg.cholesky(-a), linalg.LinAlgError),
        (lambda a: linalg.cho_factor(a + np.inf)[0], ValueError),
        (lambda a: linalg.solve(0 * a, a), linalg.LinAlgError),
        (lambda a: linalg.solve(-a, a, assume_a="pos"), linalg.LinAlgError),
        (lambda a: linalg.solve(a[:3], a), ValueError),
        (lambda a: linalg.solve_banded((1, 2), 0 * a, a), linalg.LinAlgError),
        (lambda a: linalg.solveh_banded(-abs(a), a), linalg.LinAlgError),
        (lambda a: linalg.cholesky_banded(-abs(a)), linalg.LinAlgError),
        (lambda a: linalg.solve_circulant(0 * a[0] + 1, a), linalg.LinAlgError),
        (lambda a: linalg.eigh(a, -a)[0], linalg.LinAlgError),
        (lambda a: linalg.lu_factor(0 * a)[0], linalg.LinAlgWarning),
        (lambda a: linalg.solve_continuous_are(a, a, a, a), ValueError),
        (lambda a: linalg.companion(0 * a[0]), ValueError),
    ],
)
def test_errors_are_scipys(f, error, transform):
    for call in (f, transform(lambda a: np.sum(f(a)))):
        with pytest.raises(error):
            call(A)


@pytest.mark.parametrize(
    ("f", "named"),
    [
        (lambda a: linalg.eigvals(a, homogeneous_eigvals=True), "homogeneous_eigvals"),
        (lambda a: linalg.eig(a - a.T, B)[1], "complex eigenvectors"),
        (lambda a: linalg.eigvals(a, np.diag([1.0, 1, 1, 0])), "singular"),
        (lambda a: linalg.sqrtm(a, disp=False)[0], "disp"),
    ],
)
def test_an_option_with_no_rule_names_itself(f, named):
    with pytest.raises(dg.UnsupportedError, match=named):
        inside(f, A)


@pytest.mark.parametrize(
    ("f", "first", "second"),
    [(linalg.sqrtm, 0.5, -0.25), (linalg.logm, 1, -1), (linalg.expm, np.e, np.e)],
)
def test_functions_of_the_identity_follow_their_series(f, first, second):
    def rate(t):
        return dg.jvp(lambda t: f(np.eye(4) + t * WEIGHTS), [t], [1.0])[1]

    assert_same(rate(0.0), first * WEIGHTS)
    assert_same(dg.jacobian(rate)(0.0), second * WEIGHTS @ WEIGHTS)


def test_the_logarithm_of_widely_spread_eigenvalues_has_their_divided_differences():
    w = np.array([1e-15, 1e-6, 3.0, 1e15])
    with np.errstate(invalid="ignore"):
        want = (np.log(w)[:, None] - np.log(w)) / (w[:, None] - w)
    np.fill_diagonal(want, 1 / w)
    found = dg.grad(lambda a: np.sum(linalg.logm(a)))(np.diag(w))
    np.testing.assert_allclose(found, want, rtol=1e-11)


def test_a_compiled_root_turns_complex_when_an_eigenvalue_turns_negative():
    f = dg.value_and_grad(lambda a: np.sum(abs(linalg.sqrtm(a)) ** 2))
    compiled = dg.jit(f)
    for a in (A, A * [1, -1, 1, 1], A):
        assert_all_same(compiled(a), f(a))


@pytest.mark.parametrize("b", [None, 2 * np.eye(4)])
def test_a_function_through_eigenvectors_has_its_limit_at_repeated_values(b):
    def f(a):
        w, v = linalg.eigh(a, b)
        return np.sum((v * np.sqrt(w)) @ v.T * WEIGHTS)

    a = np.eye(4) + 0.5
    assert_same(dg.grad(f)(a), numeric_gradient(f, a), 1e-6)


def test_the_lowest_vector_has_a_gradient_though_the_other_values_repeat():
    def f(a):
        return linalg.eigh(a, subset_by_index=[0, 0])[1][:, 0] ** 2 @ WEIGHTS[0]

    a = np.eye(4) - np.outer(WEIGHTS[1], WEIGHTS[1])
    assert_same(dg.grad(f)(a), numeric_gradient(f, a), 1e-6)


def test_vectors_that_are_not_determined_warn():
    with pytest.warns(DegenerateWarning, match="unitary"):
        dg.grad(lambda a: linalg.polar(a)[0][0, 1])(np.ones((3, 3)))
    with pytest.warns(DegenerateWarning, match="eigh_tridiagonal"):
        dg.grad(lambda e: linalg.eigh_tridiagonal(np.ones(2), e)[1][0, 0])(np.array([1e-14]))


def test_repeated_values_of_a_tridiagonal_matrix_have_a_gradient_together():
    found = dg.grad(lambda d: np.sum(linalg.eigvalsh_tridiagonal(d, np.zeros(2)) ** 2))(np.ones(3))
    assert_same(found, np.full(3, 2.0))


def test_the_last_pivot_may_be_zero():
    assert_true_gradient(
        lambda a: np.sum(linalg.lu(a)[2] ** 2 + linalg.lu(a)[2]), np.outer([1.0, 2], [1, 2])
    )


def test_the_norm_of_a_huge_vector_does_not_overflow():
    value, gradient = dg.value_and_grad(linalg.norm)(np.array([3e200, 4e200]))
    assert_all_same([value / 1e200, gradient], [5.0, np.array([0.6, 0.8])])


def test_tests_of_structure_follow_the_values_in_a_compiled_function():
    f = dg.jit(lambda a: a * linalg.issymmetric(a) + linalg.bandwidth(a)[0])
    assert_same(f(A), np.full((4, 4), 3.0))
    assert_same(f(np.eye(4)), np.eye(4))


@pytest.mark.parametrize(
    "f",
    [
        lambda a: linalg.solve(a, WEIGHTS, check_finite=False),
        lambda a: linalg.lu_solve(linalg.lu_factor(a, check_finite=False), WEIGHTS),
        lambda a: linalg.solve_banded((1, 2), a, WEIGHTS, check_finite=False),
        lambda a: linalg.solve_toeplitz(a[:, 0], WEIGHTS, check_finite=False),
        lambda a: linalg.solve_sylvester(B, B, a),
        linalg.expm,
    ],
)
def test_a_masked_member_of_nans_has_a_zero_gradient(f):
    found = dg.grad(lambda a: np.sum(f(a)[0]))(np.stack([A, A * np.nan]))
    assert_same(found[0], dg.grad(lambda a: np.sum(f(a[None])))(A))
    assert_same(found[1], np.zeros((4, 4)))


def test_the_corners_of_a_band_are_never_read():
    ab = band(3, 4, 1)
    ab[0, 0] = ab[2, 3] = np.nan

    def f(ab):
        return np.sum(linalg.solve_banded((1, 1), ab, WEIGHTS, check_finite=False) ** 2)

    assert_true_gradient(f, ab)


def test_a_band_wider_than_a_block_is_factored_as_scipy_does():
    ab = band(40, 100, 39, complexes)
    assert_same(inside(linalg.cholesky_banded, ab), linalg.cholesky_banded(ab))


def peak_and_result(f, x):
    tracemalloc.start()
    try:
        result = f(x)
        return tracemalloc.get_traced_memory()[1], result
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("factor", "solve"),
    [(linalg.lu_factor, linalg.lu_solve), (linalg.cho_factor, linalg.cho_solve)],
)
def test_a_loop_of_solves_keeps_one_copy_of_the_factors(factor, solve):
    a = heavy(200, 200) / 400

    def loss(a):
        factors, u = factor(a), np.ones(200)
        for _ in range(40):
            u = solve(factors, np.sin(u) + 1)
        return u @ u

    peak, found = peak_and_result(dg.grad(loss), a)
    assert peak < 30 * a.nbytes
    assert_same(np.sum(found * a), slope(loss, [a], [a]), 1e-6)


def test_a_nan_in_a_large_triangle_reaches_only_the_unknowns_after_it():
    a = heavy(40, 40)
    a[30, 30] = np.nan

    def f(a):
        return np.sum(
            linalg.solve_triangular(a, np.ones(len(a)), lower=True, check_finite=False)[:30]
        )

    assert_same(dg.grad(f)(a), np.pad(dg.grad(f)(a[:30, :30]), (0, 10)))


@pytest.mark.parametrize(
    "f",
    [
        lambda ab: linalg.solveh_banded(ab, ab[0]),
        lambda ab: linalg.solve_banded((0, 1), ab, ab[0]),
        lambda ab: linalg.cho_solve_banded((linalg.cholesky_banded(ab), False), ab[0]),
        lambda ab: linalg.eigh_tridiagonal(ab[1], ab[0, 1:], select="i", select_range=(0, 1))[1],
    ],
)
def test_a_long_band_is_never_made_dense(f):
    n = 5000
    ab, direction = band(2, n, 1), signed(2, n, seed=1)

    def loss(ab):
        return np.sum(f(ab) ** 4)

    peak, found = peak_and_result(dg.grad(loss), ab)
    assert peak < 8 * n * n / 4
    assert_same(np.sum(found * direction), slope(loss, [ab], [direction]), 1e-5)


def test_a_compiled_kalman_filter_from_the_stationary_covariance():
    observed = signed(60, 2)

    def loss(p):
        step = linalg.expm(linalg.companion([1, p[0], p[1]]))
        noise, x, total = linalg.block_diag(p[2], p[3]), np.zeros(2), 0.0
        covariance = linalg.solve_discrete_lyapunov(step, noise)
        for y in observed:
            factor = linalg.cho_factor(covariance + np.eye(2))
            gain = linalg.cho_solve(factor, covariance).T
            total += (y - x) @ linalg.cho_solve(factor, y - x) + 2 * np.log(
                np.diag(factor[0])
            ).sum()
            x = step @ (x + gain @ (y - x))
            covariance = step @ (covariance - gain @ covariance) @ step.T + noise
        return total

    assert_same(dg.jit(dg.grad(loss))(positive(4)), numeric_gradient(loss, positive(4)), 1e-6)


def test_compiled_implicit_steps_of_the_heat_equation():
    def loss(k):
        ab, u = np.zeros((3, 7)), signed(7)
        ab[0, 1:], ab[1], ab[2, :-1] = -k[1:-1], 1 + k[:-1] + k[1:], -k[1:-1]
        factors = linalg.lu_factor(heavy(7, 7) / 20 + np.diag(k[1:] / 10))
        for _ in range(50):
            u = linalg.lu_solve(factors, linalg.solve_banded((1, 1), ab, np.sin(u) + 1))
        return u @ u

    compiled = dg.jit(dg.grad(loss))
    for k in (positive(8), positive(8, seed=1)):
        assert_same(compiled(k), numeric_gradient(loss, k), 1e-6)
