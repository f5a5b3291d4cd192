"""`np.pad`: each axis in turn is joined to two margins."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from duckgrad.core import views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.functions.joins import concatenate
from duckgrad.functions.tiling import tile

# A margin takes an array whose first axis runs inwards from the edge, a width, and its mode's
# setting for that edge. It gives what goes before the array, or something that broadcasts to it.


def _constant(a: Array, width: int, value: Array) -> Array:
    return as_tensor(value, a.dtype)


def _wrap(a: Array, width: int, _: None) -> Array:
    if width > len(a):
        a = tile(a, (-(-width // len(a)), *(1,) * (a.ndim - 1)))
    return a[len(a) - width :]


def _ramp(a: Array, width: int, end: Array) -> Array:
    return np.linspace(end, a[0, ...], width, endpoint=False, dtype=a.dtype)


def _statistic(function: Callable[..., Array], a: Array, width: int, length: Any) -> Array:
    found = function(a[:length], axis=0, keepdims=True)
    rounds = a.dtype.kind in "iu" and found.dtype.kind == "f"
    return as_tensor(np.rint(found) if rounds else found, a.dtype)


def _mirror(a: Array, width: int, kind: str, *, skip: int) -> Array:
    """Reflect about the edge, leaving out `skip` elements, and again about each new edge."""
    if len(a) == 1:
        return a
    pieces = []
    while width:
        count = min(width, len(a) - skip)
        image = a[: count + skip][::-1]
        a = as_tensor(2 * a[:1] - image, a.dtype) if kind == "odd" else image
        pieces.append(a[:count])
        width -= count
    return concatenate(pieces[::-1]) if len(pieces) > 1 else pieces[0]


#: Each mode's margin, and the name and default of its setting.
_MODES: dict[str, tuple[Callable[..., Array], str | None, Any]] = {
    "constant": (_constant, "constant_values", 0),
    "empty": (_constant, None, 0),
    "edge": (lambda a, width, _: a[:1], None, None),
    "wrap": (_wrap, None, None),
    "linear_ramp": (_ramp, "end_values", 0),
    "maximum": (partial(_statistic, np.max), "stat_length", None),
    "minimum": (partial(_statistic, np.min), "stat_length", None),
    "mean": (partial(_statistic, np.mean), "stat_length", None),
    "median": (partial(_statistic, np.median), "stat_length", None),
    "reflect": (partial(_mirror, skip=1), "reflect_type", "even"),
    "symmetric": (partial(_mirror, skip=0), "reflect_type", "even"),
}


def _pairs(setting: Any, ndim: int) -> Any:
    """A setting for both edges of every axis, from NumPy's short forms."""
    if setting is None or isinstance(setting, str):
        return [(setting, setting)] * ndim
    given = as_tensor(setting) if holds_tensor(setting) else np.asarray(setting)
    return np.broadcast_to(given[None] if not given.ndim else given, (max(ndim, 1), 2))[:ndim]


def _lengths(setting: Any, ndim: int) -> list[list[int]]:
    pairs = _pairs(np.rint(np.asarray(setting)).astype(int), ndim)
    if (pairs < 0).any():
        raise ValueError("index can't contain negative values")
    return pairs.tolist()  # type: ignore[no-any-return]


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        by_axis, pad_width = pad_width, [(0, 0)] * ndim
        for axis, width in by_axis.items():
            pad_width[axis] = np.broadcast_to(width, 2)
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    return _lengths(pad_width, ndim)


def _by_function(array: Tensor, widths: Any, function: Any, kwargs: dict[str, Any]) -> Array:
    padded = pad(array, widths)
    for axis, pair in enumerate(widths):
        lanes: Array = np.moveaxis(padded, axis, -1)
        for index in np.ndindex(lanes.shape[:-1]):
            function(lanes[(*index, ...)], tuple(pair), axis, kwargs)
    return padded


@composite(np.pad, direct=False)
def pad(array: Array, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    array = as_tensor(array)
    padded: Array = array
    widths = _widths(pad_width, array.ndim)
    if callable(mode):
        return _by_function(array, widths, mode, kwargs)
    if mode not in _MODES:
        raise ValueError(f"mode '{mode}' is not supported")
    margin, keyword, default = _MODES[mode]
    if unknown := kwargs.keys() - {keyword}:
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': {unknown}")
    setting = kwargs.get(keyword or "", default)
    counts = keyword == "stat_length" and setting is not None
    settings = (_lengths if counts else _pairs)(setting, array.ndim)
    for axis, pair in enumerate(widths):
        if not any(pair):
            continue
        if not array.shape[axis] and margin is not _constant:
            raise ValueError(
                f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
            )
        lanes: Array = np.moveaxis(padded, axis, 0)
        before, after = (
            [_margin(margin, lanes, width, each, axis, step)] if width else []
            for width, each, step in zip(pair, settings[axis], (1, -1))
        )
        padded = concatenate([*before, padded, *after], axis)
    return np.copy(array) if padded is array else padded


def _margin(
    margin: Callable[..., Array], lanes: Array, width: int, setting: Any, axis: int, step: int
) -> Array:
    """The margin at the start of `axis`, or with `step` -1 at its end."""
    made: Array = views.conformed(margin(lanes[::step], width, setting), (width, *lanes.shape[1:]))
    return np.moveaxis(made[::step], 0, axis)
