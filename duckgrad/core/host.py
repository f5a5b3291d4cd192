"""Calls of NumPy functions that carry no derivative, and warnings that depend on values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from duckgrad.core.primitive import Primitive, Selection, with_batch
from duckgrad.core.values import Array, HostArray
from duckgrad.dtypes import BOOL, Spec, supported
from duckgrad.errors import UnsupportedError, warn


class HostFunction:
    """A function of ndarrays with its keywords. Calling it always gives a tuple of arrays."""

    def __init__(self, function: Callable[..., Any], keywords: dict[str, Any]) -> None:
        self.function, self.keywords = function, keywords
        self.packing: type | None = None  # the class of its last result, if that was a tuple

    def __call__(self, *arrays: HostArray) -> tuple[HostArray, ...]:
        found = self.function(*arrays, **self.keywords)
        self.packing = type(found) if isinstance(found, tuple) else None
        results = found if self.packing else (found,)
        return tuple(np.array(r, supported(np.asarray(r).dtype)) for r in results)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", "function")


def _batch(batched: Selection, *args: Array, function: HostFunction) -> Array:
    return _host(*with_batch(batched, args), function=HostFunction(_each, {"function": function}))


def _each(*arrays: Array, function: HostFunction) -> tuple[HostArray, ...]:
    """Call `function` on each member of a batch, and stack the results."""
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


_host = Primitive(
    "host",
    lambda *arrays, function: function(*arrays),
    batch=_batch,
    multiple=True,
    named_by="function",
)


_steady = replace(_host, keeps_shapes=True)


def call(function: Callable[..., Any], *arrays: Array, **keywords: Any) -> Array:
    """Call a function of ndarrays, such as `np.searchsorted`, as one step with no derivative.

    The function gives an array or a tuple of them, and their shapes may depend on the data.
    It runs again in each compiled call, so nothing is frozen or guarded but those shapes.
    """
    return _called(_host, HostFunction(function, keywords), arrays)


def call_steady(function: Callable[..., Any], *arrays: Array, **keywords: Any) -> Array:
    """The same as `call`, for a function whose shapes do not depend on the data."""
    return _called(_steady, HostFunction(function, keywords), arrays)


def _called(primitive: Primitive, step: HostFunction, arrays: Sequence[Array]) -> Array:
    results = primitive(*arrays, function=step)
    if step.packing is None:
        return results[0]
    return step.packing(*results) if hasattr(step.packing, "_fields") else tuple(results)


class Notice(Warning):
    """A category of `alert` that decides for itself what to do."""

    def deliver(self) -> None:
        raise NotImplementedError


def _alert(condition: HostArray, *, message: str, category: type[Exception]) -> HostArray:
    if np.any(condition):
        if not issubclass(category, Warning):
            raise category(message)
        if issubclass(category, Notice):
            category(message).deliver()
        else:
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
