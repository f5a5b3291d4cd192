"""The function that ``jacobian(fun, sparse=True)`` returns.

It is a compiled function that traces `fun`, finds and colours the pattern of that graph, and adds
the derivatives along the colours. So the pattern lasts just as long as the guards of `jit` hold.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from duckgrad import twins
from duckgrad.capture.flow import Flow
from duckgrad.capture.jit import Compiled
from duckgrad.capture.signatures import Arguments
from duckgrad.capture.staging import Replay, Staged
from duckgrad.control.derivatives import run_batched, run_jvp, run_vjp
from duckgrad.core import regions, tensor, trees, views
from duckgrad.core.graph import Call, Graph, Var
from duckgrad.core.trees import Tree
from duckgrad.core.values import Array, Result, Value
from duckgrad.dispatch import leaves, operands
from duckgrad.errors import TraceTooLongError, UnsupportedError, dealt_with
from duckgrad.levels.tangents import Dual, Forward
from duckgrad.levels.tracing import UntraceableError, running
from duckgrad.scipy_rules.sparse.matrices import compressed
from duckgrad.sparsity.colouring import coloured
from duckgrad.sparsity.patterns import pattern_of
from duckgrad.sparsity.sets import Integers, check_entries
from duckgrad.transforms import boundary, jacobians
from duckgrad.transforms.reverse import chosen
from duckgrad.transforms.wrappers import Transformed, Wrapper
from duckgrad.twins.sessions import is_followed, watching


class Block(NamedTuple):
    """The derivative of one array by another, as the parts of a matrix in CSR format."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]

    def matrix(self) -> Any:
        """Return the SciPy array. Inside a transform, its values record."""
        parts = self.data, self.indices, self.indptr
        if is_followed(self.data):
            return compressed(sparse.csr_array, self.shape, *parts)
        found = sparse.csr_array(tuple(map(np.asarray, parts)), shape=self.shape)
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
        matrices = trees.unflatten(structure, [block.matrix() for block in found])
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
        if self.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("With has_aux=True, the function given to jacobian must return a pair.")
        result, aux = result if self.has_aux else (result, None)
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
            staged = _staged(self.run, arguments)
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


def _staged(function: Callable[..., Any], arguments: Arguments) -> Staged:
    """Trace `function`, and again if that fails because of a native loop or branch."""
    flow = Flow()
    while True:
        try:
            return Staged(function, arguments, "jacobian", (), flow)
        except Exception as error:
            if isinstance(error, TraceTooLongError) or not flow.may_do_better:
                raise
            dealt_with(error)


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
    values.clear()
    for value in outputs[:count]:
        leaves.warn_if_not_finite(value)
    rows = _evaluated(needed, inputs, len(flat.given), pattern, holomorphic)
    deliver = boundary.deliverer(flat.given)
    aux = trees.map_leaves(
        lambda leaf: deliver(views.keep(leaf)) if type(leaf) is tensor.Tensor else leaf,
        replay.commit(staged.detach(outputs))[1],
    )
    nested = [trees.unflatten(flat.in_structure, row) for row in rows]
    is_one = isinstance(argnums, int | np.integer)
    return trees.unflatten(flat.out_structure, [row[0] if is_one else row for row in nested]), aux


def _starts(variables: Sequence[Var]) -> list[int]:
    """Return where each array starts among the elements of all, and then where the last ends."""
    return [0, *itertools.accumulate(var.size for var in variables)]


def _by_colour(
    linear: Callable[[Sequence[Value]], list[Value]],
    domain: Sequence[Var],
    results: int,
    colours: Integers,
    chunk: int,
) -> list[Array]:
    """Apply a linear map to the sum of the unit vectors of each colour, and stack each result."""
    count, parts = int(colours.max(initial=-1)) + 1, []
    pieces = np.split(colours, _starts(domain)[1:-1])
    for first in range(0, count, chunk):
        wanted = np.arange(first, min(first + chunk, count))[:, None]
        seeds = [
            views.value_of((piece == wanted).astype(var.dtype).reshape(wanted.size, *var.shape))
            for piece, var in zip(pieces, domain)
        ]
        images = run_batched(linear, seeds, [True] * len(seeds), [True] * results)
        parts.append(list(map(tensor.wrap, images)))
    return [np.concatenate(each) if len(each) > 1 else each[0] for each in zip(*parts)]


def _evaluated(
    graph: Graph, inputs: Sequence[Value], count: int, pattern: sparse.csr_array, holomorphic: bool
) -> list[list[Block]]:
    """Return the block of each output of `graph` by each of its first `count` inputs."""
    ins, outs = graph.inputs[:count], graph.outputs
    colouring = coloured(pattern, jacobians.needs_forward(ins, outs, holomorphic))
    check_entries(colouring.directions * sum(pattern.shape) // 2)
    widest = max([1, *(var.size for var in (*ins, *graph.steps))])
    chunk = max(1, 4 * jacobians.BATCH_ELEMENTS // widest)
    others = len(inputs) - count

    def forward(tangents: Sequence[Value]) -> list[Value]:
        return run_jvp(graph.run, inputs, [*tangents, *[None] * others])[1]

    def backward(cotangents: Sequence[Value]) -> list[Value]:
        return run_vjp(graph.run, inputs, [True] * count + [False] * others, cotangents)

    by_output = _by_colour(forward, ins, len(outs), colouring.columns, chunk)
    by_input = _by_colour(backward, outs, count, colouring.rows, chunk)
    order = sparse.csr_array(
        (np.arange(pattern.nnz), pattern.indices, pattern.indptr), pattern.shape
    )

    def block(i: int, top: int, j: int, left: int) -> Block:
        out, x = outs[i], ins[j]
        own = order[top : top + out.size, left : left + x.size]
        rows = np.repeat(np.arange(out.size), np.diff(own.indptr))
        goes_forward = colouring.goes_forward[own.data]
        least = np.complex64 if out.dtype.kind == "c" else np.float32  # SciPy has no float16
        dtype = np.promote_types(x.dtype, least)
        stacks, at = [], np.zeros(own.nnz, np.int64)
        if goes_forward.any():
            stacks.append(by_output[i])
            at = colouring.columns[left + own.indices] * out.size + rows
        if not goes_forward.all():
            behind = colouring.rows[top + rows] * x.size + own.indices
            at = np.where(goes_forward, at, behind + sum(stack.size for stack in stacks))
            stacks.append(by_input[j])
        flat = [np.ravel(operands.as_tensor(stack, dtype)) for stack in stacks]
        whole = np.concatenate(flat) if len(flat) > 1 else flat[0] if flat else np.zeros(0, dtype)
        entries = views.keep(operands.as_tensor(regions.gather(whole, at)))
        data = tensor.wrap(leaves.report_if_not_finite(entries, "Jacobian"))
        return Block(data, own.indices.astype(np.int32), own.indptr.astype(np.int32), own.shape)

    return [
        [block(i, top, j, left) for j, left in enumerate(_starts(ins)[:-1])]
        for i, top in enumerate(_starts(outs)[:-1])
    ]
