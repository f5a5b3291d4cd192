"""One traced call of a function, and its replay with the same results, writes and aliasing."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from duckgrad import twins
from duckgrad.caches import computed_once
from duckgrad.capture.flow import Flow
from duckgrad.capture.guards import Guards
from duckgrad.capture.results import Results, is_constant
from duckgrad.capture.signatures import Arguments, dense_span, state_of
from duckgrad.control import calls
from duckgrad.core import devices, regions, tensor, trees, views, writes
from duckgrad.core.modes import changed, current, no_grad
from duckgrad.core.storage import SHARED, Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.values import Box, TransformBox, Value, bind_multiple, detached, payload, records
from duckgrad.core.views import copied
from duckgrad.core.watches import Watch, watch
from duckgrad.errors import TraceTooLongError, dealt_with
from duckgrad.levels.tracing import Trace, UntraceableError, is_transformed
from duckgrad.state.feeds import Draw
from duckgrad.state.journal import Journal
from duckgrad.state.places import Place
from duckgrad.state.snapshots import Stream
from duckgrad.traversal import walk
from duckgrad.twins import sessions


class PostponedError(UntraceableError):
    """The function did something that it may not do again, such as filling a cache."""


class Staged:
    """Traces ``function(*arguments)`` into a graph, and changes no array or tensor in doing so.

    The graph's inputs are the *roots*: the array arguments, then the captured tensors and the
    feeds. Its outputs are the results and what the effects need, then the new value of each root
    that was written. `name` is "jit" or "checkpoint", and `live` is for the `Journal`. With a
    `flow`, loops and branches become native.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        name: str,
        live: Collection[Hashable] = (),
        flow: Flow | None = None,
    ) -> None:
        self.hits = 0  # replays
        self.detours = 0  # those that no generated check found
        trace = Trace(name)
        self.watch = trace.watch = Watch()
        journal = Journal(trace, sessions.watching(), live)
        journal.control = flow
        try:
            self._record(journal, function, arguments)
        except BaseException as error:
            journal.undo()
            if flow is not None and isinstance(error, Exception):
                flow.note_failure(trace)
            if journal.may_pass and isinstance(error, Exception):
                raise PostponedError(trace.failure) from None
            if trace.failure is not None and isinstance(error, Exception):
                raise UntraceableError(trace.failure) from None
            raise
        finally:
            trace.release()
        if journal.is_replayed:
            journal.undo()
        #: Takes back what the function did to Python's state, which only `checkpoint` leaves done.
        self.undo: Callable[[], None] = (lambda: None) if journal.is_replayed else journal.undo
        weak = {*arguments.weak} if journal.is_replayed else set()
        self.guards, self.reads, self._feeds = Guards(journal, weak), trace.reads, journal.feeds
        for effect in self._effects:
            if isinstance(place := getattr(effect, "__self__", None), Place):
                place.weaken(weak)
        self.verdicts = journal.verdicts
        #: Whether a replay needs nothing but its program and `build`.
        self.only_computes = self.results.detached and not (
            self.written or self._effects or self._feeds
        )

    def _record(self, journal: Journal, function: Callable[..., Any], arguments: Arguments) -> None:
        """Run `function` under a trace on proxies of its arguments, and keep the graph."""
        trace = journal.trace
        with twins.Scope(trace, journal) as scope:
            with changed(trace=trace.outer):
                given = [arguments.leaves[position] for position in arguments.positions]
                proxies = list(map(_proxy, arguments.inputs, given))
            inner = [
                leaf if slot is None else proxies[slot]
                for leaf, slot in zip(arguments.leaves, arguments.slots)
            ]
            args, kwargs = trees.unflatten(arguments.structure, inner)
            layouts = [t._view for t in proxies]
            for t in proxies:
                trace.shadow(t._cell)
            for thing in (function, *arguments.statics):
                journal.mark(thing)
            returned = twins.call(function, *args, **kwargs)
            after, structure = trees.flatten((args, kwargs), every_attribute=True)
            if structure != arguments.structure or any(
                now is not then for now, then in zip(after, inner)
            ):
                trace.give_up("it changes a list, dict or dataclass among its arguments")
            if layouts != [t._view for t in proxies]:
                trace.give_up("it sets the shape of an argument")
            self._effects, values = _effects(journal, scope)
            returned = (scope.result(returned), values) if values else scope.result(returned)
            for leaf in trees.flatten(returned, True, journal.is_outside)[0]:
                if type(leaf) is Tensor:  # a captured tensor may be used here first
                    views.cell_of(leaf)
            roots = list(trace.shadows.values())
            self.results = Results(returned, arguments, inner, roots, journal)
        self.captured = list(trace.shadows)[len(proxies) :]
        self._states = list(map(state_of, self.captured))
        self.written = [k for k, cell in enumerate(roots) if cell in trace.writes]
        self._writes_ndarray = any(
            journal.stands_for_plain(cell) and shadow in trace.writes
            for cell, shadow in trace.shadows.items()
        )
        outputs = [*self.results.outputs, *(roots[k].value for k in self.written)]
        self.results.outputs = []
        self._recording = list(map(records, outputs))
        self.graph = trace.finish(outputs)
        cells = list(trace.shadows)
        self._check_leaves([k for k in self.written if cells[k].leaf is not None])

    def _check_leaves(self, written: Sequence[int]) -> None:
        """Raise if a recorded result depends on an update of a leaf among the `written` roots.

        A leaf stays a leaf when it is updated under `no_grad`, which a graph cannot say.
        """
        inputs, count = {self.graph.inputs[k] for k in written}, -len(self.written)
        recorded = [v for v, r in zip(self.graph.outputs[:count], self._recording) if r]
        for var in walk(recorded if inputs else ()):
            if var.primitive is not None and var.primitive.writes and var.args[0] in inputs:
                raise UntraceableError("it computes with a leaf after it has updated it")

    def holds(self) -> bool:
        """Whether all that the function reaches is as it was in the trace."""
        return self.guards.hold() and self._states == list(map(state_of, self.captured))

    @computed_once
    def program(self) -> devices.Program:
        """The compiled graph."""
        return devices.compiled(self.graph)

    @computed_once
    def build(self) -> Callable[..., Any]:
        """The function that builds the call's result from the program's outputs."""
        on_host = all(var.device == "cpu" for var in self.graph.outputs)
        return self.results.builder(self.program.fresh, on_host)

    @computed_once
    def _build_boxed(self) -> Callable[..., Any]:
        """The same as `build`, for outputs that may be boxes of any level."""
        return self.results.builder(None)

    def prepare(self, arguments: Arguments, interpreted: bool = False) -> Replay:
        """Return the replay for `arguments`, compiled if it needs to be, and not yet run."""
        draws = {id(f.generator): f.generator for f in self._feeds.values() if isinstance(f, Draw)}
        streams = list(map(Stream, draws.values()))
        fed = {cell: feed.fetch() for cell, feed in self._feeds.items()}
        roots = [*arguments.inputs, *(fed[c] if c in fed else of_cell(c) for c in self.captured)]
        boxed = interpreted or current().trace is not None
        boxed = boxed or any(is_transformed(root._cell.value) for root in roots)
        with _rewinding(streams):
            if self.written:
                self._check_writes(roots, arguments, boxed)
            build = self._build_boxed if boxed else self.build
        return Replay(self, arguments, roots, build, interpreted if boxed else None, streams)

    def finish(self, built: Any) -> Any:
        """Make the effects of the function, and return its result, from what `build` gave."""
        if not self._effects:
            return built
        sessions.note_conversion()
        for effect, value in zip(self._effects, built[1]):
            effect(value)
            owner = getattr(effect, "__self__", None)
            sessions.note_holder(owner.holder if isinstance(owner, Place) else owner)
        return built[0]

    def _check_writes(self, roots: Sequence[Tensor], arguments: Arguments, boxed: bool) -> None:
        """Raise if a replay could not write to the roots as the plain call does."""
        if not _overlapping([*map(_memory, roots), *self.guards.arrays]).isdisjoint(self.written):
            raise UntraceableError("it writes to an array that it also reaches under another name")
        given = [
            *(arguments.leaves[p] for p in arguments.positions),
            *roots[len(arguments.inputs) :],
        ]
        for k in self.written:
            cell = roots[k]._cell
            if boxed and (type(given[k]) is not Tensor or self._writes_ndarray):
                raise UntraceableError("it writes to an ndarray while a transform is under way")
            if current().floor >= 0 and cell.leaf is None and records(cell.value):
                raise UntraceableError("it writes to a recording tensor under no_grad")

    def detach(self, outputs: Sequence[Value]) -> list[Value]:
        """Drop the derivative of each output that had none in the trace.

        A level boxes every result of a call, even one that none of its inputs reaches. Under a
        trace, an output with no box becomes a constant of it.
        """
        trace = current().trace
        return [
            (out if recording else detached(out))
            if trace is None or isinstance(out, Box)
            else trace.lift(out)
            for out, recording in zip(outputs, self._recording)
        ]


def stage(
    function: Callable[..., Any], arguments: Arguments, name: str, live: Collection[Hashable] = ()
) -> Staged:
    """Trace `function`, and again if that fails because of a native loop or branch."""
    flow = Flow()
    while True:
        try:
            return Staged(function, arguments, name, live, flow)
        except Exception as error:
            if isinstance(error, TraceTooLongError) or not flow.may_do_better:
                raise
            dealt_with(error)


class Replay:
    """One run of a `Staged` graph, in two parts, so that a failure leaves nothing half done.

    `compute` may fail and changes nothing; `commit` then makes the writes and the results.
    """

    def __init__(
        self,
        staged: Staged,
        arguments: Arguments,
        roots: Sequence[Tensor],
        build: Callable[..., Any],
        interpreted: bool | None,  # None if the program can take the inputs as they are
        streams: Sequence[Stream],  # the generators that were drawn from, as they were before
    ) -> None:
        self._staged, self._arguments, self._roots = staged, arguments, roots
        self._build, self._interpreted, self._streams = build, interpreted, streams

    def inputs(self) -> list[Value]:
        """Return the inputs of the graph, for a caller that runs it by itself."""
        return [views.keep(dense_span(root)[0]) for root in self._roots]

    def compute(self) -> Sequence[Value]:
        """Run the graph and return its outputs. It raises `GuardError` if a guard fails."""
        with _rewinding(self._streams):
            return self._outputs()

    def _outputs(self) -> Sequence[Value]:
        staged, stretches = self._staged, [dense_span(root)[0] for root in self._roots]
        if self._interpreted is not None:
            watch().branch = watch().branch or staged.watch.branch
            params = {"graph": staged.graph, "interpreted": self._interpreted}
            return staged.detach(
                bind_multiple(calls.call, list(map(views.keep, stretches)), params)
            )
        outputs = staged.program(list(map(views.read, stretches)))
        if not staged.written:
            return outputs
        return [out if fresh else copied(out) for out, fresh in zip(outputs, staged.program.fresh)]

    def commit(self, outputs: Sequence[Value]) -> Any:
        """Write the roots that the function wrote, and return what the plain call returns."""
        written = self._staged.written
        for k, value in zip(written, outputs[len(outputs) - len(written) :]):
            root = self._roots[k]
            is_leaf = root._cell.leaf is not None  # the trace saw it written under `no_grad`
            new = Cell(detached(value) if is_leaf else value, SHARED)
            with no_grad() if is_leaf else nullcontext():
                writes.write(root, tensor.make(new, dense_span(root)[1], tensor.ARRAY))
        return self._staged.finish(self._build(outputs, self._arguments.leaves, self._roots))


@contextmanager
def _rewinding(streams: Sequence[Stream]) -> Iterator[None]:
    """If the block raises, put the generators back, so that what runs next draws the same."""
    try:
        yield
    except BaseException:
        for stream in streams:
            stream.restore()
        raise


def _effects(
    journal: Journal, scope: twins.Scope[Trace]
) -> tuple[list[Callable[..., object]], list[object]]:
    """Return the functions that repeat the effects of a trace, and the argument of each."""
    functions, values = [], []
    containers: list[object] = []

    def is_whole(container: object) -> bool:
        containers.extend([] if journal.is_outside(container) else [container])
        return journal.is_outside(container)

    for function, value, line in journal.effects():
        value = scope.result(value)
        leaves = trees.flatten(value, True, is_whole)[0]
        for leaf in leaves:
            if type(leaf) is Tensor and not journal.is_outside(leaf):
                _outlive(leaf._cell)
            is_array = type(leaf) is np.ndarray or (type(leaf) is Tensor and journal.is_replayed)
            if not is_array and not is_constant(leaf, journal):
                journal.may_pass = True
                journal.trace.failure = (
                    f"it stores a new {type(leaf).__name__} outside itself ({line}). Store that "
                    "once, before the compiled call"
                )
                raise UntraceableError(journal.trace.failure)
        if journal.is_replayed:
            functions.append(function)
            values.append(value)
    mutable = [id(each) for each in containers if isinstance(each, list | dict)]
    if len(set(mutable)) < len(mutable):
        journal.postpone("it stores one new list or dict in two places")
    for function, value in journal.deferred if journal.top is journal else ():
        for leaf in trees.flatten(value, True, journal.is_outside)[0]:
            if type(leaf) is Tensor:
                _outlive(leaf._cell)
        functions.append(function)
        values.append(value)
    return functions, values


def _outlive(cell: Cell) -> None:
    """Drop from a cell the boxes of the transforms that have ended, which a replay never has."""
    while isinstance(value := cell.value, TransformBox) and not value.level.alive:
        cell.replace(value.remains())


def _proxy(t: Tensor, given: object) -> Tensor:
    """Return a tensor like `t`, which stands for the argument `given`, with a cell of its own.

    That lets a trace tell the argument from any tensor that it captures.
    """
    stretch, layout = dense_span(t)
    cell = Cell(views.read(stretch), SHARED)
    cell.leaf = t._cell.leaf
    if type(given) is Tensor:
        cell.born = given._cell.born
    return tensor.make(cell, layout, t._kind)


def _memory(t: Tensor) -> NDArray[Any] | Cell:
    """Return an ndarray over the memory of `t`, or its cell if it has no dense one on the host."""
    bottom = payload(t._cell.value)
    if type(bottom) is not np.ndarray or not bottom.flags.c_contiguous:
        return t._cell
    return bottom if t._view is None else regions.strided(bottom, t._view)


def _overlapping(memories: Sequence[NDArray[Any] | Cell]) -> set[int]:
    """Return the positions of those results of `_memory` that may share elements with another."""
    spans = sorted(
        (*(byte_bounds(each) if isinstance(each, np.ndarray) else (-id(each), 1 - id(each))), k)
        for k, each in enumerate(memories)
        if not isinstance(each, np.ndarray) or each.size
    )
    found: set[int] = set()
    reach, owner = -math.inf, 0  # the furthest end so far, and whose it is
    for start, end, k in spans:
        found |= {owner, k} if start < reach else set()
        reach, owner = max((reach, owner), (end, k))
    return found
