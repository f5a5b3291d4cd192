"""A slow loop is announced after its first steps, with its line, the reason and the remedy."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu import program
from duckgrad.capture.flow import rolling
from duckgrad.twins import forecasts

HERE = r"test_forecasts.py, line \d+"
STEPS = {}
pytestmark = pytest.mark.filterwarnings("error::duckgrad.errors.PerformanceWarning")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(rolling, "MOST_UNROLLED", 0)
    for module, name in (
        (forecasts, "SLOW_TRACE"),
        (forecasts, "SLOW_TAPE"),
        (program, "_SLOW_ROUNDS"),
    ):
        monkeypatch.setattr(module, name, 50)


def decay(x, steps):
    for _ in steps():
        x = x - 0.001 * np.sin(x)
        STEPS.clear()  # an effect, so that the loop is unrolled
    return x


@pytest.mark.parametrize(
    "steps",
    [
        lambda: range(10**9),
        lambda: enumerate(zip(np.zeros(10**7), reversed(range(10**9)))),
    ],
)
def test_a_trace_that_would_be_too_long_is_refused_at_once(steps):
    with pytest.raises(dg.TraceTooLongError, match=f"{HERE}.*changes a dict"):
        dg.jit(decay)(1.0, steps)
    with pytest.raises(dg.PerformanceWarning, match=f"{HERE}.*one by one"):
        dg.grad(decay)(1.0, steps)


def test_a_loop_that_stops_early_or_has_one_heavy_step_is_not_refused():
    def f(x):
        for k in range(10**9):
            x = np.sin(x)
            if k == 20:
                break
        for k in range(10**5):
            for _ in range(200 * (k == 0)):
                x = np.sin(x)
        return x

    assert np.isclose(dg.jit(f)(1.0), f(1.0))


def test_a_slow_unrolling_warns_once_and_is_explained(impatient, capsys):
    compiled = dg.jit(lambda x: decay(decay(x, lambda: range(40)), lambda: range(40)))
    with pytest.warns(
        dg.PerformanceWarning, match=f"{HERE}.*about 110 operations.*changes a dict"
    ) as caught:
        compiled.explain(1.0)
    assert len(caught) == 1
    assert "40 steps, unrolled" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda u, _: (np.sin(u) * len(f"{u[0]}"), None), f"reads a value.*{HERE}.*np.where"),
        (lambda u, _: (np.sort(np.sin(u)), None), "calls Python.*sort"),
    ],
)
def test_a_scan_that_is_not_native_says_why(impatient, step, reason):
    with pytest.warns(dg.PerformanceWarning, match=reason):
        dg.jit(lambda u: dg.scan(step, u, length=60)[0])(np.ones(3))


def test_a_native_scan_is_quiet(impatient, capsys):
    step = lambda u, _: (np.sin(np.cumsum(u)), None)  # noqa: E731
    dg.jit(lambda u: dg.scan(step, u, length=60)[0]).explain(np.ones(3))
    assert ": native" in capsys.readouterr().out
