"""Mirrors of NumPy's modules, whose functions find tensors in lists and return tensors."""

import functools
import importlib
import inspect
import itertools
import sys
from collections import deque
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from duckgrad.core.tensor import SCALAR, Tensor
from duckgrad.dispatch import libraries, operands, overrides, placement
from duckgrad.dispatch.flatiter import FlatIterator
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.dtypes import SUPPORTED
from duckgrad.errors import UnsupportedError
from duckgrad.functions import constructors
from duckgrad.functions.arguments import lowered
from duckgrad.numpy.floats import Float, as_float

_MIRRORED = {
    "numpy": ("linalg", "fft", "emath", "lib"),
    "numpy.lib": ("stride_tricks", "scimath"),
}
#: These are NumPy's own, and listed so that ``import duckgrad.numpy.random`` finds them.
_SHARED = ("dtypes", "exceptions", "ma", "random", "testing", "typing")

#: The function that these call may close over tensors, though no argument is one.
_CALLERS = {np.apply_along_axis, np.apply_over_axes, np.piecewise, np.fromfunction}
#: These make tensors from any data. NumPy's own would convert an argument, or exhaust it.
_CONSTRUCTORS: set[Any] = {
    *(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, np.require),
    *(np.zeros, np.ones, np.empty, np.full, np.fromiter),
}
#: These return memory that something else holds.
_BORROWERS = {np.frombuffer, np.from_dlpack}
_DISPATCHER = type(np.sum)


def adopted(result: Any, given: Any = ()) -> Any:
    """`result` with its numeric ndarrays as tensors. A view of one in `given` stays a view."""
    if type(result) is np.ndarray:
        if result.dtype not in SUPPORTED:
            return result
        shared = any(np.may_share_memory(result, array) for array in _arrays_in(given))
        shared = shared or (result.base is not None and holds_tensor(given))
        return as_tensor(result) if shared else constructors.owning(result)
    if isinstance(result, list | tuple):
        items = [adopted(item, given) for item in result]
        return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
    return result


def _arrays_in(given: Any) -> Any:
    """The arguments that may lend their memory to a result."""
    for item in given:
        if isinstance(item, list | tuple):
            yield from _arrays_in(item)
        elif isinstance(item, np.ndarray) or libraries.is_pandas(item.__class__):
            yield item


def _as_numpy(t: Tensor) -> Any:
    return t.numpy()[()] if t._kind >= SCALAR else t.numpy()


def _by_numpy(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    result = function(*args, **kwargs)
    if function in _BORROWERS:
        return as_tensor(result)
    if kwargs.get("out") is not None:
        return result
    return adopted(result, (*args, *kwargs.values()))


def _or_numpy(attempt: Callable[[], Any], function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """What a tensor cannot do, such as hold strings, NumPy does if no gradient is at stake."""
    try:
        return attempt()
    except UnsupportedError:
        if kwargs.get("device") not in (None, "cpu") or placement.gpu_among(args):
            raise  # NumPy's result would be on another device
        found = operands.tensors_in((args, tuple(kwargs.values())))
        if function in _CALLERS or any(t.requires_grad for t in found):
            raise
    return _by_numpy(function, lowered(args, _as_numpy), lowered(kwargs, _as_numpy))


def _is_wrapper(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return any(libraries.is_wrapper(each.__class__) for each in item[:1])
    return libraries.is_wrapper(item.__class__)


class _BuiltIn:
    """A function that a class does not bind to its instances, as it binds none that is built in."""

    __name__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


def _mirrored_function(function: Any) -> Callable[..., Any]:
    always = function in _CONSTRUCTORS or function in _CALLERS

    def run(*args: Any, **kwargs: Any) -> Any:
        if function is np.fromiter and args and not isinstance(args[0], list):
            count = args[2] if len(args) > 2 else kwargs.get("count", -1)
            args = (list(itertools.islice(args[0], None if count < 0 else count)), *args[1:])
        args = tuple(map(_listed, args))
        given = (*args, *kwargs.values())
        if not (always or holds_tensor(given) or "device" in kwargs):
            return _by_numpy(function, args, kwargs)
        if function not in overrides.FUNCTIONS or any(map(_is_wrapper, given)):
            if function in _CONSTRUCTORS:  # a wrapper gives up the array that it holds
                args = tuple(map(_unwrapped, args))
            else:
                return _or_numpy(lambda: _by_numpy(function, args, kwargs), function, args, kwargs)
        if (like := kwargs.pop("like", None)) is not None and not isinstance(like, np.ndarray):
            return function(*args, like=like, **kwargs)
        return _or_numpy(lambda: overrides.call(function, args, kwargs), function, args, kwargs)

    @functools.wraps(function)
    def mirror(*args: Any, **kwargs: Any) -> Any:
        return as_float(run(*args, **kwargs))

    return _BuiltIn(mirror) if inspect.isbuiltin(function) else mirror


def _listed(item: Any) -> Any:
    """A sequence in which tensors would go unseen, in a form where they do not."""
    if type(item) is Float:
        return item.tensor
    if isinstance(item, FlatIterator):
        return item.copy()
    return list(item) if isinstance(item, deque) else item


def _unwrapped(item: Any) -> Any:
    inner = getattr(item, "data", None) if libraries.is_wrapper(item.__class__) else None
    return inner if isinstance(inner, Tensor) else item


class Ufunc:
    """A ufunc, with its methods, that also takes lists of tensors and returns tensors."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self.__wrapped__, self.__doc__ = ufunc, ufunc.__doc__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ufunc

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        ufunc = self.__wrapped__
        if len(args) > ufunc.nin:
            args, kwargs = args[: ufunc.nin], {**kwargs, "out": args[ufunc.nin :]}
        return self._run(ufunc, *args, **kwargs)

    def _run(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        def attempt() -> Any:
            stacked = [
                as_tensor(arg)
                if type(arg) in (list, tuple) and k in operand_places and holds_tensor(arg)
                else arg
                for k, arg in enumerate(args)
            ]
            return _by_numpy(method, stacked, kwargs)

        # The second argument of `at` is a key, in which a tuple is not an array.
        operand_places = (0, 2) if method.__name__ == "at" else range(len(args))
        return as_float(_or_numpy(attempt, method, args, kwargs))

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        is_method = name in ("reduce", "accumulate", "reduceat", "outer", "at")
        return functools.partial(self._run, found) if is_method else found

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ is getattr(other, "__wrapped__", other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _mirrored, (self.__wrapped__,)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


@functools.cache  # an alias, such as `abs`, stays the same object
def _mirrored(function: Any) -> Any:
    return Ufunc(function) if isinstance(function, np.ufunc) else _mirrored_function(function)


def populate(mirror: ModuleType, module: ModuleType) -> None:
    """Give `mirror` the functions and submodules of `module` that it does not define itself."""
    for name, item in list(vars(module).items()):
        is_function = inspect.isroutine(item) or isinstance(item, np.ufunc | _DISPATCHER)
        if is_function and not name.startswith("_") and name not in vars(mirror):
            made = _mirrored(item)
            if type(made) is not Ufunc and made.__module__ == module.__name__:
                made.__module__ = mirror.__name__  # where pickle looks for it
            setattr(mirror, name, made)
    for name in _MIRRORED.get(module.__name__, ()):
        original = getattr(module, name)
        child = sys.modules[f"{mirror.__name__}.{name}"] = ModuleType(f"{mirror.__name__}.{name}")
        child.__doc__ = original.__doc__
        vars(child).update(__path__=[], __getattr__=functools.partial(getattr, original))
        populate(child, original)
        setattr(mirror, name, child)
    for name in _SHARED if module is np else ():
        sys.modules[f"{mirror.__name__}.{name}"] = importlib.import_module(f"numpy.{name}")
