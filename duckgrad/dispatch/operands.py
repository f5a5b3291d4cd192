"""Turning what users pass into tensors."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from duckgrad.core import devices, elementwise, host, regions, tensor, transfers, views
from duckgrad.core.modes import changed, current
from duckgrad.core.storage import FOREIGN, SHARED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Value
from duckgrad.dispatch import libraries, placement
from duckgrad.dtypes import SUPPORTED, DType, bounds, is_inexact, supported
from duckgrad.errors import UnsupportedError, warn
from duckgrad.geometry import contiguous, is_aligned, layout, spanned

PYTHON_SCALARS = (int, float, complex)
#: A list of fewer tensors is stacked as it is.
_MANY = 32
_WEAK_TYPES = {"i": int, "f": float, "c": complex}


def tensors_in(nested: object) -> Iterator[Tensor]:
    """Yield the tensors in nested lists and tuples."""
    if isinstance(nested, Tensor):
        yield nested
    elif isinstance(nested, list | tuple):
        for item in nested:
            if type(item) not in PYTHON_SCALARS:
                yield from tensors_in(item)


def holds_tensor(nested: object) -> bool:
    """Whether `nested` is a tensor, or has one in its nested lists and tuples."""
    return next(tensors_in(nested), None) is not None


def host_array(data: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Convert data with no tensor in it to an ndarray, of a dtype that a tensor can hold.

    It refuses masked arrays and `numpy.matrix`, whose meaning would change.
    """
    if type(data) is not np.ndarray and type(data) not in PYTHON_SCALARS:
        if libraries.is_pandas(type(data)):
            data = libraries.pandas_values(data)
        elif (masked := libraries.imported("numpy.ma", "MaskedArray")) and _holds(data, masked):
            raise UnsupportedError(
                "A masked array cannot be an operand: its mask would be dropped. "
                + libraries.MASK_REMEDY
            )
        elif isinstance(data, np.matrix):
            raise UnsupportedError(
                "A numpy.matrix cannot be an operand: its `*` and `**` are matrix products, and a "
                "tensor's are not. Pass its `.A`, and use `@`."
            )
    array = np.asarray(data, dtype)
    return array if array.dtype in SUPPORTED else array.astype(supported(array.dtype))


def _holds(nested: object, kinds: tuple[type, ...]) -> bool:
    """Whether `nested` is an instance of `kinds`, or has one in its nested lists and tuples."""
    if isinstance(nested, list | tuple):
        return any(_holds(item, kinds) for item in nested if type(item) not in PYTHON_SCALARS)
    return isinstance(nested, kinds)


def as_tensor(data: Any, dtype: DTypeLike | None = None) -> Tensor:
    """Convert `data` to a tensor, with no copy where memory allows, and keeping any gradient."""
    if isinstance(data, Tensor):
        if type(data) is not Tensor:  # a `duckgrad.numpy.floats.Float`
            data = data.tensor  # type: ignore[attr-defined]
        return data if dtype is None else astype(data, supported(dtype))
    if holds_tensor(data):
        with changed(device=placement.gpu_among(data) or current().device):
            stacked: Any = _stacked([as_tensor(item, dtype) for item in data])
        return stacked  # type: ignore[no-any-return]
    array, mode = host_array(data, dtype), current()
    if mode.device != "cpu":
        made = tensor.make(Cell(transfers.send(array, mode.device), SHARED), None, tensor.ARRAY)
    elif isinstance(data, (*PYTHON_SCALARS, list, tuple, np.generic)):
        made = tensor.make(Cell(array, SHARED), None, tensor.ARRAY)
    else:
        made = _alias(array)
    if mode.trace is not None:
        mode.trace.adopt(made._cell)
    return made


def _stacked(items: Sequence[Tensor]) -> Any:
    """Return ``np.stack(items)``. Rows of one array, as a rolled loop appends, take one step."""
    if len(items) < _MANY or len({t.shape for t in items}) > 1:
        return np.stack(items)

    def home(t: Tensor) -> Cell | None:
        return t._cell if t._view is not None and t._view.is_contiguous else None

    parts = []
    for cell, group in itertools.groupby(items, home):
        rows = list(group)
        if cell is None or len(rows) == 1:
            parts.append(np.stack(rows))
        else:
            starts = [views.geometry_of(t).offset for t in rows]
            addresses = np.add.outer(starts, contiguous(rows[0].shape).addresses())
            parts.append(regions.gather(tensor.of_cell(cell), addresses))
    return np.concatenate(parts)


def _alias(array: NDArray[Any]) -> Tensor:
    """Return a tensor that shares the memory of `array`: a read-only copy if that is unaligned."""
    kind = tensor.ARRAY if array.flags.writeable else tensor.READ_ONLY
    if not is_aligned(array):
        return tensor.make(Cell(array.copy(), SHARED), None, tensor.READ_ONLY)
    if array.flags.c_contiguous:
        return tensor.make(Cell(array.view(), FOREIGN), None, kind)
    geometry = layout(array)
    return tensor.make(Cell(spanned(array, geometry), FOREIGN), geometry, kind)


def kept(data: object) -> Value:
    """Return the value of any operand, safe from later writes to it."""
    return views.keep(as_tensor(data))


def astype(t: Tensor, dtype: DType) -> Tensor:
    """Return `t` itself if it has this dtype, or else a converted copy."""
    if t.dtype == dtype:
        return t
    if t.dtype.kind == "c" and dtype.kind not in "cb":
        warn(
            "Casting complex values to real discards the imaginary part",
            np.exceptions.ComplexWarning,
        )
    if t._kind == tensor.WEAK and t.dtype.kind == "i" and dtype.kind in "iu":
        low, high = bounds(dtype)
        wide = tensor.make(t._cell, t._view, tensor.SCALAR)
        message = f"Python integer out of bounds for {dtype}"
        host.alert((wide < low) | (wide > high), message=message, category=OverflowError)
    converted: Tensor = elementwise.cast(t, dtype=dtype)
    converted._kind = tensor.SCALAR if t._kind >= tensor.SCALAR else tensor.ARRAY
    return converted


def inexact(data: object) -> Tensor:
    """Convert `data` to a float or complex tensor. Booleans and integers become float64."""
    t = as_tensor(data)
    return t if is_inexact(t.dtype) else as_tensor(t, np.float64)


def doubles(data: object) -> Tensor:
    """Convert `data` to a tensor of float64, or of complex128 if it is complex."""
    t = as_tensor(data)
    return as_tensor(t, np.promote_types(t.dtype, np.float64))


def promotion_type(data: object) -> Any:
    """Return the dtype of an operand, or its Python type if it adapts to the other operands."""
    if type(data) in PYTHON_SCALARS:
        return type(data)
    if isinstance(data, Tensor) and data._kind == tensor.WEAK:
        return _WEAK_TYPES.get(data.dtype.kind, data.dtype)
    return as_tensor(data).dtype if not isinstance(data, np.ndarray) else data.dtype


def result_type(*operands: object) -> DType:
    """Return the dtype to which NumPy promotes these operands."""
    return elementwise.common_dtype([promotion_type(operand) for operand in operands])


def promote(*operands: object) -> Sequence[Tensor]:
    """Convert the operands to tensors of their common dtype."""
    dtype = result_type(*operands)
    if devices.gpus and (device := placement.gpu_among(operands)):
        with changed(device=device):
            return [as_tensor(operand, dtype) for operand in operands]
    return [as_tensor(operand, dtype) for operand in operands]


def assigned(new: object, target: Tensor) -> Tensor:
    """Convert the right-hand side of an assignment to the dtype and device of its target."""
    with changed(device=target.device):
        return as_tensor(placement.moved_to(new, target.device), target.dtype)
