"""NumPy's constructors, as `like=` and `duckgrad.numpy` reach them."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import tensor, views
from duckgrad.core.modes import changed, current
from duckgrad.core.storage import OWNED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import conversions, operands
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import supported
from duckgrad.functions import shapes
from duckgrad.functions.arguments import copy_of, lowered, shape_of
from duckgrad.functions.creation import filled
from duckgrad.geometry import layout, memory_order


def owning(array: NDArray[Any]) -> Tensor:
    """A tensor that takes over an ndarray which nothing else refers to."""
    array, mode = operands.host_array(array), current()
    if mode.device != "cpu" or not (array.flags.writeable and array.flags.aligned):
        return as_tensor(array)
    made = tensor.make(Cell(array, OWNED), None, tensor.ARRAY)
    if mode.trace is not None:
        mode.trace.adopt(made._cell)
    if array.flags.c_contiguous:
        return made
    return views.in_order(made, memory_order(array.shape, [layout(array)]))


def _on(device: str | None) -> Any:
    return changed(device=device or current().device)


@composite(np.array, direct=False)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
) -> Tensor:
    copy = copy_of(copy)
    source = made = as_tensor(object, dtype)
    if ndmax and made.ndim > ndmax:
        raise ValueError(f"The data has {made.ndim} dimensions, which is more than ndmax={ndmax}.")
    if isinstance(object, Tensor | np.ndarray):
        is_new = made.dtype != object.dtype
    else:
        is_new = isinstance(object, list | tuple | np.generic | int | float | complex)
    wrong_order = order in ("C", "F") and not made.flags[order]
    if copy is False and (is_new or wrong_order):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if wrong_order or (copy and not is_new):
        made = shapes.copy(source, order or "K")
    elif made._kind >= tensor.SCALAR:
        made = made[...]
    return shapes.with_rank(made, ndmin)


@composite(np.asarray, np.asanyarray, direct=False)
def asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    with _on(device):
        made = array(a, dtype, copy=copy, order=order)
    return made if device is None else made.to_device(device)


@composite(np.ascontiguousarray, direct=False)
def ascontiguousarray(a: Any, dtype: Any = None) -> Tensor:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@composite(np.asfortranarray, direct=False)
def asfortranarray(a: Any, dtype: Any = None) -> Tensor:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@composite(np.require, direct=False)
def require(a: Any, dtype: Any = None, requirements: Any = None) -> Tensor:
    np.require(np.empty(0), requirements=requirements)  # NumPy checks the names
    letters = {name[0].upper() for name in requirements or ()}
    order = "F" if "F" in letters else "C" if "C" in letters else "A"
    made = array(a, dtype, copy=None, order=order)
    return made if all(made.flags[flag] for flag in letters & {"W", "O"}) else made.copy(order)


@composite(np.full, direct=False)
def full(
    shape: Any,
    fill_value: Array,
    dtype: Any = None,
    order: str | None = "C",
    *,
    device: str | None = None,
) -> Tensor:
    if order not in ("C", "F", None):
        raise ValueError("only 'C' or 'F' order is permitted")
    sizes, dtype = shape_of(shape), None if dtype is None else supported(dtype)
    axes = list(range(len(sizes)))[::-1] if order == "F" else None
    return filled(sizes, asarray(fill_value, dtype, device=device), axes)


def _constant(functions: Iterable[Any], value: float) -> None:
    @composite(*functions, direct=False)
    def implementation(
        shape: Any, dtype: Any = None, order: str | None = "C", *, device: str | None = None
    ) -> Tensor:
        return full(shape, value, dtype, order, device=device)


_constant((np.zeros, np.empty), 0.0)
_constant((np.ones,), 1.0)


def _from_host(function: Any) -> Callable[..., Tensor]:
    """Register a constructor whose arguments hold no derivative."""

    @composite(function, direct=False)
    def implementation(*args: Any, device: str | None = None, **kwargs: Any) -> Tensor:
        made = function(*args, **kwargs)
        with _on(device):
            return as_tensor(made) if function is np.frombuffer else owning(made)

    return implementation


_function: Any
for _function in (np.eye, np.identity, np.tri, np.frombuffer, np.fromfile, np.fromstring):
    _from_host(_function)
for _function in (np.loadtxt, np.genfromtxt):
    _from_host(_function)


@composite(np.arange, direct=False)
def arange(
    start: Array = None,
    stop: Array = None,
    step: Array = None,
    dtype: Any = None,
    *,
    device: str | None = None,
) -> Array:
    """The length depends on the values; the elements are differentiable in `start` and `step`."""
    if stop is None:
        start, stop = None, start
    bounds = (0 if start is None else start, stop, 1 if step is None else step)
    with _on(device):
        made = owning(np.arange(*lowered(bounds, conversions.elements), dtype=dtype))
        if made.dtype.kind != "f" or not any(t.requires_grad for t in operands.tensors_in(bounds)):
            return made
        return as_tensor(bounds[0] + np.arange(len(made)) * bounds[2], made.dtype)


@composite(np.fromiter, direct=False)
def fromiter(iter: Iterable[Any], dtype: Any, count: int = -1) -> Tensor:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if not operands.holds_tensor(items):
        return owning(np.fromiter(items, dtype, count))
    if len(items) < count:
        raise ValueError(f"iterator too short: Expected {count} but it had {len(items)} items.")
    each = np.dtype(dtype)
    return views.conformed(as_tensor(items, supported(each.base)), (len(items), *each.shape))


@composite(np.fromfunction, direct=False)
def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any
) -> Any:
    return function(*map(owning, np.indices(shape, dtype)), **kwargs)
