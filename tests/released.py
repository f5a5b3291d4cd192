"""Things that users pickle. Each release's pickles of them are kept in ``tests/data``.

``python -m tests.released FILE`` writes those of the duckgrad that is installed.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import duckgrad as dg
import duckgrad.numpy as dnp

X = np.array([0.5, 1.5, 2.0])


def cubes(x):
    return np.sum(x**3)


def cubes_fwd(x):
    return cubes(x), x


def cubes_bwd(x, g):
    return (3 * x**2 * g,)


def cubes_jvp(xs, dxs):
    return cubes(*xs), np.sum(3 * xs[0] ** 2 * dxs[0])


@dg.jit
def decorated(x):
    return cubes(x)


class Model:
    @dg.jit
    def compiled(self, x):
        return cubes(x)

    @dg.checkpoint
    def checkpointed(self, x):
        return cubes(x)


def tensors():
    leaf = dg.tensor(X, requires_grad=True)
    cubes(leaf).backward()
    weak = []
    dg.grad(lambda x: weak.append(x.detach()) or x)(0.25)
    return {
        **{code: dg.tensor(X.astype(code)) for code in ("?", "i2", "u8", "f2", "f4", "f8", "c16")},
        "view": dg.tensor(np.arange(6.0).reshape(2, 3)).T[::-1],
        "read-only": np.broadcast_to(dg.tensor(X), (2, 3)),
        "NumPy's scalar": dg.tensor(X)[1],
        "Python's float": weak[0],
        "leaf": dg.tensor(X, requires_grad=True),
        "leaf with a grad": leaf,
    }


def functions():
    """Transformed functions, each with its arguments."""
    by_vjp, by_jvp = dg.custom_vjp(cubes), dg.custom_jvp(cubes)
    by_vjp.defvjp(cubes_fwd, cubes_bwd)
    by_jvp.defjvp(cubes_jvp)
    transforms = dg.grad, dg.value_and_grad, dg.jacobian, dg.hessian, dg.vmap, dg.checkpoint, dg.jit
    of_x = {
        **{transform.__name__: transform(cubes) for transform in transforms},
        "custom_vjp": dg.grad(by_vjp),
        "custom_jvp": dg.grad(by_jvp),
        "jit of grad of checkpoint": dg.jit(dg.grad(dg.checkpoint(cubes))),
        "grad of differentiable": dg.grad(dg.differentiable(cubes)),
        "decorated": decorated,
        "compiled method": Model().compiled,
        "checkpointed method": Model().checkpointed,
        "grad of a tensor's method": dg.grad(dg.Tensor.sum),
        "grad of a mirrored function": dg.grad(dnp.linalg.norm),
        "vmap of a mirrored ufunc": dg.vmap(dnp.sin),
    }
    return {name: (f, (X,)) for name, f in of_x.items()} | {"hvp": (dg.hvp(cubes), (X, X))}


def names():
    """Every public function, class and method, by the expression that gives it."""
    found = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (dg, dg.linalg, dg.fft, dg.special)
        for name in module.__all__
    }
    found |= {f"duckgrad.Tensor.{name}": getattr(dg.Tensor, name) for name in dir(dg.Tensor)}
    return {name: thing for name, thing in found.items() if callable(thing)}


def _pickles(things):
    """Those that can be pickled: some methods are closures."""
    for name, thing in things.items():
        try:
            yield name, pickle.dumps(thing)
        except (pickle.PicklingError, AttributeError):
            assert name.startswith("duckgrad.Tensor."), name


def write(path):
    t = dg.tensor(X)
    groups = {
        "tensors": tensors(),
        "functions": {name: f for name, (f, _) in functions().items()},
        "names": names(),
        "attributes": {"flags": t.flags, "flat": t.flat, "bound method": t.sum},
    }
    Path(path).write_bytes(pickle.dumps({k: dict(_pickles(group)) for k, group in groups.items()}))


if __name__ == "__main__":
    from tests import released  # so that the pickles name this module, and not `__main__`

    released.write(sys.argv[1])
