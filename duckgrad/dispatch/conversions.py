"""Converting a tensor to an ndarray, a number or text, with no gradient dropped in silence."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import regions, tensor, views
from duckgrad.core.modes import current
from duckgrad.core.storage import FOREIGN, OWNED
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Box, TransformBox, bind, boxes, concrete, payload, records
from duckgrad.dispatch import libraries
from duckgrad.errors import GradientLostError, refusals, user_line

_REMEDY = (
    "To keep it, run the code in a transform or duckgrad.differentiable, from a file or a notebook "
    "and on that thread; or else use np.* functions, `a @ t` for `a.dot(t)`, and "
    "`import duckgrad.numpy as np`. Wrap compiled code with duckgrad.custom_vjp"
)
#: Libraries that convert an operand whatever its type, and the way round each.
_REMEDIES = {
    "numpy.ma": f"A masked array cannot be an operand. {libraries.MASK_REMEDY[:-1]} to keep it",
    "pandas": "pandas cannot hold a gradient. Use `frame.to_numpy()` as the operand to keep it",
    "scipy": "To keep it, call this in a transform or duckgrad.differentiable. If it has no rule "
    "there, wrap it with duckgrad.custom_vjp",
}


def elements(t: Tensor) -> NDArray[Any]:
    """Return the elements of `t` on the host. Use them before the next write; never write them."""
    value = views.present_value(t)
    while isinstance(value, TransformBox) and value.level.differentiates:
        value = value.inner
    if t._view is not None:
        value = bind(regions.view, (value,), {"region": t._view})
    return np.asarray(concrete(value))


def check_droppable(t: Tensor, action: str) -> None:
    """Raise if `t` carries a derivative, or has outlived its transform.

    `action` names the conversion in the error.
    """
    value = views.present_value(t)
    if isinstance(value, Box) and not value.level.alive:
        raise value.level.escaped()
    if records(value):
        remedy = _REMEDIES.get(libraries.caller_among(_REMEDIES) or "", _REMEDY)
        error = GradientLostError(
            f"{action} would drop the gradient of a tensor ({user_line()}).\n"
            f"{remedy}, or call .detach() to drop it on purpose."
        )
        if refusals.get() is None and isinstance(value, Box) and value.level.refusals is not None:
            value.level.refusals[error] = user_line()  # this thread is not the transform's
        raise error


def implicit(t: Tensor, action: str) -> NDArray[Any]:
    """Return `elements` for a conversion that the user may not have noticed.

    It raises if that would drop a gradient.
    """
    check_droppable(t, action)
    return elements(t)


def export(t: Tensor) -> NDArray[Any]:
    """Return an ndarray that shares the memory of `t`, so that writes to either reach both.

    Where that cannot be, as under a transform, the ndarray is read-only. A scalar, or a tensor on a
    GPU, gives a copy, which is read-only if the tensor records.
    """
    views.present_value(t)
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
    memory = np.asarray(cell.value)
    if cell.state != FOREIGN:
        reusable = cell.state == OWNED and memory is cell.value and memory.flags.c_contiguous
        memory = cell.value = memory if reusable else np.array(memory, order="C")
        cell.state = FOREIGN
    array = memory.view() if t._view is None else regions.strided(memory, t._view)
    if t._kind == tensor.READ_ONLY:
        array.flags.writeable = False
    return array


def capsule(
    t: Tensor,
    stream: Any,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """Return the DLPack capsule of `t`, for `__dlpack__`. Only host memory is handed out."""
    check_droppable(t, "Exporting through DLPack")
    if t.device != "cpu" and (dl_device != (libraries.DLPACK_DEVICES["cpu"], 0) or copy is False):
        raise BufferError(
            f"A tensor on {t.device!r} can be exported only as a copy on the host. "
            "Ask for device='cpu', or call .to_device('cpu') first."
        )
    array = elements(t) if copy else export(t)
    if copy is None and not array.flags.writeable and (max_version or (0, 0)) < (1, 0):
        copy = True  # before version 1, DLPack cannot mark memory as read-only
    return array.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)


def describe(t: Tensor) -> str:
    """Return the `repr` of a tensor."""
    for box in boxes(views.present_value(t)):
        if not box.readable or not box.level.alive:
            return f"Tensor(<of {box.level.name}>, shape={t.shape}, dtype={t.dtype})"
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
