"""Guards on the state that a function can reach, taken before it is traced."""

from __future__ import annotations

import functools
import random
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from duckgrad.capture.guards import places
from duckgrad.capture.guards.bytecode import Usage
from duckgrad.capture.guards.places import Place
from duckgrad.capture.guards.reachable import Walk
from duckgrad.capture.source import Source
from duckgrad.core.tensor import Tensor


class Guards:
    """A snapshot of the state that `roots` reach. The first root is the function."""

    def __init__(self, roots: Sequence[Any]) -> None:
        usage = Usage()
        while not (walk := Walk(roots, usage)).found.within(usage):
            usage.include(walk.found)
        self._usage = usage
        self._places = list(walk.places.values())
        self._objects = walk.objects
        things = walk.objects.values()
        self.tensors = [thing for thing in things if type(thing) is Tensor]
        self._places += [
            places.Attribute(None, t, part) for t in self.tensors for part in ("_cell", "_view")
        ]
        self._watched: list[Place] = []
        self._edits = [
            places.ArrayElements(None, a) for a in walk.editable.values() if a.flags.writeable
        ]
        self.arrays = [thing for thing in things if isinstance(thing, np.ndarray)]
        kinds = np.random.Generator | np.random.BitGenerator | np.random.RandomState | random.Random
        generators: list[Any] = [
            thing.bit_generator if isinstance(thing, np.random.Generator) else thing
            for thing in things
            if isinstance(thing, kinds)
        ]
        # Libraries draw from Python's generator in threads of their own, so it counts if reached.
        generators += [random] * self.reaches(random)
        self._streams = [places.Stream(None, each) for each in (np.random, *generators)]
        #: Whether the code may advance an iterator, which nothing could check or undo.
        self.iterates = "next" in usage.globals and any(isinstance(t, Iterator) for t in things)

    def reaches(self, thing: Any) -> bool:
        """Whether `thing` is one of the objects that the roots reach."""
        return id(thing) in self._objects

    def drew(self) -> bool:
        """Whether a random generator has moved."""
        return not all(stream.holds() for stream in self._streams)

    def changed(self) -> bool:
        """Whether state has changed, other than counters and logs that the code only adds to."""
        state = [place for place in self._places if not self._is_log(place)]
        return not all(place.holds() for place in (*state, *self._edits))

    def _is_log(self, place: Place) -> bool:
        """Whether the code writes to `place` and never reads it, as with a counter or a log."""
        return place.name in self._usage.written and place.name not in self._usage.read

    def restore(self) -> None:
        """Undo what a trace did, so that the plain call starts where the trace did."""
        ours = [place for place in self._places if self._may_write(place)]
        for place in (*ours, *self._edits, *self._streams):
            if not place.holds():
                place.restore()

    def _may_write(self, place: Place) -> bool:
        """Whether the code can have changed `place`; if not, another thread has."""
        if type(place) is places.Contents:  # it may be reached under a local name
            return not isinstance(place.holder, types.MappingProxyType)
        return place.name in self._usage.written

    def settle(self) -> None:
        """Choose what `hold` checks: all but the counters and logs that the trace added to."""
        self._watched = [
            place for place in self._places if not self._is_log(place) or place.holds()
        ]

    def forget(self) -> None:
        """Free what only `restore` needs."""
        self._places, self._edits, self._streams = [], [], []

    def emit(self, source: Source) -> None:
        """Add the checks of `hold` to a generated function. A check that raises has failed."""
        for place in self._watched:
            source.require(place.condition(source))

    @functools.cached_property
    def _check(self) -> Callable[[], bool | None]:
        source = Source()
        self.emit(source)
        return source.function("", "True")

    def hold(self) -> bool:
        """Whether each place that `settle` chose still holds what it did."""
        try:
            return bool(self._check())
        except ValueError:  # a closure's variable was deleted
            return False
