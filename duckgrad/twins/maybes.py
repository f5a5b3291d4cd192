"""Variables that a traced branch or loop may have left as None, or unbound."""

from __future__ import annotations

from typing import Any

from duckgrad.core import host, tensor
from duckgrad.core.tensor import Tensor
from duckgrad.state.places import MISSING
from duckgrad.twins.sessions import watching


class Maybe:
    """What such a variable holds: `value` if `is_there`, and else `absent`, None or MISSING.

    Twins pass each read of the variable through a hook, so no other code meets one.
    """

    def __init__(self, is_there: Tensor, value: object, absent: object) -> None:
        self.is_there, self.value, self.absent = is_there, value, absent
        self.was_tested = False  # the code has asked whether it is None, and so may know better


def present(value: Any, is_passed_on: bool = False) -> Any:
    """The hook for a read of a variable. If it `is_passed_on` to another, a `Maybe` stays one."""
    if type(value) is not Maybe or (is_passed_on and value.absent is None):
        return value
    journal = watching()
    assert journal is not None
    if value.absent is None and not journal.is_repeated:
        return value.value if value.is_there else None
    if value.absent is None and not value.was_tested:
        journal.refuse("it uses a variable that is None in some steps only")
    category = UnboundLocalError if value.absent is MISSING else TypeError
    host.alert(~_as_scalar(value.is_there), message="a variable has no value", category=category)
    return value.value


def is_none(value: Any, is_negated: bool) -> Any:
    """The hook for ``value is None``, or ``value is not None``."""
    if type(value) is not Maybe or value.absent is not None:
        return (present(value) is None) != is_negated
    value.was_tested = True
    return value.is_there == is_negated


def _as_scalar(flag: Tensor) -> Any:
    return tensor.make(flag._cell, flag._view, tensor.SCALAR)
