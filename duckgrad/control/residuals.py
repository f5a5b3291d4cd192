"""What a backward pass that is itself a `scan`, as on a GPU, needs of each forward step.

That is each carry, except a large one of which a step reads and writes only small parts, as in
``u[i] = f(u[i - 1])``. For that one the parts that were read are enough, so a step costs what it
touches and not the whole array.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from duckgrad.core import elementwise, regions, windows
from duckgrad.core.graph import Call, Graph, Var
from duckgrad.core.values import Result, Value
from duckgrad.levels.tape import Taped

#: A part is small if its array is at least this many times its size.
_SMALL = 4
#: A carry up to this size is saved whole.
_TINY = 16

_READS = (regions.view, regions.pick, regions.gather, windows.read)
#: Their rules for derivatives need no element of their first argument.
_PASSES = {*_READS, regions.update, regions.scatter, windows.write}
_PASSES |= {regions.copy, elementwise.no_derivative}


class Residuals(NamedTuple):
    """Which of a body's `carries` are saved whole, and the `reads` that stand for the others."""

    carries: tuple[bool, ...]
    reads: tuple[Call, ...]

    def variables(self, graph: Graph) -> list[Var]:
        """Return all that is saved: the carries, and then the reads."""
        return [
            *(var for var, is_saved in zip(graph.inputs, self.carries) if is_saved),
            *self.reads,
        ]

    def replay(self, graph: Graph, inputs: Sequence[Value], reads: Sequence[Value]) -> list[Value]:
        """Run `graph` with the saved `reads`, on inputs in which the other carries are blank.

        A derivative still flows from each read to the array that it reads.
        """
        saved = dict(zip(self.reads, reads))

        def restored(call: Call, found: Result) -> Result:
            if call not in saved:
                return found
            return found.with_inner(saved[call]) if isinstance(found, Taped) else saved[call]

        return graph.run(inputs, restored)


def residuals_of(graph: Graph, carries: int) -> Residuals:
    """Return what must be saved of each step of a loop with this body and so many carries."""

    def find() -> Residuals:
        parts = [_parts_read(graph.quiet, var) for var in graph.inputs[:carries]]
        reads = dict.fromkeys(call for found in parts for call in found or ())
        return Residuals(tuple(found is None for found in parts), tuple(reads))

    return graph.cached(("residuals", carries), find)


def _parts_read(graph: Graph, carry: Var) -> list[Call] | None:
    """Return the small reads of `carry` or of what writes make of it. None if it has other uses."""
    if carry.size <= _TINY:
        return None
    versions, reads = {carry}, []
    for call in graph.steps:
        if versions.isdisjoint(call.args):
            continue
        if call.primitive not in _PASSES or not versions.isdisjoint(call.args[1:]):
            return None
        if call.primitive in _READS and call.size * _SMALL <= carry.size:
            reads.append(call)
        else:
            versions.add(call)
    return reads if sum(call.size for call in reads) < carry.size else None
