"""Pickling and copying tensors."""

from __future__ import annotations

import sys
import uuid
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import tensor, views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Box
from duckgrad.dispatch import conversions, libraries, operands


def _is_leaf(t: Tensor) -> bool:
    """Whether `t` is a leaf itself, and not a view of one."""
    return t._cell.leaf is not None and t._view is None


def _copied(t: Tensor, kind: int) -> Tensor:
    """Return a copy of `t` of this `kind`, except that a copy is never read-only."""
    made: Tensor = np.copy(t)  # type: ignore[assignment]
    made._kind = tensor.ARRAY if kind == tensor.READ_ONLY else kind
    return made


def _as_leaf(t: Tensor, grad: Tensor | None) -> Tensor:
    """Make `t` a leaf with this `grad`, and return it."""
    t.requires_grad = True
    t.grad = grad
    return t


def duplicate(t: Tensor, nested: bool) -> Tensor:
    """Copy `t` for the `copy` module.

    A leaf gives a new leaf. Any other tensor gives a copy through which the gradient flows.

    xarray and pint copy their data in the course of computing with it, so a copy that they make
    stays connected, unless it is `nested` in the deep copy of some larger object.
    """
    if not _is_leaf(t) or (not nested and libraries.caller_among(("xarray", "pint"))):
        return _copied(t, t._kind)
    return _as_leaf(_copied(t.detach(), t._kind), None if t.grad is None else t.grad.copy())


def pickled(t: Tensor) -> tuple[object, ...]:
    """Implement `Tensor.__reduce__`. The tape cannot leave the process, but a leaf can."""
    if not (leaf := _is_leaf(t)):
        conversions.check_droppable(t, "Pickling")
    array = np.array(conversions.elements(t))
    return restore, (array, t.device, t._kind, leaf, t.grad if leaf else None)


def restore(array: NDArray[Any], device: str, kind: int, leaf: bool, grad: Tensor | None) -> Tensor:
    """Rebuild a pickled tensor.

    Pickles name this function, so its place and its parameters stay as they are.
    """
    made = _copied(operands.as_tensor(array).to_device(device), kind)
    return _as_leaf(made, grad) if leaf else made


def token(t: Tensor) -> object:
    """Return what dask hashes to name a task.

    A boxed tensor gets a random token: equal elements with different histories are not one task.
    """
    if isinstance(views.cell_of(t).value, Box):
        return uuid.uuid4().hex
    return "duckgrad.Tensor", sys.modules["dask.base"].normalize_token(conversions.elements(t))
