"""The keywords of a ufunc call, beside NumPy's own handling of them."""

import numpy as np
import pytest

import duckgrad as dg
from tests.derivatives import every_gradient
from tests.oracles import assert_all_same, assert_same
from tests.samples.sample import signed

pytestmark = pytest.mark.filterwarnings("error")

MASK = np.array([True, False, True])


def like(x, dtype=None, shape=None):
    return np.full_like(x.detach() if isinstance(x, dg.Tensor) else x, 7, dtype, shape=shape)


CALLS = {
    "out broadcasts": lambda x: np.add(x[0], 1, out=like(x)),
    "out narrows": lambda x: np.exp(x, out=like(x, "f4")),
    "out overlaps": lambda x: np.subtract((y := x.copy())[:, 1:], y[:, :-1], out=y[:, 1:]),
    "out too small": lambda x: np.add(x, 1, out=like(x[0])),
    "out of another kind": lambda x: np.add(x, 1, out=like(x, int)),
    "unsafe out": lambda x: np.add(x, 1, out=like(x, int), casting="unsafe"),
    "safe out": lambda x: np.add(x, 1, out=like(x, "f4"), casting="safe"),
    "no casting": lambda x: np.add(x, 1.5, casting="no"),
    "no casting of float32": lambda x: np.add(x, x.astype("f4"), casting="no"),
    "dtype of another kind": lambda x: np.add(x, 1, dtype=int),
    "unsafe dtype": lambda x: np.add(x, x, dtype=int, casting="unsafe"),
    "signature": lambda x: np.multiply(x, 3, signature="ff->f"),
    "dtype of a comparison": lambda x: np.less(x, 0, dtype=bool),
    "where as a list": lambda x: np.negative(x, out=like(x), where=[1, 0, 1]),
    "where of integers": lambda x: np.negative(x, out=like(x), where=np.array([1, 0, 1])),
    "where false": lambda x: np.negative(x, out=like(x), where=False),
    "where hides a pole": lambda x: np.divide(1, x * MASK, out=like(x), where=MASK),
    "where hides a domain": lambda x: np.arctanh(x, out=like(x), where=abs(x) < 1),
    "bad order": lambda x: np.add(x, 1, order="Z"),
    "sign": lambda x: np.sign(x, out=like(x, "f4"), where=MASK, dtype="f4"),
    "conjugate": lambda x: np.conjugate(x, dtype="c8"),
    "divmod": lambda x: np.divmod(x, 0.75, out=(like(x), like(x)), where=MASK),
    "modf": lambda x: np.modf(x, out=(None, like(x)), dtype="f4"),
    "frexp": lambda x: np.frexp(x, like(x), like(x, int)),
    "matmul": lambda x: np.matmul(x, x.T, dtype="f4"),
    "safe matmul": lambda x: np.matmul(x, x.T, dtype="f4", casting="safe"),
    "an ndarray's clip": lambda x: signed(2, 3, seed=1).clip(x, x + 1),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_a_call_gives_numpys_value_or_error(call):
    x = signed(2, 3)
    t = dg.tensor(x, requires_grad=True)
    try:
        want = call(x)
    except (TypeError, ValueError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
            call(t)
    else:
        got = call(t)
        assert_all_same(*((got, want) if isinstance(want, tuple) else ([got], [want])))


@pytest.mark.parametrize("order", ["C", "F", "A", "K", "f"])
@pytest.mark.parametrize("given", ["C", "F"])
def test_order_lays_the_result_out(order, given):
    x = np.asarray(signed(2, 3), order=given)
    assert np.add(dg.tensor(x), 1, order=order).numpy().strides == np.add(x, 1, order=order).strides


@every_gradient
def test_lanes_that_where_leaves_out_keep_the_gradient_of_out(gradient):
    def loss(x):
        return np.square(x, out=10 * x, where=MASK).sum()

    assert_same(gradient(loss)(np.array([1.0, 2.0, 3.0])), np.array([2.0, 10.0, 6.0]))


def test_no_target_is_written_if_one_is_unfit():
    first = dg.tensor([7.0])
    with pytest.raises(TypeError, match="divmod"):
        np.divmod(dg.tensor([5.0]), 2, out=(first, dg.tensor([0])))
    assert first.item() == 7


NARROW = [np.max, np.mean, np.var, np.std, np.prod, np.nanmean, np.nanstd, np.nanmin, np.sinc]
NARROW += [np.nan_to_num, np.logaddexp.reduce, np.maximum.accumulate, dg.softmax, dg.relu]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("f", NARROW, ids=lambda f: f.__name__)
def test_narrow_floats_keep_their_dtype_in_both_modes(f, dtype):
    x = np.array([1, 2, 2], dtype)
    results = *dg.jvp(f, (x,), (x,)), dg.grad(lambda x: f(x).sum())(x)
    assert {result.dtype for result in results} == {x.dtype}
