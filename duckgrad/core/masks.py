"""Masks that follow elements through a computation, where False stands for one with none set."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import reduce

import numpy as np

from duckgrad.core import views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Box, payload

#: The primitives that only move elements or add them up. Their rules follow a mask of 0s and 1s.
MOVES = frozenset(
    {"where", "view", "pick", "copy", "gather", "update", "scatter", "concatenate", "sum", "cumsum"}
)


def either(masks: Iterable[Array]) -> Array:
    """Return the union of some masks."""
    distinct = {id(mask): mask for mask in masks if mask is not False}
    return reduce(operator.or_, distinct.values()) if distinct else False


def may_hold(mask: Array) -> bool:
    """Whether an element may be set, in any member of a batch. It reads only the host's memory."""
    elements: Array = payload(views.read(mask)) if type(mask) is Tensor else mask
    return isinstance(elements, Box) or bool(np.any(elements))
