"""Calls of NumPy functions that carry no derivative, and warnings that depend on values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from duckgrad.core.levels import Array
from duckgrad.core.primitive import Flags, Primitive, with_batch
from duckgrad.dtypes import BOOL, Spec, supported
from duckgrad.errors import UnsupportedError, warn


class Call:
    """A function of ndarrays with its keywords. It remembers how its last result was packed."""

    def __init__(self, function: Callable[..., Any], keywords: dict[str, Any]) -> None:
        self.function, self.keywords = function, keywords
        self.packing: Any = None

    def __call__(self, *arrays: Any) -> tuple[Any, ...]:
        found = self.function(*arrays, **self.keywords)
        self.packing = type(found) if isinstance(found, tuple) else None
        results = found if self.packing else (found,)
        return tuple(np.array(r, supported(np.asarray(r).dtype)) for r in results)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", "function")


def _batch(batched: Flags, *args: Array, function: Call) -> Any:
    return _host(*with_batch(batched, args), function=Call(_each, {"function": function}))


def _each(*arrays: Any, function: Call) -> tuple[Any, ...]:
    members = [function(*member) for member in zip(*arrays)]
    if not members:
        blanks = function(*(np.zeros(array.shape[1:], array.dtype) for array in arrays))
        return tuple(np.zeros((0, *blank.shape), blank.dtype) for blank in blanks)
    if len({tuple(result.shape for result in member) for member in members}) > 1:
        raise UnsupportedError(
            f"Under vmap, {function} gave results of different shapes for different members of "
            "the batch. Use np.where to keep the shape fixed."
        )
    return tuple(map(np.stack, zip(*members)))


_host = Primitive("host", lambda *arrays, function: function(*arrays), batch=_batch, multiple=True)


def call(function: Callable[..., Any], *arrays: Array, **keywords: Any) -> Any:
    """``function(*arrays, **keywords)`` as one step with no derivative, such as `np.searchsorted`.

    The function gives an array or a tuple of them, and their shapes may depend on the data.
    It runs again in each compiled call, so nothing is frozen or guarded but those shapes.
    """
    step = Call(function, keywords)
    results = _host(*arrays, function=step)
    if step.packing is None:
        return results[0]
    return step.packing(*results) if hasattr(step.packing, "_fields") else tuple(results)


def _alert(condition: Any, *, message: str, category: type[Exception]) -> Any:
    if np.any(condition):
        if not issubclass(category, Warning):
            raise category(message)
        warn(message, category)
    return np.False_


#: ``alert(condition, message=, category=)`` warns or raises if any of `condition` is true,
#: in compiled calls too.
alert: Primitive = Primitive(
    "alert",
    _alert,
    lambda condition, **_: Spec((), BOOL),
    batch=lambda batched, condition, **params: np.broadcast_to(
        alert(condition, **params), condition.shape[:1]
    ),
    effect=True,
)
