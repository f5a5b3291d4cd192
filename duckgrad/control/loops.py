"""The primitive of a staged loop, whose derivatives and batched form are loops too.

``scan(*carries, *xs, *constants, graph=, carries=, xs=, length=, reverse=, tested=)`` gives
``(*final carries, *stacked ys)``. The graph maps ``(*carry, *x, *constants)`` to ``(*carry, *y)``.
`length` is at least 1.

A `tested` scan has no xs or ys. Its first carry is a boolean, and it ends as soon as that is false:
so it is a `while` loop of at most `length` steps, or with a length of 1 the arm of a branch.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from duckgrad.control.derivatives import (
    GraphFunction,
    any_differentiated,
    chunks,
    derived,
    not_none,
    repeated,
    run_alone,
    run_batched,
    run_jvp,
    run_vjp,
    values_of,
    with_gaps,
)
from duckgrad.control.pullbacks import pullback_of
from duckgrad.control.residuals import residuals_of
from duckgrad.core import regions, tensor, views
from duckgrad.core.graph import Graph
from duckgrad.core.modes import changed, current
from duckgrad.core.primitive import Primitive, Rule, Selection
from duckgrad.core.values import Array, Value, bind_multiple, concrete, device_of
from duckgrad.core.views import copied
from duckgrad.dtypes import Shaped, Spec

T = TypeVar("T")

#: The `length` of a tested scan that has no bound.
ENDLESS = 2**62
#: A scan of fewer operations in all is quicker to run call by call than to compile.
_BRIEF = 500


class Scan(NamedTuple):
    """The parameters of `scan`. `carries` and `xs` say how many arguments are of each kind."""

    graph: Graph
    carries: int
    xs: int
    length: int
    reverse: bool = False
    tested: bool = False

    def split(self, args: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
        """Split a sequence with an item for each argument into carries, xs and constants."""
        end = self.carries + self.xs
        return args[: self.carries], args[self.carries : end], args[end:]

    def first(self, args: Sequence[Array]) -> list[Value]:
        """Return the inputs of the body in the first step."""
        carry, xs, constants = self.split(args)
        return values_of([*carry, *(x[-1 if self.reverse else 0] for x in xs), *constants])

    def unrolled(self, body: GraphFunction, args: Sequence[Array]) -> list[Array]:
        """Run the scan as a Python loop that calls `body` once for each step."""
        carry, xs, constants = self.split(args)
        carry, constants, rows = values_of(carry), values_of(constants), []
        for k in range(self.length)[:: -1 if self.reverse else 1]:
            if self.tested and not concrete(carry[0]):
                break
            outputs = body([*carry, *values_of(x[k] for x in xs), *constants])
            carry = outputs[: self.carries]
            rows.append(list(map(tensor.expose, outputs[self.carries :])))
        ys = map(np.stack, zip(*(rows[::-1] if self.reverse else rows)))
        return [*(tensor.expose(copied(value)) for value in carry), *ys]

    def bind(self, args: Sequence[Array]) -> list[Array]:
        """Apply the `scan` primitive, with these parameters, to `args`."""
        return list(map(tensor.expose, bind_multiple(scan, values_of(args), self._asdict())))

    def with_body(
        self, key: Hashable, body: GraphFunction, *groups: Sequence[Array], backwards: bool = False
    ) -> list[Array]:
        """Run a scan of the same length, whose `body` is derived from this one's.

        `groups` are its carries, xs and constants, and `backwards` turns its direction round. The
        graph of `body` is cached under `key`; if it cannot be traced, the loop is unrolled.
        """
        reverse = self.reverse != backwards
        loop = self._replace(carries=len(groups[0]), xs=len(groups[1]), reverse=reverse)
        args = [arg for group in groups for arg in group]
        graph = derived(self.graph, (key, self.carries, self.xs), body, loop.first(args))
        return loop.unrolled(body, args) if graph is None else loop._replace(graph=graph).bind(args)

    def affected(self, chosen: Selection, differentiably: bool) -> tuple[Selection, Selection]:
        """Say which inputs and which outputs of the body the chosen arguments reach, in any step.

        For `differentiably`, see `Graph.affected`.
        """
        chosen = tuple(chosen)
        while True:
            outputs = self.graph.affected(chosen, differentiably)
            if self.tested and chosen[0] and not differentiably:
                outputs = (True,) * self.carries
            carry = tuple(a or b for a, b in zip(chosen, outputs[: self.carries]))
            if carry == chosen[: self.carries]:
                return chosen, (*carry, *outputs[self.carries :])
            chosen = (*carry, *chosen[self.carries :])

    def backwards(
        self, g: Sequence[Array], wanted: Selection, out: Sequence[Array], args: Sequence[Array]
    ) -> list[Array]:
        """Return the cotangents of the arguments with no `pullback`. `out` may have a history."""
        if not self.tested:
            return _reversed(self, g, wanted, out, *args)

        def run(values: Sequence[Value]) -> list[Value]:
            return values_of(self.unrolled(self.graph.quiet.run, list(map(tensor.expose, values))))

        found = run_vjp(run, values_of(args), wanted, values_of(g))
        return with_gaps(wanted, map(tensor.expose, found))


def with_history(graph: Graph, carries: int) -> Graph:
    """Return a body that also outputs its `Residuals`, for the backward pass."""
    saved = residuals_of(graph, carries).variables(graph)
    return Graph(graph.inputs, graph.steps, [*graph.outputs, *saved])


def _history(loop: Scan, out: Sequence[Array], args: Sequence[Array]) -> Sequence[Array]:
    """Return the `Residuals` of every step, stacked.

    The forward pass has these among its results if it knew that it was being recorded. Otherwise
    the loop runs again.
    """
    graph, count = loop.graph, loop.carries
    stacked = dict(zip(graph.outputs[count:], out[count:]))
    saved = residuals_of(graph, count).variables(graph)
    if all(var in stacked for var in saved):
        return [stacked[var] for var in saved]
    outputs = [*graph.outputs[:count], *saved]
    body = graph.cached(("history", count), lambda: Graph(graph.inputs, graph.steps, outputs).quiet)
    return loop._replace(graph=body).bind(args)[count:]


def _or_zeros(given: Sequence[Array], like: Sequence[Array], chosen: Selection) -> list[Array]:
    """Return the chosen items of `given`. A None becomes zeros like the same item of `like`."""
    pairs = compress(zip(given, like), chosen)
    return [regions.zeros(x, x) if item is None else item for item, x in pairs]


def _vjp(
    g: Sequence[Array],
    wanted: Selection,
    out: Sequence[Array],
    *args: Array,
    totals: Callable[[int], Array],
    **params: Any,
) -> list[Array]:
    """Return the cotangents of the arguments: on the CPU, by a `pullback`."""
    loop = Scan(**params)
    if not loop.graph.is_on_cpu or current().observer is not None:
        return loop.backwards(g, wanted, out, args)
    active, moving = loop.affected(wanted, differentiably=True)
    given = [moves and (k < loop.carries or g[k] is not None) for k, moves in enumerate(moving)]
    seeds = _or_zeros(g, out, given)
    if (back := pullback_of(loop, active, given, args, seeds)) is None:
        return loop.backwards(g, wanted, out, args)
    summed = [k >= loop.carries + loop.xs and has for k, has in enumerate(active)]
    starts = _or_zeros([totals(k) if has else None for k, has in enumerate(summed)], args, summed)
    return with_gaps(active, back.bind([*args, *seeds, *starts]))


def _reversed(
    loop: Scan, g: Sequence[Array], wanted: Selection, out: Sequence[Array], *args: Array
) -> list[Array]:
    """Return the cotangents of the arguments, by a scan that runs the other way.

    That scan carries the cotangents of the carries, and the sums of those of the constants.
    """
    carry, xs, constants = loop.split(args)
    active, moving = loop.affected(wanted, differentiably=True)
    in_carry, in_xs, in_constants = loop.split(active)
    count = loop.carries
    given = tuple(has and moves for has, moves in zip(not_none(g), moving))[count:]
    saved = residuals_of(loop.graph, count)
    sizes = sum(in_carry), sum(in_constants), sum(saved.carries), len(saved.reads), loop.xs
    blanks = [Spec(var.shape, var.dtype) for var in loop.graph.inputs[:count]]

    def body(values: Sequence[Value]) -> list[Value]:
        g_carry, totals, kept, reads, x, g_y, fixed = chunks(values, *sizes, sum(given))
        like = tensor.expose([*g_carry, *g_y, *totals][0])
        state = [
            views.value_of(regions.zeros(blank, like)) if value is None else value
            for value, blank in zip(with_gaps(saved.carries, kept), blanks)
        ]
        seeds = [*with_gaps(in_carry, g_carry), *with_gaps(given, g_y)]
        step = partial(saved.replay, loop.graph.quiet, reads=reads)
        found = run_vjp(step, [*state, *x, *fixed], active, seeds, totals)
        g_carry, g_x, totals = chunks(found, sum(in_carry), sum(in_xs))
        return [*g_carry, *totals, *g_x]

    start = _or_zeros(g, carry, in_carry)
    start += _or_zeros([None] * len(constants), constants, in_constants)
    rows = [*_history(loop, out, args), *xs, *compress(g[count:], given)]
    found = loop.with_body(("vjp", active, given), body, start, rows, constants, backwards=True)
    g_carry, totals, g_xs = chunks(found, *sizes[:2])
    return with_gaps(active, [*g_carry, *g_xs, *totals])


def _jvp(loop: Scan, tangents: Sequence[Array], out: Sequence[Array], *args: Array) -> list[Array]:
    """Return the results' tangents, by a scan in which tangents follow each group of arguments."""
    active, moving = loop.affected(not_none(tangents), differentiably=True)
    groups = list(zip(loop.split(tangents), loop.split(args), loop.split(active)))
    sizes = [size for _, group, chosen in groups for size in (len(group), sum(chosen))]
    is_inner = any_differentiated(args)

    def body(values: Sequence[Value]) -> list[Value]:
        cut = chunks(values, *sizes)
        primals, directions = ([v for chunk in cut[k::2] for v in chunk] for k in (0, 1))
        given = with_gaps(active, directions)
        outputs, found = run_jvp(loop.graph.quiet.run, primals, given, is_inner)
        return [*outputs[: loop.carries], *compress(found, moving)]

    paired = [[*group, *_or_zeros(given, group, chosen)] for given, group, chosen in groups]
    return with_gaps(
        moving, loop.with_body(("jvp", active, is_inner), body, *paired)[loop.carries :]
    )


def _batch(loop: Scan, batched: Selection, *args: Array) -> list[Array]:
    """Run one scan with a batched body. In it, xs and ys have the batch axis second."""
    size = next(compress(args, batched)).shape[0]
    inside, outside = loop.affected(batched, differentiably=False)
    if loop.tested and inside[0]:
        return _one_by_one(loop, batched, args, size)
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


def _one_by_one(loop: Scan, batched: Selection, args: Sequence[Array], size: int) -> list[Array]:
    """Run a scan over the members of a batch, since each takes its own number of steps."""
    if not size:
        return [regions.zeros(Spec((0, *shape), dtype)) for shape, dtype in _infer(loop)]
    shared = [not has for has in batched]

    def body(values: Sequence[Value]) -> list[Value]:
        own, others = map(iter, chunks(list(map(tensor.expose, values)), sum(batched)))
        return values_of(loop.bind([next(own if has else others) for has in batched]))

    groups = list(compress(args, batched)), list(compress(args, shared))
    key = "members", tuple(batched), loop.length
    return Scan(loop.graph, 0, 0, size).with_body(key, body, [], *groups)


def _value(loop: Scan, *args: Value) -> tuple[Value, ...]:
    is_on_cpu = loop.graph.is_on_cpu and all(device_of(arg) == "cpu" for arg in args)
    if is_on_cpu and loop.length * len(loop.graph.steps) >= _BRIEF and not current().observer:
        return run_alone(loop.graph, scan, args, loop._asdict())
    with changed(trace=None):
        return tuple(values_of(loop.unrolled(loop.graph.run, list(map(tensor.expose, args)))))


def _infer(loop: Scan, *args: Shaped) -> list[Spec]:
    return [
        Spec(var.shape if k < loop.carries else (loop.length, *var.shape), var.dtype)
        for k, var in enumerate(loop.graph.outputs)
    ]


def _rule(function: Rule) -> Rule:
    """Turn a function that takes a `Scan` first into a rule that takes its fields as keywords."""
    return lambda *args, **params: function(Scan(**params), *args)


scan: Primitive = Primitive(
    "scan",
    _rule(_value),
    _rule(_infer),
    _rule(_jvp),
    _vjp,
    _rule(_batch),
    multiple=True,
    accumulates=True,
    moving=lambda wanted, **params: Scan(**params).affected(wanted, differentiably=True)[1],
    graphs=("graph",),
)
