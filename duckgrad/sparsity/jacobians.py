"""The function that ``jacobian(fun, sparse=True)`` returns.

It is a compiled function that traces `fun`, finds and colours the pattern of that graph, and adds
the derivatives along the colours. So the pattern lasts just as long as the guards of `jit` hold.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from duckgrad import twins
from duckgrad.capture.jit import Compiled
from duckgrad.capture.signatures import Arguments
from duckgrad.capture.staging import Replay, Staged, stage
from duckgrad.core import regions, tensor, trees, views
from duckgrad.core.graph import Call, Graph, Var
from duckgrad.core.trees import Tree
from duckgrad.core.values import Array, Result, Value
from duckgrad.dispatch import leaves, operands
from duckgrad.errors import UnsupportedError
from duckgrad.levels.tangents import Dual, Forward
from duckgrad.levels.tracing import UntraceableError, running
from duckgrad.scipy_rules.sparse.matrices import compressed
from duckgrad.sparsity.entries import Block, blocks_of
from duckgrad.sparsity.patterns import pattern_of
from duckgrad.transforms import boundary
from duckgrad.transforms.reverse import chosen
from duckgrad.transforms.wrappers import Transformed, Wrapper
from duckgrad.twins.sessions import is_followed, watching


def _matrix(block: Block) -> Any:
    """Return the SciPy array of a block. Inside a transform, its values record."""
    if is_followed(block.data):
        return compressed(sparse.csr_array, block.shape, *block[:3])
    found = sparse.csr_array(tuple(map(np.asarray, block[:3])), shape=block.shape)
    found.has_canonical_format = True
    return found


class SparseJacobian(Wrapper):
    """Gives a sparse matrix for each array in a function's result, by each in its arguments."""

    def __init__(self, function: Callable[..., Any], *options: Any) -> None:
        super().__init__(function)
        self.options = options
        self.compiled = Compiled(Transformed(_blocks, function, *options))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        blocks, aux = self.compiled(*args, **kwargs)
        found, structure = trees.flatten(blocks, whole=lambda tree: type(tree) is Block)
        matrices = trees.unflatten(structure, list(map(_matrix, found)))
        return (matrices, aux) if self.options[1] else matrices


class _Flat:
    """One call of a function, as a map from the leaves of some arguments to a list of arrays."""

    def __init__(
        self,
        fun: Callable[..., Any],
        argnums: int | Sequence[int],
        has_aux: bool,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self.outside, self.has_aux = (fun, *args, *kwargs.values()), has_aux
        self.partial, primals = chosen(fun, argnums, args, kwargs)
        self.given, self.in_structure = trees.flatten(tuple(primals))
        self.out_structure = trees.LEAF  # once it has run

    def run(self, *xs: Array) -> tuple[list[Array], Tree]:
        """Return a copy of each result, so that each is one output of a graph; and the extras."""
        if (journal := watching()) is not None:
            journal.mark(self.outside)
        result = twins.read(self.partial(*trees.unflatten(self.in_structure, xs)))
        result, aux = boundary.split_aux(result, self.has_aux, "jacobian")
        returned, self.out_structure = trees.flatten(result)
        return [regions.copy(operands.as_tensor(leaf)) for leaf in returned], aux

    def traced(self) -> tuple[Staged, Replay]:
        """Trace `run`, with native loops and branches.

        The leaves carry tangents meanwhile, since what records nothing may be traced with no rules.
        """
        values = [boundary.differentiable(leaf, "jacobian") for leaf in self.given]
        with Forward() as level:
            boxes = [Dual(level, value, value) for value in values]
            arguments = Arguments(tuple(map(boundary.in_place_of, self.given, boxes)), {})
            staged = stage(self.run, arguments, "jacobian")
            try:
                replay = staged.prepare(arguments, interpreted=True)
            except UntraceableError:
                staged.undo()
                raise
        for t, value in zip(arguments.inputs, values):
            t._cell.replace(value)
        if (trace := running()) is not None:
            trace.reads += staged.reads
        return staged, replay


def _blocks(
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
    /,
    *args: Any,
    **kwargs: Any,
) -> tuple[Tree, Tree]:
    """Return the `Block`s of the Jacobian, nested as its matrices are, and the extra results."""
    flat = _Flat(fun, argnums, has_aux, args, kwargs)
    try:
        staged, replay = flat.traced()
    except UntraceableError as refusal:
        if running() is not None:
            raise
        raise UnsupportedError(
            "A sparse derivative finds its pattern from a trace of the function, and there is none "
            f"because {refusal}. Otherwise, leave out sparse=True."
        ) from None
    graph, inputs, count = staged.graph, replay.inputs(), trees.count(flat.out_structure)
    values: dict[Var, Value] = dict(zip(graph.inputs, inputs))

    def note(call: Call, found: Result) -> Result:
        if not isinstance(found, tuple):
            values[call] = found
        return found

    outputs = graph.run(inputs, note)
    needed = Graph(graph.inputs, graph.steps, graph.outputs[:count]).quiet
    pattern = pattern_of(needed, len(flat.given), values)
    for value in outputs[:count]:
        leaves.warn_if_not_finite(value)
    rows = blocks_of(needed, len(flat.given), values, pattern, holomorphic)
    deliver = boundary.deliverer(flat.given)
    aux = trees.map_leaves(
        lambda leaf: deliver(views.keep(leaf)) if type(leaf) is tensor.Tensor else leaf,
        replay.commit(staged.detach(outputs))[1],
    )
    nested = [trees.unflatten(flat.in_structure, row) for row in rows]
    is_one = isinstance(argnums, int | np.integer)
    return trees.unflatten(flat.out_structure, [row[0] if is_one else row for row in nested]), aux
