"""The passes that every backend's programs go through, and what a failed check means for one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from duckgrad import progress
from duckgrad.compiler import explanation, verification
from duckgrad.compiler.lowerings.base import Outcome
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.passes.decomposition import decomposed
from duckgrad.compiler.passes.factoring import factored
from duckgrad.compiler.passes.fusion import schedule, unfused
from duckgrad.compiler.passes.lowering import lower
from duckgrad.compiler.passes.reversal import with_histories
from duckgrad.compiler.passes.simplification import simplified
from duckgrad.core import devices
from duckgrad.core.graph import Call, Graph, GuardError
from duckgrad.core.values import Params, Result, Value
from duckgrad.dtypes import DType

#: Whether the result of each pass is verified. The tests turn it on.
VERIFY = False
#: A graph with vectors of more lengths than this is an unrolled loop over slices such as `a[:i]`.
_MOST_LENGTHS = 32


class ScheduledProgram:
    """A graph as kernels and opaque calls in order. Each backend's program extends this.

    `dtypes` are those that the device's kernels know, and `most_buffers` is how many one kernel
    may touch. With `distinct`, no output shares a buffer with an input or another output,
    except that the first `carries` may lie in those of as many inputs, which may be overwritten.
    A graph that `is_body` of a loop gets no rewrite that needs a second try.
    """

    takes_lengths = False  # whether the backend's kernels can take their length as an argument
    has_loops = False  # whether it runs loops natively, with a history

    def __init__(
        self,
        graph: Graph,
        dtypes: Collection[DType],
        most_buffers: int,
        distinct: bool = False,
        carries: int = 0,
        is_body: bool = False,
    ) -> None:
        self.graph = graph
        if not is_body:
            progress.now(lambda: f"fusing {len(self.graph.steps):,} operations")
        self.remarks: dict[Call, str] = {}  # how the backend runs each call that has a subgraph
        if VERIFY:
            verification.verify_graph(graph)
        rewrites = [simplified, *[with_histories] * self.has_loops]
        for rewrite in (*rewrites, decomposed if is_body else factored):
            graph = rewrite(graph)
            if VERIFY:
                verification.verify_graph(graph)
        #: Whether its vectors have so many lengths that a kernel must serve for any of them.
        self.is_ragged = (
            self.takes_lengths and not is_body and _count_lengths(graph) > _MOST_LENGTHS
        )
        self.lowered = lower(graph, dtypes, distinct, carries, self.is_ragged, self.has_loops)
        if VERIFY:
            verification.verify_steps(self.lowered, self.lowered.steps)
        self.steps = (
            unfused(self.lowered) if self.is_ragged else schedule(self.lowered, most_buffers)
        )
        if VERIFY:
            verification.verify_steps(self.lowered, [each.step for each in self.steps])

    def explain(self) -> str:
        """Describe the kernels and calls that it runs."""
        return explanation.explain(self.lowered, self.steps, self.remarks)


def _count_lengths(graph: Graph) -> int:
    """Return how many different lengths the vectors of `graph` have."""
    return len({call.size for call in graph.steps if call.size == max(call.shape, default=0)})


def can_continue(failed: Iterable[Call]) -> bool:
    """Whether a program's results stand although these checks failed.

    If not, running the graph call by call gives the right result, or the right error. If the graph
    itself does not suit the inputs, this raises `GuardError`.
    """
    outcomes = {lowering_of(call.primitive).outcome(call) for call in failed}
    if Outcome.RETRACE in outcomes:
        raise GuardError("a value that Python read has changed")
    return Outcome.REPLAY not in outcomes


def announce(failed: Iterable[Call]) -> None:
    """Issue the warning of each failed check that a program could continue past."""
    for call in failed:
        call.primitive.value(np.True_, **call.params)


class _CompiledGraph(Graph):
    """A graph whose `run` compiles it."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.inputs, graph.steps, graph.outputs, None, graph._derived)
        self._original = graph

    def run(
        self, inputs: Sequence[Value], amend: Callable[[Call, Result], Result] | None = None
    ) -> list[Value]:
        if amend is not None:
            return super().run(inputs, amend)
        return list(devices.compiled(self._original)(inputs))


def with_compiled_subgraphs(call: Call) -> Params:
    """Return the parameters of `call`, such that its NumPy rule runs any subgraph compiled."""
    return call.params | dict(zip(call.primitive.graphs, map(_CompiledGraph, call.subgraphs)))
