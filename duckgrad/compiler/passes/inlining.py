"""Deciding which values are stored, and which are computed wherever they are used."""

import math
from collections import Counter
from collections.abc import Collection

from duckgrad.compiler.lowerings.base import Form
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.core.graph import Call, Graph, Var
from duckgrad.dtypes import DType
from duckgrad.geometry import coordinates

#: A value that costs this much is computed again rather than stored and loaded.
_CHEAP = 10
#: Bounds the nesting of an expression, and so the recursion that builds it.
_DEEPEST = 40
#: A region is small if its array is at least this many times its size.
_SMALL = 8
#: Arrays up to this size stay in the nearest cache, where a store costs next to nothing.
TINY = 1024

_EXPRESSIONS = (Form.MAP, Form.VIEW, Form.GATHER, Form.PIECES)


def _form(call: Call, dtypes: Collection[DType]) -> Form:
    """Return the form of `call`. Only a view may have a dtype that kernels do not know."""
    lowering = lowering_of(call.primitive)
    is_known = call.dtype in dtypes and all(arg.dtype in dtypes for arg in call.args)
    return lowering.form(call) if is_known or lowering.is_view else Form.OPAQUE


class Inlining:
    """The form of each call in a graph, and the values that are `stored` in buffers.

    With `is_ragged`, no expression chooses by position, since that would tie it to one length.
    """

    def __init__(self, graph: Graph, dtypes: Collection[DType], is_ragged: bool = False) -> None:
        self.forms: dict[Var, Form] = {call: _form(call, dtypes) for call in graph.steps}
        if is_ragged:
            self.forms |= {c: Form.WRITE for c, form in self.forms.items() if form is Form.PIECES}
        self.stored = {var for var, form in self.forms.items() if form not in _EXPRESSIONS}
        self._store_what_calls_need(graph)
        self._store_what_is_costly(graph)
        self.last_read = self._last_reads(graph)

    def _source(self, var: Var) -> Var:
        """Return the value that `var` is a view of, which must be in memory for `var` to be."""
        while self.forms.get(var) is Form.VIEW and var not in self.stored:
            var = var.args[0]
        return var

    def _store_what_calls_need(self, graph: Graph) -> None:
        """Store the outputs, the arguments of opaque calls, and whatever is read by address."""
        forms, stored = self.forms, self.stored
        stored.update(
            var if var.size != self._source(var).size else self._source(var)
            for var in graph.outputs
        )
        overwritten = {var.args[0] for var, form in forms.items() if form is Form.WRITE}
        for call in graph.steps:
            if call.subgraphs:
                overwritten.update(
                    call.args[: lowering_of(call.primitive).repetition(call).carries]
                )
        for call in graph.steps:
            if (form := forms[call]) is Form.OPAQUE:
                stored.update(map(self._source, call.args))
            elif form is Form.GATHER or form is Form.VIEW:
                base = call.args[0]
                gathers = form is Form.GATHER
                if gathers or (call.size and not coordinates(call.params["region"], base.shape)):
                    stored.add(base)  # it is addressed by position in C order
                if base in overwritten and call.size * _SMALL <= base.size:
                    stored.add(call)  # read now, so that the write can happen in place

    def _store_what_is_costly(self, graph: Graph) -> None:
        """Store each value that would otherwise be computed many times, or nested too deeply."""
        forms, stored = self.forms, self.stored
        uses: Counter[Var] = Counter(graph.outputs)
        moved: set[Var] = set()  # used at other indices than its own
        stretched: set[Var] = set()  # each element is used many times
        for call in reversed(graph.steps):
            form, transparent = forms[call], forms[call] is Form.VIEW and call not in stored
            reads = math.prod(lowering_of(call.primitive).domain(call))
            for arg in set(call.args):
                uses[arg] += uses[call] if transparent else 1
                shifted = transparent and (call in moved or call.size < arg.size)
                if shifted or (form is Form.PIECES and arg.shape != call.shape):
                    moved.add(arg)
                broadcast = form is not Form.PIECES and arg.size < reads
                if broadcast or (transparent and call in stretched):
                    stretched.add(arg)

        costs: dict[Var, int] = {}
        depths: dict[Var, int] = {}
        pieced: set[Var] = set()
        for call in graph.steps:
            if (form := forms[call]) is Form.VIEW and call.args[0] in pieced:  # noqa: SIM102
                if not _keeps_axes(call):
                    stored.add(call.args[0])
            if call in stored:
                continue
            inlined = [arg for arg in set(call.args) if arg in costs and arg not in stored]
            loads = sum(arg.size > 1 for arg in set(call.args)) - len(inlined)
            own = lowering_of(call.primitive).cost(call)
            cost = costs[call] = own + max(loads, 0) + sum(costs[arg] for arg in inlined)
            depth = depths[call] = 1 + max((depths[arg] for arg in inlined), default=0)
            if form is Form.PIECES or not pieced.isdisjoint(inlined):
                pieced.add(call)
            if form is Form.VIEW and depth < _DEEPEST:
                continue
            limit = 2 if call in moved or call.size <= TINY else _CHEAP
            repeated = (uses[call] > 1 and cost > limit) or (call in stretched and cost > 3)
            if repeated or depth >= _DEEPEST:
                stored.add(call)

    def _last_reads(self, graph: Graph) -> dict[Var, float]:
        """Return, for each value, the position of the last step whose statement reads it."""
        last: dict[Var, float] = dict.fromkeys(graph.outputs, math.inf)
        for position, call in reversed(list(enumerate(graph.steps))):
            is_stored = call in self.stored
            own = position if is_stored or lowering_of(call.primitive).checks else 0
            when = max(own, 0 if is_stored else last.get(call, 0))
            for arg in call.args:
                last[arg] = max(last.get(arg, 0), when)
        return last


def _keeps_axes(view: Call) -> bool:
    """Whether each axis of a view's base follows at most one axis of the view."""
    found = coordinates(view.params["region"], view.args[0].shape) if view.size else None
    return found is not None and all(sum(map(bool, axis)) <= 1 for axis in zip(*found.steps))
