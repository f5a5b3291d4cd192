"""Primitives that run a graph of their own, and the one that picks a result of such a call."""

from duckgrad.compiler import history
from duckgrad.compiler.lowerings.base import Form, Lowering, Repetition
from duckgrad.compiler.statements import Statements
from duckgrad.core.graph import Call


class Part(Lowering):
    """Gives a buffer to one result of a call with several."""

    def lower_opaque(self, out: Statements, call: Call) -> None:
        step, k = out.opaques[call.args[0]], call.params["index"]
        out.locations[call] = step.results[k] = step.results.get(k) or out.allocate(call)


class Repeated(Lowering):
    """A `scan`, or one of the loops that use the history."""

    def repetition(self, call: Call) -> Repetition:
        found = Repetition(
            *(call.params[k] for k in ("length", "carries", "xs", "reverse", "tested"))
        )
        frame, saves = call.params.get("frame"), call.primitive is history.record
        return found._replace(saves=frame) if saves else found._replace(restores=frame)

    def lower_opaque(self, out: Statements, call: Call) -> None:
        out.opaque(call, call.params["carries"])


class Snapshot(Lowering):
    """A copy that no pass removes or puts off."""

    def form(self, call: Call) -> Form:
        return Form.WRITE

    def lower(self, out: Statements, call: Call) -> None:
        out.locations[call] = out.duplicate(call.args[0])
