"""The primitive of a staged loop, whose derivatives and batched form are loops too.

``scan(*carries, *xs, *constants, graph=, carries=, xs=, length=, reverse=)`` gives
``(*final carries, *stacked ys)``. The graph maps ``(*carry, *x, *constants)`` to ``(*carry, *y)``.
`length` is at least 1.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from duckgrad.control.derivatives import (
    GraphFunction,
    derived,
    not_none,
    repeated,
    run_batched,
    run_jvp,
    run_vjp,
    values_of,
    with_gaps,
)
from duckgrad.core import regions, tensor
from duckgrad.core.graph import Graph
from duckgrad.core.modes import changed
from duckgrad.core.primitive import Primitive, Rule, Selection
from duckgrad.core.values import Array, Value, bind_multiple
from duckgrad.core.views import copied
from duckgrad.dtypes import Shaped, Spec

T = TypeVar("T")


class Scan(NamedTuple):
    """The parameters of `scan`."""

    graph: Graph
    carries: int
    xs: int
    length: int
    reverse: bool

    def split(self, args: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
        end = self.carries + self.xs
        return args[: self.carries], args[self.carries : end], args[end:]

    def first(self, args: Sequence[Array]) -> list[Value]:
        """The inputs of the body in the first step."""
        carry, xs, constants = self.split(args)
        return values_of([*carry, *(x[-1 if self.reverse else 0] for x in xs), *constants])

    def unrolled(self, body: GraphFunction, args: Sequence[Array]) -> list[Array]:
        carry, xs, constants = self.split(args)
        carry, constants, rows = values_of(carry), values_of(constants), []
        for k in range(self.length)[:: -1 if self.reverse else 1]:
            outputs = body([*carry, *values_of(x[k] for x in xs), *constants])
            carry = outputs[: self.carries]
            rows.append(list(map(tensor.expose, outputs[self.carries :])))
        ys = map(np.stack, zip(*(rows[::-1] if self.reverse else rows)))
        return [*(tensor.expose(copied(value)) for value in carry), *ys]

    def bind(self, args: Sequence[Array]) -> list[Array]:
        return list(map(tensor.expose, bind_multiple(scan, values_of(args), self._asdict())))

    def with_body(
        self, key: Hashable, body: GraphFunction, *groups: Sequence[Array], backwards: bool = False
    ) -> list[Array]:
        """Scan a body that is derived from this one's, over (carries, xs, constants)."""
        reverse = self.reverse != backwards
        loop = self._replace(carries=len(groups[0]), xs=len(groups[1]), reverse=reverse)
        args = [arg for group in groups for arg in group]
        graph = derived(self.graph, (key, self.carries, self.xs), body, loop.first(args))
        return loop.unrolled(body, args) if graph is None else loop._replace(graph=graph).bind(args)

    def affected(self, flags: Selection, differentiably: bool) -> tuple[Selection, Selection]:
        """The inputs and the outputs of the body that flagged arguments reach, in any step."""
        flags = tuple(flags)
        while True:
            outputs = self.graph.affected(flags, differentiably)
            carry = tuple(a or b for a, b in zip(flags, outputs[: self.carries]))
            if carry == flags[: self.carries]:
                return flags, (*carry, *outputs[self.carries :])
            flags = (*carry, *flags[self.carries :])


def with_history(graph: Graph, carries: int) -> Graph:
    """A body that also gives the carry that it was given, for the backward pass."""
    return Graph(graph.inputs, graph.steps, [*graph.outputs, *graph.inputs[:carries]])


def _history(loop: Scan, out: Sequence[Array], args: Sequence[Array]) -> Sequence[Array]:
    """The carry at the start of each step. The forward pass has it if it knew it was recorded."""
    graph, count = loop.graph, loop.carries
    stacked = dict(zip(graph.outputs[count:], out[count:]))
    if all(var in stacked for var in graph.inputs[:count]):
        return [stacked[var] for var in graph.inputs[:count]]
    carry_only = Graph(graph.inputs, graph.steps, graph.outputs[:count])
    body = graph.cached(("history", count), lambda: with_history(carry_only.quiet, count))
    return loop._replace(graph=body).bind(args)[count:]


def _or_zeros(given: Sequence[Array], like: Sequence[Array], flags: Selection) -> list[Array]:
    pairs = compress(zip(given, like), flags)
    return [regions.zeros(x, x) if item is None else item for item, x in pairs]


def _chunks(items: Sequence[T], *sizes: int) -> list[Sequence[T]]:
    """Consecutive slices of these sizes, and the rest."""
    ends = np.cumsum([0, *sizes]).tolist()
    return [items[start:stop] for start, stop in zip(ends, [*ends[1:], None])]


def _vjp(
    loop: Scan, g: Sequence[Array], wanted: Selection, out: Sequence[Array], *args: Array
) -> list[Array]:
    """A loop the other way that carries the cotangents of the carries and of the constants."""
    carry, xs, constants = loop.split(args)
    active, moving = loop.affected(wanted, differentiably=True)
    in_carry, in_xs, in_constants = loop.split(active)
    count = loop.carries
    given = tuple(has and moves for has, moves in zip(not_none(g), moving))[count:]
    sizes = sum(in_carry), sum(in_constants), count + loop.xs, sum(given)

    def body(values: Sequence[Value]) -> list[Value]:
        g_carry, totals, state, g_y, fixed = _chunks(values, *sizes)
        seeds = [*with_gaps(in_carry, g_carry), *with_gaps(given, g_y)]
        found = run_vjp(loop.graph.quiet.run, [*state, *fixed], active, seeds)
        g_carry, g_x, parts = _chunks(found, sum(in_carry), sum(in_xs))
        totals = values_of(tensor.expose(a) + tensor.expose(b) for a, b in zip(totals, parts))
        return [*g_carry, *totals, *g_x]

    start = _or_zeros(g, carry, in_carry)
    start += _or_zeros([None] * len(constants), constants, in_constants)
    rows = [*_history(loop, out, args), *xs, *compress(g[count:], given)]
    found = loop.with_body(("vjp", active, given), body, start, rows, constants, backwards=True)
    g_carry, totals, g_xs = _chunks(found, *sizes[:2])
    return with_gaps(active, [*g_carry, *g_xs, *totals])


def _jvp(loop: Scan, tangents: Sequence[Array], out: Sequence[Array], *args: Array) -> list[Array]:
    """A loop in which each group of arguments is followed by its tangents."""
    active, moving = loop.affected(not_none(tangents), differentiably=True)
    groups = list(zip(loop.split(tangents), loop.split(args), loop.split(active)))
    sizes = [size for _, group, flags in groups for size in (len(group), sum(flags))]

    def body(values: Sequence[Value]) -> list[Value]:
        chunks = _chunks(values, *sizes)
        primals, directions = ([v for chunk in chunks[k::2] for v in chunk] for k in (0, 1))
        outputs, found = run_jvp(loop.graph.quiet.run, primals, with_gaps(active, directions))
        return [*outputs[: loop.carries], *compress(found, moving)]

    paired = [[*group, *_or_zeros(given, group, flags)] for given, group, flags in groups]
    return with_gaps(moving, loop.with_body(("jvp", active), body, *paired)[loop.carries :])


def _batch(loop: Scan, batched: Selection, *args: Array) -> list[Array]:
    size = next(compress(args, batched)).shape[0]
    inside, outside = loop.affected(batched, differentiably=False)
    carry, xs, constants = loop.split(args)
    carry = [repeated(c, size) if b and not a else c for c, a, b in zip(carry, batched, inside)]
    xs = [np.swapaxes(x, 0, 1) if has else x for x, has in zip(xs, loop.split(batched)[1])]

    def body(values: Sequence[Value]) -> list[Value]:
        return run_batched(loop.graph.run, values, inside, outside)

    found = loop.with_body(("batch", inside, size), body, carry, xs, constants)
    return [
        (out if k < loop.carries else np.swapaxes(out, 0, 1)) if has else repeated(out, size)
        for k, (out, has) in enumerate(zip(found, outside))
    ]


def _value(loop: Scan, *args: Value) -> tuple[Value, ...]:
    with changed(trace=None):
        return tuple(values_of(loop.unrolled(loop.graph.run, list(map(tensor.expose, args)))))


def _infer(loop: Scan, *args: Shaped) -> list[Spec]:
    return [
        Spec(var.shape if k < loop.carries else (loop.length, *var.shape), var.dtype)
        for k, var in enumerate(loop.graph.outputs)
    ]


def _rule(function: Rule) -> Rule:
    return lambda *args, **params: function(Scan(**params), *args)


scan: Primitive = Primitive(
    "scan",
    _rule(_value),
    _rule(_infer),
    _rule(_jvp),
    _rule(_vjp),
    _rule(_batch),
    multiple=True,
    graphs=("graph",),
)
