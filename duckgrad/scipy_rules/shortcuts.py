"""Warnings for the values at which SciPy's own code takes a short cut that leaves out a slope."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from duckgrad import twins
from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, tensors_in
from duckgrad.errors import GradientLostWarning
from duckgrad.scipy_rules.table import unwrapped
from duckgrad.twins import exposure
from duckgrad.twins.calls import rule_for
from duckgrad.twins.steps import Args, Keywords


def warn_at(callee: Any, names: str, is_short: Callable[..., Array], place: str) -> None:
    """Warn if one of the arguments `names` has a gradient, and `is_short` holds of them.

    That gets a tensor for each, and then the dict of all the arguments.
    """
    message = f"scipy.{place} leaves out a derivative. Start from another value."
    signature = inspect.signature(callee := unwrapped(callee))

    @rule_for(callee)
    def rule(_: object, args: Args, kwargs: Keywords) -> None:
        given = signature.bind(*args, **kwargs).arguments
        if exposure.any_followed(chosen := [given[name] for name in names.split()]):
            chosen = twins.read(chosen)
            if any(each.requires_grad for each in tensors_in(chosen)):
                found = as_tensor(is_short(*map(as_tensor, chosen), given))
                host.alert(found, message=message, category=GradientLostWarning)
