"""A compiled function that is unpickled again and again, as in a worker, is traced once."""

import copy
import functools
import multiprocessing
import pickle
from collections import deque

import cloudpickle
import numpy as np
import pytest

import duckgrad as dg
from duckgrad.capture import arrivals, jit
from duckgrad.capture.likeness import Likeness, likeness
from tests.oracles import assert_same

X = np.array([0.5, 1.5, 2.0])


@pytest.fixture
def traces(monkeypatch):
    found, stage = [], jit.stage
    monkeypatch.setattr(arrivals, "_traced", deque(maxlen=16))
    monkeypatch.setattr(jit, "stage", lambda *args: found.append(args[0]) or stage(*args))
    return found


def misfit(p, y=X):
    return np.nansum((p - y) ** 3)


class Model:
    def __init__(self, y):
        self.y, self.calls = y, 0

    def loss(self, p):
        return misfit(p, self.y)

    def counted(self, p):
        self.calls += 1
        return misfit(p, self.y)


def closure(y):
    settings = {"scale": 2.0, "y": y}
    return lambda p: settings["scale"] * misfit(p, settings["y"])


def sent(thing):
    return pickle.loads(cloudpickle.dumps(thing))


KINDS = [lambda y: functools.partial(misfit, y=y), lambda y: Model(y).loss, closure]


@pytest.mark.parametrize("make", [lambda y: misfit, *KINDS])
def test_it_is_traced_once_for_each_signature(make, traces):
    step = dg.jit(dg.grad(make(X)))
    for k in range(6):
        p = np.ones(3, "fd"[k % 2]) * k
        assert_same(sent(step)(p), dg.grad(make(X))(p))
    assert len(traces) == 2


@pytest.mark.parametrize("make", KINDS)
def test_other_data_is_never_served_from_an_earlier_trace(make, traces):
    for y in (X, X + 1, X.astype("f"), X):
        assert_same(sent(dg.jit(dg.grad(make(y))))(X * 3), dg.grad(make(y))(X * 3))
    assert len(traces) == 3


def test_it_follows_its_own_data_when_the_worker_changes_that(traces):
    model = Model(X.copy())
    message = model, dg.jit(model.loss)
    (first, one), (second, other) = sent(message), sent(message)
    assert one(X * 2) == other(X * 2) and len(traces) == 1
    second.y[0] = 9
    assert_same(other(X * 2), second.loss(X * 2))
    assert_same(one(X * 2), first.loss(X * 2))


def test_its_effects_reach_its_own_objects(traces):
    model = Model(X)
    received = [sent((model, dg.jit(model.counted))) for _ in range(3)]
    received[0][1](X)
    received[0][0].calls = 0
    for own, step in received:
        step(X)
        assert own.calls == 1


def test_copies_stay_apart(traces):
    step = dg.jit(misfit)
    assert copy.deepcopy(step)(X) == copy.copy(step)(X) == 0
    assert len(traces) == 2 and not arrivals._traced


def test_likeness_sees_signs_types_and_sharing():
    part = [1]
    for one, other in ((0.0, -0.0), (1, 1.0), ([part, part], [[1], [1]]), (X, X[None])):
        assert likeness(one, other) == likeness(other, one) == Likeness.DIFFERENT
    assert likeness((float("nan"), misfit), (float("nan"), misfit)) == Likeness.SAME
    assert likeness([X], [X.copy()]) == Likeness.EQUAL


def work(step, k):
    return step(X * k), id(step)


def test_a_pool_of_processes_gets_one_object_for_all_its_tasks():
    step = dg.jit(dg.grad(misfit))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = [pool.apply(work, (step, k)) for k in range(4)]
    assert len({address for _, address in found}) == 1
    assert_same(found[3][0], dg.grad(misfit)(X * 3))
