"""State that changes between calls never makes a compiled function stale."""

import collections
import contextlib
import dataclasses
import enum
import functools
import random
import sys
import types

import numpy as np
import pytest

import duckgrad as dg
from tests.capture.tracking import Tracked, assert_alike, goes_eager, ramp, stays_compiled

pytestmark = stays_compiled

SCALE = 1.0
CASES = []


def case(build):
    """`build` gives a function and an action that changes its result."""
    CASES.append(build)
    return build


def setter(holder, name, value):
    return lambda: setattr(holder, name, value)


class Base:
    offset = 0.0

    def shifted(self, x):
        return x + self.offset


class Layer(Base):
    def __init__(self):
        self.scale, self.unnamed, self._hidden = 1.0, 0, 1.0

    @property
    def hidden(self):
        return self._hidden

    def shifted(self, x):
        return super().shifted(x) * self.hidden

    def __call__(self, x):
        return self.shifted(x) * self.scale


@case
def closure_cell():
    scale = 1.0

    def change():
        nonlocal scale
        scale = 2.0

    return lambda x: x * scale, change


@case
def global_in_a_helper():
    def helper(x):
        return [item * SCALE for item in x][1]

    return lambda x: helper(x), setter(sys.modules[__name__], "SCALE", SCALE + 1)


@case
def attribute_of_self():
    return (layer := Layer()).__call__, setter(layer, "scale", 2.0)


@case
def attribute_behind_a_property():
    return (layer := Layer()), setter(layer, "_hidden", 2.0)


@case
def inherited_class_attribute():
    return Layer(), setter(Base, "offset", Base.offset + 1)


@case
def class_attribute_shadowed_later():
    return (layer := Layer()), setter(layer, "offset", -5.0)


@case
def method_replaced_in_a_subclass():
    child = type("Child", (Layer,), {})
    return child(), setter(child, "shifted", lambda self, x: -x)


@case
def slot():
    holder = type("Slotted", (), {"__slots__": ("scale",)})()
    holder.scale = 1
    return lambda x: x * holder.scale, setter(holder, "scale", 2)


@case
def dict_item():
    config = {"k": {"power": 2}}
    return lambda x: x ** config["k"]["power"], lambda: config["k"].update(power=3)


@case
def key_that_appears():
    config = {}
    return lambda x: x * config.get("k", 1), lambda: config.update(k=3)


@case
def dict_under_a_local_name():
    config = {"a": 1, "b": 1}

    def pick(options):
        return options["b"]

    return lambda x: x * config["a"] * pick(config), lambda: config.update(b=3)


@case
def appended_list():
    data = [ramp(3)]
    return lambda x: sum(x * row for row in data), lambda: data.append(ramp(3))


@case
def long_deque():
    data = collections.deque(range(100))
    return lambda x: x * data[0], data.rotate


@case
def object_in_a_list():
    layers = [Layer(), Layer()]
    return lambda x: layers[1](layers[0](x)), setter(layers[1], "scale", 3.0)


@case
def array_replaced():
    holder = types.SimpleNamespace(data=ramp(3))
    return lambda x: x * holder.data, setter(holder, "data", -ramp(3))


@case
def sign_of_zero():
    holder = types.SimpleNamespace(zero=0.0)
    return lambda x: np.copysign(x, holder.zero), setter(holder, "zero", -0.0)


@case
def mutable_default():
    def f(x, factors=[1.0]):  # noqa: B006
        return x * factors[0]

    return f, lambda: f.__defaults__[0].insert(0, 2.0)


@case
def partial_keyword():
    options = {"k": 1}
    return functools.partial(lambda x, o: x * o["k"], o=options), lambda: options.update(k=2)


@case
def users_module():
    settings = types.ModuleType("settings")
    settings.scale = 1.0
    return lambda x: x * settings.scale, setter(settings, "scale", 2.0)


@case
def computed_attribute_name():
    layer, name = Layer(), "unnamed"
    return lambda x: x + getattr(layer, name), setter(layer, name, 4)


@case
def attribute_that_appears():
    layer = Layer()
    return lambda x: x * getattr(layer, "extra", 1), setter(layer, "extra", 4)


@case
def dunder_getattr():
    class Proxy:
        def __init__(self):
            self.items = {"scale": 1}

        def __getattr__(self, name):
            return self.items[name]

    proxy = Proxy()
    return lambda x: x * proxy.scale, lambda: proxy.items.update(scale=2)


@case
def dataclass_as_dict():
    config = dataclasses.make_dataclass("Config", ["one", "other"])(1, 2)
    return lambda x: x * sum(dataclasses.asdict(config).values()), setter(config, "other", 5)


@case
def constructor_that_reads_state():
    state = {"k": 1}

    class Made:
        def __init__(self):
            self.k = state["k"]

    return lambda x: x * Made().k, lambda: state.update(k=2)


@case
def enum_member():
    mode = enum.IntEnum("Mode", "ONE TWO")
    holder = types.SimpleNamespace(mode=mode.ONE)
    return lambda x: x * holder.mode.value, setter(holder, "mode", mode.TWO)


@case
def through_transforms_and_decorators():
    layer = Layer()
    inner = dg.jit(dg.checkpoint(np.errstate(all="ignore")(lambda x: layer(x) ** 2)))
    return dg.vmap(dg.grad(inner)), setter(layer, "scale", 2.0)


@case
def function_attribute():
    def f(x):
        return x * f.scale

    f.scale = 1
    return f, setter(f, "scale", 2)


@pytest.mark.parametrize("build", CASES, ids=lambda build: build.__name__)
def test_a_change_of_state_traces_again(build):
    plain, change = build()
    f, x = Tracked(plain), ramp(3)
    f.check(x)
    before = plain(x)
    change()
    assert not np.array_equal(plain(x), before)
    f.check(x)
    assert f.traces == 2


def test_state_that_is_never_named_or_is_equal_does_not():
    layer, config = Layer(), {"k": 2.0, "step": 0}
    f = Tracked(lambda x: layer(x) * config["k"])
    for step in range(8):
        layer.unnamed = config["step"] = step
        layer.scale, config["k"] = float("1.0"), float("2.0")
        f.check(ramp(2))
    assert f.traces == 1


def test_counters_and_logs_advance_in_each_call():
    log, count = [], 0

    @dg.jit
    def f(x):
        nonlocal count
        count += 1
        log.append("traced")
        return x + 1

    for _ in range(8):
        f(ramp(2))
    assert (log, count) == (["traced"] * 8, 8)


class Stateful:
    def __init__(self):
        self.time, self.mean, self.sums, self.queue = 0, np.zeros(2), np.zeros(2), list(range(20))

    def count(self, x):
        self.time += 1
        return x * self.time

    def average(self, x):
        self.mean = 0.5 * (self.mean + x)
        return self.mean

    def accumulate(self, x):
        self.sums += x
        return x * self.sums

    def pop(self, x):
        return x * self.queue.pop()


@pytest.mark.parametrize("name", ["count", "average", "accumulate", "pop"])
def test_a_function_that_advances_its_own_state_runs_once_for_each_call(name):
    ours, theirs = Stateful(), Stateful()
    compiled = dg.jit(getattr(ours, name))
    with goes_eager("keeps changing") if name == "pop" else contextlib.nullcontext():
        for _ in range(8):
            assert_alike(compiled(ramp(2)), getattr(theirs, name)(ramp(2)))
    assert_alike(vars(ours), vars(theirs))


def test_a_cache_that_fills_once_stays_compiled():
    cache = {}

    def f(x):
        if "grid" not in cache:
            cache["grid"] = ramp(3)
        return x * cache["grid"]

    f = Tracked(f)
    for _ in range(4):
        assert_alike(f(ramp(3)), ramp(3) ** 2)
    assert f.traces == 2


def seeded(module):
    module.seed(3)
    return module


GENERATORS = {
    "Generator": lambda: np.random.default_rng(3),
    "RandomState": lambda: np.random.RandomState(3),
    "Random": lambda: random.Random(3),
    "numpy.random": lambda: seeded(np.random),
    "random": lambda: seeded(random),
}


@pytest.mark.parametrize("make", GENERATORS.values(), ids=GENERATORS)
@pytest.mark.parametrize("route", ["closure", "argument", "method"])
def test_random_numbers_are_those_of_the_plain_call(make, route):
    def draws(wrap):
        generator = make()
        draw = generator.random
        f, extra = {
            "closure": (lambda x: x + generator.random(), ()),
            "argument": (lambda x, given: x + given.random(), (generator,)),
            "method": (lambda x: x + draw(), ()),
        }[route]
        f = wrap(f)
        return [f(ramp(2), *extra) for _ in range(3)]

    assert_alike(draws(dg.jit), draws(lambda f: f))


def test_an_iterator_is_advanced_once_for_each_call():
    numbers = iter(range(5))
    compiled = dg.jit(lambda x: x + next(numbers))
    with goes_eager("iterator"):
        assert [compiled(0.0) for _ in range(3)] == [0, 1, 2]


def test_a_captured_tensor_that_starts_to_record_gets_its_gradient():
    w = dg.tensor(ramp(2))
    f = Tracked(lambda x: np.sum(w * x))
    f.check(dg.tensor([3.0, 4.0]))
    w.requires_grad = True
    f(dg.tensor([3.0, 4.0])).backward()
    assert w.grad.tolist() == [3, 4]


def test_a_generator_inside_a_scipy_distribution_is_reached():
    distribution = pytest.importorskip("scipy.stats").norm()
    distribution.random_state = np.random.default_rng(3)
    f = dg.jit(lambda x: x + distribution.rvs())
    found = [f(0.0) for _ in range(3)]
    np.testing.assert_allclose(found, np.random.default_rng(3).standard_normal(3))
