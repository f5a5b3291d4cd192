"""Primitives that run a graph of their own, and the one that picks a result of such a call."""

from duckgrad.compiler.lowerings.base import Lowering, Repetition
from duckgrad.compiler.statements import Statements
from duckgrad.control.loops import Scan
from duckgrad.core.graph import Call


class Part(Lowering):
    """Gives a buffer to one result of a call with several."""

    def lower_opaque(self, out: Statements, call: Call) -> None:
        out.opaques[call.args[0]].results[call.params["index"]] = out.allocate(call)


class Repeated(Lowering):
    """A `scan`."""

    def repetition(self, call: Call) -> Repetition:
        scan = Scan(**call.params)
        return Repetition(scan.length, scan.carries, scan.xs, scan.reverse)
