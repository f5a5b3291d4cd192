"""No gradient is lost in silence, and a transform leaves nothing behind."""

import contextlib
import copy
import dataclasses
import importlib
import sys
import threading
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same

X = np.array([1.5, 2.0, 3.0])
HERE = r"test_losses.py, line \d+"


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A module that does not import duckgrad."""
    (tmp_path / "unaware.py").write_text(
        "import numpy as np\n"
        "CACHE, LAST = {}, None\n"
        "def norm(x):\n"
        "    return (x @ x).item() + x.tolist()[0] + x.item(1)\n"
        "def remember(x):\n"
        "    global LAST\n"
        "    LAST = np.asarray(x) * 2\n"
        "    if x[0] not in CACHE:\n"
        "        CACHE[x[0]] = x[0] ** 2\n"
        "    return CACHE[x[0]]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("unaware")
    del sys.modules["unaware"]


@pytest.mark.parametrize("run", [lambda f: f, dg.jit])
def test_item_keeps_the_gradient_where_duckgrad_is_unknown(library, run):
    assert_same(run(dg.grad(library.norm))(X), 2 * X + [1, 1, 0])


@pytest.mark.parametrize("run", [lambda f: f, dg.jit])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x @ x).item() + x[0],
        lambda x: np.sum(x / np.sqrt(2 * (x @ x).item())),
        lambda x: sum([x[0].item(), 1.0]),
    ],
)
def test_an_item_that_flows_back_warns_once(f, run):
    with pytest.warns(dg.GradientLostWarning, match=HERE) as caught:
        run(dg.grad(f))(X)
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_an_item_that_is_logged_tested_or_detached_is_silent():
    log = []

    def f(x):
        log.append((x @ x).item() / 2)
        return x[0] * x[1].detach().item() if log[-1] > 0 else x[1]

    assert_same(dg.grad(f)(X), np.array([2.0, 0, 0]))
    assert (log, type(log[0])) == ([X @ X / 2], float)


def test_a_dict_keyed_by_a_float_neither_answers_nor_keeps(library):
    library.remember(X)
    assert dg.grad(library.remember)(X)[0] == 3
    assert library.CACHE == {1.5: 2.25}
    assert type(library.LAST) is np.ndarray


def test_equal_values_do_not_share_an_entry(library):
    def f(x):
        return library.remember(x) + 2 * library.remember(x[1:])

    assert_same(dg.grad(f)(np.full(2, 3.0)), np.array([6.0, 12.0]))


def test_a_cache_of_one_number_warns_and_a_special_case_does_not():
    last = {"t": 2.5, "value": 6.25}

    def square(t):
        if t != last["t"]:
            last["t"], last["value"] = t, t * t
        return last["value"] + (t == 3.5)

    with pytest.warns(dg.GradientLostWarning):
        dg.grad(square)(2.5)
    assert dg.grad(square)(3.5) == 7


def test_a_cache_made_by_hand_warns():
    last = types.SimpleNamespace(x=None)

    def energy(x):
        if not np.array_equal(x, last.x):
            last.x, last.value = x.copy(), x @ x
        return last.value + x[0]

    energy(X)
    with pytest.warns(dg.GradientLostWarning, match=f"stored value.*{HERE}"):
        dg.grad(energy)(X)


def test_compiled_code_is_named_with_the_line_and_the_remedy():
    spatial = pytest.importorskip("scipy.spatial")
    with pytest.raises(dg.GradientLostError, match=f"ConvexHull.*{HERE}.*custom_vjp"):
        dg.grad(lambda x: spatial.ConvexHull(x[:, None] ** [1, 2]).volume)(X)


def filled(x):
    u = np.zeros(3)
    u[:] = x
    return u


@pytest.mark.parametrize(
    "read",
    [
        lambda u: eval("lambda: float(box.u[1])", {"box": types.SimpleNamespace(u=u[::-1])})(),
        lambda u: eval("lambda u: float(u[0])")(u),
        lambda u: memoryview(u)[0],
        lambda u: np.frombuffer(u.data)[0],
    ],
)
def test_code_with_no_twin_cannot_read_a_promoted_array(read):
    with pytest.raises(TypeError):
        dg.grad(lambda x: read(filled(x)) * x[0])(X)


def test_a_read_or_a_write_through_an_earlier_buffer_is_noticed():
    def f(x, writes):
        u = np.zeros(3)
        buffer = memoryview(u)
        u[0] = x[0]
        if writes:
            buffer[1] = 2.0
        return np.sum(u) if writes else buffer[0] * x[1]

    for writes in (False, True):
        with pytest.raises(dg.GradientLostError, match="wrote" if writes else "read"):
            dg.grad(f)(X, writes)


def test_a_swallowed_refusal_warns_even_from_another_thread():
    def lenient(x):
        with contextlib.suppress(TypeError):
            x.tobytes()

    def threaded(x):
        thread = threading.Thread(target=lenient, args=(x,))
        thread.start()
        thread.join()

    for f in (lenient, threaded):
        with pytest.warns(dg.GradientLostWarning, match=HERE):
            dg.grad(lambda x, f=f: f(x) or x[0])(X)


def test_a_refusal_is_not_disguised_by_numpy():
    assign = eval("lambda x: np.zeros(2).__setitem__(0, x[0])", {"np": np})
    with pytest.raises(dg.GradientLostError):
        dg.grad(assign)(X)


def test_work_on_a_pool_is_right_or_refused():
    def total(x, work):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(work, [x[:2], x[2:]]))

    assert_same(dg.grad(total)(X, np.sum), np.ones(3))
    with pytest.raises(dg.GradientLostError):
        dg.grad(total)(X, lambda part: float(part.sum()))


@pytest.mark.parametrize("fails", [False, True])
def test_objects_hold_plain_arrays_and_numbers_afterwards(fails):
    model = types.SimpleNamespace(work=np.zeros(3), history=[])
    work, view = model.work, model.work[1:]

    def f(x):
        model.work[:] = 2 * x
        model.last = (np.asarray(x), float(x[0]))
        model.history.append({"sum": x.sum()})
        return 1 / (not fails) * np.sum(model.work)

    with pytest.raises(ZeroDivisionError) if fails else contextlib.nullcontext():
        dg.grad(f)(X)
    assert model.work is work
    assert_same(view, 2 * X[1:])
    assert list(map(type, (*model.last, model.history[0]["sum"]))) == [
        np.ndarray,
        float,
        np.float64,
    ]


def test_under_differentiable_the_next_call_goes_on_from_what_was_stored():
    state, rate = np.ones(2), dg.tensor(3.0, requires_grad=True)

    @dg.differentiable
    def step():
        state[:] = state * rate
        return np.sum(state)

    step()
    step().backward()
    assert (rate.grad.item(), state.tolist()) == (12, [9, 9])


def test_vmap_warns_of_a_shared_draw_unless_a_loop_would_share_it_too():
    rng = np.random.default_rng(0)
    with pytest.warns(dg.RandomnessWarning, match=HERE):
        dg.vmap(dg.grad(lambda x: x * rng.normal()))(X)
    assert np.ptp(dg.vmap(lambda x: 0 * x + np.random.default_rng(0).normal())(X)) == 0
    assert dg.jacobian(lambda x: x * rng.normal(size=5))(1.0).shape == (5,)


@dataclasses.dataclass
class Net:
    w: np.ndarray
    scale = 1.0


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: dg.value_and_grad(f),
        lambda f: lambda net: dg.jvp(f, (net,), (Net(X),)),
        lambda f: dg.vmap(f),
        lambda f: dg.jit(dg.value_and_grad(f)),
    ],
)
def test_attributes_that_are_not_fields_survive(transform):
    net = Net(np.ones(3))
    net.scale = 5.0
    assert transform(lambda net: np.mean(net.w) * net.scale)(net)[0] == 5


@pytest.mark.parametrize("run", [lambda f: f, dg.jit])
def test_a_custom_rule_sees_the_variables_that_its_call_saw(run):
    def f(x):
        scaled = dg.custom_vjp(lambda x: x * scale)
        scaled.defvjp(lambda x: (x * scale, None), lambda _, g: (g * scale,))
        for scale in (2.0, 3.0):  # noqa: B007
            x = scaled(x)
        return x

    assert run(dg.value_and_grad(f))(1.0) == (6, 6)


def test_a_table_answers_for_a_recording_key():
    names = {1.5: "first"}

    def f(x):
        return x * (2 if x in {1.5, 4.0} else 3) * len(names[x]) * len(names.get(x, ""))

    assert dg.value_and_grad(f)(1.5) == (75, 50)
    with pytest.warns(dg.GradientLostWarning, match="dict"):
        assert dg.grad(lambda x: x * {1.5: 5.0}[x])(1.5) == 5


def test_an_array_that_was_reshaped_or_frozen_gets_its_values_back():
    u = np.zeros(4)

    def f(x):
        u[:3] = x
        u.shape = (2, 2)
        u.flags.writeable = False
        return np.sum(u[0])

    assert_same(dg.grad(f)(X), np.array([1.0, 1, 0]))
    assert u.tolist() == [[1.5, 2], [3, 0]]


def test_under_differentiable_a_copy_of_a_leaf_stays_connected():
    leaf = dg.tensor(X, requires_grad=True)
    dg.differentiable(lambda x: np.sum(copy.deepcopy(x) * copy.copy(x)))(leaf).backward()
    assert_same(leaf.grad.numpy(), 2 * X)


def test_compiled_code_that_calls_back_is_named():
    integrate = pytest.importorskip("scipy.integrate")
    with pytest.raises(dg.GradientLostError, match=f"vode.*{HERE}.*custom_vjp"):
        dg.grad(
            lambda k: integrate.ode(lambda t, y: -k * y).set_initial_value(1.0).integrate(1)[0]
        )(1.0)


@pytest.mark.parametrize(
    ("f", "difference"),
    [
        (lambda s: (s - 1).std(), "ddof"),
        (lambda s: np.sum(np.exp(s * [1, np.nan, 1])), "NaN"),
        (lambda s: s[0], "position"),
    ],
)
def test_a_tensor_that_stands_for_a_series_warns_where_it_differs(f, difference):
    series = pytest.importorskip("pandas").Series(X, index=[2, 1, 0])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dg.grad(lambda a: np.nansum(-(series * a)) + np.std(a * series) + (a * series).mean())(2.0)
        assert not caught
        dg.grad(lambda a: f(series * a))(2.0)
        dg.grad(lambda a: np.sum(a * series * series.sort_index()))(2.0)
    assert difference in str(caught[0].message)
    assert "align" in str(caught[-1].message)
