"""Adding rules for SciPy's functions to the table of callees."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from duckgrad.errors import UnsupportedError, user_line
from duckgrad.twins import exposure, unseen
from duckgrad.twins.calls import rule_for
from duckgrad.twins.sessions import note_conversion, running
from duckgrad.twins.steps import Args, Keywords, Step

F = TypeVar("F", bound=Callable[..., Any])


def unwrapped(callee: Any) -> Any:
    """Return what SciPy itself calls, where ``SCIPY_ARRAY_API`` makes a public name a wrapper."""
    module = getattr(callee, "__globals__", {}).get("__name__", "")
    return callee.__wrapped__ if module.endswith("._support_alternative_backends") else callee


def replaces(*callees: object) -> Callable[[F], F]:
    """Register what a twin calls in the place of SciPy's functions, if it gives them a tensor.

    That is a tensor which a transform or a trace follows, alone or in a list or a tuple. The
    replacement has SciPy's parameters, and gets a tensor for each ndarray that holds a gradient.
    """

    def register(replacement: F) -> F:
        @rule_for(*callees, *map(unwrapped, callees))
        def rule(callee: object, args: Args, kwargs: Keywords) -> Step | None:
            if not exposure.any_followed((*args, *kwargs.values())):
                return None
            note_conversion()
            return unseen.prepared(replacement, args, kwargs, None)

        return replacement

    return register


def solves(*callees: object) -> Callable[[F], F]:
    """The same as `replaces`, for a solver, whose function may close over a tensor."""

    def register(replacement: F) -> F:
        @rule_for(*callees)
        def rule(callee: object, args: Args, kwargs: Keywords) -> Step | None:
            if running() is None or (args and not callable(args[0])):
                return None
            note_conversion()
            return unseen.prepared(replacement, args, kwargs, None)

        return replacement

    return register


def refuse(function: str, option: str) -> NoReturn:
    """Raise, because SciPy's `function` was given an `option` for which there is no rule."""
    raise UnsupportedError(
        f"scipy.{function} has no derivative with {option} ({user_line()}). Leave that out, or "
        "give the call a derivative of your own with duckgrad.custom_vjp."
    )
