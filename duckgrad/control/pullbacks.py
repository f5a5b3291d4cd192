"""The primitive that is the backward pass of a whole loop.

``pullback(*args, *seeds, *totals, loop=, active=, given=, joint=)`` gives the cotangents of the
`active` arguments of `loop`. `seeds` are those of its `given` results, and the cotangents of the
active constants are added to `totals`. It takes no history: what the forward pass must keep is
decided only when it is compiled (see `duckgrad.compiler.passes.reversal`), so it can be
differentiated and batched like any other primitive.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from duckgrad.control.derivatives import (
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
from duckgrad.core import tensor
from duckgrad.core.graph import Graph
from duckgrad.core.primitive import Primitive, Rule, Selection
from duckgrad.core.values import Array, Value, bind_multiple
from duckgrad.dtypes import Shaped, Spec
from duckgrad.levels.tape import Taped
from duckgrad.transforms.callbacks import run_callback

if TYPE_CHECKING:
    from duckgrad.control.loops import Scan

T = TypeVar("T")


class Pullback(NamedTuple):
    """The parameters of `pullback`.

    `joint` is one step of both passes. It maps the inputs of the loop's body, the step's seeds and
    the totals to the outputs of the body and the cotangents of its active inputs.
    """

    loop: Scan
    active: tuple[bool, ...]
    given: tuple[bool, ...]
    joint: Graph

    def split(self, args: Sequence[T]) -> list[Sequence[T]]:
        """Split a sequence with an item for each argument into the loop's, seeds and totals."""
        return chunks(args, len(self.active), sum(self.given))

    def forward(self, values: Sequence[Value]) -> list[Value]:
        """Run the loop, and return the results that have seeds."""
        return values_of(compress(self.loop.bind(list(map(tensor.expose, values))), self.given))

    def bind(self, args: Sequence[Array]) -> list[Array]:
        """Apply the `pullback` primitive, with these parameters, to `args`."""
        return list(map(tensor.expose, bind_multiple(pullback, values_of(args), self._asdict())))

    def stepwise(self, values: Sequence[Value]) -> list[Value]:
        """Compute the same from other primitives, whose rules hold for custom derivatives too."""
        args, seeds, totals = self.split(list(map(tensor.expose, values)))
        found = self.loop.backwards(with_gaps(self.given, seeds), self.active, (), args)
        parts, sums = chunks(list(compress(found, self.active)), sum(self.active) - len(totals))
        return values_of([*parts, *(total + part for total, part in zip(totals, sums))])


def pullback_of(
    loop: Scan, active: Selection, given: Selection, args: Sequence[Array], seeds: Sequence[Array]
) -> Pullback | None:
    """Return the parameters for these arguments, or None if a step cannot be traced."""
    constants = list(compress(*(loop.split(each)[2] for each in (args, active))))

    def step(values: Sequence[Value]) -> list[Value]:
        inputs, cotangents, totals = chunks(values, len(active), sum(given))
        outputs: list[Value] = []

        def run(boxed: Sequence[Value]) -> list[Value]:
            found = loop.graph.run(boxed)
            outputs.extend(out.inner if isinstance(out, Taped) else out for out in found)
            return found

        found = run_vjp(run, inputs, active, with_gaps(given, cotangents), totals)
        return [*outputs, *found]

    whole, stacked = chunks(seeds, sum(given[: loop.carries]))
    examples = [*loop.first(args), *values_of([*whole, *(g[0] for g in stacked), *constants])]
    key = "joint", loop.carries, loop.xs, tuple(active), tuple(given)
    joint = derived(loop.graph, key, step, examples)
    return None if joint is None else Pullback(loop, tuple(active), tuple(given), joint)


def _has_custom_rule(graph: Graph) -> bool:
    """Whether a user's rule is in `graph`. That need not be the derivative of anything."""
    return any(
        call.primitive is run_callback or any(map(_has_custom_rule, call.subgraphs))
        for call in graph.steps
    )


def _slopes(
    back: Pullback, directions: Sequence[Value | None]
) -> Callable[[Sequence[Value]], list[Value]]:
    """Return the function that gives the loop's seeded results, and then their tangents."""
    return lambda values: [v for each in run_jvp(back.forward, values, directions) for v in each]


def _added(found: Sequence[Value], extras: Sequence[Array]) -> list[Array]:
    """Add to the last items of `found` those of `extras` that are not None."""
    pairs = zip(map(tensor.expose, found), [*[None] * (len(found) - len(extras)), *extras])
    return [part if extra is None else part + extra for part, extra in pairs]


def _jvp(back: Pullback, tangents: Sequence[Array], out: None, *given: Array) -> list[Array]:
    """The tangent of a backward pass is the backward pass of a tangent: Hessians are symmetric."""
    if _has_custom_rule(back.loop.graph):
        found = run_jvp(back.stepwise, values_of(given), values_of(tangents))[1]
        return list(map(tensor.expose, found))
    args, seeds, _ = back.split(values_of(given))
    directions, new_seeds, _ = back.split(values_of(tangents))
    run = _slopes(back, directions) if any(not_none(directions)) else back.forward
    return _added(run_vjp(run, args, back.active, [*new_seeds, *seeds]), back.split(tangents)[2])


def _vjp(
    back: Pullback, g: Sequence[Array], wanted: Selection, out: None, *given: Array
) -> list[Array]:
    """Use that ``<g, pullback(args, seeds)>`` is ``<the loop's tangent along g, seeds>``."""
    if _has_custom_rule(back.loop.graph):
        found = run_vjp(back.stepwise, values_of(given), wanted, values_of(g))
        return with_gaps(wanted, map(tensor.expose, found))
    args, seeds, totals = back.split(values_of(given))
    slopes = _slopes(back, with_gaps(back.active, values_of(g)))
    by_args, by_seeds, _ = back.split(wanted)
    found = run_vjp(slopes, args, by_args, [*[None] * len(seeds), *seeds]) if any(by_args) else []
    tangents = slopes(args)[len(seeds) :] if any(by_seeds) else seeds
    parts = with_gaps(by_args, map(tensor.expose, found))
    return [*parts, *map(tensor.expose, tangents), *g[len(g) - len(totals) :]]


def _batch(back: Pullback, batched: Selection, *given: Array) -> list[Array]:
    """Run the backward pass of the batched loop, in which each member has its own active values."""
    size = next(compress(given, batched)).shape[0]
    needs = [*back.active, *[True] * (len(given) - len(back.active))]
    pairs = zip(given, batched, needs)
    args, seeds, totals = back.split([repeated(x, size) if n and not b else x for x, b, n in pairs])
    inside = [has or is_active for has, is_active in zip(batched, back.active)]

    def run(values: Sequence[Value]) -> list[Value]:
        return run_batched(back.forward, values, inside, [True] * len(seeds))

    return _added(run_vjp(run, values_of(args), back.active, values_of(seeds)), totals)


def _infer(back: Pullback, *args: Shaped) -> list[Spec]:
    return [Spec(arg.shape, arg.dtype) for arg in compress(args, back.active)]


def _value(back: Pullback, *args: Value) -> tuple[Value, ...]:
    return run_alone(back.joint, pullback, args, back._asdict())


def _rule(function: Rule) -> Rule:
    """Turn a function that takes a `Pullback` first into a rule that takes its fields."""
    return lambda *args, **params: function(Pullback(**params), *args)


pullback: Primitive = Primitive(
    "pullback",
    _rule(_value),
    _rule(_infer),
    _rule(_jvp),
    _rule(_vjp),
    _rule(_batch),
    keeps_result=False,
    multiple=True,
)
