"""A compiled call does what the plain call would do now, whatever state has changed."""

import collections
import copy
import dataclasses
import enum
import functools
import logging
import os
import random
import threading
import time
import types
import warnings
import weakref

import numpy as np
import pytest

import duckgrad as dg
from tests.capture.tracking import Tracked, assert_alike, goes_eager, ramp, stays_compiled

HERE = r"test_state.py, line \d+"


class World:
    """State of many kinds."""

    shared = 2.0

    def __init__(self):
        self.rate, self.count, self.flag = 0.5, 0, True
        self.small, self.large, self.bound = ramp(3), ramp(400, 3), ramp(3)
        self.layers, self.log, self.queue = [ramp(3), ramp(3)], [], collections.deque([1.0], 2)
        self.options, self.tags = {"scale": 2.0}, {"a"}
        self.chain, self.inner = collections.ChainMap({}, {"k": 1.0}), types.SimpleNamespace(v=1.0)
        self.rng = np.random.default_rng(0)

    @property
    def doubled(self):
        return 2 * self.inner.v

    def contents(self):
        found = {k: v for k, v in vars(self).items() if k not in ("rng", "chain", "inner", "tags")}
        rest = dict(self.chain), vars(self.inner), sorted(self.tags)
        return found, rest, copy.deepcopy(self.rng).random()


def assign(world, name, value):
    setattr(world, name, value)
    return 0.0


def shrink(world, x):
    world.small *= 0.5
    world.large[1] -= 0.1 * x
    return x


def count(world, x):
    world.count += 1
    world.options["calls"] = world.options.get("calls", 0) + 1
    return x / world.count


def update_layers(world, x):
    for k, layer in enumerate(world.layers):
        world.layers[k] = layer - 0.1 * x
    return x


#: Each takes the world and an array, and gives something to add to the array.
USES = [
    lambda w, x: x * w.rate * w.shared,
    lambda w, x: x if w.flag else -x,
    lambda w, x: x * w.small + w.small.sum(),
    lambda w, x: np.mean(w.large @ x) + w.large[5, 1],
    lambda w, x: w.large.T[:, 7] * np.nanmax(w.large),
    lambda w, x: x * w.bound,
    lambda w, x: sum(layer * x for layer in w.layers) / len(w.layers),
    lambda w, x: x * w.options["scale"] + w.options.get("shift", 0.0) + len(w.options),
    lambda w, x: sum(v for _, v in sorted(w.options.items())),
    lambda w, x: x * ("b" in w.tags) + w.chain["k"] * w.doubled,
    lambda w, x: getattr(w.inner, "extra", 0.0) + sum(w.queue),
    lambda w, x: w.large[w.rng.integers(400, size=2)].sum(0) * w.rng.normal(),
    lambda w, x: w.log.append(x.sum()) or 0.0,
    lambda w, x: len(w.log),
    lambda w, x: w.queue.append(x[0]) or 0.0,
    lambda w, x: assign(w, "bound", 0.5 * (w.bound + x)),
    lambda w, x: assign(w.inner, "v", float(x[1])),
    lambda w, x: w.tags.add("b") or 0.0,
    shrink,
    count,
    update_layers,
]
#: Each takes the world and a number.
CHANGES = [
    lambda w, r: assign(w, "rate", r),
    lambda w, r: assign(w, "shared", r),
    lambda w, r: assign(w, "flag", not w.flag),
    lambda w, r: assign(w, "bound", ramp(3) * r),
    lambda w, r: assign(w, "bound", w.small),
    lambda w, r: assign(w, "inner", types.SimpleNamespace(v=r, extra=r)),
    lambda w, r: w.small.fill(r),
    lambda w, r: np.put(w.large, int(r * 30), r),
    lambda w, r: np.multiply(w.layers[0], r, out=w.layers[0]),
    lambda w, r: w.layers.append(ramp(3)),
    lambda w, r: w.options.update(shift=r),
    lambda w, r: w.options.pop("shift", None),
    lambda w, r: w.tags.symmetric_difference_update("b"),
    lambda w, r: w.chain.update(k=r),
    lambda w, r: w.log.clear(),
    lambda w, r: w.rng.random(),
    lambda w, r: None,
]


@pytest.mark.filterwarnings("ignore::duckgrad.errors.JitWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("DUCKGRAD_STATE_SEEDS", "40"))))
def test_random_changes_of_state_between_calls(seed):
    choose = random.Random(seed)
    uses = choose.choices(USES, k=choose.randint(1, 4))

    def program(world):
        def f(x):
            for use in uses:
                x = np.tanh(0.1 * (x + use(world, x)))
            return x

        return f

    ours, theirs = World(), World()
    compiled, plain = dg.jit(program(ours)), program(theirs)
    for step in range(8):
        assert_alike(compiled(ramp(3) + step), plain(ramp(3) + step))
        assert_alike(ours.contents(), theirs.contents())
        for change in choose.choices(CHANGES, k=choose.randint(0, 3)):
            number = choose.random()
            change(ours, number), change(theirs, number)


class Trainer:
    def __init__(self):
        self.data, self.w, self.steps = ramp(600, 3) / 100, np.zeros(3), 0
        self.rng, self.losses, self.moment = np.random.default_rng(0), [], np.zeros(3)

    def step(self, epoch):
        batch = self.data[self.rng.choice(len(self.data), 8)]
        loss, slope = dg.value_and_grad(lambda w: np.mean((batch @ w - 1) ** 2))(self.w)
        self.steps += 1
        self.moment = 0.9 * self.moment + 0.1 * slope
        self.w -= 0.01 * self.moment / (1 - 0.9**self.steps) / (1 + epoch)
        self.losses.append(float(loss))
        print("step", self.steps, np.round(loss, 6))


@stays_compiled
def test_a_training_step_compiles_as_it_is_written(capsys):
    ours, theirs = Trainer(), Trainer()
    step = Tracked(ours.step)
    for epoch in range(30):
        step(epoch)
    printed = capsys.readouterr().out
    for epoch in range(30):
        theirs.step(epoch)
    assert printed == capsys.readouterr().out
    assert_alike((ours.w, ours.losses, ours.steps), (theirs.w, theirs.losses, theirs.steps))
    assert step.traces <= 5


@stays_compiled
def test_an_integer_that_is_a_size_stays_static():
    f = Tracked(lambda x, n: np.sum(x[:n]) * n)
    for n in range(1, 10):
        f.check(ramp(10), n)
    assert f.traces == 9


@stays_compiled
def test_an_integer_that_outgrows_64_bits_is_still_pythons():
    f = dg.jit(lambda x, n: x * (n * n * n % 7))
    with warnings.catch_warnings(action="ignore"):
        assert [f(1.0, n) for n in (1, 2, 3, 4, 10**7 + 1)] == [1, 1, 6, 1, (10**7 + 1) ** 3 % 7]


@stays_compiled
def test_an_integer_indexes_captured_data():
    data = ramp(1000, 3)
    f = Tracked(lambda k: data[k] * 2)
    for k in range(-5, 15):
        f.check(k)
    assert f.traces == 3
    with pytest.raises(IndexError):
        f(1000)


@stays_compiled
def test_other_kinds_of_state(monkeypatch, caplog):
    local, settings = threading.local(), functools.cache(lambda: types.SimpleNamespace(scale=1.0))
    local.scale = 1.0

    def f(x):
        logging.getLogger("model").info("called")
        return x * local.scale * settings().scale * float(os.environ.get("MODEL_SCALE", 1))

    f = Tracked(f)
    for change in (
        lambda: setattr(local, "scale", 2.0),
        lambda: setattr(settings(), "scale", 3.0),
        lambda: monkeypatch.setenv("MODEL_SCALE", "5"),
        lambda: caplog.set_level(logging.INFO, "model"),
    ):
        f.check(ramp(2))
        change()
    f.check(ramp(2))
    assert caplog.messages == ["called"] * 4


@stays_compiled
def test_an_edit_of_a_dataframe_is_seen():
    frame = pytest.importorskip("pandas").DataFrame({"y": np.ones(3)})
    f = Tracked(lambda x: x * frame["y"].to_numpy() + frame.y.mean())
    f.check(ramp(3))
    frame.loc[1, "y"] = 5.0
    f.check(ramp(3))


@stays_compiled
def test_a_function_with_no_source_has_its_arrays_live():
    scope = {"w": ramp(3), "options": {"scale": 1.0}}
    f = Tracked(eval("lambda x: x * w * options['scale'] + w.sum()", scope))
    f.check(ramp(3))
    scope["w"][1] = 9.0
    f.check(ramp(3))
    scope["options"]["scale"] = 2.0
    f.check(ramp(3))


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda x: x + 0 * time.time(), "time.time"),
        (lambda x: x + 0 * np.random.default_rng().random(), "no seed"),
        (lambda x: np.errstate(all="raise") and x, "errstate"),
        (lambda x: x + 0 * len(os.listdir()), "listdir"),
    ],
)
def test_what_cannot_be_repeated_is_refused_with_its_line(f, reason):
    with goes_eager(f"{reason}.*{HERE}"):
        assert dg.jit(f)(1.0) == 1


def test_the_remedy_suits_what_python_reads():
    names = list("abcdefgh")
    f = dg.jit(lambda x: len(names[np.argmax(x)]) * x)
    with goes_eager(f"{HERE}.*list's index"):
        for row in np.eye(8):
            f(row)


def test_an_interrupted_trace_is_undone_but_for_another_threads_work():
    model, appended = types.SimpleNamespace(w=np.ones(2), log=[]), threading.Event()

    def other():
        model.log.append("theirs")
        appended.set()

    class Slow(list):
        def __index__(self):  # `range` calls it, with no twin
            thread = threading.Thread(target=other)
            thread.start()
            thread.join()
            return 1

    def step(x):
        model.log.append(x)
        model.w = model.w - x
        [1, 2][Slow()]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dg.jit(step)(ramp(2))
    assert appended.is_set()
    assert_alike(vars(model), {"w": np.ones(2), "log": ["theirs"]})


@stays_compiled
@pytest.mark.parametrize("wrap", [dg.jit, dg.checkpoint, lambda f: dg.jit(dg.checkpoint(f))])
def test_a_backward_pass_sees_the_first_draws_and_repeats_no_effect(wrap):
    def make(wrap):
        rng, calls = np.random.default_rng(0), []

        def f(x):
            calls.append("called")
            return np.sum(np.sin(x * rng.normal(size=3)))

        gradient = dg.grad(wrap(f))
        return [gradient(ramp(3)) for _ in range(3)], calls

    assert_alike(make(wrap), make(lambda f: f))


@pytest.mark.filterwarnings("ignore::duckgrad.errors.JitWarning")
def test_the_plain_call_after_an_error_sees_the_same_draws():
    def make(wrap):
        rng = np.random.default_rng(0)

        def f(a):
            noise = rng.normal()
            try:
                np.linalg.cholesky(a)
            except np.linalg.LinAlgError:
                return -noise
            return noise

        f = wrap(f)
        return [f(sign * np.eye(2)) for sign in (1, -1, 1)]

    assert_alike(make(dg.jit), make(lambda f: f))


@dataclasses.dataclass
class Parameters:
    w: np.ndarray
    rate: float = 0.5


class Kind(enum.Enum):
    ONE = {"k": 1.0}  # noqa: RUF012


def global_seed(o):
    def f(x):
        np.random.seed(3)  # noqa: NPY002
        return x * np.random.rand()  # noqa: NPY002

    return f, lambda: None


def counter_in_a_checkpoint(o):
    o.n = 0

    @dg.checkpoint
    def inner(x):
        o.n += 1
        return np.sin(x * o.n) * 2**-o.n

    return lambda x: inner(x) + o.n, lambda: None


def dataclass_for_grad(o):
    o.p = Parameters(ramp(3))

    def change():
        o.p.w += 1
        o.p.rate += 1

    return lambda x: dg.grad(lambda p: np.sum(p.w**3 * x) * p.rate)(o.p).w, change


def list_that_a_transform_fills(o):
    o.log = [1.0]

    def inner(x, log):
        log[0] += 1
        return np.sum(x**2) * log[0]

    return lambda x: dg.grad(inner)(x, o.log), lambda: None


def weak_reference(o):
    o.world = World()
    reference = weakref.ref(o.world)
    return lambda x: x * reference().rate, lambda: assign(o.world, "rate", o.world.rate + 1)


def record_of_an_array(o):
    table = np.ones(2, [("a", float)])
    row = table[0]
    return lambda x: x * row["a"], lambda: np.add(table["a"], 1, out=table["a"])


def text_of_an_attribute(o):
    world, text = World(), "{0.rate}"
    return lambda x: x * float(text.format(world)), lambda: assign(world, "rate", world.rate + 1)


def code_in_a_string(o):
    names = {"a": 1.0}
    return lambda x: x * eval("a * 2", {}, names), lambda: names.update(a=names["a"] + 1)


def value_of_an_enum(o):
    Kind.ONE.value["k"] = 1.0
    return lambda x: x * Kind.ONE.value["k"], lambda: Kind.ONE.value.update(
        k=Kind.ONE.value["k"] + 1
    )


def replaced_namespace(o):
    world = World()
    return lambda x: x * world.rate, lambda: assign(world, "__dict__", {"rate": world.rate + 1})


def shuffled_data(o):
    data, rng = ramp(5, 3), np.random.default_rng(0)
    return lambda x: rng.shuffle(data) or x * data[0], lambda: None


def group_of_a_frame(o):
    frame = pytest.importorskip("pandas").DataFrame({"k": [0, 0, 1], "y": np.ones(3)})
    rows = frame.loc

    def change():
        frame.loc[0, "y"] += 1

    return lambda x: x * rows[0, "y"], change


def series_as_an_operand(o):
    series = pytest.importorskip("pandas").Series([1.0, np.nan, 2.0])
    return lambda x: (x * series).std(), lambda: None


@pytest.mark.filterwarnings("ignore::duckgrad.errors.JitWarning")
@pytest.mark.parametrize(
    "make",
    [
        *(global_seed, counter_in_a_checkpoint, dataclass_for_grad, list_that_a_transform_fills),
        *(weak_reference, record_of_an_array, text_of_an_attribute, code_in_a_string),
        *(value_of_an_enum, replaced_namespace, shuffled_data, group_of_a_frame),
        series_as_an_operand,
    ],
)
def test_state_by_an_unusual_route(make):
    def calls(wrap):
        f, change = make(types.SimpleNamespace())
        f = wrap(f)
        return [(f(ramp(3)), change())[0] for _ in range(7)]

    assert_alike(calls(dg.jit), calls(lambda f: f))


@stays_compiled
def test_print_shows_things_as_they_were_even_inside_grad(capsys):
    def f(x):
        notes = {"log": [1]}
        print(notes, total := np.sum(x**2))
        notes["log"].append(2)
        return total

    gradient = dg.jit(dg.grad(f))
    gradient(np.ones(2)), gradient(np.zeros(2))
    assert capsys.readouterr().out == "{'log': [1]} 2.0\n{'log': [1]} 0.0\n"


@stays_compiled
def test_stored_arrays_keep_their_identity():
    o = types.SimpleNamespace(total=ramp(3))

    @dg.jit
    def f(x):
        o.total += x
        o.one = o.other = 2 * x

    for _ in range(4):
        before = o.total = o.total.copy()
        f(ramp(3))
        assert o.total is before
        assert o.one is o.other
