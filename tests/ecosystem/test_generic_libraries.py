"""Libraries that are written for any array type."""

import array_api_compat
import array_api_extra as xpx
import numpy as np
import opt_einsum
import pytest
from einops import array_api as einops
from matplotlib.figure import Figure

import duckgrad as dg
from tests.ecosystem.comparison import GAPS, W, X, Y, assert_value_and_gradient, like

USES = {
    "rearrange": lambda x: einops.rearrange(x, "(a b) c -> c (b a) 1", b=2),
    "rearrange a list": lambda x: einops.rearrange([x, x * x], "n a c -> a (n c)"),
    "reduce": lambda x: sum(einops.reduce(x, "(a 2) c -> a", r) for r in ("max", "mean", "prod")),
    "repeat": lambda x: einops.repeat(x, "a c -> c (a n)", n=2),
    "pack": lambda x: einops.unpack(*einops.pack([x, x[:, 0]], "a *"), "a *")[0],
    "contract": lambda x: opt_einsum.contract("ij,kj,kl,il->li", x, like(x, Y), x, x),
    "contract a diagonal": lambda x: opt_einsum.contract("ii,ij,jk->k", x[:3], x[3:], x.T),
    "contract_expression": lambda x: opt_einsum.contract_expression("ij,ik", (6, 3), (6, 3))(x, x),
    "apply_where": lambda x: xpx.apply_where(x > 1, x, lambda v: (v - 1) ** 0.5, fill_value=0.0),
    "at": lambda x: xpx.at(x)[0, :].multiply(x[1, :], copy=True),
    "at a mask": lambda x: xpx.at(x, x > 1).set(0.0, copy=True),
    "pad": lambda x: xpx.pad(x, 1),
    "cov": lambda x: xpx.cov(x.T) + xpx.create_diagonal(xpx.sinc(x[0, :])),
    "kron": lambda x: xpx.kron(x, xpx.atleast_nd(x[0, :], ndim=2)),
    "nan_to_num": lambda x: xpx.nan_to_num(x + like(x, GAPS), fill_value=1.0),
    "isclose": lambda x: x * xpx.isclose(x, like(x, Y), atol=0.5),
}


@pytest.mark.parametrize("name", USES)
def test_a_gradient_flows_through(name):
    assert_value_and_gradient(USES[name])


def test_array_api_compat_finds_the_namespace_and_the_device():
    x = dg.ones(2)
    assert array_api_compat.array_namespace(x, 1.0, None) is dg
    assert array_api_compat.to_device(x, array_api_compat.device(x)) is x
    assert not array_api_compat.is_lazy_array(x)


def test_matplotlib_draws_tensors():
    figure = Figure(figsize=(1, 1))
    axes = figure.subplots()
    v, w = dg.tensor(X[:, 0]), dg.tensor(W)
    np.testing.assert_array_equal(axes.plot(v, w)[0].get_xydata(), np.c_[X[:, 0], W])
    np.testing.assert_array_equal(axes.imshow(dg.tensor(X)).get_array(), X)
    np.testing.assert_array_equal(axes.hist(w)[0], np.histogram(W)[0])
    assert [bar.get_height() for bar in axes.bar(v, w)] == W.tolist()
    axes.errorbar(v, w, w / 10)
    axes.fill_between(v, w, w + 1)
    axes.contourf(dg.tensor(X))
    axes.axhline(w.mean())
    figure.draw_without_rendering()


def test_numpy_testing_tells_tensors_apart():
    np.testing.assert_array_equal(GAPS, dg.tensor(GAPS))
    with pytest.raises(AssertionError):
        np.testing.assert_allclose(dg.tensor(X), Y)
