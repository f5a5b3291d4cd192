"""NumPy's ufuncs, functions and array methods in a twin, where an ndarray may be promoted.

An instance of an ndarray subclass holds a gradient as a promoted array of its own class. Its
Python methods have twins, and what they leave to `numpy.ndarray` is done here on tensors.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import libraries, overrides
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.dtypes import SUPPORTED
from duckgrad.errors import UnsupportedError
from duckgrad.state.arrays import root_of
from duckgrad.state.journal import ATOMS
from duckgrad.state.places import inherited
from duckgrad.twins import exposure, labels, making, promotion, unseen
from duckgrad.twins.calls import (
    DISPATCHER,
    SIMPLE,
    callee_of,
    rule_for,
    rule_for_kind,
    special,
    step_for,
)
from duckgrad.twins.exposure import any_followed
from duckgrad.twins.sessions import ALERT, is_followed, note_conversion, note_store, watching
from duckgrad.twins.steps import Args, Keywords, Step, calling, done, run, then

#: The ufunc of each of Python's operators.
OPERATORS: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "divmod": np.divmod,
    "lshift": np.left_shift, "rshift": np.right_shift, "eq": np.equal, "ne": np.not_equal,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute,
}  # fmt: skip
#: The functions and methods that write to their first argument.
_WRITERS = {np.copyto, np.put, np.put_along_axis, np.putmask, np.place, np.fill_diagonal}
_WRITING_METHODS = {"fill", "put", "sort", "partition", "__setitem__"}
#: Those that give a view where they can, and then read no element.
_VIEWERS = {np.transpose, np.reshape, np.ravel, np.squeeze, np.swapaxes, np.moveaxis, np.flip}
_VIEWERS |= {np.expand_dims, np.broadcast_to, np.atleast_1d, np.atleast_2d, np.real, np.diagonal}
_VIEWING_METHODS = {"transpose", "reshape", "ravel", "squeeze", "swapaxes", "diagonal", "view"}
_VIEWING_METHODS |= {"__getitem__", "__array__", "__array_wrap__"}
#: Those that never read an element.
_MEASURES = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
_MEASURES |= {np.may_share_memory, np.shares_memory, np.zeros_like, np.ones_like, np.empty_like}
_MEASURING_METHODS = {"__len__", "__array_finalize__", "setflags", "__init__", "__sizeof__"}
#: The methods of a subclass whose results are plain.
_PLAIN_METHODS = {"item", "tolist", "nonzero", "searchsorted", "__bool__", "__int__", "__index__"}
#: The compiled functions whose results have the class of their operands.
_CLASS_KEEPERS = {np.dot, np.inner, np.empty_like}


def is_subclass(thing: object) -> bool:
    """Whether `thing` is of a subclass of ndarray whose meaning a tensor does not have."""
    return isinstance(thing, np.ndarray) and type(thing) not in (np.ndarray, np.memmap)


def base_view(thing: Any) -> Any:
    """Return an instance of an ndarray subclass as a plain ndarray, and anything else as it is."""
    return np.ndarray.view(thing, np.ndarray) if is_subclass(thing) else thing


def mapped(convert: Callable[[Any], Any], thing: Any) -> Any:
    """Apply `convert` to all that lies in nested lists, tuples and dicts. Copy what changes."""
    if type(thing) not in (list, tuple, dict):
        return convert(thing)
    old = thing.values() if type(thing) is dict else thing
    new = [item if type(item) in ATOMS else mapped(convert, item) for item in old]
    if all(map(operator.is_, new, old)):
        return thing
    return dict(zip(thing, new)) if type(thing) is dict else type(thing)(new)


def _leaves(things: Args) -> list[Any]:
    nested = (_leaves(thing) if type(thing) in (list, tuple) else [thing] for thing in things)
    return [leaf for leaves in nested for leaf in leaves]


def as_ndarray(thing: Any) -> Any:
    """Return a tensor as an ndarray that a subclass's methods can take."""
    return promotion.hosted(thing) if type(thing) is Tensor else thing


def unwrapped(thing: Any) -> Any:
    """Return what the twin of the `__array__` method of `thing` gives, or else `thing` itself."""
    if type(thing) in SIMPLE or (method := special(thing, "__array__")) is None:
        return thing
    if making.keeps_to_protocols(type(thing).__module__) or isinstance(thing, np.ndarray):
        return thing
    return run(*step_for(method, (thing,), {}))


def in_class_of(model: Any, result: Any) -> Any:
    """Give a result the class and the attributes of `model`, if that is of a subclass."""
    if not is_subclass(model) or type(result) not in (Tensor, np.ndarray):
        return result
    return np.ndarray.__array_wrap__(model, as_ndarray(result))


def _overriding(things: Args, name: str) -> Any:
    """Return the one of `things` that NumPy asks first by this protocol, if that has a twin."""
    found = None
    for thing in things:
        if type(thing) not in SIMPLE and special(thing, name) is not None:
            is_sooner = found is None or (
                type(thing) is not type(found) and isinstance(thing, type(found))
            )
            found = thing if is_sooner else found
    return None if found is None or making.keeps_to_protocols(type(found).__module__) else found


def _or_else(step: Step, native: Step) -> Step:
    """Return the step that runs `step`, and NumPy's own call if that gives NotImplemented."""
    return then(step, lambda result: native if result is NotImplemented else done(result))


def _written(array: Any, followed: bool) -> Any:
    """Return what to write to in the place of something that NumPy would write to."""
    if not isinstance(array, np.ndarray):
        return array
    found = promotion.target(base_view(array), followed)
    return found if type(found) is Tensor else array


def ufunc_step(
    ufunc: np.ufunc, method: str, args: Args, kwargs: Keywords, may_defer: bool = True
) -> Step:
    """Return the step for a method of a ufunc. With `may_defer`, an operand's class may take it."""
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    if method == "__call__" and len(args) > ufunc.nin:
        args, kwargs = args[: ufunc.nin], {**kwargs, "out": tuple(args[ufunc.nin :])}
    elif method in ("reduce", "accumulate", "reduceat"):
        count = 2 if method == "reduceat" else 1
        names = "axis", "dtype", "out", "keepdims", "initial", "where"
        args, kwargs = args[:count], kwargs | dict(zip(names, args[count:]))
    out = kwargs.get("out")
    if out is ...:  # it asks for an array even of no axes
        if not any_followed(args):
            return unseen.prepared(function, args, kwargs, None, is_opaque=True)
        step = ufunc_step(ufunc, method, args, {**kwargs, "out": None}, may_defer)
        return then(step, lambda result: (operator.getitem, result, ...))
    outs = () if out is None else out if type(out) is tuple else (out,)
    kwargs = {key: value for key, value in kwargs.items() if value is not np._NoValue}
    kwargs.update(out=outs) if outs else kwargs.pop("out", None)
    if may_defer and (owner := _overriding((*args, *outs), "__array_ufunc__")) is not None:
        if any_followed((*args, *outs)) or ALERT:
            args, kwargs = mapped(as_ndarray, (tuple(args), kwargs))
        handler = special(owner, "__array_ufunc__")
        step = step_for(handler, (owner, ufunc, method, *args), kwargs)
        return _or_else(step, calling(function, args, kwargs))
    operands = [*map(unwrapped, args)]
    followed = any_followed((*operands, *kwargs.values()))
    if not followed and not ALERT:
        return calling(function, operands, kwargs)
    models = [arg for arg in args if is_subclass(arg)] if followed else []
    if followed:
        operands = [*map(base_view, operands)]
        for k in (0, 2) if method == "at" else (0,) if "reduce" in method else range(len(args)):
            if k < len(args) and type(args[k]) in (list, tuple) and any_followed(args[k]):
                operands[k] = as_tensor(exposure.exposed(args[k]))
    if method == "at":
        operands[0] = _written(operands[0], followed)
    if outs:
        kwargs["out"] = tuple(_written(each, followed) for each in outs)
    step = unseen.prepared(function, operands, kwargs, None, is_opaque=True)
    if outs and not any(each is None for each in outs):
        return then(step, lambda _: done(outs[0] if len(outs) == 1 else outs))
    if not models or method == "at":
        return step
    model = max(models, key=lambda each: each.__array_priority__)

    def wrap(result: Any, k: int = 0) -> Any:
        if type(result) is tuple:
            return tuple(map(wrap, result, range(len(result))))
        if (wrapper := special(model, "__array_wrap__")) is None:
            return in_class_of(model, result)
        context = (ufunc, tuple(map(as_ndarray, args)), k) if method == "__call__" else None
        given = model, np.asarray(as_ndarray(result)), context, not result.ndim
        return run(*step_for(wrapper, given, {}))

    return then(step, lambda result: (wrap, result))


@rule_for_kind(np.ufunc)
def _ufunc(ufunc: np.ufunc, args: Args, kwargs: Keywords) -> Step:
    return labels.following(ufunc_step(ufunc, "__call__", args, kwargs), args)


def viewed(function: Callable[..., Any], args: Args, kwargs: Keywords) -> Any:
    """Return what NumPy's `function` gives, if that is a view of its first argument."""
    given = (*args[1:], *kwargs.values())
    if not isinstance(args[0], np.ndarray) or holds_tensor(given) or any_followed(given):
        return None
    if any(isinstance(leaf, np.ndarray | list) for leaf in _leaves(given)):
        return None
    exposure.pin(given)
    with suppress(Exception):  # the call that follows raises it, from the twin's frame
        view = function(*args, **kwargs)
        if isinstance(view, np.ndarray) and root_of(view) is root_of(args[0]):
            return view
    return None


@rule_for_kind(DISPATCHER)
@rule_for(*_WRITERS)
def function_step(function: Any, args: Args, kwargs: Keywords, may_defer: bool = True) -> Step:
    """Return the step for one of the functions that NumPy lets an operand's class take over."""
    given = (*args, *kwargs.values())
    if (
        not ALERT
        and function not in _WRITERS
        and "out" not in kwargs
        and len(args) < 3
        and function in overrides.FUNCTIONS
        and all(type(each) in SIMPLE for each in given)
    ):
        if any(map(is_followed, given)):  # NumPy does not look at every argument, as in `full_like`
            return overrides.call, function, args, kwargs
        return calling(function, args, kwargs)
    labels.check(function, args, kwargs)
    leaves, source = _leaves(given), function._implementation
    if may_defer and (owner := _overriding(leaves, "__array_function__")) is not None:
        kinds = tuple({type(as_ndarray(x)): 0 for x in leaves if hasattr(x, "__array_function__")})
        args, kwargs = mapped(as_ndarray, (tuple(args), kwargs))
        handed = owner, function, kinds, args, kwargs
        step = step_for(special(owner, "__array_function__"), handed, {})
        return _or_else(step, calling(function, args, kwargs))
    is_python, models = type(source) is FunctionType, [x for x in leaves if is_subclass(x)]
    if is_python and args and libraries.is_sparse(type(args[0])):  # it calls the matrix's method
        return step_for(source, args, kwargs)
    if (
        ALERT
        and function in _MEASURES
        and not any(type(x) is Tensor for x in leaves)
        and args
        and isinstance(args[0], np.ndarray)
    ):
        return calling(function, args, kwargs)
    if (
        ALERT
        and function in _VIEWERS
        and len(args)
        and not models
        and (view := viewed(function, args, kwargs)) is not None
    ):
        return done(view)
    args, kwargs = mapped(unwrapped, (tuple(exposure.listed(args)), kwargs))
    followed = any_followed((*args, *kwargs.values()))
    keeps_class = function in _CLASS_KEEPERS or function.__module__ == "numpy.linalg"
    calls_back = any(type(leaf) in (FunctionType, MethodType) for leaf in leaves)
    is_foreign = any(libraries.is_wrapper(type(leaf)) for leaf in leaves)
    if is_python and not is_foreign and (followed or calls_back):
        if models and not keeps_class:
            return step_for(source, *mapped(as_ndarray, (args, kwargs)))
        if not followed or function not in overrides.FUNCTIONS:
            return step_for(source, args, kwargs)
    if not followed and not ALERT:
        return calling(function, args, kwargs)
    if followed:
        args, kwargs = mapped(base_view, (args, kwargs))
    if calls_back:
        args, kwargs = mapped(_called_back, (args, kwargs))
    args, kwargs, out = _with_targets(function, args, kwargs, followed)
    followed = followed or any_followed((*args, *kwargs.values()))
    implemented = followed and function in overrides.FUNCTIONS and not is_foreign
    callee = _overridden(function) if implemented else function if may_defer else source
    step = unseen.prepared(callee, args, kwargs, None, is_opaque=True)
    if out is not None:
        return then(step, lambda _: done(out))
    if models and followed and keeps_class:
        return then(step, lambda result: (in_class_of, models[0], result))
    return step


def _called_back(thing: object) -> object:
    return callee_of(thing) if type(thing) in (FunctionType, MethodType) else thing


def _overridden(function: Any) -> Callable[..., Any]:
    note_conversion()
    return lambda *args, **kwargs: overrides.call(function, args, kwargs)


def _with_targets(
    function: Any, args: Args, kwargs: Keywords, followed: bool
) -> tuple[Args, Keywords, Any]:
    """Promote the ndarray that a call writes to. Return the new arguments, and the ``out``."""
    args, kwargs, out = list(args), dict(kwargs), None
    position = overrides.position_of_out(function)
    if function in _WRITERS and args:
        args[0] = _written(args[0], followed)
    elif (out := kwargs.get("out")) is not None:
        kwargs["out"] = _written(out, followed)
    elif position is not None and position < len(args):
        out, args[position] = args[position], _written(args[position], followed)
    return args, kwargs, out


def _defers(array: NDArray[Any], other: object) -> bool:
    """Whether an operator of `array` leaves the operation to the class of `other`."""
    if type(other) in SIMPLE or type(other) is type(array):
        return False
    if (protocol := getattr(type(other), "__array_ufunc__", False)) is not False:
        return protocol is None
    return bool(getattr(other, "__array_priority__", -1e6) > array.__array_priority__)


def _operator(array: NDArray[Any], name: str, args: Args) -> Step | None:
    """Return the step for a special method of ndarray, if it is that of an operator."""
    name, args = name.strip("_"), args[:1]
    if name in OPERATORS:
        if args and _defers(array, args[0]):
            return done(NotImplemented)
        if name in ("eq", "ne") and not isinstance(
            args[0], np.ndarray | Tensor | list | float | int
        ):
            return None
        return ufunc_step(OPERATORS[name], "__call__", (array, *args), {})
    if name[:1] == "r" and name[1:] in OPERATORS:
        return ufunc_step(OPERATORS[name[1:]], "__call__", (*args, array), {})
    if name[:1] == "i" and name[1:] in OPERATORS:
        if not hasattr(args[0], "__array_ufunc__") and _defers(array, args[0]):
            return done(NotImplemented)
        return ufunc_step(OPERATORS[name[1:]], "__call__", (array, *args), {"out": array})
    return None


def view_as_class(array: Any, args: Args, kwargs: Keywords) -> Step | None:
    """Return the step that views a tensor as an ndarray class, if that is what is asked for."""
    kinds = [
        a for a in (*args, *kwargs.values()) if inspect.isclass(a) and issubclass(a, np.ndarray)
    ]
    if not kinds:
        return None
    if kinds[0] is np.ndarray and len(args) + len(kwargs) == 1:
        return (array.view,)
    return calling(np.ndarray.view, (promotion.hosted(array), *args), kwargs)


def method_step(array: Any, name: str, args: Args, kwargs: Keywords) -> Step:
    """Return the step for ``numpy.ndarray.<name>(array, ...)``, where `array` may be a tensor."""
    if type(array) is Tensor:
        step = view_as_class(array, args, kwargs) if name == "view" else None
        args = mapped(unwrapped, tuple(args))
        return step or unseen.prepared(getattr(array, name), args, kwargs, None)
    native = inherited(np.ndarray, name)
    if name == "__array_ufunc__":
        operands = (*args[2:], *kwargs.get("out", ()))
        if any(type(x) is not Tensor and special(x, name) is not None for x in operands):
            return done(NotImplemented)
        return ufunc_step(args[0], args[1], args[2:], kwargs, may_defer=False)
    if name == "__array_function__":
        if not all(issubclass(kind, np.ndarray) for kind in args[1]):
            return done(NotImplemented)
        return function_step(args[0], args[2], args[3], may_defer=False)
    if array.dtype.kind == "O" and name in _WRITING_METHODS and not any_followed(args[:1]):
        return _stored_as_object(native, array, args, kwargs)
    if name == "__deepcopy__" and not array.dtype.hasobject:
        return method_step(array, "copy", ("K",), {})
    if not name.startswith(("__array", "__reduce", "__setstate", "__deepcopy")):
        args = mapped(unwrapped, tuple(args))
    given = (*args, *kwargs.values())
    followed = any_followed(given)
    if name in _MEASURING_METHODS or not (followed or ALERT):
        return calling(native, (array, *args), kwargs)
    if name == "__array_wrap__":
        return native, array, as_ndarray(args[0])
    if name in _VIEWING_METHODS and (view := viewed(native, (array, *args), kwargs)) is not None:
        return done(view)
    followed = followed or promotion.promotion_of(array) is not None
    if (
        name.startswith("__")
        and (followed or name.startswith("__i"))
        and (step := _operator(array, name, args)) is not None
    ):
        return step
    out, subject = kwargs.get("out"), base_view(array)
    if out is not None:
        kwargs = {**kwargs, "out": _written(out, followed)}
    if name in _WRITING_METHODS:
        subject = _written(subject, followed)
    elif name == "__getitem__" and (found := promotion.to_view(subject, *args)) is not None:
        subject = found
    else:
        subject = promotion.operand(subject, followed)
        if followed and type(subject) is not Tensor and array.dtype in SUPPORTED:
            subject = as_tensor(subject)
    if type(subject) is not Tensor:
        return unseen.prepared(native, (array, *args), kwargs, None, is_opaque=True)
    if not hasattr(subject, name):
        raise UnsupportedError(f"ndarray.{name} has no rule for an array that holds a gradient.")
    note_conversion()
    step = step_for(getattr(subject, name), *mapped(base_view, (args, kwargs)))
    if out is not None:
        return then(step, lambda _: done(out))
    if not is_subclass(array) or name in _PLAIN_METHODS:
        return step
    keeps_scalars = name != "__getitem__"
    return then(step, lambda r: (in_class_of, array if keeps_scalars or r.ndim else None, r))


def _stored_as_object(native: Any, array: NDArray[Any], args: Args, kwargs: Keywords) -> Step:
    """Return the step that writes to an array of Python objects, which can hold tensors itself."""
    if (journal := watching()) is not None and journal.is_outside(array):
        journal.refuse("it writes to an outside array of objects")
    note_store(array, args)
    return calling(native, (array, *args), kwargs)
