"""Complex arrays, whose real and imaginary parts ndimage treats one at a time."""

import inspect
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import ndimage

from duckgrad import twins
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.errors import warn
from duckgrad.scipy_rules.table import refuse, unwrapped
from duckgrad.twins import exposure
from duckgrad.twins.calls import rule_for
from duckgrad.twins.steps import Args, Keywords, Step, done

_signature = cache(inspect.signature)
_SPLIT = [ndimage.correlate, ndimage.convolve, ndimage.correlate1d, ndimage.uniform_filter1d]
_SPLIT += [ndimage.spline_filter, ndimage.spline_filter1d]
_SPLIT += [ndimage.map_coordinates, ndimage.shift, ndimage.zoom]


def _dtype_of(x: Array) -> Any:
    return (x if hasattr(x, "dtype") else as_tensor(twins.read(x))).dtype


def _parts(x: Array) -> list[Array]:
    x = as_tensor(twins.read(x))
    return [x.real, x.imag] if x.dtype.kind == "c" else [x]


def _joined(function: Callable[..., Array], given: dict[str, Any]) -> Array:
    """Call `function` on each pair of parts of its input and weights, and sum the products."""
    images, fills = _parts(given["input"]), _parts(given.get("cval", 0.0))
    if len(fills) > len(images):
        raise ValueError("cval cannot be complex when the input is real")
    kernels = [{"weights": w} for w in _parts(given["weights"])] if "weights" in given else [{}]
    turn = 1 if function.__name__ == "convolve" else -1  # a correlation conjugates its weights
    sums: list[Array] = [0.0, 0.0]
    for i, (image, fill) in enumerate(zip(images, [*fills, 0.0])):
        for j, kernel in enumerate(kernels):
            options = given | kernel | {"input": image, "output": np.float64}
            options |= {"cval": fill} if "cval" in given else {}
            term = twins.read(twins.call(function, **options))
            sums[(i + j) % 2] = sums[(i + j) % 2] + term * turn**j * (-1) ** (i * j)
    joined = as_tensor(sums[0], complex).copy()
    joined.imag = sums[1]
    return joined


@rule_for(*_SPLIT, *map(unwrapped, _SPLIT))
def by_parts(callee: Any, args: Args, kwargs: Keywords) -> Step | None:
    """SciPy would write through views of another dtype, which cannot carry a gradient."""
    if not exposure.any_followed((*args, *kwargs.values())):
        return None
    bound = _signature(callee).bind(*args, **kwargs)
    bound.apply_defaults()
    given = dict(bound.arguments)
    if not any(
        _dtype_of(given[name]).kind == "c" for name in ("input", "weights") if name in given
    ):
        return None
    if given.get("grid_mode"):
        refuse("ndimage.zoom", "grid_mode and a complex image")
    output, found = given["output"], _joined(callee, given)
    if output is None:
        return done(as_tensor(found, np.promote_types(_dtype_of(given["input"]), np.complex64)))
    if isinstance(output, type | np.dtype | str):
        if np.dtype(output).kind != "c":
            warn("promoting specified output dtype to complex", UserWarning)
        return done(as_tensor(found, np.promote_types(output, np.complex64)))
    if output.shape != found.shape or output.dtype.kind != "c":
        raise RuntimeError(f"output must be complex, with the shape {found.shape}")
    twins.call(operator.setitem, output, ..., found)
    return done(output)
