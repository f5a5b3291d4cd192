"""Matrix and vector products."""

import numpy as np

from duckgrad.core.levels import Array
from duckgrad.core.operands import as_tensor, promote
from duckgrad.core.overrides import composite
from duckgrad.core.views import reshape
from duckgrad.primitives import products


@composite(np.matmul, np.linalg.matmul, direct=False)
def matmul(x1: Array, x2: Array, /) -> Array:
    a, b = promote(as_tensor(x1), as_tensor(x2))
    if not (a.ndim and b.ndim):
        raise ValueError("matmul: an operand has no dimensions; use * to multiply by a scalar")
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if left.shape[-1] != right.shape[-2]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} differ in their core dimension")
    out = products.matmul(left, right, zero_wins=False)
    if a.ndim > 1 and b.ndim > 1:
        return out
    shape = out.shape[:-2] + out.shape[-2:-1] * (a.ndim > 1) + out.shape[-1:] * (b.ndim > 1)
    return reshape(out, shape) if shape else out[0, 0]
