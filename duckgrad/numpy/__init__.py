"""NumPy's namespace, with functions that make tensors and accept nested lists of them.

A transform follows ``np.array([a, b])`` and ``np.zeros(3)`` by reading a function's source. This
namespace serves a function that has none, and code that uses `backward` without `differentiable`:

>>> import duckgrad.numpy as np
>>> def energy(x):
...     forces = np.zeros(2)
...     forces[0] = np.linalg.norm([x[0], 4.0])
...     return np.sum(forces)
>>> dg.grad(energy)(np.array([3.0]))
Tensor([0.6])

A result that a tensor cannot hold, such as an array of strings, is NumPy's. So are the dtypes,
constants and classes, and `random`, `errstate`, `ma` and `testing`.
"""

import sys as _sys
from typing import Any

import numpy as _numpy

from duckgrad.numpy import mirrors as _mirrors
from duckgrad.numpy import polynomials as _polynomials
from duckgrad.numpy import standins as _standins
from duckgrad.numpy.builders import c_, mgrid, ogrid, r_  # noqa: F401
from duckgrad.numpy.standins import asarray_chkfinite, isscalar, ndarray, ndenumerate, vectorize  # noqa: F401

__all__ = list(_numpy.__all__)

_mirrors.populate(_sys.modules[__name__], _numpy)
polynomial = _polynomials.mirrored()
vars(_sys.modules[f"{__name__}.lib.stride_tricks"]).update(as_strided=_standins.as_strided)


def __getattr__(name: str) -> Any:
    if name.startswith("__") and name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_numpy, name)


def __dir__() -> list[str]:
    return list(__all__)
