"""Making a scan do less: for only one of its results, or with what never changes done before it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from duckgrad.control.loops import ENDLESS, Scan, scan
from duckgrad.core import elementwise, tensor, views
from duckgrad.core.graph import Call, Graph, Var, part, parts_of
from duckgrad.core.modes import current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Result, Value
from duckgrad.traversal import walk

#: A value of at most so many elements is worth computing before a loop that may take no step.
_SMALL = 64


def _sliced(graph: Graph, outputs: Sequence[Var]) -> Graph:
    """Return the graph of these outputs alone, with no checks, whose scans are sliced too."""
    needed, used = set(outputs), dict[Var, set[int]]()
    plans: dict[Var, tuple[Scan, list[int], list[int]]] = {}
    for call in reversed(graph.steps):
        if call in needed and call.primitive is scan and not call.params["xs"]:
            plans[call] = _restricted(Scan(**call.params), used[call])
            needed.update(call.args[k] for k in plans[call][2])
        elif call in needed:
            needed.update(call.args)
            if call.primitive is part:
                used.setdefault(call.args[0], set()).add(call.params["index"])
    new: dict[Var, Var] = {}
    results: dict[Var, dict[int, Call]] = {}
    steps: list[Call] = []
    for call in (each for each in graph.steps if each in needed):
        args = [new.get(arg, arg) for arg in call.args]
        if call in plans:
            loop, kept, given = plans[call]
            steps += (made := parts_of(scan, [args[k] for k in given], loop._asdict()))
            results[call] = dict(zip(kept, made[1:]))
        elif call.primitive is part and call.args[0] in results:
            new[call] = results[call.args[0]][call.params["index"]]
        else:
            steps.append(copy := call.with_args(args))
            new[call] = copy
    return Graph(graph.inputs, steps, [new.get(var, var) for var in outputs])


def _restricted(loop: Scan, wanted: Collection[int]) -> tuple[Scan, list[int], list[int]]:
    """Return a scan with the `wanted` results, and which results and arguments of `loop` it has."""
    graph, kept = loop.graph, sorted({*wanted, *range(loop.tested)})
    if loop.length == ENDLESS or not graph.is_on_cpu:  # a check may be all that ends it
        return loop, list(range(len(graph.outputs))), list(range(len(graph.inputs)))
    while True:
        body = _sliced(graph, [graph.outputs[k] for k in kept])
        read = {*body.outputs, *(arg for call in body.steps for arg in call.args)}
        given = [
            k
            for k, var in enumerate(graph.inputs)
            if var in read or (k in kept and k < loop.carries)
        ]
        if (wider := sorted({*kept, *(k for k in given if k < loop.carries)})) == kept:
            body = Graph([graph.inputs[k] for k in given], body.steps, body.outputs)
            return (
                loop._replace(graph=body, carries=sum(k < loop.carries for k in kept)),
                kept,
                given,
            )
        kept = wider


def one_carry(loop: Scan, k: int, args: Sequence[Tensor]) -> Tensor:
    """Return the last value of carry number `k`, from a scan that computes only what that needs."""
    smaller, kept, given = _restricted(loop, [k])
    found: Tensor = smaller.bind([args[j] for j in given])[kept.index(k)]
    return found


def hoisted(loop: Scan, args: Sequence[Tensor]) -> tuple[Scan, list[Tensor]]:
    """Compute now what is the same in every step. Return the scan of the rest, with arguments."""
    graph, first = loop.graph, loop.carries + loop.xs
    given = dict(zip(graph.inputs[first:], args[first:]))
    fixed, worthy = set(given), set[Var]()
    for call in graph.steps:
        is_plain = not (call.effect or call.primitive.multiple or call.primitive.writes)
        is_fixed = is_plain and all(arg in fixed or arg.constant is not None for arg in call.args)
        is_small = (
            max(var.size for var in (call, *tuple(call.args) * ("region" not in call.params)))
            <= _SMALL
        )
        is_map = isinstance(call.primitive, elementwise.Elementwise)
        is_map = is_map and call.size <= max(arg.size for arg in call.args)
        if (
            is_fixed and loop.length > 1 and (is_small or not loop.tested) and not current().ieee
        ):  # zero times NaN
            fixed.add(call)
            worthy |= {call} if is_small or is_map else set()
    steps = [call for call in graph.steps if call not in worthy]
    needed = walk([*graph.outputs, *(call for call in steps if call.effect)], worthy)
    read = dict.fromkeys([*graph.outputs, *(arg for call in needed for arg in call.args)])
    values: dict[Var, Result] = {var: views.keep(t) for var, t in given.items()}
    for var in walk([var for var in read if var in worthy], values):
        known = [values[arg] for arg in var.args]
        values[var] = var.evaluate(known) if isinstance(var, Call) else views.value_of(var.constant)
    # An array that came twice would have two cotangents, and adding those costs all of it.
    distinct: dict[int, tuple[Var, Value]] = {}
    new: dict[Var, Var] = {}
    for var in (each for each in read if each in worthy or each in given):
        value = values[var]
        assert not isinstance(value, tuple)
        new[var] = distinct.setdefault(id(value), (Var(var.shape, var.dtype, var.device), value))[0]
    inputs = [*graph.inputs[:first], *(var for var, _ in distinct.values())]
    others = [tensor.wrap(value) for _, value in distinct.values()]
    kept, body = set(needed), []
    for call in (each for each in steps if each in kept):
        body.append(copy := call.with_args([new.get(arg, arg) for arg in call.args]))
        new[call] = copy
    outputs = [new.get(var, var) for var in graph.outputs]
    return loop._replace(graph=Graph(inputs, body, outputs)), [*args[:first], *others]
