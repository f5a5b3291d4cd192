"""Where a NaN or an infinity came from: a walk back over logged calls, one element at a time."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from duckgrad.core.elementwise import Elementwise, select
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import Array, Params


class Site(NamedTuple):
    """Where a primitive ran. In a derivative rule, `line` is that of the differentiated call."""

    line: str
    stage: str = "forward pass"
    rule_of: str | None = None
    known: tuple[tuple[str, Array], ...] = ()  # what the rule knew of that call


@dataclass(frozen=True, eq=False)
class Input:
    """An array that no logged call made."""

    name: str | None
    line: str


@dataclass(frozen=True, eq=False, repr=False)
class Made:
    """A result with elements that are not finite, and the call that gave it."""

    primitive: Primitive
    args: Sequence[Array]
    params: Params
    part: int  # which of several results
    sources: Sequence[Made | Input | None]  # None for a finite argument
    site: Site

    def again(self, args: Sequence[Array]) -> Array:
        """Compute this result again from other arguments."""
        out = self.primitive.value(*args, **self.params)
        return np.asarray(out[self.part] if isinstance(out, tuple) else out)


def made_finite(array: Array, places: Array) -> Array:
    """Return a copy of `array` with ordinary, distinct numbers at the flat positions `places`."""
    array = np.array(array, order="C")
    array.flat[places] = np.random.default_rng(0).uniform(0.3, 0.7, len(places))
    return array


def _at(array: Array, index: tuple[int, ...]) -> tuple[int, ...]:
    """Return the index of the element of `array` that is broadcast to `index`."""
    return tuple(k if n > 1 else 0 for k, n in zip(index[len(index) - array.ndim :], array.shape))


def _culprit(made: Made, index: tuple[int, ...]) -> tuple[int, tuple[int, ...]] | None:
    """Find the argument, and its element, that passed a NaN or an infinity on to `index`.

    Returns None if the call itself made it.
    """
    args = made.args
    if isinstance(made.primitive, Elementwise):
        values = [arg[_at(arg, index)] for arg in args]
        used = [1 if values[0] else 2] if made.primitive is select else range(len(args))
        bad = [k for k in used if not np.isfinite(values[k])]
        k = min(bad, key=lambda k: not np.isnan(values[k]), default=None)
        return None if k is None else (k, _at(args[k], index))

    # Any other primitive is asked: suspects are let in one by one, until the element goes bad.
    places: list[Any] = [
        np.flatnonzero(~np.isfinite(a)) if s else [] for a, s in zip(args, made.sources)
    ]
    starts = np.cumsum([0, *map(len, places)]).tolist()

    def is_bad(count: int) -> bool:
        """Whether the element is not finite when only the first `count` suspects are let in."""
        rest = [found[max(count - start, 0) :] for found, start in zip(places, starts)]
        try:
            trial = [made_finite(arg, at) if len(at) else arg for arg, at in zip(args, rest)]
            return not np.isfinite(made.again(trial)[index])
        except Exception:  # such as LAPACK's refusal of what was let in
            return count > 0

    if not (count := bisect.bisect_left(range(starts[-1]), True, key=is_bad)):
        return None
    k = bisect.bisect_left(starts, count) - 1
    return k, element(args[k], places[k][count - 1 - starts[k]])


def element(array: Array, position: int | np.integer) -> tuple[int, ...]:
    """Return the index in `array` of the element at a flat position."""
    return tuple(map(int, np.unravel_index(position, array.shape)))


def at_element(index: tuple[int, ...]) -> str:
    """Return the words that name an element in a message. They are empty for a scalar."""
    return f" at element {list(index)}" if index else ""


def _summary(array: Array) -> str:
    """Describe an operand for a message: by its elements if few, or else by shape and size."""
    if array.size <= 9:
        return str(array.tolist())
    return f"<shape {array.shape}, up to {np.fmax.reduce(abs(array + 0.0), None):.6g} in size>"


def account(made: Made, index: tuple[int, ...], value: Array) -> str:
    """Return the sentence that says how one call made `value` at `index`."""
    site, name = made.site, made.primitive.label(made.params)
    subject = name if site.rule_of is None else f"the derivative of {site.rule_of}"
    if isinstance(made.primitive, Elementwise):
        shown = [str(arg[_at(arg, index)]) for arg in made.args]
        shape = np.broadcast_shapes(*(arg.shape for arg in made.args))
        known = [f"{label} {a[index]}" for label, a in site.known if a.shape == shape]
    else:
        shown, known = list(map(_summary, made.args)), []
    context = f", where {site.rule_of} had {', '.join(known)}" if known else ""
    return (
        f"{subject} ({site.line}) in the {site.stage}{at_element(index)}: "
        f"{name}({', '.join(shown)}) = {value}{context}."
    )


def explain(origin: Made | Input, index: tuple[int, ...], value: Array) -> str:
    """Say how the element `index` of an array came to hold `value`.

    It follows the element back from `origin`, the array's source, to the call or the input where it
    first was not finite.
    """
    later = ""
    while isinstance(origin, Made):
        if (found := _culprit(origin, index)) is None:
            return f"It was first made by {account(origin, index, value)}{later}"
        k, before = found
        if np.isnan(value) and not np.isnan(origin.args[k][before]):
            later = f"\nThat became NaN in {account(origin, index, value)}"
        origin, index, value = origin.sources[k], before, origin.args[k][before]  # type: ignore[assignment]
    source = "an unnamed input or constant" if origin.name is None else f"the input `{origin.name}`"
    return (
        f"It came from {source} (used in {origin.line}), which holds {value}{at_element(index)}. "
        f"If that is a gap, leave it out with np.where or the nan* functions.{later}"
    )
