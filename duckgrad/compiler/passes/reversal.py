"""Turning each `pullback` into a loop that records a history, and one that rewinds it.

The first takes the place of the forward loop. It saves the fewest bytes from which cheap
operations give all that the second needs, so a step that touches one element saves about one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from duckgrad.compiler import history
from duckgrad.compiler.builder import Builder, uniform
from duckgrad.compiler.lowerings.base import Form
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.passes.cuts import cheapest_cut
from duckgrad.compiler.passes.simplification import simplified
from duckgrad.control import checkpoints
from duckgrad.control.derivatives import chunks
from duckgrad.control.loops import ENDLESS, Scan, scan
from duckgrad.control.pullbacks import Pullback, pullback
from duckgrad.core.graph import TUPLE, Call, Constant, Graph, Var, part
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.dtypes import BOOL, INT64
from duckgrad.traversal import walk

#: An operation that costs no more for each element is computed again rather than saved.
_CHEAP = 12
#: How many steps a loop is taken to have, if that depends on its data.
_FEW = 4
_ADD, _SUBTRACT, _GREATER = (UFUNCS[ufunc] for ufunc in (np.add, np.subtract, np.greater))


def _is_cheap(var: Var) -> bool:
    if not isinstance(var, Call):
        return False
    lowering = lowering_of(var.primitive)
    is_expression = lowering.form(var) in (Form.MAP, Form.VIEW, Form.GATHER, Form.PIECES)
    return is_expression and lowering.cost(var) <= _CHEAP


def _integer(value: int) -> Var:
    return Constant(np.int64(value))


def _pace(carry: Var, output: Var) -> int | None:
    """Return what each step adds to an integer carry, if that is a constant."""
    if output.primitive is not _ADD or output.args[0] is not carry or carry.dtype != INT64:
        return None
    return None if carry.shape or (pace := uniform(output.args[1])) is None else int(pace)


class _Passes:
    """The two loops for one `pullback`.

    `prices` say what it costs to have each of the loop's arguments at hand in the backward pass,
    in bytes that the loop around it must save.
    """

    def __init__(self, back: Pullback, prices: Sequence[float]) -> None:
        self._back, loop, count = back, back.loop, len(back.active)
        steps = min(loop.length, _FEW) if loop.tested else loop.length
        joint = simplified(back.joint)
        inputs, self._seeds = chunks(joint.inputs, count)
        self._prices = {var: price / steps for var, price in zip(inputs, prices)}
        for carry, output in zip(inputs[: loop.carries], joint.outputs):
            is_counter = _pace(carry, output) is not None and loop.length > 1
            self._prices[carry] = 8 / steps if is_counter else history.nbytes(carry)
        joint, inner = _reversed(joint, self._pricing(joint).__getitem__)
        self._inputs, self._joint = inputs, joint
        self._outputs, self._slopes = chunks(joint.outputs, len(loop.graph.outputs))

        late = set(self._seeds)
        late.update(call for call in joint.steps if not late.isdisjoint(call.args))
        checks = [call for call in joint.steps if call.effect and call not in late]
        early = set(walk([*self._outputs, *checks]))
        users = [arg for call in joint.steps if call in late for arg in call.args]
        needed = [var for var in (*users, *self._slopes) if var not in late]

        def can_repeat(var: Var) -> bool:
            source = var.args[0] if var.primitive is part else var
            return isinstance(var, Call) and (source not in early or _is_cheap(var))

        self._cut = cheapest_cut(needed, can_repeat, self._price)
        self._checks = checks
        pairs = zip(inputs[: loop.carries], self._outputs)
        paces = {carry: _pace(carry, output) for carry, output in pairs if carry in self._cut}
        self._counters = {var: n for var, n in paces.items() if n is not None and loop.length > 1}
        given = {*inputs[loop.carries :], *self._counters}
        self._saved = [var for var in self._cut if var not in given]
        self._saved.sort(key=lambda var: -var.dtype.itemsize)
        self._frame = history.frame_for(self._saved, inner > 0 and loop.length > 1)
        self._is_counted = loop.tested and loop.length > 1
        #: About how many bytes of history one step takes, with the loops inside it.
        self.step_bytes = self._frame.size + inner

    def _price(self, var: Var) -> float:
        """Return how many bytes of each frame it takes to have `var` in the backward pass."""
        return math.inf if var.dtype == TUPLE else self._prices.get(var, history.nbytes(var))

    def _pricing(self, graph: Graph) -> dict[Var, float]:
        """Return a bound on that price for each variable, which may be computed again."""
        found = {var: self._price(var) for var in graph.inputs}
        for call in graph.steps:
            again = sum(found.get(arg, 0) for arg in call.args) if _is_cheap(call) else math.inf
            found[call] = min(self._price(call), again)
        return found

    def forward(self, builder: Builder, args: Sequence[Var]) -> list[Var]:
        """Add the loop that records, and return the results of the scan that it stands for."""
        loop, body = self._back.loop, Builder()
        kept = {v: body.call(history.snapshot, v) for v in self._saved if not isinstance(v, Call)}
        needed = set(walk([*self._outputs, *self._checks, *self._saved]))
        body.steps += [call for call in self._joint.steps if call in needed]
        inputs, outputs, given = list(self._inputs), list(self._outputs), list(args)
        if self._is_counted:
            inputs.insert(loop.carries, count := Var((), INT64))
            outputs.insert(loop.carries, body.call(_ADD, count, _integer(1)))
            given.insert(loop.carries, _integer(0))
        graph = Graph(inputs, body.steps, [*outputs, *(kept.get(v, v) for v in self._saved)])
        params = loop._replace(graph=graph, carries=loop.carries + self._is_counted)._asdict()
        if self._saved:
            *found, self._place = builder.parts(history.record, *given, **params, frame=self._frame)
        else:
            found = builder.parts(scan, *given, **params)
        self._count = found.pop(loop.carries) if self._is_counted else None
        self._finals = dict(zip(self._inputs, found))
        return found

    def backward(self, builder: Builder, given: Sequence[Var]) -> list[Var]:
        """Add the loop that rewinds, and return the results of the `pullback`."""
        back, loop, body = self._back, self._back.loop, Builder()
        args, seeds, totals = back.split(given)
        in_carry, in_xs, _ = map(sum, loop.split(back.active))
        g_carry, g_xs, sums = chunks(self._slopes, in_carry, in_xs)
        carry_seeds, y_seeds, total_seeds = chunks(self._seeds, in_carry, len(seeds) - in_carry)
        # Each carry as its input, its output and its start.
        carries: list[tuple[Var, Var, Var]] = []
        if self._count is not None:
            left = body.call(_SUBTRACT, count := Var((), INT64), _integer(1))
            goes = body.call(_GREATER, left, _integer(0))
            carries += [(Var((), BOOL), goes, builder.call(_GREATER, self._count, _integer(0)))]
            carries += [(count, left, self._count)]
        elif loop.tested:
            carries.append((Var((), BOOL), Constant(np.False_), args[0]))
        new: dict[Var, Var] = {var: Var(var.shape, var.dtype) for var in self._saved}
        for var, pace in self._counters.items():
            new[var] = body.call(_SUBTRACT, after := Var((), INT64), _integer(pace))
            carries.append((after, new[var], self._finals[var]))
        first = len(carries)
        for call in self._in_order(walk(self._slopes, set(self._cut))):
            new[call] = body.like(call, [new.get(arg, arg) for arg in call.args])
        ends = [new.get(var, var) for var in (*g_carry, *sums)]
        carries += zip((*carry_seeds, *total_seeds), ends, (*seeds[:in_carry], *totals))
        _, xs, constants = loop.split(list(zip(self._inputs, args)))
        rows = [*(x for x in xs if x[0] in self._cut), *zip(y_seeds, seeds[in_carry:])]
        others = [*rows, *(each for each in constants if each[0] in self._cut)]
        graph = Graph(
            [*(each[0] for each in (*carries, *others)), *(new[var] for var in self._saved)],
            body.steps,
            [*(each[1] for each in carries), *(new.get(var, var) for var in g_xs)],
        )
        params = Scan(graph, len(carries), len(rows), loop.length, not loop.reverse, loop.tested)
        starts = [each[-1] for each in (*carries, *others)]
        if self._saved:
            extra = params._asdict() | {"frame": self._frame}
            found = builder.parts(history.rewind, *starts, self._place, **extra)
        else:
            found = builder.parts(scan, *starts, **params._asdict())
        _, by_carry, by_constants, by_xs = chunks(found, first, in_carry, len(totals))
        return [*by_carry, *by_xs, *by_constants]

    def _in_order(self, variables: Sequence[Var]) -> list[Call]:
        """Return the calls among `variables` in their first order, so writes stay in place."""
        chosen = set(variables)
        return [call for call in self._joint.steps if call in chosen]


class _Checkpointed:
    """The same for a loop that runs in segments, and records each just before it is rewound."""

    def __init__(self, back: Pullback, graph: Graph) -> None:
        self._count = len(back.loop.graph.outputs)
        self._graph, self.nbytes = _reversed(simplified(graph), lambda _: 0, may_divide=False)
        self._new: dict[Var, Var] = {}

    def _add(self, builder: Builder, args: Sequence[Var], outputs: Sequence[Var]) -> list[Var]:
        """Add each step that these first inputs make possible, and return `outputs`."""
        new = self._new
        new.update((var, arg) for var, arg in zip(self._graph.inputs, args) if var not in new)
        for call in self._graph.steps:
            if call not in new and all(a in new or a.constant is not None for a in call.args):
                new[call] = builder.like(call, [new.get(arg, arg) for arg in call.args])
        return [new.get(var, var) for var in outputs]

    def forward(self, builder: Builder, args: Sequence[Var]) -> list[Var]:
        return self._add(builder, args, self._graph.outputs[: self._count])

    def backward(self, builder: Builder, given: Sequence[Var]) -> list[Var]:
        return self._add(builder, given, self._graph.outputs[self._count :])


def _planned(
    back: Pullback, prices: Sequence[float], may_divide: bool
) -> tuple[_Passes | _Checkpointed, float]:
    """Return the loops for a `pullback`, and about how many bytes of history they take."""
    passes, loop = _Passes(back, prices), back.loop
    if loop.length == ENDLESS:  # its length is not known, so large steps are taken to be many
        steps, size = _FEW, history.BUDGET // 4 // max(passes.step_bytes, 1)
        is_long = passes.step_bytes * 4096 > history.BUDGET
    else:
        steps, state = loop.length, sum(map(history.nbytes, loop.graph.inputs[: loop.carries]))
        size = math.sqrt(steps * state / max(passes.step_bytes, 1))
        size = max(size, history.BUDGET // 16 // max(passes.step_bytes, 1))
        is_long = steps * passes.step_bytes > history.BUDGET and size <= steps / 2
    is_divided = may_divide and is_long and loop.length >= 4
    if is_divided and (graph := checkpoints.in_segments(back, max(int(size), 2))) is not None:
        segments = _Checkpointed(back, graph)
        return segments, segments.nbytes
    return passes, passes.step_bytes * steps


def _reversed(
    graph: Graph, price: Callable[[Var], float], may_divide: bool = True
) -> tuple[Graph, float]:
    """Return `graph` with no `pullback`, and about how many bytes of history it takes."""
    pullbacks = [call for call in graph.steps if call.primitive is pullback]
    if not pullbacks:
        return graph, 0
    scans: dict[Hashable, Call] = {
        (Scan(**call.params), *call.args): call for call in graph.steps if call.primitive is scan
    }
    plans: dict[Var, _Passes | _Checkpointed] = {}
    total, builder = 0.0, Builder()
    for call in pullbacks:
        back = Pullback(**call.params)
        args = back.split(call.args)[0]
        prices = [0 if arg.constant is not None else price(arg) for arg in args]
        plans[call], nbytes = _planned(back, prices, may_divide)
        total += nbytes
        if (forward := scans.pop((back.loop, *args), None)) is not None:
            plans[forward] = plans[call]
    new: dict[Var, Var] = {}
    results: dict[Var, list[Var]] = {}
    forwards: dict[object, list[Var]] = {}
    for call in graph.steps:
        args = [new.get(arg, arg) for arg in call.args]
        if (plan := plans.get(call)) is not None:
            if plan not in forwards:
                forwards[plan] = plan.forward(builder, args[: len(call.params.get("active", args))])
            results[call] = (
                forwards[plan] if call.primitive is scan else plan.backward(builder, args)
            )
        elif call.primitive is part and call.args[0] in results:
            new[call] = results[call.args[0]][call.params["index"]]
        else:
            new[call] = builder.like(call, args)
    outputs = [new.get(var, var) for var in graph.outputs]
    return Graph.pruned(graph.inputs, builder.steps, outputs), total


def with_histories(graph: Graph) -> Graph:
    """Return a simplified graph with each `pullback` replaced by the loops that compute it."""
    return _reversed(graph, lambda _: 0)[0]
