"""Rules for the methods of interpolators, which may hold tensors as well as be given them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from duckgrad import twins
from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.twins import exposure, unseen
from duckgrad.twins.calls import rule_for
from duckgrad.twins.sessions import note_conversion
from duckgrad.twins.steps import Args, Keywords, Step, done, run

F = TypeVar("F", bound=Callable[..., Any])


def replaces_method(owner: type, name: str, *fields: str) -> Callable[[F], F]:
    """Register what a twin calls in the place of a method, if a tensor is among what that reads.

    The replacement gets the object, its attributes `fields`, and then the method's arguments. It
    serves only the classes that derive from `owner`. It may return NotImplemented, to leave the
    call to SciPy's code.
    """

    def register(replacement: F) -> F:
        def rule(callee: object, args: Args, kwargs: Keywords) -> Step | None:
            if not args or not isinstance(args[0], owner):
                return None
            held = [twins.call(getattr, args[0], field) for field in fields]
            if not exposure.any_followed((*held, *args[1:], *kwargs.values())):
                return None
            note_conversion()
            found = run(*unseen.prepared(replacement, (args[0], *held, *args[1:]), kwargs, None))
            return None if found is NotImplemented else done(found)

        if hasattr(owner, name):
            rule_for(getattr(owner, name))(rule)
        return replacement

    return register


def store(thing: object, **attributes: object) -> None:
    """Set attributes as a twin does, so that a trace knows of them."""
    for name, value in attributes.items():
        twins.call(setattr, thing, name, value)


def require(condition: Array, message: str) -> None:
    """Raise ValueError unless all of `condition` is true, in compiled calls too."""
    host.alert(~as_tensor(condition), message=message, category=ValueError)


def over(x: Array, rank: int) -> Array:
    """Return `x` with `rank` more axes of length 1 at its end."""
    return x[(..., *(None,) * rank)] if rank else x


def interval_of(knots: Array, x: Array, side: Any = "right") -> Array:
    """Return the interval between `knots` that holds each point, or the nearest if none does."""
    return np.searchsorted(knots[1:-1], x, side)


def placed(values: Array, rank: int, axis: int) -> Array:
    """Move the first `rank` axes, which are those of the points, to where `axis` was."""
    return np.moveaxis(values, range(rank), range(axis, axis + rank)) if axis else values
