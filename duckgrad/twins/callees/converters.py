"""The functions that turn something into an ndarray or a number. In a twin they keep a tensor."""

from __future__ import annotations

import operator
from collections import deque
from typing import Any

import numpy as np
from numpy.polynomial import polyutils

from duckgrad.core import host, tensor, views
from duckgrad.core.modes import current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import records
from duckgrad.dispatch import numbers, overrides
from duckgrad.dispatch.flatiter import FlatIterator
from duckgrad.dispatch.operands import as_tensor, astype
from duckgrad.dtypes import SUPPORTED
from duckgrad.errors import GradientLostWarning, UnsupportedError
from duckgrad.functions import vectorizing
from duckgrad.state.places import Attribute
from duckgrad.twins import branches, exposure, items, losses, ndarrays, promotion, unseen
from duckgrad.twins.calls import SIMPLE, callee_of, rule_for, special, step_for
from duckgrad.twins.sessions import ALERT, is_followed, note_conversion, running, watching
from duckgrad.twins.steps import Args, Keywords, Step, calling, done, run, then

_ARRAYS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)


def _elements(data: Any, depth: int = 32) -> Any:
    """Return `data` as nested lists of numbers and arrays, read through twins."""
    if type(data) in SIMPLE or isinstance(data, np.ndarray) or not depth:
        return data
    if isinstance(data, FlatIterator | np.flatiter):
        return items.built_in_items(data).copy()
    if (found := ndarrays.unwrapped(data)) is not data:
        return found
    is_sequence = special(data, "__getitem__") and special(data, "__len__")
    if hasattr(data, "__array__") or hasattr(data, "__array_interface__") or hasattr(data, "keys"):
        return data
    if not is_sequence and not isinstance(data, list | tuple | deque):
        return data
    try:
        run(*step_for(len, (data,), {}))
    except TypeError:  # NumPy takes it for a single object
        return data
    new = [_elements(item, depth - 1) for item in run(*items.each(data))]
    if type(data) in (list, tuple):
        if all(map(operator.is_, new, data)):
            return data
    elif not exposure.any_followed(new):
        return data
    return tuple(new) if isinstance(data, tuple) else new


def _needs_tensor(data: Any, dtype: Any) -> bool:
    """Whether the array that is made of `data` must be a tensor."""
    return exposure.any_followed((data,)) and (dtype is None or np.dtype(dtype) in SUPPORTED)


@rule_for(*_ARRAYS)
def _array(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if not args:
        name = "object" if function is np.array else "a"
        if name not in kwargs:
            return None
        args, kwargs = (kwargs[name],), {k: v for k, v in kwargs.items() if k != name}
    if type(args[0]) in SIMPLE and type(args[0]) is not Tensor and not ALERT:
        return calling(function, args, kwargs)
    data = _elements(args[0])
    dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
    if (
        isinstance(data, np.ndarray)
        and (view := ndarrays.viewed(function, (data, *args[1:]), kwargs)) is not None
    ):
        return done(view)
    if not _needs_tensor(data, dtype):
        if dtype is not None and np.dtype(dtype) == object and exposure.any_followed((data,)):
            return _objects, function, exposure.exposed(data), args[1:], kwargs
        return unseen.prepared(function, (data, *args[1:]), kwargs, None, is_opaque=True)
    note_conversion()
    plain = ndarrays.mapped(ndarrays.base_view, data)
    step = unseen.prepared(_converted, (function, plain, *args[1:]), kwargs, None)
    if ndarrays.is_subclass(data) and (function is np.asanyarray or kwargs.get("subok")):
        return then(step, lambda made: (ndarrays.in_class_of, data, made))
    return step


def _converted(function: Any, data: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a converter on data that holds followed tensors."""
    kwargs.pop("like", None)
    try:
        return overrides.call(function, (data, *args), kwargs)
    except UnsupportedError:  # some item is no number, so the array is one of objects
        if not isinstance(data, list | tuple):
            raise
        return _objects(function, data, (object,), {})


def _objects(function: Any, data: Any, args: Args, kwargs: Keywords) -> Any:
    """Make an array of Python objects, in which each element of a tensor is a scalar tensor."""
    found: list[Tensor] = []

    def slot(item: Any) -> Any:
        if type(item) is not Tensor:
            return item
        found.extend(item.flat)
        return np.reshape([_Slot(k) for k in range(len(found) - item.size, len(found))], item.shape)

    made = function(ndarrays.mapped(lambda item: _alone(slot(item)), data), *args, **kwargs)
    for index, item in np.ndenumerate(made):
        if type(item) is _Slot:
            made[index] = found[item.number]
    return made


def _alone(item: Any) -> Any:
    return item[()] if type(item) is np.ndarray and not item.ndim else item


class _Slot:
    """Keeps the place of one element while NumPy works out the shape of an array of objects."""

    def __init__(self, number: int) -> None:
        self.number = number


@rule_for(np.full, np.arange, np.require)
def _constructor(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if not exposure.any_followed((*args, *kwargs.values())):
        return None
    note_conversion()
    given = ndarrays.mapped(ndarrays.base_view, (function, *args))
    return unseen.prepared(_converted, given, kwargs, None) if args else None


@rule_for(np.ones, np.eye, np.identity, np.tri, np.errstate, np.finfo, np.iinfo, np.issubdtype)
def _needs_no_twin(function: Any, args: Args, kwargs: Keywords) -> Step:
    if function is np.errstate and "raise" in kwargs.values() and (journal := watching()):
        journal.refuse("np.errstate cannot raise in compiled code. Test with np.isfinite instead")
    return (
        unseen.prepared(function, args, kwargs, None) if ALERT else calling(function, args, kwargs)
    )


@rule_for(np.fromiter)
def _fromiter(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if not args:
        return None
    count = args[2] if len(args) > 2 else kwargs.get("count", -1)
    found = run(*items.each(args[0]))
    found = list(found) if count < 0 else [item for _, item in zip(range(count), found)]
    return _constructor(function, (found, *args[1:]), kwargs) or calling(
        function, (found, *args[1:]), kwargs
    )


def _one_element(thing: Any, kind: Any) -> Tensor | None:
    """Return the followed tensor that `thing` is or stands for. `kind` raises if it must."""
    found = promotion.real(ndarrays.base_view(thing)) if ALERT else thing
    if not is_followed(found):
        return None
    if found.ndim:
        kind(np.zeros(found.shape))
    note_conversion()
    return found.reshape(())[()] if found.ndim else found  # type: ignore[no-any-return]


@rule_for(float, complex)
def _number(kind: Any, args: Args, kwargs: Keywords) -> Step | None:
    if kwargs or not args or len(args) > 1 + (kind is complex):
        return None
    if (
        type(args[0]) not in SIMPLE
        and len(args) == 1
        and (method := special(args[0], f"__{kind.__name__}__")) is not None
    ):
        return then(step_for(method, args, {}), lambda found: step_for(kind, (found,), {}))
    found = [_one_element(arg, kind) for arg in args]
    if all(t is None for t in found):
        return None
    if len(args) == 2:
        real, imag = (arg if t is None else t for arg, t in zip(args, found))
        return _as_number, real + imag * 1j, np.complex128
    (t,) = found
    if t is not None and t._kind == tensor.WEAK and t.dtype.kind == "c" and kind is float:
        return float, 0j  # for Python's error
    return losses.following((_as_number, t, kind), args)


def _as_number(t: Tensor, dtype: Any) -> Tensor:
    """Return `t` as one of Python's numbers. A GPU may have less precision than those."""
    fits = t.device == "cpu" or np.dtype(dtype).kind != t.dtype.kind
    return numbers.as_number(astype(t, np.dtype(dtype)) if fits else t)


@rule_for(*{dtype.type for dtype in SUPPORTED})
def _scalar(kind: Any, args: Args, kwargs: Keywords) -> Step | None:
    if len(args) != 1 or kwargs or not exposure.any_followed(args):
        return None
    note_conversion()
    made = as_tensor(exposure.exposed(ndarrays.base_view(args[0])), kind)
    return done(made if made.ndim else tensor.wrap(views.keep(made)))


@rule_for(Tensor.__array__)
def _own_array(method: Any, args: Args, kwargs: Keywords) -> Step | None:
    return _array(np.asarray, args, kwargs) if is_followed(args[0]) else None


@rule_for(Tensor.view)
def _view(method: Any, args: Args, kwargs: Keywords) -> Step | None:
    return ndarrays.view_as_class(args[0], args[1:], kwargs)


@rule_for(Tensor.item)
def _item(method: Any, args: Args, kwargs: Keywords) -> Step | None:
    t, index = args[0], args[1:]
    if kwargs or not is_followed(t) or running() is None:
        return None
    keeps = not losses.knows_duckgrad(losses.calling_frame())
    had_gradient = records(views.cell_of(t).value)
    if keeps or current().trace is not None:
        np.broadcast_to(0, t.shape).item(*index)  # for NumPy's errors
        key = index[0] if len(index) == 1 else index or 0
        one = t[key] if isinstance(key, tuple) else t.reshape(-1)[key]
        found = numbers.as_number(one if keeps else views.detach(one))
        note_conversion()
    else:
        found = method(*args)
    if had_gradient and not keeps:
        losses.note_dropped(found)
    return done(found)


@rule_for(np.vectorize.__call__)
def _vectorize(method: Any, args: Args, kwargs: Keywords) -> Step | None:
    settings, args = args[0], args[1:]
    function = settings.pyfunc
    if (journal := watching()) is not None:
        function = journal.read(settings, Attribute(settings, "pyfunc"))
    is_ours = exposure.any_followed((*args, *kwargs.values())) or bool(
        getattr(function, "__closure__", None)
    )
    if not callable(function) or not (is_ours or journal) or "O" in (settings.otypes or ""):
        return None
    args, kwargs = exposure.exposed((tuple(args), kwargs))
    return vectorizing.vectorized, settings, callee_of(function), args, kwargs


@rule_for(np.lib.stride_tricks.as_strided)
def _as_strided(function: Any, args: Args, kwargs: Keywords) -> Step:
    if args and is_followed(t := promotion.real(args[0])):
        return calling(vectorizing.as_strided, (t, *args[1:]), kwargs)
    return calling(function, args, kwargs)


@rule_for(np.array_equal, np.array_equiv, np.allclose, np.isclose)
def _comparison(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if len(args) >= 2:
        losses.check_comparison(*map(promotion.real, args[:2]))
    if function is not np.allclose or branches.control() is None or not exposure.any_followed(args):
        return None
    near = ndarrays.function_step(np.isclose, args, kwargs)
    return then(near, lambda found: (branches.truth, np.all(found), False))


@rule_for(np.trim_zeros)
def _trim_zeros(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    """A polynomial keeps a leading coefficient that records, since it has a slope at 0 too."""
    t = promotion.real(args[0]) if args else None
    is_recording = type(t) is Tensor and t.requires_grad
    is_kept = is_recording and losses.calling_frame().f_code.co_qualname == "poly1d.__init__"
    return done(t) if is_kept else None


@rule_for(polyutils.trimseq)
def _trimseq(function: Any, args: Args, kwargs: Keywords) -> None:
    if args and type(t := promotion.real(args[0])) is Tensor and t.requires_grad and len(t) > 1:
        message = (
            "np.polynomial dropped a highest coefficient that is zero, and its gradient with it. "
            "Start it a little way from zero, or work on the coefficients themselves."
        )
        host.alert(t[-1] == 0, message=message, category=GradientLostWarning)
