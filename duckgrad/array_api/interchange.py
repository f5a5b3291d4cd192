"""Taking in data from Python, NumPy and other array libraries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad import geometry
from duckgrad.core import devices, views
from duckgrad.core.modes import changed, current
from duckgrad.core.tensor import SCALAR, Tensor, requested
from duckgrad.dispatch import libraries, operands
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
    if isinstance(obj, libraries.imported("xarray", "DataArray", "Variable")):
        obj = obj.data
    first = next(operands.tensors_in(obj), None)
    if device is None:
        device = current().device if first is None else first.device
    devices.require_dtype(dtype, device)
    dtype = None if dtype is None else devices.narrowed_dtype(supported(dtype), device)
    if not isinstance(obj, Tensor):
        obj = _shared(obj, dtype, device) if copy is False else _plain(obj, dtype)
        with changed(device=device if first is None else first.device):
            obj = operands.as_tensor(
                obj, dtype if first is None or first.device == device else None
            )
        requested(obj)
    if copy is False:
        if device != obj.device or (dtype is not None and dtype != obj.dtype):
            raise ValueError(_NEEDS_COPY.format("the dtype or the device differs"))
        return obj  # type: ignore[no-any-return]
    made = _moved(obj, dtype, device)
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


def _moved(t: Tensor, dtype: Any, device: str) -> Tensor:
    """`t` with a dtype and on a device, converted on whichever side can hold that dtype."""
    if dtype is not None and dtype in devices.dtypes_on(t.device):
        t = operands.astype(t, dtype)
    return operands.as_tensor(t if device == t.device else t.to_device(device), dtype)


def _plain(obj: Any, dtype: Any) -> Any:
    """`obj` in a form that NumPy converts without loss."""
    if isinstance(obj, libraries.imported("numpy.ma", "MaskedArray")):
        return _unmasked(obj, dtype)
    if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        return _imported(obj, None)
    return memoryview(obj) if isinstance(obj, bytes) else obj  # NumPy takes bytes for text


def _shared(obj: Any, dtype: Any, device: str) -> NDArray[Any]:
    """An ndarray on the memory of `obj` that a tensor can use as it is, or an error."""
    if device != "cpu":
        raise ValueError(_NEEDS_COPY.format(f"the data are not on {device!r}"))
    if isinstance(obj, libraries.imported("numpy.ma", "MaskedArray")) and obj.mask.any():
        raise ValueError(_NEEDS_COPY.format("masked elements must become NaN"))
    if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        obj = _imported(obj, False)
    array = np.asarray(memoryview(obj) if isinstance(obj, bytes) else obj, dtype, copy=False)
    if not array.dtype.isnative or not geometry.is_aligned(array):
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
