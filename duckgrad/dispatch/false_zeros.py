"""Warning of a gradient that is zero although the result depends on the argument.

An optimiser would take it for a minimum.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from duckgrad.core import host, nodes
from duckgrad.core.masks import either
from duckgrad.core.nodes import Nans, Node
from duckgrad.core.tensor import expose
from duckgrad.core.values import Array, Box, Value, detached, device_of, payload
from duckgrad.core.watches import Watch
from duckgrad.errors import FalseZeroWarning, warn
from duckgrad.levels.made_nans import MOST_SEARCHED
from duckgrad.levels.tracing import Tracer

_MASKED = (
    "The whole gradient by an argument is zero because NaNs were masked that the function made "
    "or that the argument held, so this need not be a minimum. Start from another point, or write "
    "the formula so that it is finite here."
)


def warn_of_no_path(watch: Watch) -> None:
    """Warn, of a result that no derivative reaches, if Python has branched on the arguments."""
    if watch.branch is not None:
        warn(
            "The derivative is zero because the arguments reach the result only through "
            f"comparisons ({watch.branch}). If those search for a solution, as in a bisection, "
            "end with one Newton step, or use duckgrad.custom_jvp.",
            FalseZeroWarning,
        )


def suspects(watch: Watch, sinks: Iterable[Node | None]) -> dict[Node, Sequence[Nans]]:
    """Return, for each input, what the searches for NaNs have found in all that depends on it.

    It must be called before the tape is freed.
    """
    if not watch.is_suspicious:
        return {}
    searches: list[Nans] = []
    above: dict[Node, int] = {}  # a bit for each search
    found: dict[Node, Sequence[Nans]] = {}
    for node in reversed(nodes.oldest_first(sinks)):
        bits = above.pop(node, 0)
        if node.nans is not None and any(fact is not False for fact in node.nans[1:]):
            bits |= 1 << len(searches)
            searches.append(node.nans)
        for parent in filter(None, node.parents or ()):
            above[parent] = above.get(parent, 0) | bits
        if bits and not node.parents:
            found[node] = [nans for k, nans in enumerate(searches) if bits >> k & 1]
    return found


def _elements(value: Value) -> Array:
    """Return the elements of `value`, for all the members of any batch."""
    bottom = payload(value)
    return expose(Tracer(bottom.level, bottom.var) if type(bottom) is Tracer else detached(bottom))


def _is_nonzero(slope: Array) -> Array:
    """Whether any element is not zero. A kernel finds a sum sooner than it combines tests."""
    return np.sum(abs(slope)) != 0


def warn_if_masked(
    watch: Watch, arguments: Iterable[tuple[Value, Sequence[Value], Sequence[Nans]]]
) -> None:
    """Warn if masked NaNs have left an argument with no slope at all.

    Each of the `arguments` comes with its derivatives and its `suspects`.
    """
    alarms = []
    for value, slopes, searches in arguments:
        x = payload(value)
        made = either([watch.skipped_made, *(nans.skipped_made for nans in searches)])
        void = either([watch.skipped_all, *(nans.skipped_all for nans in searches)])
        if 0 in x.shape or (isinstance(x, Box) and type(x) is not Tracer):  # a GPU would wait
            continue
        if not isinstance(x, Box) and made is False and void is False and x.flat[0] == x.flat[0]:
            continue
        arrays = list(map(_elements, (x, *slopes)))
        if any(type(g) is np.ndarray and g.flat[:: g.size // 61 + 1].any() for g in arrays[1:]):
            continue
        if isinstance(x, Box) and arrays[0].size > MOST_SEARCHED:  # a sample will have to do
            if device_of(x) != "cpu":  # and on a GPU even that takes several launches
                continue
            void = False
            count = len(arrays) if made is False else 1
            arrays[:count] = [np.ravel(a)[:: a.size // 61 + 1] for a in arrays[:count]]
        nans = np.isnan(arrays[0])
        cause = either([made, np.all(nans), void is not False and void & np.any(nans)])
        alarms.append(cause & np.logical_not(either(map(_is_nonzero, arrays[1:]))))
    if alarms:
        host.alert(either(alarms), message=_MASKED, category=FalseZeroWarning)
