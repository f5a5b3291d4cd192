"""`scan`: a Python loop in eager mode, and a single call in the graph under a trace."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from duckgrad import tracebacks, twins
from duckgrad.control import loops
from duckgrad.core import tensor, trees, views
from duckgrad.core.graph import Graph, GuardError
from duckgrad.core.modes import changed, current
from duckgrad.core.storage import SHARED, Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.trees import Tree
from duckgrad.core.values import Array, Value, boxes, detached, example
from duckgrad.dispatch import operands
from duckgrad.errors import TraceTooLongError, dealt_with, quoted
from duckgrad.levels.tape import Taped
from duckgrad.levels.tracing import Trace, Tracer, UntraceableError, is_recording
from duckgrad.state.journal import Journal
from duckgrad.transforms import boundary
from duckgrad.twins import exposure, forecasts, sessions

StepFunction: TypeAlias = Callable[[Tree, Tree], Tree]


@tracebacks.shortening
def scan(
    step: StepFunction,
    carry: Tree,
    xs: Tree = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Tree, Tree]:
    """Run ``carry, y = step(carry, x)`` along the first axis of `xs`, and stack each `y`.

    Gives the last carry and that stack. `carry`, `xs` and `y` may be nested, or None. Without
    `xs`, `length` is the number of steps. With `reverse` the loop starts at the last `x`, and each
    `y` stays in the place of its `x`. Under `jit`, `step` is compiled once, as a native loop.

    >>> dg.scan(lambda total, x: (total + x, total), 0.0, np.arange(4.0))
    (np.float64(6.0), array([0., 0., 1., 3.]))
    """
    columns, structure = trees.flatten(xs)
    columns = [x if boundary.is_array(x) else np.asarray(x) for x in columns]
    if any(not x.shape for x in columns):
        raise ValueError("scan needs each array in xs to have an axis to step along.")
    lengths = {x.shape[0] for x in columns}
    if length is not None:
        lengths.add(operator.index(length))
    if len(lengths) != 1 or min(lengths) < 0:
        raise ValueError(
            f"scan needs one number of steps, from xs or `length`, and got {sorted(lengths)}."
        )
    loop = _ScanCall(step, columns, structure, lengths.pop(), bool(reverse))
    if not loop.length:
        return loop.empty(carry)
    if current().trace is None:
        return loop.unrolled(carry)
    return loop.staged(carry, may_peel=True)


def _own(leaf: object) -> object:
    """Return a copy of `leaf` that a later step cannot overwrite.

    A Python integer or boolean becomes NumPy's, as it does when the loop is staged.
    """
    if type(leaf := exposure.exposed(leaf)) is Tensor:
        return boundary.in_place_of(leaf, views.keep(leaf))
    if isinstance(leaf, np.ndarray):
        return leaf.copy()
    return np.asarray(leaf)[()] if type(leaf) in (int, bool) else leaf


def _pair(result: object) -> tuple[Tree, Tree]:
    """Return the carry and the y that a step gave, or raise if it gave no pair."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("The step of scan must return a pair (carry, y); y may be None.")
    return result[0], result[1]


def _joined(join: Callable[..., Array], ys: Sequence[Tree]) -> Tree:
    """Combine trees that are nested alike into one, by calling `join` on matching leaves."""
    rows, structures = zip(*map(trees.flatten, ys))
    if not all(trees.alike(structure, structures[0]) for structure in structures):
        raise ValueError("The step of scan must return a y that is nested alike in every step.")
    return trees.unflatten(structures[0], [join(column) for column in zip(*rows)])


class _TracedStep(NamedTuple):
    """The graph of one step, the outside cells that it reads, and the form of its results."""

    graph: Graph
    captured: list[Cell]
    kinds: list[int]  # of the new carry
    carry: trees.Structure
    y: trees.Structure


class _ScanCall(NamedTuple):
    """One call of `scan`. `columns` are the leaves of `xs`, and `structure` is their nesting."""

    step: StepFunction
    columns: Sequence[Array]
    structure: trees.Structure
    length: int
    reverse: bool

    def unrolled(self, carry: Tree, reason: str | None = None) -> tuple[Tree, Tree]:
        """Run the scan as a Python loop. Under a trace, `reason` says why it cannot be staged."""
        ys = []
        carry = trees.map_leaves(_own, carry)
        steps = range(self.length)[:: -1 if self.reverse else 1]
        for k in steps if reason is None else forecasts.measured(steps, self.length, reason):
            x = trees.unflatten(self.structure, [column[k] for column in self.columns])
            carry, y = trees.map_leaves(_own, _pair(twins.call(self.step, carry, x)))
            ys.append(y)
        return carry, _joined(np.stack, ys[::-1] if self.reverse else ys)

    def empty(self, carry: Tree) -> tuple[Tree, Tree]:
        """Return the result of a scan of no steps. One step on zeros shows the ys' shapes."""
        blanks = [np.zeros_like(x, shape=(1, *x.shape[1:])) for x in self.columns]
        with np.errstate(all="ignore"):
            _, ys = self._replace(columns=blanks, length=1).unrolled(carry)
        return trees.map_leaves(_own, carry), trees.map_leaves(lambda y: y[:0], ys)

    def part(self, steps: slice) -> _ScanCall:
        """Return the same scan over a slice of `xs`."""
        columns = [column[steps] for column in self.columns]
        return self._replace(columns=columns, length=len(range(self.length)[steps]))

    def staged(self, carry: Tree, may_peel: bool) -> tuple[Tree, Tree]:
        """Add the scan to the running trace as one call, or unroll it if that cannot be done.

        The step is traced again while that widens the carry, or shows that it records. With
        `may_peel`, a first step that changes the carry's form in another way runs by itself.
        """
        leaves, structure = trees.flatten(carry)
        if not all(map(boundary.is_numeric, (*leaves, *self.columns))):
            return self.unrolled(carry, "its carry holds more than numbers. Leave the rest out")
        start = [boundary.in_place_of(leaf, operands.kept(leaf)) for leaf in leaves]
        xs = [operands.as_tensor(column) for column in self.columns]
        # A carry that starts as a constant may come to depend on anything that records.
        recording = any(is_recording(t._cell.value) for t in (*start, *xs))
        while isinstance(body := self._body(start, structure, xs, recording), _TracedStep):
            pairs = list(zip(start, body.graph.outputs, body.kinds))
            alike = trees.alike(body.carry, structure) and all(
                t.shape == var.shape for t, var, _ in pairs
            )
            # A Python float takes the precision of what it meets; the others must keep theirs.
            widened = [t._kind == tensor.WEAK and kind != tensor.WEAK for t, _, kind in pairs]
            if not recording and any(of_cell(cell).requires_grad for cell in body.captured):
                recording = True
            elif alike and any(widened):
                for k in np.flatnonzero(widened):
                    value = operands.kept(operands.astype(start[k], pairs[k][1].dtype))
                    start[k] = tensor.wrap(value)
            elif alike and all(t.dtype == var.dtype for t, var, _ in pairs):
                if (found := self._bound(body, start, xs)) is not None:
                    return found
                return self.unrolled(carry, "a shape depends on its data. Use np.where")
            elif may_peel and self.length > 1:
                return self._peeled(carry)
            else:
                return self.unrolled(carry, "its carry changes shape or dtype. Keep those fixed")
        return self.unrolled(carry, body)

    def _peeled(self, carry: Tree) -> tuple[Tree, Tree]:
        """Run the first step by itself, and stage the rest.

        That serves a carry that has its lasting shape and dtype only after one step.
        """
        cuts = (slice(-1, None), slice(-1)) if self.reverse else (slice(1), slice(1, None))
        carry, head = self.part(cuts[0]).unrolled(carry)
        carry, tail = self.part(cuts[1]).staged(carry, may_peel=False)
        return carry, _joined(np.concatenate, [tail, head] if self.reverse else [head, tail])

    def _body(
        self,
        start: Sequence[Tensor],
        structure: trees.Structure,
        xs: Sequence[Tensor],
        recording: bool,
    ) -> _TracedStep | str:
        """Trace one step, or say why the steps may differ in more than their numbers."""
        journal = Journal(Trace("scan"), sessions.watching())
        if journal.top.control is not None:
            journal.trace.ragged = journal.top.control.ragged
        try:
            return self._traced(journal, start, structure, xs, recording)
        except TraceTooLongError:
            raise
        except Exception as error:  # the unrolled loop works, or raises where it should
            dealt_with(error)
            return (
                str(error) if isinstance(error, UntraceableError) else f"it raised {quoted(error)}"
            )

    def _traced(
        self,
        journal: Journal,
        start: Sequence[Tensor],
        structure: trees.Structure,
        xs: Sequence[Tensor],
        recording: bool,
    ) -> _TracedStep:
        """Record the first step in a trace. Raise if one graph cannot serve for every step."""
        given = [*start, *(x[-1 if self.reverse else 0] for x in xs)]
        examples = list(map(views.read, given))
        with twins.Scope(trace := journal.trace, journal) as scope:
            journal.mark(self.step)
            tracers = [trace.input(v, recording and k < len(start)) for k, v in enumerate(examples)]
            inner = list(map(boundary.in_place_of, given, tracers))
            carry = trees.unflatten(structure, inner[: len(start)])
            x = trees.unflatten(self.structure, inner[len(start) :])
            result = exposure.exposed(scope.result(twins.call(self.step, carry, x)))
            (carry, carry_structure), (y, y_structure) = map(trees.flatten, _pair(result))
            outputs = list(map(operands.kept, (*carry, *y)))
        outside = [*trace.shadows.values(), *(x._cell for x in inner[len(start) :])]
        for line, *_ in trace.reads:
            raise UntraceableError(f"Python reads a value in its step ({line}). Use np.where")
        if any(cell in trace.writes for cell in outside):
            raise UntraceableError("its step writes to more than its carry. Carry that array too")
        kinds = list(map(boundary.kind_of, carry))
        finished = trace.finish(outputs)
        return _TracedStep(finished, list(trace.shadows), kinds, carry_structure, y_structure)

    def _bound(
        self, body: _TracedStep, start: Sequence[Tensor], xs: Sequence[Tensor]
    ) -> tuple[Tree, Tree] | None:
        """Apply the `scan` primitive with this body, and return the last carry and the ys.

        Returns None if a shape that depends on data differs from step to step.
        """
        args, count = [*start, *xs, *map(of_cell, body.captured)], len(start)
        loop = loops.Scan(body.graph, count, len(xs), self.length, self.reverse)
        if body.graph.has_unknown_shapes and not _keeps_its_shapes(loop, [*map(views.keep, args)]):
            return None
        found = bound(loop, args)
        kinds = [*body.kinds, *[tensor.ARRAY] * len(found)]
        results = [tensor.make(Cell(value, SHARED), None, k) for value, k in zip(found, kinds)]
        last, stacked = results[:count], results[count:]
        return trees.unflatten(body.carry, last), trees.unflatten(body.y, stacked)


def bound(loop: loops.Scan, args: Sequence[Tensor]) -> list[Value]:
    """Apply the `scan` primitive. A result that no recording argument reaches has no derivative."""
    count = len(loop.graph.outputs)
    if not loop.graph.is_on_cpu and any(_is_taped(views.keep(arg)) for arg in args):
        loop = loop._replace(graph=loops.with_history(loop.graph, loop.carries))
    found = map(operands.kept, loop.bind(args)[:count])
    moving = loop.affected([t.requires_grad for t in args], differentiably=True)[1]
    return [value if moves else detached(value) for value, moves in zip(found, moving)]


def _is_taped(value: Value) -> bool:
    """Whether a backward pass may go through `value`, inside this trace or outside it."""
    return any(isinstance(b, Taped) or (type(b) is Tracer and b.recording) for b in boxes(value))


def _keeps_its_shapes(loop: loops.Scan, values: Sequence[Value]) -> bool:
    """Whether shapes that depend on data, as that of ``x[x > 0]``, are alike in each step."""
    with changed(trace=None, observer=None), np.errstate(all="ignore"):
        try:
            loop.bind(list(map(example, values)))
        except GuardError:
            return False
    return True
