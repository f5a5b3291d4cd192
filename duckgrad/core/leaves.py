"""Level 0: tensors that require a gradient, and `backward`."""

from __future__ import annotations

import cmath
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from duckgrad.core import host, operands, placement, regions, tape, tensor, views
from duckgrad.core.levels import Array, Box, Value, detached, payload, records
from duckgrad.core.modes import changed, current
from duckgrad.core.storage import SHARED, Cell
from duckgrad.dtypes import is_inexact
from duckgrad.errors import NonFiniteWarning, TapeError, user_line, warn

if TYPE_CHECKING:
    from duckgrad.core.tensor import Tensor

GROUND = tape.Tape()
GROUND.order = 0

_NOT_FINITE = (
    "A result that is not finite was differentiated, so its gradient may be meaningless even "
    "where it is finite. Run the call inside `with duckgrad.find_nans():` to find the cause."
)


@dataclass(eq=False)
class Leaf:
    grad: Tensor | None = None


def _own_cell(t: Tensor, action: str) -> Cell:
    """The cell of `t`, which a compiled replay could not reach if the trace only captured it."""
    cell = views.cell_of(t)
    if (trace := current().trace) is not None and trace.is_shadow(cell):
        trace.give_up(f"it {action} of a tensor from outside")
    return cell


def require_grad(t: Tensor, wanted: bool) -> None:
    cell = _own_cell(t, "sets requires_grad")
    if wanted == records(cell.value):
        return
    if not wanted:
        if cell.leaf is None:
            raise TapeError("Only a leaf can stop requiring a gradient. Use .detach() instead.")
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
    box = GROUND.input(cell.value)
    cell.leaf = box.node.saved = Leaf()
    cell.replace(box)


def gradient(t: Tensor) -> Tensor | None:
    if t._cell.leaf is None or t._view is not None:
        return None
    found: Tensor | None = _own_cell(t, "reads the grad").leaf.grad
    return found


def set_gradient(t: Tensor, value: Any) -> None:
    leaf = _own_cell(t, "sets the grad").leaf
    if leaf is None or t._view is not None:
        if value is not None:
            raise TapeError("Only a leaf has a grad. Make one with requires_grad=True.")
        return
    if value is not None and (value := placement.assigned(value, t)).shape != t.shape:
        raise ValueError(f"A grad of shape {value.shape} does not fit a leaf of shape {t.shape}.")
    leaf.grad = value


def watched(value: Value, role: str) -> Value:
    """`value`, once `find_nans` has seen it leave a derivative as its result or its gradient."""
    if (observer := current().observer) is not None:
        observer.check_result(value, role)
    return value


def pull(seeds: Sequence[tuple[tape.Node, Array]], free: bool) -> dict[tape.Node, Array]:
    """The backward pass, which `find_nans` runs itself when it is on."""
    found: dict[tape.Node, Array] = (current().observer or tape).backward(seeds, free)
    return found


def check_finite(value: Value) -> None:
    """Warn if a result that is about to be differentiated is not finite."""
    watched(value, "result")
    if isinstance(value, Box):
        finite = np.all(np.isfinite(views.wrap(value.detached())))
        host.alert(~finite, message=_NOT_FINITE, category=NonFiniteWarning)
    elif not (np.isfinite(value).all() if value.shape else cmath.isfinite(value)):
        warn(_NOT_FINITE, NonFiniteWarning)


def seed(direction: Any, result: Tensor, name: str = "cotangent") -> Array:
    """A cotangent or tangent that the user gave for `result`, in the form that rules take."""
    with changed(device=result.device):
        given = operands.as_tensor(direction)
    if given.shape != result.shape:
        raise ValueError(
            f"A {name} of shape {given.shape} does not fit an array of shape {result.shape}."
        )
    if given.dtype.kind == "c" and result.dtype.kind != "c":
        raise TypeError(f"A complex {name} does not fit a real array. Pass its real part.")
    return views.expose(views.keep(operands.astype(given, result.dtype)))


def backward(t: Tensor, cotangent: Any, retain_graph: bool) -> None:
    value = views.read(t)
    trace = current().trace
    if trace is not None and records(payload(value)):
        trace.give_up("it calls backward() on leaves from outside; use duckgrad.grad")
    if isinstance(value, Box) and value.level.order > 0:
        raise TapeError(
            f"backward() was called inside a {value.level.name} call ({user_line()}). "
            "Nest duckgrad.grad instead."
        )
    if type(value) is not tape.Taped:
        raise TapeError(
            f"backward() was called on a tensor of dtype {t.dtype} that records nothing "
            f"({user_line()}). It must be computed, outside no_grad, as a float from a tensor "
            "made with requires_grad=True."
        )
    if cotangent is not None:
        start = views.expose(detached(views.value_of(seed(cotangent, t))))
    elif t.size == 1 and t.dtype.kind == "f":
        start = regions.filled(t, 1, t)
    else:
        raise TapeError(
            f"backward() needs a real scalar, not shape {t.shape} and dtype {t.dtype}. "
            "Reduce it first, with np.sum for one, or pass a cotangent."
        )
    check_finite(value.inner)
    found = pull([(value.node, start)], free=not retain_graph)
    values = [watched(views.value_of(g), "gradient") for g in found.values()]
    for node, value in zip(found, values):
        leaf = node.saved
        total = tensor.make(Cell(value, SHARED), None, tensor.ARRAY)
        if leaf.grad is None:
            leaf.grad = total
        else:
            with changed(floor=0):
                leaf.grad += total
