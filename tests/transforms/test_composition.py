import dataclasses
import gc
import itertools
import math
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same

MODES = {
    "grad": lambda f, x: dg.grad(f)(x),
    "jvp": lambda f, x: dg.jvp(f, (x,), (1.0,))[1],
    "vjp": lambda f, x: dg.vjp(f, x)[1](1.0)[0],
    "jacobian": lambda f, x: dg.jacobian(lambda x: f(x) * np.ones(2))(x)[1],
    "vmap": lambda f, x: dg.vmap(dg.grad(f))(x * np.ones(2))[1],
}
each_mode = pytest.mark.parametrize("derivative", MODES.values(), ids=MODES)


@pytest.mark.parametrize("names", list(itertools.product(MODES, repeat=3)), ids="-".join)
def test_levels_never_mix(names):
    a, b, c = (MODES[name] for name in names)
    assert a(lambda x: x * b(lambda y: x + y, 1.0), 1.0) == 1
    # The innermost is 2 x y³, the middle one 6 x³, and 6 x⁴ has the slope 24 x³.
    assert a(lambda x: x * b(lambda y: c(lambda z: x * y**2 * z**2, y), x), 2.0) == 192


@each_mode
def test_an_escaped_tensor_raises(derivative):
    kept = []
    derivative(lambda x: kept.append(x * 2) or x, 1.0)
    for use in (np.sin, np.asarray, lambda t: derivative(lambda y: t, 1.0), dg.grad(np.sin)):
        with pytest.raises(dg.EscapedTensorError, match="has_aux"):
            use(kept[-1])


def assign(t):
    np.zeros(1)[0] = t


def accumulate(t):
    a = np.zeros(1)
    a += t


@each_mode
@pytest.mark.parametrize(
    "convert", [np.asarray, float, math.exp, np.from_dlpack, assign, accumulate]
)
def test_a_conversion_that_would_drop_a_gradient_raises(derivative, convert):
    unseen = eval("lambda t: convert(t[...][()])", {"convert": convert})  # it has no source
    with pytest.raises((TypeError, ValueError, BufferError)) as caught:
        derivative(unseen, 1.0)
    assert "detach" in f"{caught.value} {caught.value.__cause__}"


@dataclasses.dataclass(frozen=True)
class Layer:
    weights: object
    bias: object = None


def test_results_are_nested_like_the_arguments_and_of_their_kind():
    def f(p):
        return np.sum(p["layer"].weights * p["scales"][0])

    for make, kind in ((np.array, np.ndarray), (dg.tensor, dg.Tensor)):
        found = dg.grad(f)({"layer": Layer(make([1.0, 2.0])), "scales": [3.0, make([1.0])]})
        assert type(found["layer"].weights) is kind
        assert found["layer"].bias is None
        assert_same(found["layer"].weights, np.full(2, 3.0))
        assert_same(found["scales"][1], np.zeros(1))


def test_gradients_are_writeable_and_apart():
    x = np.ones(2)
    a, b = dg.grad(lambda x, y: np.sum(x + y), (0, 1))(x, x)
    a += 1
    assert_same(b, np.ones(2))
    s, t = (dg.tensor(x, requires_grad=True) for _ in range(2))
    (s + t).backward(x)
    s.grad += 1
    x += 5
    assert_same(t.grad, np.ones(2))


def test_a_python_float_stays_weakly_typed():
    def f(k):
        return np.sum(k * 2 * np.ones(2, np.float32))

    assert dg.value_and_grad(f)(1.0)[0].dtype == dg.jvp(f, (1.0,), (1.0,))[1].dtype == np.float32
    assert dg.value_and_grad(f)(np.float64(1))[0].dtype == np.float64


def test_a_transform_of_a_leaf_stays_on_its_tape():
    w = dg.tensor(3.0, requires_grad=True)
    dg.grad(lambda x: (w * x) ** 2)(1.0).backward()
    assert w.grad == 12


def test_grad_accumulates_until_it_is_cleared():
    w = dg.tensor([1.0, 2.0], requires_grad=True)
    for _ in range(2):
        np.sum(w**2).backward()
    assert_same(w.grad, np.array([4.0, 8.0]))
    with dg.no_grad():
        w -= w.grad
    w.grad = None
    np.sum(w**2).backward()
    assert_same(w.grad, np.array([-6.0, -12.0]))


@each_mode
def test_stop_gradient_and_no_grad_make_constants(derivative):
    def f(x):
        with dg.no_grad():
            square, slope = x * x, dg.grad(np.square)(x)
        return x * square * slope * dg.stop_gradient({"x": x})["x"]

    assert derivative(f, 2.0) == 32


def test_vmap_follows_nested_axes():
    a, b = np.arange(6.0).reshape(2, 3), np.array([1.0, 2.0])
    f = dg.vmap(lambda p, k: (p["a"] * p["b"], k), ({"a": 1, "b": None}, None), (1, None))
    assert_same(f({"a": a, "b": b}, b)[0], a * b[:, None])
    assert_same(dg.vmap(lambda layer: layer.weights.sum(), (Layer(1),))(Layer(a)), a.sum(0))


def twice(w):
    y = np.sum(w * w)
    y.backward()
    y.backward()


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (twice, "retain_graph=True"),
        (lambda w: w.backward(), "np.sum"),
        (lambda w: w.detach().sum().backward(), "requires_grad=True"),
        (lambda w: w.__iadd__(1), "no_grad"),
        (lambda w: dg.tensor([1], requires_grad=True), "float dtype"),
        (lambda w: dg.grad(np.sin)(1), "Pass floats"),
        (lambda w: dg.grad(np.sin)(w), "jacobian"),
        (lambda w: dg.grad(lambda x: (x, x))(1.0), "has_aux=True"),
        (lambda w: dg.grad(lambda x: None)(1.0), "returned nothing"),
        (lambda w: dg.grad(np.sin, has_aux=True)(1.0), "pair"),
        (lambda w: dg.grad(np.sin, 1)(1.0), "argnums"),
        (lambda w: dg.grad(w.sum()), "takes a function"),
        (lambda w: dg.jvp(np.sin, (w,), (1.0,)), "shape"),
        (lambda w: dg.jvp(np.sin, (1.0,), (1j,)), "complex"),
        (lambda w: dg.vmap(np.add)(w, np.ones(3)), "one length"),
        (lambda w: dg.vmap(np.add)(w, 1.0), "None in in_axes"),
        (lambda w: dg.vmap(lambda x: x if x > 0 else -x)(w), "np.where"),
    ],
)
def test_the_usual_mistakes_get_a_remedy(mistake, remedy):
    with pytest.raises((TypeError, ValueError, dg.TapeError), match=remedy):
        mistake(dg.tensor([1.0, 2.0], requires_grad=True))


def test_modes_are_local_to_each_thread():
    barrier = threading.Barrier(8, timeout=60)
    modes = [dg.no_grad, dg.ieee_gradients, dg.find_nans, np.errstate]

    def work(k):
        with modes[k % 4]():
            barrier.wait()
            records = (dg.tensor(1.0, requires_grad=True) * 2).requires_grad
            slope = dg.grad(lambda x: np.nansum(x * np.array([k, np.nan])))(1.0)
            barrier.wait()
        return records, slope

    with ThreadPoolExecutor(8) as pool:
        records, slopes = zip(*pool.map(work, range(8)))
    assert records == (False, True, True, True) * 2
    np.testing.assert_array_equal(slopes, [0, np.nan, 2, 3, 4, np.nan, 6, 7])


@each_mode
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_leaves_the_library_usable(derivative, error):
    def f(x):
        with dg.no_grad(), dg.ieee_gradients():
            raise error

    with pytest.raises(error):
        derivative(lambda x: derivative(f, x), 1.0)
    assert derivative(lambda x: np.nansum(x * np.array([2, np.nan])), 1.0) == 2


@pytest.mark.parametrize(
    "derivative", [*MODES.values(), lambda f, x: f(dg.tensor(x, requires_grad=True)).backward()]
)
def test_a_derivative_leaves_no_cycles(derivative):
    def f(x):
        u = x * np.ones(3)
        u[1:] = np.sqrt(u[:-1]) ** 2
        return np.nanmean(u)

    derivative(f, 1.0)
    gc.collect()
    gc.disable()
    try:
        derivative(f, 1.0)
        assert gc.collect() == 0
    finally:
        gc.enable()


@dg.vmap
@dg.grad
def decorated(x):
    return x**2


def test_transformed_functions_pickle():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert pickle.loads(pickle.dumps(dg.hessian(np.exp)))(0.0) == 1


def test_a_decorated_function_of_a_script_pickles():
    script = (
        "import pickle, duckgrad as dg\n"
        "@dg.grad\n@dg.grad\ndef f(x): return x**3\n"
        "for _ in range(2): print(pickle.loads(pickle.dumps(f))(2.0))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["12.0"] * 2
    )
