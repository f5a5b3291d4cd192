"""Finding the private parts of `scipy.stats`, which another release of SciPy may lack."""

from __future__ import annotations

import sys


def private(*paths: str) -> list[object]:
    """Return those of the objects at these dotted paths under `scipy.stats` that exist."""
    found: list[object] = []
    for path in paths:
        thing: object = sys.modules["scipy.stats"]
        for name in path.split("."):
            thing = getattr(thing, name, None)
        if thing is not None:
            found.append(getattr(thing, "__func__", thing))
    return found
