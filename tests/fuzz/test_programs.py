"""A quick run of random programs, those that once failed, and proof that the checks can fail."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu.codegen import elementary
from duckgrad.caches import BoundedCache
from duckgrad.dispatch.shortcuts import arithmetic
from duckgrad.dispatch.ufuncs import UFUNCS
from tests.fuzz.campaign import EAGER, Campaign
from tests.fuzz.comparisons import Outcome, check
from tests.fuzz.generation import generate
from tests.fuzz.programs import Input, Program
from tests.fuzz.shrinking import shrink

FAULTS = {
    "the square of booleans": Program({"x0": Input((3,), "?")}, ("v0 = x0 ** 2",), ("v0",)),
    "a view of a 0-d where": Program(
        {"x0": Input(())},
        ("v0 = np.where(x0 > 0, x0, 1)", "v1 = v0.reshape(-1)", "v0[...] = np.exp(x0)"),
        ("v1",),
    ),
    "a replacement with more axes": Program(
        {"x0": Input((4,), "f8", "C", "nan"), "x1": Input((1, 4))},
        ("v0 = np.nan_to_num(x0, nan=x1)",),
        ("v0",),
    ),
    "the pseudoinverse of nothing": Program(
        {"x0": Input((4, 0))}, ("v0 = np.linalg.pinv(x0, rtol=[0.6, 0.001])",), ("v0",)
    ),
    "boolean edges": Program(
        {"x0": Input((9,))},
        ("v0 = np.histogram2d(x0, x0, np.resize(x0[0] < 9, 4), density=True)[1]",),
        ("v0",),
    ),
}
MASKED = Program(
    {"x0": Input((50,)), "hidden": Input((50,)), "shown": Input((50,), "?")},
    ("v0 = np.where(shown, np.tanh(x0 * hidden), 0)",),
    ("v0",),
)


@pytest.mark.parametrize("first", [0, 200])
def test_random_programs_agree_with_every_oracle(first):
    counts, reports = Campaign(compile_every=25, large_every=40).run(range(first, first + 200))
    assert not reports, "\n".join(reports)
    assert all(counts[name, "agreed"] >= 10 for name in (*EAGER, "jit"))


def test_random_programs_agree_between_devices(device):
    found = [check(generate(seed, single=True), ["device"], device)["device"] for seed in range(8)]
    assert not [each for each in found if isinstance(each, Exception)]
    assert Outcome.AGREED in found


@pytest.mark.parametrize("name", FAULTS)
def test_a_program_that_once_failed(name):
    found = check(FAULTS[name], [*EAGER, "jit"])
    assert found["values"] is found["jit"] is Outcome.AGREED
    assert not [each for each in found.values() if isinstance(each, Exception)]


SABOTAGE = {
    "differences": lambda patch: patch.setattr(UFUNCS[np.tanh], "partials", (lambda out: out,)),
    "modes": lambda patch: patch.setattr(UFUNCS[np.tanh], "jvp", lambda ts, *_: ts[0] * 2),
}


@pytest.mark.parametrize("name", SABOTAGE)
def test_a_planted_fault_is_found(name, monkeypatch):
    assert check(MASKED, [name]) == {name: Outcome.AGREED}
    monkeypatch.setattr(arithmetic, "_plans", {})  # forget the true rules
    SABOTAGE[name](monkeypatch)
    assert isinstance(check(MASKED, [name])[name], AssertionError)


def test_masking_fails_without_the_zero_rule():
    assert check(MASKED, ["masking"]) == {"masking": Outcome.AGREED}
    with dg.ieee_gradients():
        assert isinstance(check(MASKED, ["masking"])["masking"], AssertionError)


def test_a_wrong_kernel_is_found_and_its_program_shrunk(monkeypatch):
    monkeypatch.setattr("duckgrad.backends.cpu.routines._routines", BoundedCache(100))
    monkeypatch.setitem(elementary.INLINE, "expm1", elementary.exp)
    lines = ("v0 = x0 * x1", "v1 = np.expm1(v0)", "v2 = v1[::-1] + x1")
    program = Program({"x0": Input((4,), layout="spaced"), "x1": Input((4,))}, lines, ("v2",))
    small = shrink(program, lambda p: isinstance(check(p, ["jit"])["jit"], AssertionError))
    assert small == Program({"x0": Input((4,))}, ("v1 = np.expm1(x0)",), ("v1",))
    assert eval(repr(small)) == small
