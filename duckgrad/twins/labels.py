"""Warning where a tensor stands for a pandas object, and does not do as that would.

A tensor takes a Series or a DataFrame by position, and the result is a tensor. In the plain call
it is a pandas object, which aligns labels, skips NaN and has other defaults.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from duckgrad.core import views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import example
from duckgrad.dispatch import libraries
from duckgrad.errors import user_line
from duckgrad.twins import losses
from duckgrad.twins.sessions import ALERT, Session, running, stands_in
from duckgrad.twins.steps import Args, Keywords, Step, done, then

_REDUCTIONS = {"sum", "mean", "min", "max", "prod", "std", "var", "cumsum", "cumprod"}


def _models(session: Session, operands: Args) -> list[Any]:
    """Return the pandas objects among `operands`, and those that their tensors came from."""
    found = [session.labelled.get(id(each), (None, each))[1] for each in operands]
    return [each for each in found if libraries.is_pandas(type(each)) and hasattr(each, "axes")]


def _warn(difference: str) -> None:
    losses.warn_once(
        f"A tensor stands for a pandas object here ({user_line()}), and unlike pandas it "
        f"{difference}. Compute with that object's .to_numpy(), so that the plain call agrees.",
        RuntimeWarning,
    )


def following(step: Step, operands: Args) -> Step:
    """Return the step of an elementwise operation, and note whether pandas keeps its labels."""
    if (session := running()) is None or not any(map(stands_in, operands)):
        return step
    if not (models := _models(session, operands)):
        return step
    if not all(a.equals(b) for each in models[1:] for a, b in zip(each.axes, models[0].axes)):
        _warn("does not align labels")
    return then(step, partial(_note, session, models[0]))


def _note(session: Session, model: object, result: object) -> Step:
    if type(result) is Tensor:
        session.labelled[id(result)] = result, model
        ALERT.add(session)
    return done(result)


def check(callee: object, args: Args, kwargs: Keywords) -> None:
    """Warn if a reduction or a subscript of such a tensor differs from that of pandas."""
    if (session := running()) is None or not args or id(args[0]) not in session.labelled:
        return
    name, (t, model) = getattr(callee, "__name__", ""), session.labelled[id(args[0])]
    is_method = getattr(callee, "__qualname__", "").startswith("Tensor.")
    if name == "getitem" and not isinstance(args[1], slice | np.ndarray | Tensor):
        index = model.axes[-1]
        if index.dtype.kind in "iuf" and not np.array_equal(index, np.arange(len(index))):
            _warn("takes a subscript as a position")
    elif name in _REDUCTIONS:
        if is_method and name in ("std", "var") and "ddof" not in kwargs:
            _warn("has ddof=0")
        elif is_method and t.ndim > 1 and len(args) == 1 and "axis" not in kwargs:
            _warn("reduces all of its axes")
        elif np.isnan(example(views.read(t))).any():
            _warn("does not skip NaN")
