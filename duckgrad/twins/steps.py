"""Steps: calls that a hook has decided on, and that the twin then makes from its own frame."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap
from operator import call as run
from operator import itemgetter
from typing import Any, TypeAlias

#: A function followed by its arguments. ``run(*step)`` makes the call.
Step: TypeAlias = tuple[Any, ...]
#: The positional arguments of a call in the user's code, which may be anything.
Args: TypeAlias = Sequence[Any]
#: The keyword arguments of such a call.
Keywords: TypeAlias = dict[str, Any]

__all__ = ["FIRST", "Args", "Keywords", "Step", "calling", "done", "is_done", "run", "then"]


#: ``(FIRST, (value,))`` is ``done(value)``, for the hooks that cannot spare a call.
FIRST = itemgetter(0)


def done(value: object) -> Step:
    """Return the step that gives `value`."""
    return FIRST, (value,)


def is_done(step: Step) -> bool:
    """Whether `step` only gives a value that is already known."""
    return step[0] is FIRST


def calling(function: Callable[..., Any], args: Args, kwargs: Keywords) -> Step:
    """Return the step that calls `function`."""
    return (partial(function, **kwargs), *args) if kwargs else (function, *args)


def then(first: Step, following: Callable[[Any], Step]) -> Step:
    """Return the step that runs `first`, and then the step that `following` makes of its result.

    It is built from iterators, so that no frame of ours lies between the twin and what it calls.
    """
    return next, starmap(run, map(following, starmap(run, (first,))))
