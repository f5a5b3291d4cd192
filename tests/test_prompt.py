"""What a person at the prompt sees: tracebacks, and the progress of a long compile."""

import io
import sys
import threading
import traceback

import numpy as np
import pytest

import duckgrad as dg
from duckgrad import progress, tracebacks

X = np.ones(3)


def inner(x):
    return np.concatenate([x, x[None]])


def loss(x):
    return np.sum(inner(x))


def frames(call):
    with pytest.raises((ValueError, TypeError, IndexError, dg.TapeError)) as caught:
        call()
    return [each.name for each in traceback.extract_tb(caught.value.__traceback__)][2:]


@pytest.mark.parametrize(
    "transform",
    [
        *(dg.grad, dg.jit, dg.hessian, lambda f: dg.jit(dg.grad(dg.checkpoint(f)))),
        *(lambda f: lambda x: dg.vmap(f)(x[None]), lambda f: lambda x: dg.jvp(f, [x], [x])),
        lambda f: lambda x: dg.scan(lambda c, row: (c + f(row), None), 0.0, x[None]),
    ],
)
def test_a_transform_shows_only_the_users_frames(transform):
    found = frames(lambda: transform(loss)(X))
    assert [name for name in found if name != "<lambda>"] == ["loss", "inner"]


@pytest.mark.parametrize(
    "slip",
    [
        "t + t[1:]",
        "t[7]",
        "t.sum(4)",
        "t @ t[1:]",
        "np.stack([t, 1])",
        "float(t[0])",
        "t.backward()",
    ],
)
def test_a_tensor_shows_only_the_users_frames(slip):
    t = dg.tensor(X, requires_grad=True)
    assert frames(lambda: eval(slip, {"t": t, "np": np})) == ["<module>"]


def test_one_switch_shows_all(monkeypatch):
    monkeypatch.setenv(tracebacks.SWITCH, "1")
    assert {"_value_and_grad", "loss", "concatenate"} <= set(frames(lambda: dg.grad(loss)(X)))


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.written = lambda: is_terminal, threading.Event()

    def write(self, text):
        self.written.set()
        return super().write(text)


class Notebook(Stream):
    __module__ = "ipykernel.iostream"


def shown(stream, monkeypatch, delay, during=lambda: None):
    """What a compile writes, if `during` is called just before its native code is made."""
    now = progress.now
    monkeypatch.setattr(progress, "now", lambda describe: (now(describe), during()))
    monkeypatch.setattr(progress, "DELAY", delay)
    monkeypatch.setattr(sys, "stderr", stream)

    def model(x):
        return np.sum(np.sin(x))

    assert dg.jit(model)(X) == model(X)
    assert not [thread for thread in threading.enumerate() if "progress" in thread.name]
    return stream.getvalue()


@pytest.mark.parametrize("stream", [Stream(True), Notebook(False)])
def test_a_long_compile_is_shown_to_a_person_and_rubbed_out(stream, monkeypatch):
    _, first, *_, blank, rest = shown(stream, monkeypatch, 0, stream.written.wait).split("\r")
    assert first.startswith("duckgrad: compiling model, ") and "traced" in first
    assert len(blank) >= len(first) and not blank.strip() and not rest


def test_a_log_gets_nothing(monkeypatch):
    def no_thread():
        assert not [thread for thread in threading.enumerate() if "progress" in thread.name]

    assert not shown(Stream(False), monkeypatch, 0, no_thread)


def test_a_short_compile_shows_nothing(monkeypatch):
    assert not shown(Stream(True), monkeypatch, 1000)
