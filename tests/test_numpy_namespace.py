"""`duckgrad.numpy`: a program gives the same results after the swap, and has a gradient."""

import importlib
import json
import pickle
from collections import deque

import numpy
import pytest

import duckgrad as dg
import duckgrad.numpy as np
from duckgrad.errors import GradientLostError
from tests.oracles import assert_same, numeric_gradient

X = numpy.array([0.7, 1.9])
DATA = numpy.array([[1.0, 2.0], [3.0, 5.0]])

EXPRESSIONS = """
np.array([[a, b], [1, a]]) @ np.asarray((a, 2), dtype=float)
np.sum([a, b]) * np.mean([a, b, 1]) * np.prod([a, b]) * np.max([a, b]) * np.std([a, b])
np.exp([a, b]) + np.maximum([a, b], 1.0) + np.add.reduce([a, b]) + np.arctan2(1, (a, b))
np.multiply.outer([a, b], [b, 2])
np.linalg.norm([a, b]) + np.linalg.solve([[a, 1], [0, b]], [1, a]) + np.dot([a, b], DATA)
np.abs(np.fft.fft([a, b, 0])) + np.cross([a, b, 0], [1, 2, 3]) + np.cumsum([a, b, a])
np.vstack([[a, b], [b, a]]) + np.diag([a, b]) + np.column_stack([[a, 1], [2, b]])
np.concatenate(([a], x, [0])) + np.append([a], [b, 1, 2]) + np.hstack([a, x, 1])
np.where([True, False], [a, b], 0) + np.clip([a, b], 0, 1) + np.polyval([a, b], DATA[0])
np.interp(0.3, [0, 1], [a, b]) + np.einsum("i,i", [a, b], [b, a]) + np.trapezoid([a, b])
np.full((2, 2), a) + np.full_like(DATA, b) + np.linspace(a, b, 2) + np.tile([a], 2)
np.arange(a, 3, b) + np.fromiter((v * v for v in x), float) + np.array(list(x))
np.fromfunction(lambda i, j: i * a + j, (2, 2)) + np.apply_along_axis(lambda r: r * b, 0, DATA)
np.piecewise(DATA, [DATA > 2], [lambda v: v * a, 0]) + np.asarray_chkfinite([a, b])
np.r_[a, 0, x, 1:3, a:b:3j, [b, a]]
np.c_[x, DATA, [a, 1]] + np.r_["1,2,0", x, x, x, x] + np.r_["0,2", np.r_[x, x], [a, b, 1, 2]]
np.mgrid[a:b:3j, 0:2] + np.ogrid[0:3, a:b:2j][1]
np.vectorize(lambda v, w: v * a if v > 2 else w)(DATA, w=x)
np.vectorize(lambda v, k: (v @ v * k, v), signature="(n)->(),(n)", excluded={1})(DATA * x, b)[0]
np.lib.stride_tricks.sliding_window_view([a, b, a], 2)
np.lib.stride_tricks.as_strided(np.r_[x, x][1:], (2, 2), (8, 8))
np.mean(deque([a, b])) + np.cumsum(x.flat)
sum(v * k[0] for k, v in np.ndenumerate(x)) + np.atleast_2d([a, b])
x * isinstance(x, np.ndarray) + np.isscalar(a) + np.isscalar(x) + isinstance(a, np.ndarray)
DATA[np.argsort([b, a])] * np.array(["u", "v"] == list(np.where(x < 1, "u", "v"))) * x
""".strip().splitlines()

WORK_ARRAYS = """
np.zeros((2, 2))
np.ones((2, 2), order="F")
np.full((2, 2), 0.5)
np.eye(2)
np.identity(2) * 2
np.arange(4.0).reshape(2, 2)
np.arange(4).reshape(2, 2) / 2
np.array(DATA)
np.copy(DATA)
np.diag(DATA[0])
np.tile(DATA[0], (2, 1))
np.outer(DATA[0], DATA[1])
np.zeros_like(DATA)
np.exp(DATA.T)
np.linalg.inv(DATA)
np.meshgrid(DATA[0], DATA[1])[0]
np.mgrid[0:1:2j, 0:2][0]
np.c_[1.0:3, 0:2]
""".strip().splitlines()


def check(program):
    """`program(np, x)` under the swap, eager and compiled, against itself under NumPy."""

    def loss(x, np=np):
        return np.sum(np.sin(program(np, x)))

    assert_same(program(np, dg.tensor(X)), program(numpy, X))
    want = numeric_gradient(lambda x: loss(x, numpy), X)
    for gradient in (dg.grad(loss), dg.jit(dg.grad(loss))):
        assert_same(gradient(X), want, 1e-6)


@pytest.mark.filterwarnings("error::duckgrad.errors.JitWarning")
@pytest.mark.parametrize("code", EXPRESSIONS)
def test_lists_of_tensors_keep_their_gradient(code):
    check(
        lambda np, x: eval(
            code, {"DATA": DATA, "deque": deque, "np": np, "x": x, "a": x[0], "b": x[1]}
        )
    )


@pytest.mark.filterwarnings("error::duckgrad.errors.JitWarning")
@pytest.mark.parametrize("code", WORK_ARRAYS)
def test_an_array_made_from_plain_data_takes_recording_values(code):
    def program(np, x):
        work = eval(code, {"np": np, "DATA": DATA})
        work[0] += x
        np.add.at(work, ([1, 1], [0, 0]), [x[0], x[1]])
        np.multiply(work, x[1], work)
        return work

    check(program)
    assert DATA.tolist() == [[1, 2], [3, 5]]


def test_it_has_every_public_name():
    names = {}
    exec("from duckgrad.numpy import *", names)
    assert set(numpy.__all__) <= set(names)
    for name in ("random", "errstate", "float64", "pi", "newaxis", "dtype", "s_", "testing"):
        assert getattr(np, name) is getattr(numpy, name)
    assert np.linalg.LinAlgError is numpy.linalg.LinAlgError
    assert (np.abs, np.add.nin, np.add) == (np.absolute, 2, numpy.add)
    assert isinstance(np.add, numpy.ufunc)


@pytest.mark.parametrize("name", ["linalg", "fft", "random", "lib.stride_tricks", "typing"])
def test_submodules_can_be_imported(name):
    assert importlib.import_module(f"duckgrad.numpy.{name}") is eval(f"np.{name}")


def test_functions_pickle():
    for function in (np.sum, np.exp, np.linalg.norm, np.zeros):
        assert pickle.loads(pickle.dumps(function)) is function


def test_what_a_tensor_cannot_hold_stays_numpys():
    for made in (
        np.array(["a", "b"]),
        np.array([None, 1]),
        np.zeros(2, [("f", float)]),
        np.full(2, "a"),
        np.fromiter(iter("ab"), "U1"),
        np.arange("2020-01", "2020-03", dtype="datetime64[M]"),
        np.array(np.ones(2), dtype=object),
    ):
        assert type(made) is numpy.ndarray
        assert len(made) == 2


def test_asarray_and_views_share_memory_and_array_copies():
    source = numpy.zeros(4)
    np.asarray(source)[0] = 1
    np.reshape(source, (2, 2))[1, 0] = 2
    np.array(source)[1] = 3
    assert source.tolist() == [1, 0, 2, 0]
    t = np.ones(2)
    assert np.asarray(t) is t
    assert np.add(source, 1, out=source) is source


def test_plain_numpy_points_to_the_swap():
    a = dg.tensor(1.0, requires_grad=True)
    for convert in (lambda: numpy.array([a, a]), lambda: np.float64(a)):
        with pytest.raises(GradientLostError, match=r"duckgrad\.numpy"):
            convert()


def test_as_strided_stays_within_the_storage():
    with pytest.raises(ValueError, match="outside"):
        np.lib.stride_tricks.as_strided(np.ones(4)[1:], (4,), (8,))


SERIES = {"polynomial": "poly", "chebyshev": "cheb", "legendre": "leg", "laguerre": "lag"}
SERIES |= {"hermite": "herm", "hermite_e": "herme"}


@pytest.mark.parametrize("basis", SERIES)
@pytest.mark.parametrize(
    "call",
    [
        *("val(t, x)", "val(x, [x[0], 2, 0])", "val2d(t, x, x.reshape(2, 2))", "der(x)"),
        *("grid2d(x, t, [[1, 2], [3, 4]])", "vander(x, 3)", "fit(x, t, 2, w=x + 2)"),
    ],
)
def test_series_are_differentiated_at_a_last_coefficient_of_zero(basis, call):
    x, t = numpy.array([0.7, -0.4, 0.3, 0.0]), numpy.linspace(-1, 1, 4)

    def loss(x, np=np):
        names = {"module": getattr(np.polynomial, basis), "x": x, "t": t}
        return np.sum(np.sin(eval(f"module.{SERIES[basis]}{call}", names)))

    value, gradient = dg.value_and_grad(loss)(x)
    numpy.testing.assert_allclose(value, loss(x, numpy))
    expected = [(loss(x + h, numpy) - loss(x - h, numpy)) / 2e-6 for h in 1e-6 * numpy.eye(4)]
    numpy.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


def test_arithmetic_that_trims_a_series_refuses_a_recording_tensor():
    from duckgrad.numpy.polynomial.polynomial import polymul

    with pytest.raises(GradientLostError):
        polymul(dg.tensor([1.0, 0.0], requires_grad=True), [1, 1])


SURVIVORS = """
np.zeros(2, "M8[D]"), np.ones(2, "m8[s]"), np.empty(2, "T"), np.zeros(2, "V4"), np.full(2, 1, "U2")
a.astype(str), a.astype("M8[D]"), a.astype(object), np.zeros_like(a, "T")
np.concatenate([a, a], out=np.zeros(4, int), casting="unsafe")
np.stack([a], out=np.zeros((1, 2), int), casting="unsafe")
np.einsum("i,i->i", a, a, out=np.zeros(2, int), casting="unsafe"), np.max([a], 0, np.zeros(2, int))
np.vectorize(lambda v: v + v)(a.astype("f")), np.vectorize(abs, cache=True)(a.astype("i1"))
np.array(a, copy=np._CopyMode.IF_NEEDED), np.nan_to_num(a, copy=np._CopyMode.IF_NEEDED)
np.reshape(np.eye(2).T, 4, copy=np._CopyMode.IF_NEEDED), a.reshape(2, copy=np._CopyMode.ALWAYS)
type("Loader", (), {"convert": np.array, "blank": np.zeros})().convert([1.0]),
json.dumps([np.mean(a), round(2 * np.std(a) + 1, 3), np.sqrt(np.sum(a)), np.linalg.norm(a)]),
isinstance(np.mean(a), float), np.isscalar(np.mean(a)), f"{np.mean(a):.2f} {np.mean(a)}"
a - np.mean(a), np.mean(a) / a, np.array([np.min(a), np.max(a)]), np.linspace(0, np.max(a), 3)
"""


@pytest.mark.parametrize("code", SURVIVORS.strip().splitlines())
def test_working_code_survives_the_swap(code):
    ours, theirs = (
        eval(code, {"np": m, "a": m.array([1.5, 2.5]), "json": json}) for m in (np, numpy)
    )
    for one, other in zip(ours, theirs, strict=True):
        assert repr(numpy.asarray(one)) == repr(numpy.asarray(other))


def test_a_scalar_result_is_still_a_tensor():
    mean = np.mean(np.array([1.0, 3.0]))
    assert isinstance(mean, dg.Tensor) and repr(-mean) == "Tensor(-2.)" and mean.numpy() == 2
    assert (
        pickle.loads(pickle.dumps(mean)).detach() == 2
        and pickle.loads(pickle.dumps(np.array)) is np.array
    )
    assert dg.grad(numpy.square)(mean).numpy() == dg.jit(numpy.square)(mean).numpy() == 4
    with pytest.warns(dg.GradientLostWarning, match="also a float"):
        mean.requires_grad = True
    x = dg.zeros(2)
    x[0] = mean
    x += mean
    numpy.sum(X * mean + x * mean + numpy.sin(mean) + np.array([mean, 0])).backward()
    assert_same(mean.grad, X.sum() + 12 + 2 * numpy.cos(2) + 1)
