"""What the samples of the ufunc methods cannot show: every ufunc, long runs and refusals."""

import functools

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.errors import GradientLostError
from tests.derivatives import every_gradient
from tests.oracles import assert_same
from tests.samples.sample import between, integers, mutated

BINARY = [f for f in UFUNCS if f.nin == 2 and getattr(np, f.__name__, None) is f]
BINARY.remove(np.ldexp)  # its result, a float, cannot be its next exponent
CALLS = {
    "reduce": lambda f, x: f.reduce(x, -1),
    "reduce all": lambda f, x: f.reduce(x, None),
    "reduce nothing": lambda f, x: f.reduce(x[:0]),
    "reduce from a start": lambda f, x: f.reduce(x, initial=1, where=[True, False, True]),
    "accumulate": lambda f, x: f.accumulate(x),
    "reduceat": lambda f, x: f.reduceat(x, [1, 0, 2], 1),
    "outer": lambda f, x: f.outer(x, x[0]),
    "at": lambda f, x: mutated(f.at, x, [1, 0, 1], x[0]),
}


def expected(call, ufunc, x):
    """NumPy's result. With AVX-512, two of its reductions along a row skip all but the ends."""
    want = call(ufunc, x)
    if call is CALLS["reduce"] and ufunc in (np.power, np.arctan2):
        return functools.reduce(ufunc, x.T.astype(want.dtype))
    return want


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
@pytest.mark.parametrize("dtype", "? i1 u2 f4 c16".split())  # noqa: SIM905
def test_every_binary_ufunc_gives_numpys_value_or_error(call, dtype):
    x = between(0, 3.9, 2, 3).astype(dtype)
    for ufunc in BINARY:
        t = dg.tensor(x, requires_grad=x.dtype.kind in "fc")
        try:
            want = expected(call, ufunc, x)
        except (TypeError, ValueError) as error:
            with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
                call(ufunc, t)
        else:
            assert_same(call(ufunc, t), want)


@pytest.mark.parametrize("ufunc", [np.maximum, np.logaddexp, np.multiply, np.hypot])
def test_at_is_right_with_long_and_short_runs_together(ufunc):
    slots = np.where(integers(0, 2, 3000), 7, integers(0, 500, 3000))
    start, values = between(0.9, 1.1, 500), between(0.9, 1.1, 3000)
    assert_same(
        mutated(ufunc.at, dg.tensor(start), slots, values), mutated(ufunc.at, start, slots, values)
    )


@every_gradient
@pytest.mark.parametrize(
    ("ufunc", "want"),
    [
        (np.add, [1, 10, 1, 1, 10]),
        (np.subtract, [1, 10, -1, -1, -10]),
        (np.multiply, [0, 50, 8, 0, 30]),
        (np.minimum, [0, 10, 1, 0, 0]),
    ],
)
def test_at_applies_every_duplicate_through_a_view(gradient, ufunc, want):
    def loss(x):
        slots = x[:2].copy()
        ufunc.at(slots[::-1], [1, 1, 0], x[2:])
        return slots[0] + 10 * slots[1]

    assert_same(gradient(loss)(np.array([2.0, 3.0, 0.0, 4.0, 5.0])), np.array(want, float))


@pytest.mark.parametrize("ufunc", [np.add, np.maximum, np.ldexp])
@pytest.mark.parametrize(
    ("indices", "values", "error"), [([0, 3], [7, 7], IndexError), ([0, 1], [7] * 3, ValueError)]
)
def test_a_failed_at_leaves_its_target_as_it_was(ufunc, indices, values, error):
    target = dg.tensor([1.0, 2.0, 3.0])
    with pytest.raises(error):
        ufunc.at(target, indices, values)
    assert_same(target, np.array([1.0, 2.0, 3.0]))


def test_at_on_an_ndarray_refuses_to_drop_a_gradient():
    target = np.zeros(2)
    with pytest.raises(GradientLostError, match=r"np\.add\.at"):
        np.add.at(target, [0, 0], dg.tensor([1.0, 2.0], requires_grad=True))
    np.add.at(target, dg.tensor([0, 0]), dg.tensor([1.0, 2.0]))
    assert target.tolist() == [3, 0]


def test_reduceat_refuses_an_index_out_of_range():
    with pytest.raises(IndexError, match="index 3 out-of-bounds"):
        np.add.reduceat(dg.tensor([1.0, 2.0, 3.0]), [0, 3])
