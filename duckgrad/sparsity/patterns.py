"""Finding which entries of a graph's Jacobian may be other than zero, for any arguments.

The graph is run on `Fact`s. A loop is followed step by step while it is known to go on, so that
its counters give exact indices. After that its state is joined with that of every later step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from duckgrad.control.calls import call as compiled_call
from duckgrad.control.derivatives import chunks
from duckgrad.control.loops import Scan, scan
from duckgrad.control.pullbacks import Pullback, pullback
from duckgrad.core import regions
from duckgrad.core.graph import Call, Graph, Var, part
from duckgrad.core.values import Value, boxes
from duckgrad.sparsity.facts import Fact, Origin, constant, following
from duckgrad.sparsity.rules import Found, nonzero_of, rule_of
from duckgrad.sparsity.sets import Integers, Sets
from duckgrad.transforms.callbacks import run_callback
from duckgrad.traversal import walk

Facts: TypeAlias = Sequence[Fact]
#: How often a step runs: once, perhaps once, or any number of times.
Times: TypeAlias = Literal["once", "perhaps", "any"]

#: A loop whose sets still grow after so many steps of unknown number is taken to mix everything.
_MOST_ROUNDS = 40
#: So is any such loop once all of them together have run this many calls, as a deep nest may.
_MOST_CALLS = 50_000


class Pattern(NamedTuple):
    """The entries by the elements of some inputs, and then by those of their gathered `copies`.

    An element that is gathered many times has a column for each copy, which few rows share.
    """

    entries: sparse.csr_array
    copies: Sequence[Call]
    originals: Integers  # for each column, that of the element which it is a copy of


def pattern_of(graph: Graph, inputs: int, values: Mapping[Var, Value]) -> Pattern:
    """Return the pattern of the outputs of `graph`, by so many of its first inputs.

    `values` has those of the inputs and steps in this call. Any that the pattern needs are guarded.
    """
    own, copies = set(graph.inputs[:inputs]), []
    for call in graph.steps:
        if call.args and call.args[0] in own:
            if call.primitive is regions.gather:
                copies.append(call)
            elif call.primitive in (regions.view, regions.pick, regions.copy):
                own.add(call)
    sizes = [var.size for var in (*graph.inputs[:inputs], *copies)]
    sets, originals = Sets(sum(sizes)), np.arange(sum(sizes))
    pieces = np.split(np.arange(1, sets.size + 1, dtype=np.int32), np.cumsum(sizes))
    numbers = {v: n.reshape(v.shape) for v, n in zip((*graph.inputs[:inputs], *copies), pieces)}

    def entering(var: Var) -> Fact:
        origin = Origin.DATA if var.size > 1 else Origin.ANYTHING
        origin = Origin.INTEGERS if var.dtype.kind in "biu" else origin
        fact = Fact(var.shape, numbers[var]) if var in numbers else Fact(var.shape, None, origin)
        return _readable(fact, values[var])

    def amend(call: Call, fact: Fact) -> None:
        if call in values and fact.origin > Origin.CONSTANTS:
            _readable(fact, values[call])
        if call in numbers and np.all((fact.all_labels > 0) & (fact.all_labels <= sets.size)):
            originals[numbers[call] - 1] = fact.all_labels - 1  # each reads one known element
            fact.labels = numbers.pop(call)

    found = _Follower(sets).run(graph, list(map(entering, graph.inputs)), amend)
    labels = [np.zeros(0, np.int32), *(fact.all_labels.ravel() for fact in found)]
    entries, made = sets.matrix(np.concatenate(labels)), [c for c in copies if c not in numbers]
    is_kept = np.repeat([True] * inputs + [c not in numbers for c in copies], sizes).astype(bool)
    return Pattern(entries if is_kept.all() else entries[:, is_kept], made, originals[is_kept])


def _readable(fact: Fact, value: Value) -> Fact:
    """Let `fact` read this value, unless that differs across a batch."""
    if all(box.readable for box in boxes(value)):
        fact.source = value
    else:
        fact.origin = Origin.ANYTHING
    return fact


def _result(sets: Sets, call: Call, labels: Found, args: Facts) -> Fact:
    """Return the fact of the result of `call`, or of all its results together."""
    if call.primitive is run_callback:  # the user's function need not give the same twice
        return Fact(call.shape, labels)
    fact = following(call, labels if call.dtype.kind in "fc" else None, args, call.evaluate)
    if fact.origin is Origin.ANYTHING and call.dtype.kind in "iu":
        fact.call, fact.args = call, args
    elif labels is not None:
        fact.mask = nonzero_of(sets, call, args)
    return fact


def _row(stack: Fact, k: int) -> Fact:
    labels = None if stack.labels is None else stack.labels[k, ...]
    return following(Fact(stack.shape[1:]), labels, [stack], lambda values: values[0][k])


def _stacked(rows: Facts) -> Fact:
    is_constant = all(row.labels is None for row in rows)
    labels = None if is_constant else np.stack([row.all_labels for row in rows])
    return following(Fact((len(rows), *rows[0].shape)), labels, rows, np.stack)


def _plan(graph: Graph) -> tuple[list[tuple[Call, list[Var]]], dict[Var, Any]]:
    """Return the steps that the outputs need, each with what it uses last; and the constants."""
    live = set(walk(graph.outputs))
    last = {arg: call for call in graph.steps if call in live for arg in call.args}
    spent: dict[Call, list[Var]] = {call: [] for call in graph.steps if call in live}
    for var in last.keys() - graph.outputs:
        spent[last[var]].append(var)
    return list(spent.items()), {v: constant(v.constant) for v in live if v.constant is not None}


class _Follower:
    """Runs graphs on facts, whose labels are those of `sets`."""

    def __init__(self, sets: Sets) -> None:
        self.sets = sets
        self._open_ended = self._calls = 0  # such loops under way, and the calls made in them
        self._plans: dict[Graph, tuple[list[tuple[Call, list[Var]]], dict[Var, Any]]] = {}

    def run(
        self, graph: Graph, inputs: Facts, amend: Callable[[Call, Fact], None] | None = None
    ) -> list[Fact]:
        """Return the facts of the outputs. `amend` may change that of each step."""
        steps, constants = self._plans.get(graph) or self._plans.setdefault(graph, _plan(graph))
        self._calls += len(steps) if self._open_ended else 0
        facts = constants | dict(zip(graph.inputs, inputs, strict=True))
        for call, spent in steps:
            args = [facts[arg] for arg in call.args]
            found = facts[call] = self._step(call, args)
            if amend is not None:
                amend(call, found)
            for var in spent:
                del facts[var]
        return [facts[var] for var in graph.outputs]

    def _step(self, call: Call, args: list[Any]) -> Any:
        """Return the fact of a call's result, or for several a function that gives each."""
        primitive = call.primitive
        if primitive is part:
            return args[0](call)
        moves = primitive.vjp is not None and any(arg.labels is not None for arg in args)
        results: Facts | None = None
        if primitive is compiled_call:
            results = self.run(call.params["graph"], args)
        elif moves and primitive is scan:
            results = self._scan(Scan(**call.params), args)
        elif moves and primitive is pullback:
            results = self._pullback(Pullback(**call.params), args)
        if results is not None:
            return lambda piece: results[piece.params["index"]]
        labels = rule_of(primitive)(self.sets, call, *args) if moves else None
        if not primitive.multiple:
            assert not isinstance(labels, list)
            return _result(self.sets, call, labels, args)
        whole = _result(self.sets, call, None, args)
        if primitive.infer is None and not primitive.keeps_shapes:
            whole.origin = min(whole.origin, Origin.SELECTION)

        def piece_of(piece: Call) -> Fact:
            own = labels[piece.params["index"]] if isinstance(labels, list) else labels
            return _result(self.sets, piece, own, [whole])

        return piece_of

    def _joined(self, ones: Facts, others: Facts) -> list[Fact]:
        """Return what is known of arrays that are either of two."""
        return [
            a if a is b else Fact(a.shape, self.sets.union([a.labels, b.labels]))
            for a, b in zip(ones, others, strict=True)
        ]

    def _holds(self, wholes: Facts, parts: Facts) -> bool:
        return all(self.sets.holds(a.labels, b.labels) for a, b in zip(wholes, parts))

    def _after(
        self, step: Callable[[Facts], Facts], state: Facts, times: Times, others: Facts
    ) -> Facts:
        """Return the state after `step` has run so many `times`. It may also read the `others`."""
        if times != "any":
            return step(state) if times == "once" else self._joined(state, step(state))
        for _ in range(_MOST_ROUNDS):
            if self._calls > _MOST_CALLS:
                break
            self._open_ended += 1
            later = step(state)
            self._open_ended -= 1
            is_alike = all(a is b or _is_blank(a) for a, b in zip(state, later))
            if is_alike and self._holds(state, later):
                return state
            state = self._joined(state, later)
        mixed = self.sets.union(self.sets.reduced(fact.all_labels) for fact in (*state, *others))
        return [Fact(fact.shape, mixed) for fact in state]

    def _steps(self, loop: Scan, args: Facts) -> Iterator[tuple[int, Times, Facts, Facts]]:
        """Yield for each step its row, how often it runs, its inputs and its outputs."""
        carry, xs, constants = loop.split(args)
        count, is_plain = loop.carries, not loop.xs and len(loop.graph.outputs) == loop.carries

        def step(state: Facts) -> Facts:
            return self.run(loop.graph, [*state, *constants])

        for done in range(loop.length):
            k = loop.length - 1 - done if loop.reverse else done
            if loop.tested and (goes_on := carry[0].known(Origin.INTEGERS)) is None:
                if done == loop.length - 1:
                    yield (
                        k,
                        "perhaps",
                        [*carry, *constants],
                        self._after(step, carry, "perhaps", ()),
                    )
                else:
                    carry = self._after(step, carry, "any", constants)
                    yield k, "any", [*carry, *constants], carry
                return
            if loop.tested and not goes_on:
                return
            inputs = [*carry, *(_row(x, k) for x in xs), *constants]
            outputs = self.run(loop.graph, inputs)
            yield k, "once", inputs, outputs
            before, carry = carry, outputs[:count]
            if is_plain and done > 4 and done.bit_count() == 1 and self._holds(before, carry):
                blank = [Fact(fact.shape, fact.labels) for fact in before]
                if self._holds(blank, step(blank)):  # no later step can add anything
                    yield k, "any", [*blank, *constants], blank
                    return

    def _scan(self, loop: Scan, args: Facts) -> Facts:
        carry, rows = args[: loop.carries], []
        for _, _, _, outputs in self._steps(loop, args):
            carry = outputs[: loop.carries]
            rows.append(outputs[loop.carries :])
        return [*carry, *map(_stacked, zip(*(rows[::-1] if loop.reverse else rows)))]

    def _pullback(self, back: Pullback, args: Facts) -> Facts:
        """Follow the loop forwards, and then the cotangents of its `joint` step backwards."""
        loop, joint = back.loop, back.joint
        given, seeds, totals = back.split(args)
        graph = joint.cached(
            "cotangents",
            lambda: Graph(joint.inputs, joint.steps, joint.outputs[len(loop.graph.outputs) :]),
        )
        live = set(walk(graph.outputs))
        history = [
            (k, times, [f if v in live else Fact(f.shape) for f, v in zip(inputs, graph.inputs)])
            for k, times, inputs, _ in self._steps(loop, given)
        ]
        carries, xs, _ = (sum(group) for group in loop.split(back.active))
        state, rows = [*seeds[:carries], *totals], list[Facts]()

        def step(inputs: Facts, g_ys: Facts, state: Facts) -> Facts:
            found = self.run(graph, [*inputs, *state[:carries], *g_ys, *state[carries:]])
            g_carry, g_xs, sums = chunks(found, carries, xs)
            rows.append(g_xs)
            return [*g_carry, *sums]

        while history:
            k, times, inputs = history.pop()
            g_ys = [_row(seed, k) for seed in seeds[carries:]]
            state = list(self._after(partial(step, inputs, g_ys), state, times, inputs))
        g_xs = map(_stacked, zip(*(rows if loop.reverse else rows[::-1])))
        return [*state[:carries], *g_xs, *state[carries:]]


def _is_blank(fact: Fact) -> bool:
    """Whether nothing is known of the value of an array."""
    is_free = fact.origin is Origin.ANYTHING and fact.call is None and fact.source is None
    return is_free and (fact.mask is None or bool(fact.mask.all()))
