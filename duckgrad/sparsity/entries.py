"""Computing the entries of a pattern, by a batched derivative along each of its colours."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from duckgrad.control.derivatives import run_batched, run_jvp, run_vjp
from duckgrad.core import elementwise, tensor, views
from duckgrad.core.graph import Graph, Var
from duckgrad.core.values import Array, Value
from duckgrad.dispatch import leaves, operands
from duckgrad.scipy_rules.sparse.patterns import expanded, merged, summed, taken
from duckgrad.sparsity.colouring import coloured, least_colours
from duckgrad.sparsity.patterns import Pattern
from duckgrad.sparsity.sets import Integers, check_entries
from duckgrad.transforms import jacobians


class Block(NamedTuple):
    """The derivative of one array by another, as the parts of a matrix in CSR format."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]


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


def _places(variables: Sequence[Var], colours: Integers, lines: Integers, count: int) -> Array:
    """Return where these lines of these colours lie, in a flat row of stacks of `count` colours."""
    starts = np.array(_starts(variables))
    owners = np.searchsorted(starts, lines, "right") - 1
    return starts[owners] * (count - 1) + colours * np.diff(starts)[owners] + lines


def _entries(
    graph: Graph,
    count: int,
    values: Mapping[Var, Value],
    pattern: sparse.csr_array,
    mode: bool | None,
) -> tuple[Array, Integers]:
    """Return a flat array that holds the entries by the first `count` inputs, and their places."""
    ins, outs, inputs = graph.inputs[:count], graph.outputs, [values[v] for v in graph.inputs]
    colouring, others = coloured(pattern, mode), len(inputs) - count
    check_entries(colouring.directions * sum(pattern.shape) // 2)
    chunk = max(
        1, 4 * jacobians.BATCH_ELEMENTS // max([1, *(v.size for v in (*ins, *graph.steps))])
    )

    def forward(tangents: Sequence[Value]) -> list[Value]:
        return run_jvp(graph.run, inputs, [*tangents, *[None] * others])[1]

    def backward(cotangents: Sequence[Value]) -> list[Value]:
        return run_vjp(graph.run, inputs, [True] * count + [False] * others, cotangents)

    ahead = _by_colour(forward, ins, len(outs), colouring.columns, chunk)
    behind = _by_colour(backward, outs, count, colouring.rows, chunk)
    rows, columns, chosen = expanded(pattern.indptr), pattern.indices, colouring.goes_forward
    at = np.zeros(pattern.nnz, np.int64)
    if ahead:
        at[chosen] = _places(outs, colouring.columns[columns[chosen]], rows[chosen], len(ahead[0]))
    if behind:
        found = _places(ins, colouring.rows[rows[~chosen]], columns[~chosen], len(behind[0]))
        at[~chosen] = found + sum(stack.size for stack in ahead)
    flat = [np.ravel(stack) for stack in (*ahead, *behind)] or [np.zeros(0)]
    return np.concatenate(flat) if len(flat) > 1 else flat[0], at


def blocks_of(
    graph: Graph, count: int, values: Mapping[Var, Value], pattern: Pattern, holomorphic: bool
) -> list[list[Block]]:
    """Return the block of each output of `graph` by each of its first `count` inputs.

    It is differentiated by the pattern's copies instead, if that takes far fewer colours. So a sum
    of many small terms costs a backward pass for each result of one term.
    """
    ins, outs, fine = graph.inputs[:count], graph.outputs, pattern.entries
    mode = jacobians.needs_forward(ins, outs, holomorphic)
    shape = _starts(outs)[-1], _starts(ins)[-1]
    whole, slots = fine, None
    if pattern.copies:
        *arrays, slots = merged(shape, expanded(fine.indptr), pattern.originals[fine.indices])
        whole = sparse.csr_array((np.ones(len(arrays[0]), bool), *arrays), shape)
    if slots is None or mode is not None or 2 * least_colours(fine) > least_colours(whole):
        data = taken(*_entries(graph, count, values, whole, mode))
    else:
        steps = [call for call in graph.steps if call not in pattern.copies]
        cut = Graph([*ins, *pattern.copies, *graph.inputs[count:]], steps, outs)
        flat, at = _entries(cut, count + len(pattern.copies), values, fine, None)
        if fine.nnz > whole.nnz:
            data = summed(taken(flat, at), slots, whole.nnz)
        else:
            at[slots] = at.copy()
            data = taken(flat, at)
    order = sparse.csr_array((np.arange(whole.nnz), whole.indices, whole.indptr), shape)

    def block(out: Var, top: int, x: Var, left: int) -> Block:
        own = order[top : top + out.size, left : left + x.size]
        least = np.complex64 if out.dtype.kind == "c" else np.float32  # SciPy has no float16
        found = data if own.nnz == order.nnz else taken(data, own.data)
        if found.dtype != (dtype := np.promote_types(x.dtype, least)):
            found = elementwise.cast(found, dtype=dtype)
        value = leaves.report_if_not_finite(views.keep(operands.as_tensor(found)), "Jacobian")
        indices, indptr = own.indices.astype(np.int32), own.indptr.astype(np.int32)
        return Block(tensor.wrap(value), indices, indptr, own.shape)

    return [
        [block(out, top, x, left) for x, left in zip(ins, _starts(ins))]
        for out, top in zip(outs, _starts(outs))
    ]
