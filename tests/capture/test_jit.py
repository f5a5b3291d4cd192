"""`jit` against the plain call: signatures, results, writes, fallbacks and the cache."""

import collections
import cProfile
import dataclasses
import gc
import math
import multiprocessing
import pickle
import threading
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.capture import jit
from duckgrad.errors import JitWarning, NonFiniteWarning, TapeError, TraceTooLongError
from duckgrad.levels import tracing
from duckgrad.state import source
from tests.capture.tracking import Tracked, assert_alike, goes_eager, ramp, stays_compiled
from tests.oracles import assert_same

pytestmark = stays_compiled
both_kinds = pytest.mark.parametrize("make", [np.array, dg.tensor], ids=["ndarray", "tensor"])

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Model:
    weights: np.ndarray
    rate: float
    power: int

    def __post_init__(self):
        self.twice = 2 * self.rate

    @dg.jit
    def predict(self, x):
        return (self.weights * x) ** self.power * self.twice


@dg.jit
def decorated(x):
    return np.sum(np.sin(x))


@both_kinds
def test_new_values_do_not_trace_again(make):
    f = Tracked(lambda x, rate: np.sum(np.exp(-rate * x), axis=0))
    for k in range(8):
        f.check(make(ramp(2, 3) * k), 0.1 * k)
    assert f.traces == 1


@both_kinds
def test_each_shape_dtype_and_static_value_has_its_own_trace(make):
    f = Tracked(lambda x, n, name="a": (x * n, name))
    calls = [(ramp(3), 1), (ramp(4), 1), (ramp(3).astype("f"), 1), (ramp(3), 2), (ramp(3), True)]
    for x, n in calls * 2:
        f.check(make(x), n)
    f.check(make(ramp(3)), 1, name="b")
    assert f.traces == 6


def test_python_floats_stay_weak():
    f = Tracked(lambda x, a, b: (x * (a + 1), x * b, a * 2, b * 2))
    f.check(np.ones(2, "f"), 0.5, np.float64(0.5))
    f.check(np.ones(2, "f"), np.float64(0.5), 0.5j)


def test_nested_arguments_and_results_keep_their_types_and_order():
    def f(tree, *, extra):
        total = sum(k * x for k, x in enumerate(tree["items"].values()))
        ordered = collections.OrderedDict(z=total, a=extra.first)
        return {"z": [ordered, None], "a": Pair(Model(total, 0.5, 2), ("text", 3, 2.5))}

    f = Tracked(f)
    f.check({"items": {"a": ramp(2), "b": -ramp(2)}}, extra=Pair(1.0, None))
    f.check({"items": {"b": -ramp(2), "a": ramp(2)}}, extra=Pair(2.0, None))


def test_deques_and_defaultdicts_are_containers():
    f = Tracked(dg.grad(lambda tree: np.sum(tree["rows"][0] ** 2)))
    tree = collections.defaultdict(list, rows=collections.deque([ramp(2)], 3))
    f.check(tree)
    tree["rows"][0] *= 2
    f.check(tree)
    assert f.traces == 1


def test_state_that_changes_seldom_stays_compiled():
    config = {"name": ""}
    f = Tracked(lambda x: x ** len(config["name"]))
    for power in range(2 * jit.MAX_TRACES):
        config["name"] = "x" * power
        assert {f(2.0) for _ in range(300)} == {2.0**power}
    assert f.traces == 2 * jit.MAX_TRACES


def test_a_dataclass_is_traced_as_self():
    for rate in (0.5, 0.25, 2.0):
        model = Model(ramp(3), rate, 2)
        assert_alike(model.predict(ramp(3)), Model.predict.__wrapped__(model, ramp(3)))


def test_unhashable_static_arguments_are_followed():
    f = Tracked(lambda x, chosen, options: x * len(chosen) * options.scale)
    chosen, options = {1}, types.SimpleNamespace(scale=2)
    f.check(ramp(2), chosen, options)
    chosen.add(2)
    f.check(ramp(2), chosen, options)
    options.scale = 3
    f.check(ramp(2), chosen, options)
    f.check(ramp(2), {1}, options)


def test_the_zero_rule_is_part_of_the_signature():
    f = Tracked(dg.grad(lambda x: np.nansum(x * np.array([2.0, np.nan]))))
    f.check(ramp(2))
    with dg.ieee_gradients():
        f.check(ramp(2))
    f.check(ramp(2))


@both_kinds
def test_results_are_new_memory(make):
    f = dg.jit(lambda x: (x.copy(), x + 0, x + 0, np.zeros(2), np.zeros_like(x)))
    x = make(ramp(2))
    for _ in range(3):
        results = f(x)
        for k, (result, want) in enumerate(zip(results, [ramp(2)] * 3 + [np.zeros(2)] * 2)):
            assert_same(result, want)
            result += k + 1
    assert_same(x, ramp(2))


@both_kinds
def test_results_alias_as_in_the_plain_call(make):
    def f(x):
        y = x * 2
        return x, x[1:].T, y, y[0]

    for run in (f, *[dg.jit(f)] * 2):
        base = make(ramp(4, 2))
        x = base[1:]
        same, view, y, row = run(x)
        view[0, 0], row[1] = -1, -2
        assert same is x
        assert (base[2, 0], y[0, 1]) == (-1, -2)


LAYOUTS = {
    "c": lambda a: a,
    "transposed": lambda a: a.T,
    "rows": lambda a: a[1:3],
    "gaps": lambda a: a[:, :2],
    "reversed": lambda a: a[::-1, ::-2],
}


@both_kinds
def test_writes_follow_the_layout_of_the_argument(make):
    def f(x):
        flat = x.reshape(-1)  # a view for some layouts, and a copy for others
        flat[1] = 50
        x[-1] *= 2
        return np.sum(x) + flat[-1]

    compiled = dg.jit(f)
    for layout in [*LAYOUTS.values()] * 2:
        ours, theirs = make(ramp(4, 4)), make(ramp(4, 4))
        assert_alike(compiled(layout(ours)), f(layout(theirs)))
        assert_same(ours, theirs)


@both_kinds
def test_slices_at_any_offset_share_a_trace(make):
    f, data = Tracked(lambda row, column: row @ column), make(ramp(8, 8))
    for k in range(8):
        f.check(data[k], data[:, k])
    assert f.traces == 1


def bump(a, b):
    a += 1
    return a * b


@both_kinds
def test_one_array_given_twice_is_one_array(make):
    compiled = dg.jit(bump)
    for twice in (False, True, False, True):
        a, b = make(ramp(3)), make(ramp(3))
        assert_same(compiled(a, a if twice else b), (ramp(3) + 1) * (ramp(3) + twice))
    f = Tracked(lambda a, b: a * (a is b))
    for pair in ((a, b), (a, a), (a, b)):
        f.check(*pair)


@both_kinds
def test_a_write_to_overlapping_arguments_runs_eagerly(make):
    ours, theirs = make(ramp(4)), make(ramp(4))
    with goes_eager("another name"):
        assert_alike(dg.jit(bump)(ours[1:], ours[:-1]), bump(theirs[1:], theirs[:-1]))
    assert_same(ours, theirs)


@both_kinds
def test_a_write_to_an_argument_that_is_also_captured_runs_eagerly(make):
    state = make(ramp(3))
    compiled = dg.jit(lambda a: bump(a, state))
    assert_same(compiled(make(ramp(3))), (ramp(3) + 1) * ramp(3))
    with goes_eager("another name"):
        assert_same(compiled(state), (ramp(3) + 1) ** 2)


def test_captured_tensors_are_live_and_can_be_written():
    state = dg.tensor(ramp(4))
    tail = state[2:]

    def f(x):
        tail[...] += x
        return np.sum(state)

    f, want = Tracked(f), ramp(4)
    for _ in range(3):
        state *= 2
        want = 2 * want + [0, 0, 1, 1]
        assert_same(f(dg.tensor([1.0, 1.0])), want.sum())
    assert_same(state, want)
    assert f.traces == 1


def test_a_leaf_is_updated_under_no_grad_and_only_there():
    def step(w):
        g = dg.grad(lambda w: np.sum(w**2))(w)
        with dg.no_grad():
            w -= 0.25 * g

    w, compiled = dg.tensor(ramp(2), requires_grad=True), dg.jit(step)
    compiled(w), compiled(w)
    np.sum(w).backward()
    assert_same(w, ramp(2) / 4)
    assert_same(w.grad, np.ones(2))
    with pytest.raises(TapeError, match="no_grad"):
        dg.jit(bump)(w, 1.0)


def test_a_step_that_calls_backward_runs_eagerly():
    w = dg.tensor(ramp(2), requires_grad=True)
    with goes_eager("backward"):
        dg.jit(lambda x: np.sum(w * x).backward())(dg.tensor([3.0, 4.0]))
    with goes_eager("grad"):
        assert_same(dg.jit(lambda w: w.grad * 1)(w), np.array([3.0, 4.0]))


def test_a_function_that_changes_a_container_argument_runs_eagerly():
    def f(state):
        state["x"] = state["x"] + 1

    state = {"x": ramp(2)}
    with goes_eager("among its arguments"):
        dg.jit(f)(state)
    assert_alike(state, {"x": ramp(2) + 1})


def test_a_computed_index_does_not_trace_again():
    def f(x):
        x, i = x.copy(), np.argmax(x[:, 0])
        x[i] += x[i - 1]
        return x, x[i, 1:] * 2

    f = Tracked(f)
    f.check(ramp(3, 2)), f.check(-ramp(3, 2))
    assert f.traces == 1


def writes_to_the_row(x):
    x[np.argmax(x[:, 0])][1] = 0


def writes_under_the_row(x):
    row = x[np.argmax(x[:, 0])]
    x += 1
    return row * 2


@pytest.mark.parametrize("f", [writes_to_the_row, writes_under_the_row])
def test_a_computed_index_still_makes_a_view(f):
    ours, theirs = ramp(3, 2), ramp(3, 2)
    assert_alike((dg.jit(f)(ours), ours), (f(theirs), theirs))


def test_a_branch_keeps_a_variant_for_each_side():
    f = Tracked(lambda x: x * 2 if x.sum() > 0 else x[x < -0.2])
    for sign in (1, -1) * 5:
        f.check(sign * ramp(3))
    f.check(-2 * ramp(3))
    assert f.traces == 3


def test_values_that_keep_changing_warn_once_and_run_eagerly():
    f = Tracked(lambda x: x * len(range(math.floor(x[0]))))
    with goes_eager(r"traced 5 times.*test_jit.py, line \d+") as caught:
        for k in range(12):
            f.check(ramp(2) + k)
    assert (len(caught), f.traces) == (1, jit.MAX_TRACES)


def test_a_failed_replay_writes_nothing_and_gives_the_plain_error():
    def f(x, index):
        x += 1
        return x[index]

    compiled, x = dg.jit(f), np.zeros(3)
    compiled(x, np.array([1]))
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(x, np.array([7]))
    assert_same(x, np.full(3, 2.0))


@pytest.mark.parametrize("indices", [(1, 7, 1), (7, 1, 7)])
def test_the_functions_own_except_clause_runs(indices):
    def f(x, index):
        try:
            return x * float(x[index][0])
        except IndexError:
            return -x

    f = Tracked(f)
    with goes_eager("IndexError"):
        for index in indices:
            f.check(ramp(3), np.array([index]))


def test_an_error_in_the_function_leaves_it_usable():
    f = Tracked(lambda x, y: x + y)
    with pytest.raises(ValueError, match="broadcast"):
        f(ramp(2), ramp(3))
    f.check(ramp(2), ramp(2))


@pytest.mark.parametrize(
    ("f", "x", "reason"),
    [
        (lambda x: types.SimpleNamespace(y=x * 2), ramp(2), "returns a new SimpleNamespace"),
        (lambda x: types.SimpleNamespace(y=x.sum()), np.ma.array([1.0, 2], mask=[0, 1]), "Masked"),
        (lambda x: types.SimpleNamespace(y=memoryview(x).nbytes), ramp(2), "tracing it raised"),
    ],
)
def test_what_cannot_be_traced_runs_eagerly_and_says_why(f, x, reason):
    with goes_eager(reason):
        assert_alike(dg.jit(f)(x).y, f(x).y)


def test_an_error_that_cannot_be_printed_still_leaves_the_plain_call():
    class Unprintable(Exception):
        def __repr__(self):
            raise ValueError

    def f(x):
        try:
            return x * memoryview(x).nbytes
        except TypeError:
            raise Unprintable from None

    with goes_eager("tracing it raised <Unprintable"):
        assert_alike(dg.jit(f)(ramp(2)), f(ramp(2)))


@pytest.mark.parametrize("dtype", [">f8", "<f8"])
def test_unusual_memory_is_read_and_written(dtype):
    x = np.zeros(3, [("pad", "i1"), ("x", dtype)])["x"]
    Tracked(lambda x: x + 1).check(x)
    with goes_eager("read-only"):
        dg.jit(bump)(x, 1.0)
    assert x.tolist() == [1, 1, 1]


def test_a_read_only_argument_is_not_written():
    compiled, x = dg.jit(bump), ramp(2)
    compiled(x, 1.0)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        compiled(x, 1.0)


def test_a_result_that_is_not_finite_warns_on_each_call():
    compiled = dg.jit(dg.grad(lambda x: np.sum(x * x)))
    compiled(ramp(2))
    for _ in range(2):
        with pytest.warns(NonFiniteWarning):
            compiled(np.array([1.0, np.inf]))


def test_a_stored_tensor_keeps_the_elements_that_it_had():
    log, x = [], ramp(2)
    dg.jit(lambda x: log.append(x * 2))(x)
    x += 1
    assert_same(log[0], ramp(2) * 2)


def test_a_long_trace_is_refused(monkeypatch):
    monkeypatch.setattr(tracing, "MAX_OPERATIONS", 50)
    with pytest.raises(TraceTooLongError, match="scan"):
        dg.jit(lambda x: sum(x * k for k in range(100)))(ramp(2))


def test_a_compiled_function_is_inlined_in_another():
    inner = Tracked(lambda x: np.sin(x))
    Tracked(lambda x: inner(inner(x))).compiled(ramp(2))
    assert not inner.compiled._entries


def test_the_cache_is_bounded_and_holds_no_argument(monkeypatch):
    monkeypatch.setattr(jit, "MAX_SIGNATURES", 6)
    f = Tracked(lambda x: x + 1)
    gc.disable()
    try:
        references = []
        for n in range(1, 12):
            x = np.zeros(n)
            references.append(weakref.ref(x))
            f(x)
        del x
        assert [reference() for reference in references] == [None] * 11
    finally:
        gc.enable()
    f(np.zeros(6)), f(np.zeros(1))
    assert (len(f.compiled._entries), f.traces) == (6, 12)


def test_eight_threads_share_one_trace():
    f, barrier = Tracked(dg.grad(lambda x: np.sum(x**3))), threading.Barrier(8)

    def work(k):
        barrier.wait()
        for j in range(30):
            assert_same(f(ramp(5) + k + j), 3 * (ramp(5) + k + j) ** 2)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert f.traces == 1


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_child_forked_during_a_trace_can_trace():
    started, done = threading.Lock(), threading.Lock()  # an `Event` would end the trace
    started.acquire(), done.acquire()

    @dg.jit
    def f(x, waits):
        if waits:
            started.release()
            done.acquire()
        return x + 1

    thread = threading.Thread(target=f, args=(ramp(2), True))
    thread.start()
    started.acquire()
    child = multiprocessing.get_context("fork").Process(
        target=f, args=(ramp(2), False), daemon=True
    )
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    child.join(60)
    done.release()
    thread.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("f", [decorated, dg.jit(dg.grad(np.sum)), dg.jit(dg.grad(decorated))])
def test_it_pickles(f):
    want = f(ramp(3))
    assert_alike(pickle.loads(pickle.dumps(f))(ramp(3)), want)


def test_explain_prints_and_writes_nothing(capsys):
    x = ramp(2)
    dg.jit(bump).explain(x, 2.0)
    Model(x, 1.0, 2).predict.explain(x)
    assert capsys.readouterr().out.strip()
    assert_same(x, ramp(2))
    dg.jit(lambda x: x + np.random.default_rng().random()).explain(x)
    assert "random" in capsys.readouterr().out


def test_no_name_or_key_reaches_generated_source(monkeypatch):
    texts = []
    spy = lambda text, *rest: texts.append(text) or compile(text, *rest)  # noqa: E731
    monkeypatch.setattr(source, "compile", spy, raising=False)
    secret_state = types.SimpleNamespace(secret_scale=2)

    def secret_function(secret_argument, secret_text):
        return {"secret'key": secret_argument["secret'key"] * secret_state.secret_scale}

    Tracked(secret_function).check({"secret'key": ramp(2)}, secret_text="secret")
    assert texts
    assert not any("secret" in text for text in texts)


def test_it_runs_eagerly_for_find_nans():
    compiled = dg.jit(dg.grad(lambda x: np.sum(np.log(x))))
    compiled(ramp(2))
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", JitWarning)
        with pytest.raises(FloatingPointError, match="log"), dg.find_nans():
            compiled(-ramp(2))


class Owner:
    def __init__(self):
        self.data, self.calls, self.scale, self.log = ramp(3), 0, 2.0, []

    def helper(self, x):
        return x * self.scale

    @dg.jit
    def read(self, x):
        return self.helper(x) + self.data

    @dg.jit
    def change(self, x):
        self.calls, self.scale = self.calls + 1, self.scale * 1.5
        self.data += x
        self.log.append(x.sum())
        return self


class Slotted:
    __slots__ = ("__weakref__", "calls", "data", "log", "scale")
    __init__, helper, read, change = (
        vars(Owner)[n] for n in ("__init__", "helper", "read", "change")
    )


@stays_compiled
@pytest.mark.parametrize("kind", [Owner, Slotted])
@pytest.mark.parametrize("method", ["read", "change"])
def test_a_compiled_method_keeps_neither_its_object_nor_its_data_alive(kind, method):
    for _ in range(3):  # a new object may get the address of a dead one
        model, plain = kind(), kind()
        for _ in range(5):
            getattr(model, method)(ramp(3))
            getattr(kind, method).__wrapped__(plain, ramp(3))
        assert_alike(model.read(ramp(3)), plain.helper(ramp(3)) + plain.data)
        references = weakref.ref(model), weakref.ref(model.data)
        del model
        gc.collect(), gc.collect()
        assert [reference() for reference in references] == [None, None]


def test_a_replay_that_writes_many_arrays_takes_calls_in_proportion():
    def descend(weights):
        for w in weights:
            w *= 0.9

    def calls(n):
        step, weights, profile = dg.jit(descend), list(np.ones((n, 4))), cProfile.Profile()
        step(weights)
        profile.runcall(step, weights)
        assert_same(weights[-1], np.full(4, 0.81))
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(120) < 5 * calls(30)
