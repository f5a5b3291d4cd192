"""Making tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad import tracebacks
from duckgrad.core import devices, regions, views
from duckgrad.core.modes import changed, current
from duckgrad.core.tensor import Tensor, requested, wrap
from duckgrad.core.values import Array, Box
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import Shape, supported
from duckgrad.functions import shapes
from duckgrad.functions.arguments import shape_of
from duckgrad.geometry import contiguous


@tracebacks.shortening
def tensor(
    data: Any, dtype: Any = None, device: str | None = None, requires_grad: bool = False
) -> Tensor:
    """A new tensor with a copy of `data`.

    Tensors within `data` keep their derivatives, unless `requires_grad` makes a new leaf.

    >>> dg.tensor([1, 2], dtype=np.float32, requires_grad=True)
    Tensor([1., 2.], dtype=float32, requires_grad=True)
    """
    devices.require_dtype(dtype, device)
    with changed(device=current().device if device is None or holds_tensor(data) else device):
        source = as_tensor(data, dtype)
    made = shapes.copy(source.detach() if requires_grad and source.requires_grad else source)
    if device is not None:
        made = made.to_device(device)
    if requires_grad:
        made.requires_grad = True
    return requested(made)


@composite(np.full_like, direct=False)
def full_like(
    a: Array,
    fill_value: Array,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: str | None = None,
) -> Tensor:
    a = as_tensor(a)
    sizes = a.shape if shape is None else shape_of(shape)
    fill = as_tensor(fill_value, a.dtype if dtype is None else supported(dtype))
    axes = shapes.axis_order(a, order)
    if len(sizes) != a.ndim:
        axes = list(range(len(sizes)))[::-1] if order == "F" else None
    return filled(sizes, fill.to_device(device or a.device), axes)


def filled(shape: Shape, fill: Tensor, axes: Sequence[int] | None) -> Tensor:
    """A new tensor of `fill`, broadcast, with its axes from slowest to fastest in `axes`."""
    if any(n < 0 for n in shape):
        raise ValueError("negative dimensions are not allowed")
    made = views.conformed(fill, shape)
    if axes is not None:
        made = shapes.transpose(made, axes)
    if isinstance(views.cell_of(made).value, Box):  # memory comes with the first write
        made = wrap(views.keep(made))
    else:
        made = regions.copy(made)
    made = views.restride(made, contiguous(made.shape))
    return made if axes is None else shapes.transpose(made, np.argsort(axes).tolist())


@composite(np.zeros_like, direct=False)
def zeros_like(a: Array, *args: Any, **kwargs: Any) -> Tensor:
    return full_like(a, 0, *args, **kwargs)


@composite(np.ones_like, direct=False)
def ones_like(a: Array, *args: Any, **kwargs: Any) -> Tensor:
    return full_like(a, 1, *args, **kwargs)


@composite(np.empty_like, direct=False)
def empty_like(prototype: Array, *args: Any, **kwargs: Any) -> Tensor:
    return full_like(prototype, 0, *args, **kwargs)
