"""The *history* of a run: memory in which loops keep what their backward passes will read.

Each step of a `record` takes the next *frame* of it, and each step of the matching `rewind` reads
the frame before the last one that it read. Both take the parameters of a `scan`, and a `frame`.
They exist only in graphs that are being compiled.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from duckgrad.control.loops import scan
from duckgrad.core.graph import Var
from duckgrad.core.primitive import Primitive, same_spec
from duckgrad.dtypes import INT64, Shaped, Spec

#: A loop whose history would take more bytes keeps checkpoints, and computes the rest again.
BUDGET = 1 << 29
#: A run whose history takes more bytes all the same raises `MemoryError`.
LIMIT = 1 << 32


class Frame(NamedTuple):
    """Where the values of one step lie, in bytes from the start of its frame."""

    offsets: tuple[int, ...]
    size: int
    alignment: int
    #: Inner loops put their frames between these, so each starts with the place of the one before.
    is_linked: bool


def frame_for(values: Sequence[Var], is_linked: bool) -> Frame:
    """Lay out `values` one after another."""
    alignment = 64 if any(nbytes(var) >= 4096 for var in values) else 8
    offsets, end = [], 8 * is_linked
    for var in values:
        grain = alignment if nbytes(var) >= 4096 else min(var.dtype.itemsize, 8)
        offsets.append(-(-end // grain) * grain)
        end = offsets[-1] + nbytes(var)
    return Frame(tuple(offsets), -(-end // alignment) * alignment, alignment, is_linked)


def nbytes(var: Var) -> int:
    """Return how much memory the elements of `var` take."""
    return var.size * var.dtype.itemsize


def _compiled_only(*_: object, **__: object) -> NoReturn:
    raise AssertionError("only native code has a history")


def _results(*args: Shaped, frame: Frame, **params: Any) -> list[Spec]:
    assert scan.infer is not None
    specs: list[Spec] = scan.infer(*args, **params)
    return specs


#: The body's last outputs go to the frame. In their place it gives where the last frame lies.
record = Primitive(
    "record",
    _compiled_only,
    lambda *a, frame, **p: [
        *_results(*a, frame=frame, **p)[: -len(frame.offsets)],
        Spec((), INT64),
    ],
    multiple=True,
    graphs=("graph",),
)
#: The body's last inputs come from the frame. Its last argument says where the first frame lies.
rewind = Primitive("rewind", _compiled_only, _results, multiple=True, graphs=("graph",))
#: ``snapshot(x)``: a copy that is made where it stands, so that `x` may then be overwritten.
snapshot = Primitive("snapshot", _compiled_only, same_spec)
