"""Leaving the tensor type, which never drops a gradient in silence."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import regions, tensor, views
from duckgrad.core.levels import Box, bind, concrete, payload, records
from duckgrad.core.modes import current
from duckgrad.core.storage import FOREIGN, OWNED
from duckgrad.errors import GradientLostError, user_line

if TYPE_CHECKING:
    from duckgrad.core.tensor import Tensor


def elements(t: Tensor) -> NDArray[Any]:
    """The elements on the host, to be used before the next write and never written."""
    value = views.cell_of(t).value
    while isinstance(value, Box) and value.level.differentiates:
        value = value.inner
    if t._view is not None:
        value = bind(regions.view, (value,), {"region": t._view})
    return np.asarray(concrete(value))


def check_droppable(t: Tensor, action: str) -> None:
    value = views.cell_of(t).value
    if isinstance(value, Box) and not value.level.alive:
        raise value.level.escaped()
    if records(value):
        raise GradientLostError(
            f"{action} would drop the gradient of a tensor ({user_line()}).\n"
            "Use np.* functions and `import duckgrad.numpy as np` to keep it, "
            "or call .detach() to drop it on purpose."
        )


def implicit(t: Tensor, action: str) -> NDArray[Any]:
    """`elements`, for a conversion that the user may not have noticed."""
    check_droppable(t, action)
    return elements(t)


def export(t: Tensor) -> NDArray[Any]:
    """An ndarray that shares the memory of `t`, or a read-only one where that cannot be."""
    cell = views.cell_of(t)
    if t._kind >= tensor.SCALAR:
        array = np.array(elements(t))
        array.flags.writeable = not records(cell.value)
        return array
    if isinstance(cell.value, Box):
        array = np.asarray(concrete(views.keep(t.detach())))
        if isinstance(payload(cell.value), Box):
            if (trace := current().trace) is not None:
                trace.exported(cell)
            elif not records(cell.value):
                return np.array(array)  # a copy from a device
        array = array.view()
        array.flags.writeable = False
        return array
    memory = cell.value
    if cell.state != FOREIGN:
        reusable = cell.state == OWNED and type(memory) is np.ndarray and memory.flags.c_contiguous
        memory = cell.value = memory if reusable else np.array(memory, order="C")
        cell.state = FOREIGN
    array = memory.view() if t._view is None else regions.strided(memory, t._view)
    if t._kind == tensor.READ_ONLY:
        array.flags.writeable = False
    return array  # type: ignore[no-any-return]


def describe(t: Tensor) -> str:
    """The `repr` of a tensor."""
    value = views.cell_of(t).value
    while isinstance(value, Box):
        if not value.readable or not value.level.alive:
            return f"Tensor(<of {value.level.name}>, shape={t.shape}, dtype={t.dtype})"
        value = value.inner
    array = elements(t)
    extras = []
    if array.dtype.name not in ("float64", "int64", "bool", "complex128") or not array.size:
        extras.append(f"dtype={array.dtype}")
    if not array.size and array.shape != (0,):
        extras.insert(0, f"shape={array.shape}")
    if t.device != "cpu":
        extras.append(f"device={t.device!r}")
    if t.requires_grad:
        extras.append("requires_grad=True")
    body = np.array2string(array, separator=", ", prefix="Tensor(")
    return f"Tensor({', '.join([body, *extras])})"
