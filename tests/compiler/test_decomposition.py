"""Small calls of LAPACK, and searches, spelt out in the body of a loop: against NumPy."""

import numpy as np
import pytest

import duckgrad as dg
from tests.capture.tracking import stays_compiled
from tests.oracles import assert_same

pytestmark = stays_compiled
CALLS = {
    "solve": lambda a: np.linalg.solve(a, a[::-1] + 1),
    "inv": np.linalg.inv,
    "det": np.linalg.det,
    "slogdet": lambda a: np.stack(np.linalg.slogdet(a)),
    "cholesky": lambda a: np.linalg.cholesky(a @ np.conj(a.T) + np.eye(len(a))),
}


def each(call):
    return lambda stack: dg.scan(lambda _, a: (None, call(a)), None, stack)[1]


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(("n", "dtype"), [(1, "d"), (3, "d"), (2, "D"), (4, "f")])
def test_values_and_gradients_never_call_python(call, n, dtype, capsys):
    real, imag = np.random.default_rng(n).standard_normal((2, 5, n, n))
    stack, tolerance = (
        (real + 1j * imag if dtype == "D" else real).astype(dtype),
        1e-3 if dtype == "f" else 1e-9,
    )
    assert_same(dg.jit(each(call))(stack), each(call)(stack), tolerance)
    slopes = dg.grad(lambda x: np.sum(np.sin(abs(each(call)(x)))))
    assert_same(dg.jit(slopes)(stack), slopes(stack), tolerance)
    dg.jit(slopes).explain(stack)
    assert "calls Python" not in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("call", [CALLS["det"], CALLS["slogdet"], dg.grad(np.linalg.det)])
def test_a_singular_or_infinite_matrix_gives_numpys_result(call):
    stack = np.array(
        [[[1, 2], [2, 4]], [[0, 0], [0, 0]], [[np.nan, 1], [1, 1]], [[0, 1], [1, 0.0]]]
    )
    assert_same(dg.jit(each(call))(stack), each(call)(stack))


@pytest.mark.parametrize("call", [CALLS["solve"], CALLS["inv"], np.linalg.cholesky])
def test_a_singular_matrix_raises(call):
    with pytest.raises(np.linalg.LinAlgError):
        dg.jit(each(call))(np.array([np.eye(2), [[1, 2], [2, 4]]]))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("n", [1, 2, 7, 8])
def test_searchsorted(side, n, capsys):
    edges = np.array([-np.inf, 0, 0, 1, 2.5, 3, np.inf, np.nan])[-n:]
    values = np.array([-np.inf, -1, 0, 0.5, 1, 3, 9, np.inf, np.nan])
    compiled = dg.jit(each(lambda v: np.searchsorted(edges, v, side)))
    assert_same(compiled(values), np.searchsorted(edges, values, side))
    compiled.explain(values)
    assert "calls Python" not in capsys.readouterr().out
