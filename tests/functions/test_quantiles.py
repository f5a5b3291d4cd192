import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import NUMPY, assert_same
from tests.samples.quantiles import METHODS
from tests.samples.sample import signed

#: Many of these fall exactly on a rank, where the methods differ.
LEVELS = np.arange(25) / 24


@pytest.mark.parametrize("method", METHODS)
def test_every_count_of_gaps_gives_numpys_quantiles(method):
    data = np.where(np.tri(8, k=-1), np.nan, signed(8, 8))
    want = np.nanquantile(data, LEVELS, 1, method=method)
    assert_same(np.nanquantile(dg.tensor(data), LEVELS, 1, method=method), want)
    for k, row in enumerate(data):
        assert_same(np.quantile(dg.tensor(row[k:]), LEVELS, method=method), want[:, k])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("q", [0.3, 1, [0.3], np.array([0, 1])])
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_dtype_is_numpys(method, q, dtype):
    if NUMPY < (2, 4) and dtype == "i2":
        pytest.skip("NumPy's releases disagree")
    data = np.array([4, 1, 9, 6], dtype)
    want = np.quantile(data, q, method=method)
    assert_same(np.quantile(dg.tensor(data), q, method=method), want, 1e-6)


def test_values_of_no_weight_are_never_chosen():
    data, options = signed(6), {"method": "inverted_cdf"}
    weights = np.array([0, 0, 2, 0, 1, 0])[np.argsort(np.argsort(data))]
    want = np.quantile(data, LEVELS, weights=weights, **options)
    assert_same(np.quantile(dg.tensor(data), LEVELS, weights=weights, **options), want)


def test_gaps_get_no_gradient_and_ties_share_it():
    x = np.array([3.0, np.nan, 1.0, 3.0, 9.0, 3.0])
    assert_same(dg.grad(np.nanmedian)(x), (x == 3) / 3)


def test_a_row_of_gaps_warns_and_is_masked_out_of_the_gradient():
    x = np.array([[np.nan, np.nan], [1.0, 2.0]])
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        gradient = dg.grad(lambda x: np.nansum(np.nanquantile(x, 0.25, 1) ** 2))(x)
    assert_same(gradient, np.array([[0, 0], [1.875, 0.625]]))


def test_members_of_a_batch_may_have_different_gaps():
    data = np.where(np.tri(4, k=-1), np.nan, signed(4, 4))
    assert_same(dg.vmap(np.nanmedian)(data), np.nanmedian(data, 1))


def test_overwrite_input_leaves_the_tensor_alone():
    x = dg.tensor([3.0, 1.0, 2.0])
    assert np.median(x, overwrite_input=True) == 2
    assert_same(x, np.array([3.0, 1.0, 2.0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"q": 1.5}, "range"),
        ({"q": dg.tensor(np.nan)}, "range"),
        ({"method": "cubic"}, "not a valid method"),
        ({"weights": [1, 1]}, "inverted_cdf"),
        ({"weights": [1, -1], "method": "inverted_cdf"}, "non-negative"),
        ({"weights": [0, 0], "method": "inverted_cdf"}, "all zero"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        np.quantile(dg.tensor([1.0, 2.0]), **{"q": 0.5, **options})
