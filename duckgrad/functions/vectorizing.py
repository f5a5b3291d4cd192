"""`numpy.vectorize` and `as_strided` on tensors. NumPy lets no array class override them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duckgrad.core import views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.functions.arguments import lowered, shape_of
from duckgrad.geometry import Geometry, contiguous


def as_strided(
    x: Tensor, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Tensor:
    """Return the view of `x` that has this shape and these strides. It must stay in its storage."""
    sizes = x.shape if shape is None else shape_of(shape)
    if strides is None and x.flags.c_contiguous:
        strides = [step * x.itemsize for step in contiguous(sizes).strides]
    steps = x.strides if strides is None else shape_of(strides)
    if len(steps) != len(sizes) or any(step % x.itemsize for step in steps):
        raise ValueError(f"Each axis needs one stride, a multiple of {x.itemsize} bytes.")
    view = Geometry(sizes, tuple(step // x.itemsize for step in steps), views.geometry_of(x).offset)
    if min(sizes, default=0) < 0 or view.span[0] < 0 or view.span[1] > views.storage_of(x).size:
        raise ValueError("This shape and these strides reach outside the tensor's storage.")
    return views.restride(x, view, writeable)


def vectorized(
    settings: np.vectorize,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    """Call `function` on each element of the arguments, as the `np.vectorize` object says to."""
    given: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
    mapped = {key: _array(item) for key, item in given.items() if key not in settings.excluded}
    if not mapped:
        return function(*args, **kwargs)
    ranks = _core_ranks(settings.signature, len(mapped))
    stacks = [a.shape[: a.ndim - n] for a, n in zip(mapped.values(), ranks)]
    outer = np.broadcast_shapes(*stacks)
    if 0 in outer:
        return np.vectorize.__call__(settings, *_detached(args), **_detached(kwargs))
    spread = {
        key: np.broadcast_to(a, outer + a.shape[a.ndim - n :])
        for (key, a), n in zip(mapped.items(), ranks)
    }

    def call(index: tuple[int, ...], as_python: bool) -> Any:
        now = given | {key: _element(a[index], as_python) for key, a in spread.items()}
        return function(*[now.pop(k) for k in range(len(args))], **now)

    # With no signature NumPy passes Python's numbers, after one call on its own to find the dtypes.
    indices, has_none = list(np.ndindex(outer)), settings.signature is None
    trials = [call(indices[0], False)] if has_none and not settings.otypes else []
    results = trials * settings.cache
    results += [call(index, has_none) for index in indices[len(results) :]]
    several = isinstance(results[0], tuple)
    columns = list(zip(*results)) if several else [results]
    first = [*trials, *results][0]
    dtypes = settings.otypes or [_array(x).dtype.char for x in (first if several else [first])]
    made = tuple(_gathered(column, dtype, outer) for column, dtype in zip(columns, dtypes))
    return made if several else made[0]


def _array(item: Any) -> Array:
    return as_tensor(item) if holds_tensor(item) else np.asanyarray(item)


def _detached(nested: Any) -> Any:
    return lowered(nested, Tensor.numpy)


def _element(item: Any, as_python: bool) -> Any:
    return item.tolist() if as_python and isinstance(item, Tensor | np.generic) else item


def _core_ranks(signature: str | None, count: int) -> list[int]:
    if signature is None:
        return [0] * count
    inputs = re.findall(r"\((.*?)\)", signature.split("->")[0])
    if len(inputs) != count:
        raise TypeError(
            f"wrong number of positional arguments: expected {len(inputs)}, got {count}"
        )
    return [len(re.findall(r"\w+", names)) for names in inputs]


def _gathered(results: Any, dtype: Any, outer: tuple[int, ...]) -> Array:
    if not holds_tensor(results):
        made = np.array(results, dtype)
        return made.reshape(outer + made.shape[1:])
    joined = as_tensor(list(results), dtype)
    return joined.reshape(outer + joined.shape[1:])
