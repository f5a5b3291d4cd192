"""A branch on a traced value is compiled with both arms, and the one not taken does nothing."""

import math
import warnings

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.capture.flow import forks
from tests.capture.tracking import Tracked, stays_compiled
from tests.oracles import assert_same

pytestmark = stays_compiled
POINTS = [np.array(p) for p in ([0.7, 0.3, 2.0], [-0.7, 0.3, 1.0], [0.2, -3.0, 7.0], [-1, -1, 0.0])]


@pytest.fixture(autouse=True, params=[(0, 0), (4096, 4096)], ids=["scanned", "gated"])
def arms(request, monkeypatch):
    monkeypatch.setattr(forks, "MOST_GATED", request.param)


def chain(p):
    if p[0] > 0.5:
        return math.sqrt(p[0] - 0.5)
    elif not -1 < p[1] < 1:
        return p[1] ** 3
    return 1 if p[2] and p[0] < 0 else np.sum(p**2)


def operands(p):
    return (p[0] > 0 and p[1]) or p[2] * 2.0


def written(p):
    u, old = p * 2, p * 3
    if p[0] > 0:
        u[int(p[2]) % 3] = np.log(p[0])
        u[:2] += p[1]
    else:
        old = np.sin(old)
    return u @ old


def out_of_range(p):
    k = int(p[2])
    return p[k] ** 2 if k < 3 else p[0] * (10 // (k - 2))


def singular(p):
    a = np.array([[p[2], 0.0], [1.0, 1.0]])
    return np.sum(np.linalg.inv(a)) if p[2] != 0 else p[1]


def optional(p):
    bonus = None
    if p[0] > 0:
        bonus = p[1] * 2
    return p[2] if bonus is None else bonus**2


def in_tuples(p):
    a, (b, c) = (p[0], (p[1], "up")) if p[0] > 0 else (2, (p[2] ** 2, "up"))
    return a * b * len(c)


@pytest.mark.parametrize("f", [chain, written, out_of_range, singular, optional, in_tuples])
def test_a_changed_branch_needs_no_new_trace(f):
    compiled = Tracked(dg.value_and_grad(f))
    for p in POINTS:
        for ours, theirs in zip(compiled(p), compiled.plain(p)):
            assert_same(ours * 1.0, theirs * 1.0)
    assert compiled.traces == 1


def second_name(p):
    u, v = p * 2, p * 3
    w = u if p[0] > 0 else v
    w[0] = 9
    return u @ v


def same_object(p):
    u, v = p * 2, p * 3
    w = u if p[0] > 0 else v
    return p[1] if w is u else p[2]


def unlike(p):
    u = p if p[0] > 0 else p[:2]
    return np.sum(u**2)


def halved(x):
    return x if x < 0.3 else 1 + halved(x / 2)


def caught(p):
    try:
        if p[0] < 0:
            raise ValueError("negative")
        return p[1] ** 2
    except ValueError:
        return p[2] ** 2


@pytest.mark.parametrize(
    "f", [operands, second_name, same_object, unlike, caught, lambda p: halved(p[2])]
)
def test_a_branch_that_cannot_be_joined_is_guarded(f):
    compiled = dg.jit(dg.value_and_grad(f))
    for p in POINTS:
        for ours, theirs in zip(compiled(p), dg.value_and_grad(f)(p)):
            assert_same(ours * 1.0, theirs * 1.0)


def test_an_arm_that_is_not_taken_has_no_effect(capsys):
    def f(p, rng, log):
        if p[0] < 0:
            print("negative")
        if p[1] < 0:
            p = p + rng.random()
        if p[2] > 5:
            warnings.warn("large", stacklevel=1)
        if p[0] < 0:
            log["seen"] = True
        return p * 2

    rng, log = np.random.default_rng(0), {}
    compiled = dg.jit(lambda p: f(p, rng, log))
    with warnings.catch_warnings(action="error"):
        assert_same(compiled(POINTS[0]), POINTS[0] * 2)
    assert (capsys.readouterr().out, log) == ("", {})
    assert rng.random() == np.random.default_rng(0).random()
    compiled(POINTS[1])
    assert (capsys.readouterr().out, log) == ("negative\n", {"seen": True})


def test_an_arm_writes_to_an_argument_and_an_attribute_only_if_it_is_taken():
    class Counter:
        count = 0.0

    counter = Counter()

    def f(p):
        if p[0] > 0:
            p[1] += 1
            counter.count += 1

    compiled, points = dg.jit(f), [p.copy() for p in POINTS * 2]
    for p in points:
        compiled(p)
    assert counter.count == 4
    assert [p[1] for p in points[4:]] == [1.3, 0.3, -2, -1]


@pytest.mark.filterwarnings("error")
def test_a_return_in_a_function_that_an_arm_defines_does_not_leave_the_arm():
    def f(x, scale):
        if scale is not None:

            def g(y):
                return scale * y

        x = g(x)
        return x + 1

    assert dg.jit(f)(2.0, 3.0) == 7
