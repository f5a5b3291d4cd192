"""Level 0: tensors that require a gradient, and `backward`."""

from __future__ import annotations

import cmath
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import host, regions, tensor, views
from duckgrad.core.modes import changed, current
from duckgrad.core.nodes import LeafNode, Node
from duckgrad.core.storage import SHARED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Box, TransformBox, Value, detached, payload, records
from duckgrad.core.watches import OF_LEAVES
from duckgrad.dispatch import false_zeros, operands
from duckgrad.dtypes import is_inexact
from duckgrad.errors import NonFiniteWarning, TapeError, user_line, warn
from duckgrad.levels import tape
from duckgrad.levels.preparation import prepared

#: The level that records for every leaf. It never ends.
LEAF_TAPE = tape.Tape(OF_LEAVES)
LEAF_TAPE.order = 0

_NOT_FINITE = (
    "A result that is not finite was differentiated, so its gradient may be meaningless even "
    "where it is finite. Run the call inside `with duckgrad.find_nans():` to find the cause."
)


def _own_cell(t: Tensor, action: str) -> Cell:
    """Return the cell of `t`, or abandon the running trace if `t` is from outside it.

    A compiled replay could not repeat `action` on a tensor that the trace only captured.
    """
    cell = views.cell_of(t)
    if (trace := current().trace) is not None and trace.is_shadow(cell):
        trace.give_up(f"it {action} of a tensor from outside")
    return cell


def require_grad(t: Tensor, wanted: bool) -> None:
    """Set `t.requires_grad`: make `t` a leaf, or turn a leaf back into a plain tensor."""
    cell = _own_cell(t, "sets requires_grad")
    if wanted == records(cell.value):
        return
    if not wanted:
        if cell.leaf is None:
            raise TapeError("Only a leaf can stop requiring a gradient. Use .detach() instead.")
        assert isinstance(cell.value, TransformBox)
        cell.leaf = None
        cell.replace(cell.value.inner)
        return
    if not is_inexact(t.dtype):
        raise TypeError(
            f"A tensor of dtype {t.dtype} cannot require a gradient. Convert it to a float dtype."
        )
    if t._view is not None or isinstance(cell.value, Box):
        value = views.keep(t.detach())
        if value is not payload(value):
            raise TapeError("requires_grad cannot be set inside vmap. Use duckgrad.grad there.")
        cell = t._cell = Cell(value, SHARED)
        t._view = None
    t._kind = t._kind if t._kind < tensor.SCALAR else tensor.ARRAY
    node = LeafNode(cell)
    cell.leaf = node.leaf
    cell.replace(tape.Taped(LEAF_TAPE, cell.value, node))


def gradient(t: Tensor) -> Tensor | None:
    """Return `t.grad`, which is None for anything but a leaf."""
    if t._cell.leaf is None or t._view is not None:
        return None
    leaf = _own_cell(t, "reads the grad").leaf
    return None if leaf is None else leaf.grad


def set_gradient(t: Tensor, value: Any) -> None:
    """Set `t.grad` to None, or to `value` in the dtype and on the device of the leaf `t`."""
    leaf = _own_cell(t, "sets the grad").leaf
    if leaf is None or t._view is not None:
        if value is not None:
            raise TapeError("Only a leaf has a grad. Make one with requires_grad=True.")
        return
    if value is not None and (value := operands.assigned(value, t)).shape != t.shape:
        raise ValueError(f"A grad of shape {value.shape} does not fit a leaf of shape {t.shape}.")
    leaf.grad = value


def report_if_not_finite(value: Value, role: str) -> Value:
    """Inside `find_nans`, raise if this result or gradient is not finite. Returns `value`.

    `role` is what the error calls it.
    """
    if (observer := current().observer) is not None:
        observer.check_result(value, role)
    return value


def backward_pass(
    level: tape.Tape, seeds: Sequence[tuple[Node, Array]], free: bool
) -> dict[Node, Array]:
    """Run `tape.backward`, through the observer if `find_nans` is on."""
    seeds, observer = prepared(level, seeds), current().observer
    return tape.backward(seeds, free) if observer is None else observer.backward(seeds, free)


def warn_if_not_finite(value: Value) -> None:
    """Warn if a result that is about to be differentiated is not finite.

    Inside `find_nans`, it raises instead.
    """
    report_if_not_finite(value, "result")
    if isinstance(value, Box):
        finite = np.all(np.isfinite(tensor.wrap(value.detached())))
        host.alert(~finite, message=_NOT_FINITE, category=NonFiniteWarning)
    elif not (np.isfinite(value).all() if value.shape else cmath.isfinite(value)):
        warn(_NOT_FINITE, NonFiniteWarning)


def seed(direction: object, result: Tensor, name: str = "cotangent") -> Array:
    """Check a cotangent or tangent that the user gave for `result`, and convert it for rules.

    It must have the shape of `result`, and is cast to its dtype. Errors call it `name`.
    """
    with changed(device=result.device):
        given = operands.as_tensor(direction)
    if given.shape != result.shape:
        raise ValueError(
            f"A {name} of shape {given.shape} does not fit an array of shape {result.shape}."
        )
    if given.dtype.kind == "c" and result.dtype.kind != "c":
        raise TypeError(f"A complex {name} does not fit a real array. Pass its real part.")
    return tensor.expose(views.keep(operands.astype(given, result.dtype)))


def backward(t: Tensor, cotangent: object, retain_graph: bool) -> None:
    """Add the gradient of `t` to the `grad` of each leaf; see `Tensor.backward`."""
    value = views.read(t)
    trace = current().trace
    if trace is not None and records(payload(value)):
        trace.give_up("it calls backward() on leaves from outside; use duckgrad.grad")
    if isinstance(value, Box) and value.level.order > 0:
        raise TapeError(
            f"backward() was called inside a {value.level.name} call ({user_line()}). "
            "Nest duckgrad.grad instead."
        )
    if not isinstance(value, tape.Taped):
        raise TapeError(
            f"backward() was called on a tensor of dtype {t.dtype} that records nothing "
            f"({user_line()}). It must be computed, outside no_grad, as a float from a tensor "
            "made with requires_grad=True."
        )
    if cotangent is not None:
        start = tensor.expose(detached(views.value_of(seed(cotangent, t))))
    elif t.size == 1 and t.dtype.kind == "f":
        start = regions.filled(t, 1, t)
    else:
        raise TapeError(
            f"backward() needs a real scalar, not shape {t.shape} and dtype {t.dtype}. "
            "Reduce it first, with np.sum for one, or pass a cotangent."
        )
    warn_if_not_finite(value.inner)
    suspects = false_zeros.suspects(OF_LEAVES, [value.node])
    found = backward_pass(LEAF_TAPE, [(value.node, start)], free=not retain_graph)
    values = [report_if_not_finite(views.value_of(g), "gradient") for g in found.values()]
    if OF_LEAVES.has_masked:
        cells = [node.leaf.cell() if isinstance(node, LeafNode) else None for node in found]
        reached = zip(cells, values, found)
        arguments = [(c.value, [g], suspects.get(node, ())) for c, g, node in reached if c]
        try:
            false_zeros.warn_if_masked(OF_LEAVES, arguments)
        finally:
            OF_LEAVES.skipped_made = OF_LEAVES.skipped_all = False
    for node, value in zip(found, values):
        assert isinstance(node, LeafNode)
        leaf = node.leaf
        total = tensor.make(Cell(value, SHARED), None, tensor.ARRAY)
        if leaf.grad is None:
            leaf.grad = total
        else:
            with changed(floor=0):
                leaf.grad += total
