"""The state that a function can reach, as it stood at one moment, judging by its bytecode.

This serves code that has no twin to report what it really reads and writes.
"""

from __future__ import annotations

import random
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from duckgrad.caches import computed_once
from duckgrad.core.tensor import Tensor
from duckgrad.state import places
from duckgrad.state.bytecode import Usage
from duckgrad.state.places import Place
from duckgrad.state.reachable import Walk


def is_generator(thing: object) -> bool:
    """Whether `thing` is a source of random numbers, NumPy's or Python's."""
    if isinstance(thing, random.Random):
        return True
    module = sys.modules.get("numpy.random")  # it loads when it is first used
    kinds = (module.Generator, module.BitGenerator, module.RandomState) if module else ()
    return isinstance(thing, kinds)


class Stream(Place):
    """The state of a random generator."""

    def __init__(self, generator: Any) -> None:
        is_module = isinstance(generator, types.ModuleType)
        super().__init__(generator if is_module else getattr(generator, "bit_generator", generator))

    def get(self) -> Any:
        if hasattr(self.holder, "get_state"):  # it keeps a spare normal deviate as well
            return self.holder.get_state(legacy=False)
        if hasattr(self.holder, "state"):
            return self.holder.state
        return None if isinstance(self.holder, random.SystemRandom) else self.holder.getstate()

    def put(self, value: Any) -> None:
        if hasattr(self.holder, "set_state"):
            self.holder.set_state(value)
        elif hasattr(self.holder, "state"):
            self.holder.state = value
        elif value is not None:
            self.holder.setstate(value)

    def holds(self) -> bool:
        return self.value is not None and _same_state(self.get(), self.value)

    def __str__(self) -> str:
        return "the state of a random generator"


def _same_state(now: Any, then: Any) -> bool:
    if isinstance(now, dict):
        return now.keys() == then.keys() and all(_same_state(now[key], then[key]) for key in now)
    return bool(np.array_equal(now, then) if isinstance(now, np.ndarray) else now == then)


class Snapshot:
    """The places that `roots` reach, with what each holds now. The first root is the function.

    With `like`, the names that the code of that snapshot uses are followed too.
    """

    def __init__(self, roots: Sequence[object], like: Snapshot | None = None) -> None:
        usage = Usage() if like is None else like._usage
        while not (walk := Walk(roots, usage)).found.within(usage):
            usage.include(walk.found)
        self._usage: Usage = usage
        self.places = list(walk.places.values())
        self.objects = list(walk.objects.values())
        self.tensors = [thing for thing in self.objects if type(thing) is Tensor]
        self.arrays = [thing for thing in self.objects if isinstance(thing, np.ndarray)]

    @property
    def iterates(self) -> bool:
        """Whether the code may advance an iterator, which nothing could check or undo."""
        return "next" in self._usage.globals and any(isinstance(t, Iterator) for t in self.objects)

    def streams(self) -> list[Stream]:
        """Return the present state of each random generator that the code may draw from."""
        # Libraries draw from Python's generator in threads of their own, so it counts if reached.
        reached = (thing for thing in self.objects if thing is random or is_generator(thing))
        return list(map(Stream, (np.random, *reached)))

    def may_write(self, place: Place) -> bool:
        """Whether the code can have changed `place`. If not, a change is another thread's."""
        if type(place) is places.Contents:  # it may be reached under a local name
            return not isinstance(place.holder, types.MappingProxyType)
        return place.name in self._usage.written

    @computed_once
    def _only_read(self) -> list[Place]:
        """The variables, attributes and named containers that the code reads and never writes."""
        named = (p for p in self.places if p.name is not None and p.name not in self._usage.written)
        return [place for place in named if not isinstance(place.holder, types.MappingProxyType)]

    def holds(self) -> bool:
        """Whether all that the code only reads is as it was."""
        return all(place.holds() for place in self._only_read)

    def applied_to(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function that calls `function` with what the code only reads put back."""

        def reinstated(*args: Any) -> Any:
            moved = [(place, place.get()) for place in self._only_read if not place.holds()]
            try:
                for place, _ in moved:
                    place.restore()
                return function(*args)
            finally:
                for place, now in moved:
                    place.put(now)

        return reinstated
