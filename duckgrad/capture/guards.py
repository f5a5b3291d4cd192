"""The guards of one trace: what must still hold, outside the function, for a replay to be right."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

import numpy as np

from duckgrad.caches import computed_once
from duckgrad.state.arrays import ArrayBytes
from duckgrad.state.feeds import Lookup
from duckgrad.state.journal import Journal
from duckgrad.state.places import Place
from duckgrad.state.source import Source
from duckgrad.twins.sessions import running


class Guards:
    """Keeps what a `journal` has seen being read, and nothing else of the trace.

    It does not keep alive the objects whose ids are in `weak`.
    """

    def __init__(self, journal: Journal, weak: Collection[int]) -> None:
        self._weak = weak
        self._places = list(journal.guards.values())
        self._lookups = [feed for feed in journal.feeds.values() if isinstance(feed, Lookup)]
        for place in (*(p for p, _ in self._places), *(feed.place for feed in self._lookups)):
            place.weaken(weak)
        self._roots = journal.roots
        #: The outside arrays whose elements are constants of the graph, and that it never writes.
        self.arrays = [
            place.holder
            for place, _ in self._places
            if isinstance(place, ArrayBytes) and id(place.root) not in journal.cells
        ]

    def emit(self, source: Source) -> None:
        """Add the checks of `hold` to a generated function. A check that raises has failed."""
        for place, _ in self._places:
            source.require(place.condition(source))
        for feed in self._lookups:
            source.require(f"{source.name(feed.holds)}()")
        arrays = [feed for feed in self._lookups if isinstance(feed.place.value, np.ndarray)]
        if len(arrays) > 1:  # the trace took them for different objects
            fetched = ", ".join(f"id({source.name(feed.get)}())" for feed in arrays)
            source.require(f"len({{{fetched}}}) == {len(arrays)}")

    @computed_once
    def _check(self) -> Callable[[], bool | None]:
        source = Source(self._weak)
        self.emit(source)
        return source.function("", "True")

    def hold(self) -> bool:
        """Whether each place that the function read holds what it did."""
        if (session := running()) is not None and not self._roots.keys().isdisjoint(
            session.promoted
        ):
            return False
        try:
            return bool(self._check())
        except (ValueError, IndexError):  # a closure's variable was deleted, or a list is shorter
            return False

    def failures(self) -> Iterator[tuple[Place, str]]:
        """Yield each place that has changed, with the line that read it."""
        yield from ((place, line) for place, line in self._places if not place.holds())
