"""Linear algebra at singular matrices, at repeated values and with masked members."""

import numpy as np
import pytest
import scipy.linalg

import duckgrad as dg
from duckgrad.errors import DegenerateWarning
from duckgrad.functions.matrices import cho_solve, expm, solve_triangular
from tests.oracles import assert_same, numeric_gradient, slope
from tests.samples.linalg import SINGULAR, dominant
from tests.samples.sample import complexes, signed

pytestmark = pytest.mark.filterwarnings("error", "ignore:invalid value encountered in (slog)?det")
la = np.linalg
TIED = np.diag([2.0, 2.0, 4.0])


def assert_true_gradient(f, x):
    want, direction = numeric_gradient(f, x), signed(*x.shape)
    assert_same(dg.grad(f)(x), want, 1e-6)
    assert dg.jvp(f, [x], [direction])[1] == pytest.approx(np.sum(want * direction).real, abs=1e-6)


@pytest.mark.parametrize("a", [*SINGULAR, np.zeros((3, 3)), np.ones((4, 4)), 1j * SINGULAR[0]])
def test_det_is_differentiated_to_every_order_at_a_singular_matrix(a):
    f, direction = (lambda a: np.real(la.det(a) * (1 + 2j))), signed(*a.shape)
    for _ in range(4):
        assert np.abs(dg.grad(f)(a) - numeric_gradient(f, a, 1e-4)).max() < 1e-5
        f = lambda a, f=f: np.real(np.sum(dg.grad(f)(a) * direction))  # noqa: E731


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.sum(np.log(la.eigh(a)[0])),
        lambda a: np.sum(la.eigvalsh(a) ** 3),
        lambda a: np.sum(la.svd(a)[1] ** 3),
        lambda a: la.norm(a, "nuc"),
        lambda a: np.sum(la.pinv(a, 1e-6) * signed(3, 3)),
        lambda a: np.sum(la.lstsq(a, signed(3))[0]),
    ],
)
def test_repeated_values_alone_have_their_true_gradient_and_no_warning(f):
    assert_true_gradient(f, TIED)


def test_the_vector_of_a_simple_value_beside_repeated_ones_does_not_warn():
    def f(a):
        w, v = la.eigh(a)
        return np.sum(v[:, 2] * v[2, 2] * signed(3)) + np.sum(w)

    assert_same(dg.grad(f)(TIED), numeric_gradient(f, TIED), 1e-6)


def logarithm(a):
    w, v = la.eigh(a)
    return (v * np.log(w)) @ v.T


@pytest.mark.parametrize(
    "f",
    [
        lambda a: la.eigh(a)[1],
        lambda a: la.eig(a)[1],
        lambda a: la.svd(a)[0],
        lambda a: la.svd(a[:, 2:])[0],
    ],
)
def test_a_derivative_through_vectors_of_repeated_values_warns(f):
    with pytest.warns(DegenerateWarning):
        dg.grad(lambda a: np.sum(f(a) * signed(3, 3)).real)(TIED)
    with pytest.warns(DegenerateWarning):
        dg.jvp(f, [TIED], [signed(3, 3)])


@pytest.mark.parametrize(
    "f", [lambda a: logarithm(a / 2), dg.grad(lambda a: np.sum(la.eigvalsh(a) ** 3))]
)
def test_a_function_of_a_matrix_warns_of_repeated_values_only_in_forward_mode(f):
    def total(a):
        return np.sum(f(a) * signed(3, 3))

    assert_same(dg.grad(total)(TIED), numeric_gradient(total, TIED), 1e-6)
    with pytest.warns(DegenerateWarning):
        dg.jvp(f, [TIED], [signed(3, 3)])


def test_eigenvalues_of_a_defective_matrix_warn():
    with pytest.warns(DegenerateWarning, match="independent"):
        dg.grad(lambda a: np.sum(la.eigvals(a) ** 2).real)(np.array([[1.0, 1.0], [0.0, 1.0]]))


def test_complete_qr_of_a_triangle_has_the_gradient_of_its_null_space():
    def f(a):
        rest = la.qr(a, "complete")[0][:, 2:]
        return np.sum(rest @ rest.T * signed(4, 4))

    assert_true_gradient(f, np.triu(signed(4, 2)))


@pytest.mark.parametrize(
    "f",
    [
        la.inv,
        la.det,
        lambda a: la.slogdet(a)[1],
        lambda a: la.solve(a, signed(2)),
        lambda a: la.cholesky(a),
        lambda a: la.qr(a)[0],
        lambda a: la.eigh(a)[1],
        lambda a: la.cond(a, 1),
        lambda a: la.matrix_power(a, -2),
        lambda a: la.norm(a, axis=(-2, -1)),
        lambda a: solve_triangular(a, signed(2), check_finite=False),
        lambda a: cho_solve((a, True), signed(2), check_finite=False),
        expm,
    ],
)
def test_a_masked_member_full_of_nan_has_zero_derivatives(f):
    clean = dominant(2, 2, 2)
    gappy = np.stack([clean[0], np.full((2, 2), np.nan)])
    try:
        f(gappy)
    except la.LinAlgError:
        pytest.skip("this LAPACK refuses NaN")

    def loss(a):
        return np.sum(np.sin(f(a)[0]))

    assert_same(dg.grad(loss)(gappy), dg.grad(loss)(clean))
    assert_same(dg.hessian(loss)(gappy), dg.hessian(loss)(clean), 1e-9)


def test_a_masked_singular_member_does_not_raise_in_the_backward_pass():
    stack = np.stack([dominant(3, 3), np.zeros((3, 3))])
    want = np.stack([la.inv(stack[0]).T, stack[1]])
    assert_same(dg.grad(lambda a: la.slogdet(a)[1][0])(stack), want)


@pytest.mark.parametrize("order", [None, 1, 2, np.inf, "nuc", 3])
def test_a_norm_has_the_subgradient_zero_at_zero(order):
    zero = np.zeros(3 if order == 3 else (3, 2))
    assert_same(dg.grad(lambda x: la.norm(x, order))(zero), zero)


@pytest.mark.parametrize("keywords", [{}, {"axis": 0}, {"ord": 2, "keepdims": True}])
def test_a_squared_norm_has_its_true_hessian_at_zero(keywords):
    assert_same(
        dg.hessian(lambda x: np.sum(la.norm(x, **keywords) ** 2))(np.zeros(3)), 2 * np.eye(3)
    )


def test_the_hessian_of_a_linear_function_of_a_wide_lstsq():
    a, b, direction = signed(2, 3), signed(2), signed(2, 3, seed=1)
    found = dg.hessian(lambda a: np.sum(la.lstsq(a, b)[0]))(a)
    want = dg.hessian(lambda a: np.sum(a.T @ la.solve(a @ a.T, b)))(a)
    assert_same(np.tensordot(found, direction), np.tensordot(want, direction))


def test_lstsq_of_deficient_rank_is_differentiated_along_that_rank():
    def f(left):
        x, residuals, rank, _ = la.lstsq(left @ signed(2, 4), signed(5))
        assert (residuals.shape, rank) == ((0,), 2)
        return np.sum(x**2)

    assert_true_gradient(f, signed(5, 2))


@pytest.mark.parametrize("lower", [False, True])
def test_a_large_triangle_is_solved_as_scipy_does(lower):
    a, b = dominant(75, 75), complexes(75, 2)
    want = scipy.linalg.solve_triangular(a, b, lower=lower)
    assert_same(solve_triangular(a, b, lower=lower), want)


def test_a_singular_system_raises():
    for solve in (la.solve, solve_triangular):
        with pytest.raises(la.LinAlgError, match="Singular"):
            solve(dg.tensor(np.zeros((2, 2)), requires_grad=True), np.ones(2))


@pytest.mark.parametrize(
    "a", [np.zeros((2, 2)), 40 * signed(5, 5), np.array([[1, 1e8], [0, -1]]), 1e-9 * signed(2, 2)]
)
def test_expm_and_its_derivative_match_scipy_at_every_scale(a):
    direction = 1e6 * signed(*a.shape, seed=1)
    value, tangent = dg.jvp(expm, [a], [direction])
    assert_same(value, scipy.linalg.expm(a))
    assert_same(tangent, scipy.linalg.expm_frechet(a, direction)[1], 1e-6)


def test_expm_keeps_its_curvature_at_an_exact_fit():
    a, direction = signed(2, 2), signed(2, 2, seed=1)
    gradient = dg.grad(lambda x: np.sum((expm(x) - expm(a)) ** 2))
    assert_same(dg.jvp(gradient, [a], [direction])[1], slope(gradient, [a], [direction]), 1e-6)


def test_the_sign_of_one_complex_determinant_has_a_gradient():
    def sine(x):  # -x[1] / hypot(*x)
        return np.linalg.slogdet(np.diag(x * [1, 1j]) + np.diag(x[::-1] * [1j, 0])).sign.real

    np.testing.assert_allclose(dg.grad(sine)(np.array([3.0, 4.0])), [12 / 125, -9 / 125])


def test_singular_values_of_a_matrix_with_an_infinity_are_nan_and_do_not_hang():
    stack = np.stack([signed(3, 3), signed(3, 3)])
    stack[0, 0, 0] = np.inf
    got = la.svdvals(dg.tensor(stack, requires_grad=True)).numpy()
    assert np.isnan(got[0]).all()
    np.testing.assert_allclose(got[1], la.svdvals(stack[1]))
