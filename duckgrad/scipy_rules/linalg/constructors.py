"""The companion matrix, and tests of structure. SciPy's other constructors need no rule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.scipy_rules.table import replaces


@replaces(linalg.companion)
def companion(a: Array) -> Array:
    a = np.atleast_1d(as_tensor(a))
    if (n := a.shape[-1] - 1) < 1:
        raise ValueError("The length of `a` along the last axis must be at least 2.")
    message = "The first coefficient of `a` must not be zero."
    host.alert(a[..., 0] == 0, message=message, category=ValueError)
    top = -a[..., None, 1:] / a[..., None, :1]
    return np.where(np.arange(n)[:, None] == 0, top, np.eye(n, k=-1, dtype=top.dtype))


def _asked(question: Callable[..., Any], a: Array, *args: Any, **options: Any) -> Any:
    """The answer to a question about a matrix, which has no derivative."""
    found = host.call_steady(lambda a: question(a, *args, **options), as_tensor(a))
    return tuple(each[()] for each in found) if isinstance(found, tuple) else found[()]


for _question in (linalg.bandwidth, linalg.ishermitian, linalg.issymmetric):
    replaces(_question)(partial(_asked, _question))
