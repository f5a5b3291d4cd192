"""What stands for a slice with traced bounds, or for the elements under a traced mask."""

from __future__ import annotations

from typing import Any

from duckgrad.capture.flow.ragged.masks import Masked
from duckgrad.capture.flow.ragged.stretches import Stretch, gathered
from duckgrad.core.tensor import Tensor
from duckgrad.dispatch.ragged import Ragged, unsupported


def selected(t: Tensor, key: Any) -> Ragged:
    """Return ``t[key]`` in the step of a loop, as something that can be assigned to as well."""
    if t.device != "cpu":
        unsupported("a GPU")
    if type(key) is Tensor and key.dtype.kind == "b":
        return Masked.of(t, key)
    if any(isinstance(item, Stretch) for item in (key if type(key) is tuple else (key,))):
        return gathered(t, key)
    return Stretch.of(t).part(key)
