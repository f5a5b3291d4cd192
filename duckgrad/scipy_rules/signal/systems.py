"""Linear systems and sweeps, whose code in SciPy has short cuts for inputs that are zero."""

from typing import Any

import numpy as np
from scipy import signal

from duckgrad import twins
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.scipy_rules.shortcuts import warn_at
from duckgrad.scipy_rules.table import unwrapped
from duckgrad.twins import exposure
from duckgrad.twins.calls import rule_for, step_for
from duckgrad.twins.steps import Args, Keywords, Step


class _Stirred(dict[str, Any]):
    """The keywords of a call whose input is known not to be all zero."""


@rule_for(unwrapped(signal.lsim))
def _lsim(callee: object, args: Args, kwargs: Keywords) -> Step | None:
    """SciPy ignores an input that is all zero, so that becomes the smallest float."""
    given = dict(zip(("system", "U", "T", "X0", "interp"), args)) | kwargs
    if type(kwargs) is _Stirred or not exposure.any_followed([given.get("U")]):
        return None
    if not (u := as_tensor(twins.read(given["U"]))).ndim or not u.requires_grad:
        return None
    u = u + ~np.any(u) * np.finfo(u.dtype).tiny
    return step_for(callee, (), _Stirred(given, U=u))


def _leads_with_zero(b: Array, a: Array, _: Keywords) -> Array:
    found: Array = np.False_
    for rows, least in ((b, 1e-14), (a, 0)):
        if rows.requires_grad and rows.ndim and rows.shape[-1] > 1:
            found = found | np.all(abs(rows[..., 0]) <= least * abs(a.ravel()[0]))
    return found


def _is_level(f0: Array, f1: Array, given: Keywords) -> Array:
    return (f0 == f1) & given.get("method", "linear").startswith(("lo", "hyp"))


warn_at(signal.normalize, "b a", _leads_with_zero, "signal, with a leading coefficient of 0,")
warn_at(signal.bilinear, "b a", _leads_with_zero, "signal, with a leading coefficient of 0,")
warn_at(signal.chirp, "f0 f1", _is_level, "signal.chirp, with f0 == f1,")
