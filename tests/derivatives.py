"""Every way to take a gradient or a Hessian, for tests of rules that must hold in all of them."""

import numpy as np
import pytest

import duckgrad as dg


def _by_columns(f):
    """The Jacobian in forward mode, with the input's axes last."""

    def jacobian(x):
        units = np.eye(x.size, dtype=x.dtype).reshape(x.size, *x.shape)
        columns = np.stack([dg.jvp(f, (x,), (unit,))[1] for unit in units], -1)
        return np.reshape(columns, columns.shape[:-1] + x.shape)

    return jacobian


def _by_rows(f):
    """The Jacobian, in reverse mode, of a function whose result is shaped like its input."""
    return lambda x: np.stack([dg.grad(lambda x, k=k: f(x)[k])(x) for k in range(len(x))])


def _by_backward(f):
    def gradient(x):
        leaf = dg.tensor(x, requires_grad=True)
        f(leaf).backward()
        return leaf.grad

    return gradient


GRADIENTS = {
    "grad": dg.grad,
    "backward": _by_backward,
    "forward": _by_columns,
    "jit": lambda f: dg.jit(dg.grad(f)),
    "vmap": lambda f: lambda x: dg.vmap(dg.grad(f))(np.stack([x, x]))[1],
}
HESSIANS = {
    "reverse of reverse": lambda f: _by_rows(dg.grad(f)),
    "forward of reverse": lambda f: _by_columns(dg.grad(f)),
    "reverse of forward": lambda f: _by_rows(_by_columns(f)),
    "forward of forward": lambda f: _by_columns(_by_columns(f)),
}

every_gradient = pytest.mark.parametrize("gradient", GRADIENTS.values(), ids=list(GRADIENTS))
every_hessian = pytest.mark.parametrize("hessian", HESSIANS.values(), ids=list(HESSIANS))


def cases(table):
    """Parametrize by a table of ``name: (f, x, want)``."""
    rows = [(f, np.array(x, float), np.array(want, float)) for f, x, want in table.values()]
    return pytest.mark.parametrize(("f", "x", "want"), rows, ids=list(table))
