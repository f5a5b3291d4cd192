"""What a tensor must know of other array libraries, none of which is imported here."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core.elementwise import Elementwise
from duckgrad.core.tensor import Tensor

#: The primitives of the ufuncs of `scipy.special`, by the ufunc's own name.
SCIPY_UFUNCS: dict[str, Elementwise] = {}
#: The same for those with several results, each of which has a primitive.
SCIPY_RESULTS: dict[str, list[Elementwise]] = {}

#: DLPack's codes for kinds of device. Any other backend is its "extension" device, 12.
DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "metal": 8}

MASK_REMEDY = "Pass `a.filled(np.nan)` and use the nan* functions."


def _by_type(test: Callable[[type], bool]) -> Callable[[type], bool]:
    """Remember the answers of a test that runs for every operand."""
    return lru_cache(maxsize=256)(test)


def imported(module: str, *names: str) -> tuple[Any, ...]:
    """Return these attributes of a module, without importing it. Missing ones are left out.

    A module that was never imported gives none, which suits `isinstance`: its classes can have no
    instances.
    """
    found = sys.modules.get(module)
    return tuple(getattr(found, name) for name in names if hasattr(found, name))


def caller_among(packages: Collection[str]) -> str | None:
    """Return the one of `packages` whose code called into duckgrad, or None.

    The call may have come through NumPy or the `copy` module.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        for package in packages:
            if f"{module}.".startswith(f"{package}."):
                return package
        if module.partition(".")[0] not in ("duckgrad", "numpy", "copy"):
            break
        frame = frame.f_back
    return None


@_by_type
def is_pandas(kind: type) -> bool:
    """Whether `kind` is a Series, DataFrame, Index or extension array, or the type of `pd.NA`."""
    if kind.__module__.startswith("pandas") and kind.__name__ == "NAType":
        return True
    return kind is not Tensor and hasattr(kind, "__pandas_priority__")


def pandas_values(data: Any) -> NDArray[Any]:
    """Return the elements of a pandas object, with `pd.NA` as NaN."""
    array = np.asarray(data)
    if array.dtype != object:
        return array
    if array.ndim == 2 and array.size:  # each column keeps its own precision
        return np.stack([pandas_values(column) for _, column in data.items()], axis=1)
    missing = sys.modules["pandas"].NA
    return np.reshape([np.nan if x is missing else x for x in array.flat], array.shape)


@_by_type
def is_wrapper(kind: type) -> bool:
    """Whether arrays of class `kind` wrap a tensor that they meet, as xarray, pint and dask do."""
    if kind is Tensor or issubclass(kind, np.ndarray) or is_pandas(kind):
        return False
    return hasattr(kind, "__array_ufunc__")


@_by_type
def is_sparse(kind: type) -> bool:
    """Whether `kind` is one of SciPy's sparse classes, to which an ndarray leaves its operators."""
    return issubclass(kind, imported("scipy.sparse", "sparray", "spmatrix"))


def defer(
    function: Callable[..., Any],
    args: Sequence[object],
    kwargs: dict[str, Any],
    types: Collection[type],
) -> Any:
    """Return `NotImplemented`, so that a wrapper among the operands handles the call.

    Dask has already had its turn, and refused, if it did not know tensors. In that case `Tensor` is
    registered with it, and the call is made again.
    """
    if any(issubclass(kind, imported("dask.array", "Array")) for kind in types):
        chunk_types = sys.modules["dask.array.chunk_types"]
        if not chunk_types.is_valid_chunk_type(Tensor):
            chunk_types.register_chunk_type(Tensor)
            return function(*args, **kwargs)
    return NotImplemented


def scipy_ufunc(name: str) -> Any:
    """Return the ufunc of this name in `scipy.special`: None if it has none or is not imported."""
    # The public names are wrappers if SCIPY_ARRAY_API is set, and `zeta` picks a private ufunc.
    public = () if name.startswith("_") else imported("scipy.special", name)
    found = public or imported("scipy.special._ufuncs", name)
    return inspect.unwrap(found[0]) if found else None
