"""Forecasting from its first steps that a loop will be slow, so that the user hears of it early."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from duckgrad.core import nodes
from duckgrad.errors import PerformanceWarning, user_line
from duckgrad.levels import tracing
from duckgrad.twins import items, losses
from duckgrad.twins.rewriter import Pattern
from duckgrad.twins.sessions import watching
from duckgrad.twins.spans import Span
from duckgrad.twins.steps import Step, done, run

#: So many operations take several seconds: to trace and compile, and to record and differentiate.
SLOW_TRACE, SLOW_TAPE = 50_000, 1_000_000
#: How many steps each measurement takes. The least rate counts, since some steps may be special.
_SAMPLES = (1, 1, 2, 4)
#: A shorter loop is not measured.
_SHORTEST = 16

_UNROLLED = "it could not be traced as one step. Write it with duckgrad.scan"


def length_of(thing: Any) -> int:
    """Return how many items `thing` will give, or 0 if that is not known."""
    if type(thing) in (zip, enumerate, map):
        parts = [part for part in thing.__reduce__()[1] if isinstance(part, Iterator)]
        return min(map(length_of, parts), default=0)
    is_plain = type(thing).__module__.partition(".")[0] in ("builtins", "duckgrad", "numpy")
    try:
        return operator.length_hint(thing) if is_plain else 0
    except OverflowError:
        return 0


def is_open(thing: Any) -> bool:
    """Whether the number of items that `thing` will give is traced."""
    if type(thing) in (zip, enumerate, map):
        return any(map(is_open, thing.__reduce__()[1]))
    return type(thing) is Span and thing.values is None


def loop(thing: Any, pattern: Pattern) -> Step:
    """The hook for what a `for` statement iterates over, if nothing in it leaves the loop early."""
    found = run(*items.each(thing, pattern))
    return done(measured(found, length_of(found), _UNROLLED))


def measured(steps: Iterable[Any], length: int, reason: str) -> Iterable[Any]:
    """Return `steps`, with a look after the first few at how long all `length` of them will take.

    `reason` says why a trace unrolls the loop, and what to do about it.
    """
    if length < _SHORTEST:
        return steps
    return itertools.chain.from_iterable(_samples(iter(steps), length, reason))


def _samples(steps: Iterator[Any], length: int, reason: str) -> Iterator[Iterator[Any]]:
    """Yield the steps in stretches, and count the operations of each but the last."""
    trace, rates = tracing.running(), []
    for size in _SAMPLES:
        before = _operations(trace) + (trace is None)
        yield itertools.islice(steps, size)
        rates.append((_operations(trace) - before) // size)
    if (total := min(rates) * length) <= (SLOW_TAPE if trace is None else 0):
        yield steps
        return
    line = user_line()
    if trace is not None and (journal := watching()) is not None:
        journal.top.verdicts[line] = f"{length:,} steps, unrolled, because {reason}."
    if trace is None:
        losses.warn_once(
            f"This loop ({line}) will record about {_rounded(total)} operations one by one, "
            "which is slow. Compile the function with duckgrad.jit.",
            PerformanceWarning,
        )
    elif total > 2 * tracing.MAX_OPERATIONS:
        raise trace.too_long(
            f"would record about {_rounded(total)} operations in one loop ({line})", reason
        )
    elif total > SLOW_TRACE:
        warn_of_unrolling(f"about {_rounded(total)}", reason)
    yield steps


def warn_of_unrolling(count: str, reason: str) -> None:
    """Warn that the running loop takes so many operations of the trace."""
    losses.warn_once(
        f"This loop ({user_line()}) will unroll into {count} operations, and be slow to compile, "
        f"because {reason}.",
        PerformanceWarning,
    )


def _operations(trace: tracing.Trace | None) -> int:
    """Return how many operations `trace` has recorded, or all tapes. Asking adds one to those."""
    return -next(nodes.serials) if trace is None else len(trace.steps)


def _rounded(number: int) -> str:
    return f"{round(number, 2 - len(str(number))):,}"
