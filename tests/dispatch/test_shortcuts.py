"""The short path for common elementwise calls gives what the general dispatch gives."""

import itertools
import operator

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.dispatch import shortcuts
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
def test_values_dtypes_and_gradients_are_those_of_the_general_path(call, monkeypatch):
    pairs = list(itertools.product(OPERANDS, repeat=2))
    quick = [outcome(call, *pair) for pair in pairs]
    assert shortcuts.binary(np.add, dg.tensor(X) + 1, 1.0) is not None
    monkeypatch.setattr(shortcuts, "unary", lambda *_: None)
    monkeypatch.setattr(shortcuts, "binary", lambda *_: None)
    want = [outcome(call, *pair) for pair in pairs]
    for got, expected in zip(quick, want):
        for one, other in zip(got, expected, strict=True):
            assert_same(one, other)
