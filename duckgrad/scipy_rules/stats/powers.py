"""Power transforms. SciPy writes a logarithm for a power of 0, which has no slope by the power."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.scipy_rules import ufuncs as special
from duckgrad.scipy_rules.shortcuts import warn_at
from duckgrad.scipy_rules.stats.private import private
from duckgrad.scipy_rules.table import replaces
from duckgrad.transforms.reverse import stop_gradient


@replaces(*private("_morestats._yeojohnson_transform"))
def _yeojohnson(x: Array, lmbda: Array, xp: object = None) -> Array:
    sign = np.where(x >= 0, 1, -1).astype(x.dtype)
    return sign * special.boxcox1p(sign * x, sign * lmbda + (1 - sign))


@replaces(*map(inspect.unwrap, private("_morestats._boxcox_llf")))  # type: ignore[arg-type]
def _boxcox_llf(data: Array, axis: Any = 0, *, lmb: Array) -> Array:
    """The data are divided by the one with the largest power, so that none overflows."""
    logs = np.log(as_tensor(data))
    top = stop_gradient(np.where(lmb > 0, np.max(logs, axis), np.min(logs, axis)))
    rest = logs - np.expand_dims(top, axis)
    spread = np.log(np.var(rest * special.exprel(lmb * rest), axis)) + 2 * lmb * top
    return (lmb - 1) * np.sum(logs, axis) - logs.shape[axis] / 2 * spread


replaces(*private("genextreme._ppf"))(lambda _, q, c: -special.boxcox(-np.log(q), c))
replaces(*private("genextreme._isf"))(lambda _, q, c: -special.boxcox(-np.log1p(-q), c))
for _moments in private("genextreme._stats"):
    warn_at(_moments, "c", lambda c, _: abs(c) < 1e-7, "stats.genextreme, in a moment at c = 0,")
