"""Calls of code that has no twin: compiled code, duckgrad's own, and functions with no source."""

from __future__ import annotations

import builtins
import re
import weakref
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import libraries
from duckgrad.dispatch.operands import tensors_in
from duckgrad.errors import GradientLostError, dealt_with, refusals, user_line
from duckgrad.functions.arguments import lowered
from duckgrad.state import arrays
from duckgrad.state.journal import ANYWHERE, ATOMS, Journal
from duckgrad.state.places import Answer
from duckgrad.state.reachable import is_transform
from duckgrad.twins import exposure, labels, losses, making, randomness
from duckgrad.twins.sessions import ALERT, as_plain, is_followed, stands_in, watching
from duckgrad.twins.steps import Args, Keywords, Step, calling, done, then

#: Turns a function that is to be called back into one that runs its twin.
Enter: TypeAlias = Callable[[Any], Any]

#: The parts of the standard library that a trace may call: their results follow from their
#: arguments, and they change nothing that a replay would have to.
_PURE = {
    *("builtins", "math", "cmath", "operator", "itertools", "functools", "collections", "re"),
    *("string", "struct", "numbers", "decimal", "fractions", "json", "textwrap", "unicodedata"),
    *("bisect", "heapq", "array", "hashlib", "pprint", "reprlib", "keyword", "copyreg", "ast"),
    *("datetime", "calendar", "posixpath", "ntpath", "codecs", "encodings", "zlib", "statistics"),
}
#: Those that only look at what kind of thing their arguments are, or only keep them.
_REFLECTIVE = {"typing", "abc", "enum", "inspect", "warnings", "types", "weakref", "contextvars"}
_REFLECTIVE |= {"sys", "gc", "importlib", "frozen_importlib", "traceback", "linecache"}
#: Functions of those modules, and of NumPy, that read the world all the same.
_IMPURE = {"open", "input", "breakpoint", "now", "today", "utcnow", "load", "save"}
_IMPURE |= {"fromfile", "tofile", "dump"}
#: Their functions that use files, random numbers or the caller's variables.
_WORLDLY = re.compile(
    r"(read|open|load)_.*|sample|query|eval|to_(csv|json|excel|parquet|pickle|sql|hdf|netcdf|zarr)"
)
#: The bit of `ndarray.flags.num`. Asking for the flag by name warns if the array is broadcast.
_WRITEABLE = 0x400
#: The methods with which the classes of packages such as pandas change an object.
_CHANGING = {"__setitem__", "__setattr__", "__delitem__", "insert", "pop", "update", "ito"}
_CHANGING |= {f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "pow", "floordiv", "mod")}


def _module_of(callee: object) -> str:
    """Return the name of the module that a compiled function, method or class comes from."""
    owner = getattr(callee, "__objclass__", None) or getattr(callee, "__self__", None)
    if isinstance(owner, ModuleType):
        return owner.__name__
    if isinstance(callee, type):
        owner = next(k for k in callee.__mro__ if "__new__" in vars(k) or "__init__" in vars(k))
    if owner is None:
        module = getattr(callee, "__module__", None) or type(callee).__module__
        return "None" if module == "builtins" else str(module)  # as for a routine of f2py's
    kinds = (owner if isinstance(owner, type) else type(owner)).__mro__
    name = getattr(callee, "__name__", "")
    return next((kind for kind in kinds if name in vars(kind)), kinds[0]).__module__


def name_of(callee: object, module: str) -> str:
    """Return what messages call a function."""
    name = getattr(callee, "__qualname__", None) or getattr(callee, "__name__", None)
    name = name or type(callee).__name__
    name = str(name).removeprefix("function ")
    return name if module in (builtins.__name__, "__main__", "None") else f"{module}.{name}"


def prepared(
    callee: object, args: Args, kwargs: Keywords, enter: Enter | None, is_opaque: bool = False
) -> Step:
    """Return the step for a call that reads all of its arguments, and reports nothing itself.

    With `enter`, functions among them are called back through their twins. With `is_opaque`, the
    callee may also call the special methods of any object among them.
    """
    given = (*args, *kwargs.values())
    labels.check(callee, args, kwargs)
    journal, beside_tensor = watching(), exposure.any_followed(given)

    if journal is not None and any(libraries.is_pandas(type(each)) for each in given):
        met = [t for t in tensors_in(given) if stands_in(t)]
        if met and not any(t.requires_grad for t in met):
            journal.refuse("an argument meets a pandas object. Use that object's .to_numpy()")

    def prepare(arg: object) -> object:
        if enter is not None and type(arg) in (FunctionType, MethodType, partial):
            return enter(arg)
        if is_opaque and journal is not None:
            exposure.watch_methods(journal, arg)
        return exposure.exposed(arg, beside_tensor)

    new = [*map(prepare, args)], {key: prepare(value) for key, value in kwargs.items()}
    step = losses.following(calling(callee, *new), given)  # type: ignore[arg-type]
    if journal is None:
        return step
    lent = [a for a in (*new[0], *new[1].values()) if isinstance(a, np.ndarray)]
    lent = [array for array in lent if journal.is_outside(array) and array.flags.num & _WRITEABLE]
    if not lent:
        return step
    return then(step, partial(_check_unwritten, journal, list(map(arrays.bytes_of, lent))))


def _check_unwritten(journal: Journal, snapshots: list[arrays.ArrayBytes], result: object) -> Step:
    """Refuse, and put the elements back, if a call has written to one of the outside arrays."""
    if written := [snapshot for snapshot in snapshots if not snapshot.holds()]:
        for snapshot in written:
            snapshot.restore()
        journal.refuse("compiled code writes to an outside array. Assign its result instead")
    return done(result)


def _standard(callee: object, module: str, args: Args, kwargs: Keywords, enter: Enter) -> Step:
    """Return the step for a function of the standard library."""
    package = module.partition(".")[0].lstrip("_")
    if package == "enum" and (journal := watching()) is not None:  # a member's value may change
        return then(calling(callee, args, kwargs), partial(_outside, journal))  # type: ignore[arg-type]
    if package == "warnings" and (journal := watching()) is not None and journal.block is not None:
        journal.refuse("it issues or filters warnings")
    if not ALERT or package in _REFLECTIVE:
        return calling(callee, args, kwargs)  # type: ignore[arg-type]
    if (journal := watching()) is None:
        return prepared(callee, args, kwargs, None)
    is_pure_path = package == "pathlib" and getattr(callee, "__name__", "").startswith("__")
    if not (package in _PURE or is_pure_path) or getattr(callee, "__name__", "") in _IMPURE:
        _refuse_call(journal, name_of(callee, module))
    return prepared(callee, args, kwargs, enter, is_opaque=True)


def _outside(journal: Journal, found: object) -> Step:
    journal.pass_on(ANYWHERE, found)
    return done(found)


def _refuse_call(journal: Journal, name: str) -> None:
    journal.refuse(
        f"it calls {name}, which a replay could not repeat. Call that outside the compiled "
        "function, and pass in what it gives"
    )


def python(function: FunctionType, args: Args, kwargs: Keywords, enter: Enter) -> Step:
    """Return the step for a Python function that has no twin."""
    module = str(function.__globals__.get("__name__"))
    package = module.partition(".")[0]
    if package == "duckgrad":  # a transform finds the twin of its function for itself
        if not ALERT:
            return calling(function, args, kwargs)
        if function.__name__ == "__call__" and is_transform(
            args[0]
        ):  # it reads what it takes apart
            exposure.exposed(args[0])
            return calling(function, args, kwargs)
        calls_back = module.startswith(("duckgrad.numpy", "duckgrad.functions"))
        return prepared(function, args, kwargs, enter if calls_back else None)
    if making.is_standard(package):
        step = _standard(function, module, args, kwargs, enter)
    elif not ALERT or making.hooks in function.__code__.co_consts:
        return calling(function, args, kwargs)
    elif making.keeps_to_protocols(module):
        if (journal := watching()) is not None and _WORLDLY.fullmatch(function.__name__):
            _refuse_call(journal, name_of(function, module))
        if (
            (journal := watching()) is not None
            and journal.top.has_pickles
            and (function.__name__ in _CHANGING or kwargs.get("inplace"))
        ):
            journal.refuse(f"it changes an object of {package}. Do that outside the function")
        step = prepared(function, args, kwargs, enter if journal else None)
    else:
        step = prepared(function, args, kwargs, None)
        if (journal := watching()) is not None:
            name, given = name_of(function, module), (*args, *kwargs.values())
            step = exposure.run_unseen, journal, name, function, given, step
    if module.partition(".")[0].lstrip("_") not in _REFLECTIVE and ALERT:
        given = exposure.swapped((*args, *kwargs.values()))
        exposure.check_unreached((function, given), name_of(function, module))
    return step


def compiled(callee: Any, args: Args, kwargs: Keywords, enter: Enter) -> Step:
    """Return the step for a compiled function that has no rule."""
    if isinstance(callee, weakref.ref) and (journal := watching()) is not None:
        return done(journal.read(callee, Answer(callee, name="weakref"), may_feed=False))
    module = _module_of(callee)
    if (
        module.startswith(("numpy.random", "_random"))
        and (step := randomness.step(callee, module, args, kwargs)) is not None
    ):
        return step
    if not ALERT and not kwargs and all(type(arg) in ATOMS for arg in args):
        return callee, *args
    if isinstance(callee, type) and issubclass(callee, BaseException):
        return calling(callee, args, kwargs)
    if making.is_standard(module.partition(".")[0]):
        return _standard(callee, module, args, kwargs, enter)
    name = name_of(callee, module)
    if (journal := watching()) is not None:
        if getattr(callee, "__name__", "") in _IMPURE:
            _refuse_call(journal, name)
        holder = getattr(callee, "__self__", None)
        if not isinstance(holder, ModuleType | type | None) and not module.startswith("numpy"):
            exposure.watch_compiled(journal, holder)
    if ALERT:
        args, kwargs = exposure.exposed((tuple(args), kwargs))
        exposure.check_unreached((callee, args, kwargs), name)
    args, kwargs = lowered((tuple(args), kwargs), _for_compiled_code)
    step = prepared(callee, args, kwargs, enter if journal else None, is_opaque=True)
    if any(t.requires_grad for t in tensors_in((args, tuple(kwargs.values())))):
        return _attempt, name, step
    if any(type(arg) in (FunctionType, MethodType, partial) for arg in (*args, *kwargs.values())):
        return _calling_back, name, step
    return step


def _calling_back(name: str, step: Step) -> Any:
    """Run compiled code that calls back, and name it if a gradient would be lost there."""
    before = len(refusals.get() or ())
    try:
        return step[0](*step[1:])
    except Exception as error:
        pending = refusals.get() or {}
        if len(pending) == before:
            raise
        for refusal in list(pending)[before:]:
            dealt_with(refusal)
        raise _no_rule(name) from error


def _for_compiled_code(t: Tensor) -> object:
    """Return the plain form of a tensor that stands for an ndarray and has no gradient to lose."""
    if not stands_in(t) or t.requires_grad or (is_followed(t) and watching() is None):
        return t
    found = as_plain(t)
    return found.copy() if type(found) is np.ndarray and not found.flags.writeable else found


def _attempt(name: str, step: Step) -> Any:
    """Run compiled code on recording tensors. It works if the code only uses their protocols."""
    try:
        return step[0](*step[1:])
    except (TypeError, ValueError, SystemError, BufferError) as error:
        dealt_with(error)
        raise _no_rule(name) from error


def _no_rule(name: str) -> GradientLostError:
    return GradientLostError(
        f"{name} is compiled code with no rule for its derivative, and was given a value that has "
        f"a gradient ({user_line()}). Wrap it with duckgrad.custom_vjp, or pass it the value's "
        ".detach() to drop the gradient on purpose."
    )
