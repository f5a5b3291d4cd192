"""Products, einsum and Fourier transforms, beyond their samples."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.primitives.matrix_product import repaired
from tests.oracles import assert_same, numeric_gradient
from tests.samples.sample import complexes, signed

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "product",
    [
        np.matmul,
        np.dot,
        np.inner,
        np.matvec,
        np.vecdot,
        lambda a, x: np.tensordot(a, x, 1),
        lambda a, x: np.einsum("ij,j", a, x),
        lambda a, x: np.einsum("ij,ij->i", a, np.broadcast_to(x, a.shape)),
    ],
)
def test_a_dropped_row_with_a_gap_stays_out_of_the_derivatives(product):
    rows = np.array([[1.0, 2.0], [np.nan, 4.0], [3.0, -1.0]])
    x, complete = np.array([2.0, 1.0]), rows[::2]

    def loss(x):
        return np.sum(product(rows, x)[::2] ** 2)

    assert_same(dg.grad(loss)(x), 2 * complete.T @ complete @ x)
    assert_same(dg.hessian(loss)(x), 2 * complete.T @ complete)


def test_the_zero_rule_of_matmul_is_that_of_each_term():
    rng = np.random.default_rng(0)
    for _ in range(100):
        a, b = rng.choice([0, 0, 0, 1, -2, np.inf, -np.inf, np.nan], (2, 2, 3, 3))
        left, right = a[..., None], b[:, None]
        with np.errstate(invalid="ignore"):
            want = np.where((left == 0) | (right == 0), 0, left * right).sum(-2)
            assert_same(repaired(a, b), want)


def test_random_einsums_match_numpy():
    rng, sizes = np.random.default_rng(0), dict(zip("abcD", (2, 3, 1, 4)))
    for _ in range(200):
        terms = [
            "".join(rng.choice(list(sizes), n)) for n in rng.integers(0, 4, rng.integers(1, 5))
        ]
        used = rng.permutation(sorted(set("".join(terms))))
        output = "->" + "".join(used[: rng.integers(0, 4)]) if rng.random() < 0.7 else ""
        subscripts = ",".join(terms) + output
        arrays = [rng.normal(size=[sizes[k] for k in term]) for term in terms]
        assert_same(np.einsum(subscripts, *map(dg.tensor, arrays)), np.einsum(subscripts, *arrays))


def test_a_write_to_a_diagonal_from_einsum_is_differentiated():
    def loss(x):
        a = x * 1
        np.einsum("ii->i", a)[:] *= x[0]
        return np.sum(a**2)

    assert_same(dg.grad(loss)(signed(3, 3)), numeric_gradient(loss, signed(3, 3)), 1e-7)


@pytest.mark.parametrize(
    "subscripts", ["ii", "ijk", "i", "ij->ii", "ij->k", "i.j", "ij,j", "i...->i"]
)
def test_einsum_refuses_subscripts_that_do_not_fit(subscripts):
    with pytest.raises(ValueError, match="einsum"):
        np.einsum(subscripts, dg.tensor(signed(2, 3)))


def test_the_gradient_of_a_power_spectrum_follows_parseval():
    z = complexes(6)
    assert_same(dg.grad(lambda z: np.sum(abs(np.fft.fft(z)) ** 2))(z), 12 * z)


def test_a_product_of_one_term_has_no_negative_zero():
    a, b = np.zeros((3, 1)), -np.ones((1, 2))
    for got in (dg.tensor(a, requires_grad=True) @ b, dg.jit(np.matmul)(a, b)):
        assert np.signbit(got).tolist() == np.signbit(a @ b).tolist()
