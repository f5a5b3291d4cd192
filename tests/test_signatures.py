"""The public signatures, against a snapshot. Programs that use them must keep working.

After adding a name or an optional parameter, run ``python -m tests.test_signatures``.
"""

import inspect
from pathlib import Path

import numpy as np

import duckgrad as dg
from duckgrad import drivers

SNAPSHOT = Path(__file__).parent / "data" / "signatures.txt"


def parameters(thing):
    if not callable(thing) or isinstance(thing, np.ufunc):
        return ""
    if isinstance(thing, type) and (issubclass(thing, Exception) or thing.__module__ == "numpy"):
        return f"({thing.__base__.__name__})" * issubclass(thing, Exception)
    if getattr(thing, "_is_protocol", False):
        return ""
    found = inspect.signature(thing)
    bare = [
        p.replace(annotation=p.empty, default=... if " at 0x" in repr(p.default) else p.default)
        for p in found.parameters.values()
    ]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def signatures():
    lines = [
        f"{module.__name__}.{name}{parameters(getattr(module, name))}"
        for module in (dg, dg.linalg, dg.fft, dg.special, drivers)
        for name in sorted(module.__all__)
    ]
    members = [name for name in dir(dg.Tensor) if not name.startswith("_")]
    return lines + [f"Tensor.{name}{parameters(getattr(dg.Tensor, name))}" for name in members]


def test_the_public_signatures_are_those_of_the_snapshot():
    assert signatures() == SNAPSHOT.read_text().splitlines()


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(signatures()) + "\n")
