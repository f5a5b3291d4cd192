"""Taking in data from Python, NumPy and other array libraries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.array_api import inspection
from duckgrad.core import libraries, operands, views
from duckgrad.core.modes import changed
from duckgrad.core.tensor import SCALAR, Tensor
from duckgrad.dtypes import is_inexact, supported
from duckgrad.errors import GradientLostError, UnsupportedError, user_line

__all__ = ["asarray", "from_dlpack"]

_NEEDS_COPY = "Unable to avoid a copy, as copy=False asks, because {}. Pass copy=None to allow one."


def asarray(
    obj: Any, /, dtype: Any = None, *, device: str | None = None, copy: bool | None = None
) -> Tensor:
    """`obj` as a tensor, with no copy where memory allows, and with its gradient if it has one.

    It takes tensors, numbers, nested lists of both, buffers, and the arrays of NumPy, pandas,
    xarray, PyTorch, JAX and other Array API libraries. Masked floats and `pd.NA` become NaN.

    >>> dg.asarray(np.ma.array([1.0, 2.0], mask=[False, True]))
    Tensor([ 1., nan])
    """
    dtype = None if dtype is None else supported(dtype)
    if isinstance(obj, libraries.loaded("xarray", "DataArray", "Variable")):
        obj = obj.data
    if not isinstance(obj, Tensor):
        if copy is False:
            obj = _shared(obj, dtype, device)
        obj = _gathered(obj, dtype, device)
    device = obj.device if device is None else device
    if copy is False:
        if device != obj.device or (dtype is not None and dtype != obj.dtype):
            raise ValueError(_NEEDS_COPY.format("the dtype or the device differs"))
        return obj  # type: ignore[no-any-return]
    made = moved(obj, dtype, device)
    if copy and made is obj:
        return made.copy("K")  # type: ignore[no-any-return]
    return views.restride(made, views.geometry_of(made)) if made._kind >= SCALAR else made


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of an array that speaks DLPack. One on a GPU comes through the host.

    >>> a = np.zeros(2)
    >>> dg.from_dlpack(a)[0] = 1
    >>> a
    array([1., 0.])
    """
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"A {type(x).__name__} has no __dlpack__. Use duckgrad.asarray.")
    if not isinstance(x, Tensor | np.ndarray):
        x = _imported(x, copy)
    return asarray(x, device=device, copy=copy)


def moved(t: Tensor, dtype: Any, device: str) -> Tensor:
    """`t` with a dtype and on a device, converted on whichever side can hold that dtype."""
    if dtype is None:
        return t if device == t.device else t.to_device(device)
    inspection.check_dtype(dtype, device)
    if dtype in inspection.dtypes_on(t.device):
        return moved(operands.astype(t, dtype), None, device)
    return operands.astype(t.to_device(device), dtype)


def _gathered(obj: Any, dtype: Any, device: str | None) -> Tensor:
    """Anything but a tensor as one. Host data go straight to their device."""
    if isinstance(obj, libraries.loaded("numpy.ma", "MaskedArray")):
        obj = _unmasked(obj, dtype)
    elif hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        obj = _imported(obj, None)
    elif isinstance(obj, bytes):  # NumPy would take it for text
        obj = memoryview(obj)
    if (first := next(operands.tensors_in(obj), None)) is not None:
        device = first.device
    elif device is None:
        return operands.as_tensor(obj, dtype)
    elif dtype is not None:
        inspection.check_dtype(dtype, device)
    with changed(device=device):
        return operands.as_tensor(obj, dtype)


def _shared(obj: Any, dtype: Any, device: str | None) -> NDArray[Any]:
    """An ndarray on the memory of `obj` that a tensor can use as it is, or an error."""
    if device not in (None, "cpu"):
        raise ValueError(_NEEDS_COPY.format(f"the data are not on {device!r}"))
    if isinstance(obj, libraries.loaded("numpy.ma", "MaskedArray")) and obj.mask.any():
        raise ValueError(_NEEDS_COPY.format("masked elements must become NaN"))
    if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        obj = _imported(obj, False)
    array = np.asarray(memoryview(obj) if isinstance(obj, bytes) else obj, dtype, copy=False)
    if not array.dtype.isnative or not operands.is_aligned(array):
        raise ValueError(_NEEDS_COPY.format("the memory is byte-swapped or unaligned"))
    return array


def _unmasked(masked: Any, dtype: Any) -> NDArray[Any]:
    if not masked.mask.any():
        return np.asarray(masked)
    if not is_inexact(dtype := masked.dtype if dtype is None else dtype):
        raise UnsupportedError(
            f"The masked elements of an array cannot become NaN in dtype {dtype}. "
            "Pass dtype=float, or choose their value with `a.filled(value)`."
        )
    return np.asarray(masked.astype(dtype).filled(np.nan))


def _imported(x: Any, copy: bool | None) -> NDArray[Any]:
    """Another library's array on the host, through DLPack."""
    import array_api_compat

    if array_api_compat.is_torch_array(x):
        if x.requires_grad:
            raise GradientLostError(
                f"Converting a PyTorch tensor would drop its gradient ({user_line()}). "
                "Call .detach() to drop it on purpose."
            )
        if copy is False and (x.is_conj() or x.is_neg()):
            raise ValueError(_NEEDS_COPY.format("the tensor has a pending conjugation"))
        x = x.resolve_conj().resolve_neg()  # DLPack has no place for these two flags
    if x.__dlpack_device__()[0] == libraries.DLPACK_DEVICES["cpu"]:
        return np.from_dlpack(x)
    return np.from_dlpack(x, device="cpu", copy=False if copy is False else None)
