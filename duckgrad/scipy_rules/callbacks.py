"""The user's function that a solver calls, as a graph whose inputs include all that it closes over.

So a rule can differentiate by those, as they stood at the solve, and can run with no Python of the
user's: in a compiled call, for each member of a batch, or in the backward pass.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from duckgrad import twins
from duckgrad.capture.flow import Flow
from duckgrad.control.derivatives import derived, on_values, values_of
from duckgrad.core import devices, trees, views
from duckgrad.core.graph import Graph, guard
from duckgrad.core.modes import changed, current, no_grad
from duckgrad.core.tensor import Tensor, expose, of_cell
from duckgrad.core.values import Array, HostArray, boxes, concrete
from duckgrad.dispatch import operands
from duckgrad.dtypes import Shaped
from duckgrad.errors import TraceTooLongError, UnsupportedError, dealt_with, quoted, user_line
from duckgrad.levels.tracing import Trace, UntraceableError
from duckgrad.state.journal import Journal
from duckgrad.transforms import boundary
from duckgrad.twins import exposure, sessions
from duckgrad.twins.branches import is_traced


class Call(NamedTuple):
    """The user's `function`, with the arguments that follow the solver's own."""

    function: Callable[..., Any]
    args: Sequence[object] = ()
    kwargs: dict[str, Any] | None = None
    is_pair: bool = False  # it returns a value and its derivative
    is_swapped: bool = False  # it takes the solver's two arguments the other way round

    def __call__(self, *given: object) -> Any:
        given = given[::-1] if self.is_swapped else given
        return twins.call(self.function, *given, *self.args, **(self.kwargs or {}))

    def live(self, *given: object) -> Any:
        """Call the function for a solver, and return plain arrays."""
        with no_grad():
            return plain(exposure.exposed(self(*given)))


def plain(tree: Any) -> Any:
    """Return `tree` with an ndarray or a NumPy scalar in the place of each tensor."""

    def elements(leaf: object) -> object:
        return np.array(concrete(views.keep(leaf)))[()] if type(leaf) is Tensor else leaf

    return (
        elements(tree) if not isinstance(tree, list | tuple) else trees.map_leaves(elements, tree)
    )


class Captured(NamedTuple):
    """A graph of the solver's arguments and then the `closure`."""

    graph: Graph
    closure: Sequence[Tensor]


def captured(call: Call, *examples: object, is_local: bool = False) -> Captured:
    """Trace a call on arguments like `examples`, or raise `UntraceableError` with the reason.

    The graph holds for any arguments. If it `is_local`, it may have guards, and what the function
    does to Python's state is undone and left out.
    """
    flow = Flow()
    while True:
        journal = Journal(Trace("checkpoint" if is_local else "scan"), sessions.watching())
        journal.control = flow
        try:
            return _traced(journal, call, examples)
        except TraceTooLongError:
            raise
        except Exception as error:  # the plain call works, or raises where it should
            dealt_with(error)
            flow.note_failure(journal.trace)
            if not flow.may_do_better or journal.outer is not None:
                raise UntraceableError(
                    journal.trace.failure or f"it raised {quoted(error)}"
                ) from error
        finally:
            if is_local:
                journal.undo()


def _traced(journal: Journal, call: Call, examples: Sequence[object]) -> Captured:
    values = [operands.kept(example) for example in examples]
    with twins.Scope(trace := journal.trace, journal) as scope:
        journal.mark((call.function, *call.args, *(call.kwargs or {}).values()))
        given = [boundary.in_place_of(e, trace.input(v)) for e, v in zip(examples, values)]
        result = exposure.exposed(scope.result(call(*given)))
        outputs = [operands.kept(part) for part in (result if call.is_pair else [result])]
        if journal.is_repeated and not trace.writes.isdisjoint(trace.shadows.values()):
            trace.give_up("it writes to an array from outside")
    for line, *_ in trace.reads if trace.name == "scan" else ():
        trace.failure = f"Python reads a value in it ({line})"
    graph = trace.finish(outputs)
    if not graph.is_on_cpu:
        trace.give_up("it computes on a GPU, and SciPy's solvers run on the CPU")
    if trace.name == "scan" and graph.has_unknown_shapes and not _keeps_shapes(graph):
        trace.give_up("a shape in it depends on data")
    closure = [operands.as_tensor(of_cell(cell)).copy() for cell in trace.shadows]
    return Captured(graph, closure)


def _keeps_shapes(graph: Graph) -> bool:
    return all(
        call.primitive.keeps_shapes
        for call in graph.steps
        if call.primitive.infer is None and call.is_measured
    )


def is_eager() -> bool:
    """Whether each array has one set of elements that may be read: there is no trace or batch."""
    session = sessions.running()
    return current().trace is None and not (session and session.batches)


def needs_eager(reason: str) -> NoReturn:
    """Have `jit` run the function eagerly, or under `vmap` raise, for this `reason`."""
    if (trace := current().trace) is not None:
        trace.give_up(reason)
    raise UnsupportedError(f"vmap cannot map this function, because {reason} ({user_line()}).")


def applied(graph: Graph, *args: Array) -> list[Array]:
    """Run `graph` on a rule's arrays, with none of its checks."""
    return list(map(expose, graph.quiet.run(values_of(args))))


def graph_of(
    owner: Graph, key: Hashable, function: Callable[..., Array], like: Sequence[Shaped]
) -> Graph:
    """Return the graph of a function from arrays to one array, which is cached with `owner`."""
    run = on_values(function)
    with twins.suspended():
        found = derived(owner, key, run, [np.ones(each.shape, each.dtype) for each in like])
    if found is None:
        raise UnsupportedError(
            "A solver's function has a derivative that cannot be traced. Write its custom rule "
            "with np.* functions, and pass it all that it needs as arguments."
        )
    return found


def on_ndarrays(
    graph: Graph, closure: Sequence[HostArray], is_compiled: bool
) -> Callable[..., Any]:
    """Return `graph` as the function that a solver calls, given the elements of its closure."""
    count = len(graph.inputs) - len(closure)
    specs = [(var.shape, var.dtype) for var in graph.inputs[:count]]
    with changed(trace=None):
        run = devices.compiled(graph) if is_compiled else graph.run

    def function(*given: Array) -> Any:
        args = [np.asarray(x, dtype).reshape(shape) for x, (shape, dtype) in zip(given, specs)]
        found = [np.array(concrete(out))[()] for out in run([*args, *closure])]
        return found[0] if len(found) == 1 else tuple(found)

    return function


def faithful(
    name: str, call: Call, examples: Sequence[object], start: Callable[[], Sequence[object]]
) -> tuple[Graph, Sequence[Tensor], Callable[..., Any] | None]:
    """Capture a function whose graph must hold at every point, or raise `UntraceableError`.

    If it changes Python's state, as by counting its calls, an eager solver must call the function
    itself. It is then traced at `start`, and the third result is a form of it that checks on that.
    """
    try:
        return *captured(call, *examples), None
    except UntraceableError:
        if not is_eager():
            raise
        graph, closure = captured(call, *start(), is_local=True)
        if any(step.primitive is guard for step in graph.steps):
            raise
    expected = on_ndarrays(graph, plain(closure), is_compiled=False)

    def checked(*given: Array) -> Any:
        found = call.live(*given)
        if not np.allclose(np.ravel(found), np.ravel(expected(*given)), 1e-9, 1e-12, True):
            raise UnsupportedError(
                f"{name} has no derivative, because the result of its function depends on its "
                f"earlier calls ({user_line()}). Make that a function of its arguments."
            )
        return found

    return graph, closure, checked


def varies(*things: object) -> bool:
    """Whether some tensor in `things` has a derivative, a batch, or elements that a trace lacks."""
    tensors = list(operands.tensors_in(exposure.exposed(things)))
    is_hidden = (is_traced(t) or not all(b.readable for b in boxes(views.read(t))) for t in tensors)
    return any(t.requires_grad for t in tensors) or any(is_hidden)


def check_constant(name: str, refusal: UntraceableError, *things: object) -> None:
    """Refuse if one of `things` `varies`, and is for a solver whose function has no graph."""
    if varies(*things):
        if not is_eager():
            needs_eager(f"{name}'s function cannot be traced: {refusal}")
        raise UnsupportedError(
            f"{name} has no derivative, because its function cannot be traced: {refusal}."
        ) from refusal


def constant(name: str, refusal: UntraceableError, call: Call) -> Callable[..., Any]:
    """Return the form of a function with no graph that a solver may call, while it is constant."""

    def function(*given: object) -> Any:
        check_constant(name, refusal, found := call(*given))
        return plain(found)

    return function


def settings(options: dict[str, Any]) -> dict[str, Any]:
    """Return a solver's options with no tensor in them. They have no effect on a derivative."""
    exposure.pin(options)
    return {name: plain(value) for name, value in options.items()}
