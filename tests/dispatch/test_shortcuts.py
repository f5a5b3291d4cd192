"""The short path for common calls gives what the general dispatch gives."""

import itertools
import operator

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.core.modes import changed
from duckgrad.dispatch import shortcuts
from duckgrad.levels.tape import Tape
from tests.dispatch.chains import assert_as_general
from tests.oracles import assert_same

X = np.array([0.5, np.nan, -2.0, 0.0])
OPERANDS = {
    "leaf": lambda: dg.tensor(X, requires_grad=True),
    "float32 leaf": lambda: dg.tensor(X, np.float32, requires_grad=True),
    "scalar": lambda: dg.tensor(X, requires_grad=True)[0],
    "view": lambda: dg.tensor(X, requires_grad=True)[::-1],
    "data": lambda: dg.tensor(X),
    "shared": lambda: dg.asarray(X.copy()),
    "ndarray": X.copy,
    "float": lambda: 1.5,
    "two": lambda: 2,
    "float32": lambda: np.float32(3),
}
CALLS = [operator.add, operator.mul, operator.truediv, operator.pow, np.maximum, np.arctan2]


def outcome(call, left, right):
    """The result and the gradients, after everything that can be overwritten has been."""
    operands = [OPERANDS[left](), OPERANDS[right]()]
    with np.errstate(all="ignore"):
        out = np.exp(-call(*operands))
    if not isinstance(out, dg.Tensor) or not out.requires_grad:
        return [out]
    for operand in operands:
        if np.ndim(operand):
            with dg.no_grad():
                operand[...] = 7
    np.nansum(np.where(np.isinf(out), 0, out)).backward()
    return [out, *(x.grad for x in operands if getattr(x, "grad", None) is not None)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_values_dtypes_and_gradients_are_those_of_the_general_path(call):
    pairs = list(itertools.product(OPERANDS, repeat=2))
    quick = [outcome(call, *pair) for pair in pairs]
    assert shortcuts.binary(np.add, dg.tensor(X) + 1, 1.0) is not None
    with changed():
        assert shortcuts.binary(np.add, dg.tensor(X) + 1, 1.0) is None
        want = [outcome(call, *pair) for pair in pairs]
    for got, expected in zip(quick, want):
        for one, other in zip(got, expected, strict=True):
            assert_same(one, other)


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_random_chains_give_the_values_gradients_and_warnings_of_the_general_path(first):
    for seed in range(first, first + 100):
        assert_as_general(seed, (1e-9, 1e-3))


def test_a_loop_over_scalars_needs_no_general_dispatch(monkeypatch):
    def recurrence(p, x):
        u, total = p[0] * x, 0.0
        for i in range(1, len(x)):
            u[i] = p[1] * u[i - 1] + np.sin(x[i])
            if u[i] > 1:
                u[i] -= np.sqrt(u[i]) ** 3
            total += u[i] * u[i]
        return total

    p, x = np.array([0.5, 0.9]), np.linspace(0, 3, 30)
    with changed():
        want = dg.grad(recurrence)(p, x)
    calls, process = [], Tape.process
    monkeypatch.setattr(Tape, "process", lambda *args: calls.append(args) or process(*args))
    assert_same(dg.grad(recurrence)(p, x), want)
    assert len(calls) == 1  # the first write, which copies
