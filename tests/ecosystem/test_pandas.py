"""pandas and masked arrays as operands."""

import operator

import numpy as np
import pandas as pd
import pytest

import duckgrad as dg
from tests.ecosystem.comparison import GAPS, X
from tests.oracles import assert_same

COMBINE = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow, operator.lt]
COMBINE += [np.multiply, np.fmax, np.dot, lambda a, b: np.concatenate([a, b])]
COMBINE += [lambda a, b: np.where(X[:, 0] > 1, a, b), lambda a, b: np.clip(a, b, None)]


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize("dtype", ["float64", "Float64", object])
@pytest.mark.parametrize("combine", COMBINE)
def test_a_series_is_an_operand_on_either_side(combine, dtype, recording):
    series = pd.Series(GAPS[:, 0], index=list("uvwxyz")).astype("Float64").astype(dtype)
    x = dg.tensor(X[:, 0], requires_grad=recording)
    for step in (1, -1):
        got = combine(*(x, series)[::step])
        assert isinstance(got, dg.Tensor)
        assert got.requires_grad == (recording and got.dtype != bool)
        assert_same(got, combine(*(X[:, 0], GAPS[:, 0])[::step]))


def test_na_in_any_kind_of_column_is_a_gap_in_the_gradient():
    frame = pd.DataFrame({"a": [1.5, None], "b": [None, 3], "c": [True, None]}).convert_dtypes()
    gradient = dg.grad(lambda x: np.nansum(frame * x) + np.nansum(pd.NA * x))(np.ones((2, 3)))
    assert gradient.tolist() == [[1.5, 0, 1], [0, 3, 0]]


def test_nullable_columns_keep_their_precision():
    assert_same(dg.asarray(pd.DataFrame(GAPS).astype("Float32")), GAPS.astype("f"))


def test_a_series_is_an_index_and_the_source_of_a_write():
    x = dg.zeros(3)
    x[pd.Series([True, False, True])] = pd.Series([1, None], dtype="Int64")
    x += pd.Index([1, 2, 3])
    assert_same(x, np.array([2, 2, np.nan]))


def test_a_column_of_text_is_refused():
    with pytest.raises(dg.UnsupportedError, match="cannot hold"):
        dg.ones(2) * pd.DataFrame({"a": [1.0], "b": ["one"]})


@pytest.mark.parametrize("convert", [lambda x: pd.DataFrame(X) @ x, pd.DataFrame])
def test_pandas_own_conversions_are_loud(convert):
    with pytest.raises(dg.GradientLostError, match="pandas cannot hold a gradient"):
        convert(dg.tensor(X[0], requires_grad=True))


@pytest.mark.parametrize(
    "combine",
    [
        *(operator.mul, lambda x, m: m * x, lambda x, m: np.add(m, x), np.dot, dg.multiply),
        *(lambda x, m: np.stack([x, m]), lambda x, m: x * [m, m], lambda x, m: x + np.ma.masked),
        lambda x, m: operator.setitem(x.copy(), ..., m),
    ],
)
def test_a_masked_operand_is_refused_with_the_remedy(combine):
    with pytest.raises(TypeError, match=r"filled\(np.nan\)"):
        combine(dg.tensor(X[:, 0], requires_grad=True), np.ma.masked_invalid(GAPS[:, 0]))
