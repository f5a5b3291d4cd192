"""Deciding what a call in a twin runs: a rule, another twin, or code that has none."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from duckgrad import locks
from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import shortcuts
from duckgrad.dispatch.overrides import FUNCTIONS
from duckgrad.errors import is_installed
from duckgrad.state.bytecode import only_calls
from duckgrad.state.journal import ANYWHERE, Journal
from duckgrad.state.places import MISSING, Attribute, ClassAttribute, Item, inherited
from duckgrad.twins import making, unseen
from duckgrad.twins.sessions import ALERT, running, watching
from duckgrad.twins.steps import FIRST, Args, Keywords, Step, calling, done, run, then

#: ``rule(callee, args, kwargs)`` gives the step to run, or None to leave the call as it is.
Rule: TypeAlias = Callable[[Any, Args, Keywords], Step | None]
R = TypeVar("R", bound=Rule)

#: The table of callees: each rule by the address of its callee, which the table keeps alive.
RULES: dict[int, Rule] = {}
#: The rule for every callee of one class, such as `numpy.ufunc`.
KIND_RULES: dict[type, Rule] = {}
_KEPT: list[object] = []
_SCIPY = (
    *("fft", "integrate", "interpolate", "linalg", "ndimage", "optimize", "signal", "sparse"),
    *("spatial", "special", "stats"),
)
_modules_seen = 0  # how many modules there were when the rules for those were last loaded

DISPATCHER = type(np.sum)
#: The classes of operands that NumPy and Python handle with no Python code but duckgrad's.
SIMPLE = frozenset(
    {Tensor, np.ndarray, float, int, bool, complex, str, type(None), *np.sctypeDict.values()}
)


def rule_for(*callees: object) -> Callable[[R], R]:
    """Register a rule for calls of these very objects, however the code names them."""

    def register(rule: R) -> R:
        _KEPT.extend(callees)
        RULES.update(dict.fromkeys(map(id, callees), rule))
        return rule

    return register


def rule_for_kind(*kinds: type) -> Callable[[R], R]:
    """Register a rule for calls of any object of exactly these classes."""

    def register(rule: R) -> R:
        KIND_RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def _load_rules() -> None:
    """Load the rules for each part of SciPy that has been imported."""
    global _modules_seen
    count = len(sys.modules)
    for part in _SCIPY:
        if f"scipy.{part}" in sys.modules:
            locks.imported(f"duckgrad.scipy_rules.{part}")
    _modules_seen = count


def call(callee: Any, /, *args: Any, **kwargs: Any) -> Step:
    """The hook for ``callee(*args, **kwargs)``."""
    kind = type(callee)
    if kind is np.ufunc:
        is_plain = len(args) == callee.nin and not kwargs
    else:
        is_plain = kind is DISPATCHER and id(callee) not in RULES
        shortcut = shortcuts.FUNCTIONS.get(callee) if is_plain and not ALERT else None
        if shortcut is not None and (quick := shortcut(*args, **kwargs)) is not None:
            return FIRST, (quick,)
        is_plain = is_plain and not kwargs and len(args) < 3 and callee in FUNCTIONS
    if is_plain and not ALERT and args and type(args[0]) in SIMPLE and type(args[-1]) in SIMPLE:
        if kind is np.ufunc:  # NumPy's own way to the same short cut takes longer
            is_ours = type(args[0]) is Tensor or (len(args) == 2 and type(args[1]) is Tensor)
            quick = shortcuts.call(callee, args) if is_ours else None
        elif type(args[0]) is not Tensor and type(args[-1]) is Tensor:
            return step_for(callee, args, kwargs)
        else:
            quick = None
        return (callee, *args) if quick is None else (FIRST, (quick,))
    return step_for(callee, args, kwargs)


def step_for(callee: Any, args: Args, kwargs: Keywords) -> Step:
    """Return the step that makes a call as a twin must."""
    if len(sys.modules) != _modules_seen:
        _load_rules()
    rule = RULES.get(id(callee))
    if rule is not None and (step := rule(callee, args, kwargs)) is not None:
        return step
    kind = type(callee)
    if kind is FunctionType:
        if kwargs and "like" in kwargs and making.package_of(callee.__globals__) == "numpy":
            return unseen.prepared(callee, args, kwargs, callee_of)  # NumPy hands the call over
        if (twin := _twin(callee)) is not None:
            return calling(twin, args, kwargs)
        if callee.__name__ == "__init__" and _is_generated(callee, args):
            return _fill_record(callee, args, kwargs)
        if (forwarder := _forwarding(callee, args)) is not None:
            return calling(forwarder, args, kwargs)
        return unseen.python(callee, args, kwargs, callee_of)
    if kind is MethodType:
        return step_for(callee.__func__, (callee.__self__, *args), kwargs)
    rule = KIND_RULES.get(kind)
    if rule is not None and (step := rule(callee, args, kwargs)) is not None:
        return step
    if (method := special(callee, "__call__")) is not None:
        return step_for(method, (callee, *args), kwargs)
    if isinstance(callee, type):
        return construct(callee, args, kwargs)
    if isinstance(callee, functools.partial):
        keywords = callee.keywords if (j := watching()) is None else j.items(callee.keywords)
        return step_for(callee.func, (*callee.args, *args), keywords | kwargs)
    if not callable(callee):
        return calling(callee, args, kwargs)
    return unseen.compiled(callee, args, kwargs, callee_of)


def _twin(function: FunctionType) -> FunctionType | None:
    """Return the twin of `function` that suits the running transform, if it has one."""
    if (session := running()) is None:
        return None
    if (twin := making.twin_of(function, session.journal is not None)) is None:
        return None
    is_library = is_installed(function.__code__.co_filename)
    if is_library and making.package_of(function.__globals__) != "numpy":
        session.converted = True  # what it stores must not trouble its next plain call
    if (journal := session.journal) is not None and journal.is_outside(function):
        defaults = function.__defaults__, *(function.__kwdefaults__ or {}).values()
        journal.pass_on(function, function.__closure__, *defaults)
        for part in () if is_library else ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, part):
                found = journal.read(function, Attribute(function, part), may_feed=False)
                if type(found) is dict:
                    journal.read_whole(found)
    return twin


def _forwarding(function: FunctionType, args: Args) -> FunctionType | None:
    """Return a copy of a generated function that only passes its arguments on to other functions.

    The copy calls their twins. Returns None for any other function.
    """
    code, namespace = function.__code__, function.__globals__
    if code.co_freevars or "__spec__" in namespace or not only_calls(code) or running() is None:
        return None
    if not all(callable(namespace.get(name)) for name in code.co_names):
        return None
    if (journal := watching()) is not None:
        if any(type(arg) in (FunctionType, MethodType) for arg in args):  # it might call one
            return None
        journal.pass_on(ANYWHERE, function.__defaults__)
        for name in code.co_names:
            journal.read(ANYWHERE, Item(namespace, name))
    scope = namespace | {name: callee_of(namespace[name]) for name in code.co_names}
    copy = FunctionType(code, scope, function.__name__, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class _Entering:
    """A callable that calls another as a twin would. It is what compiled code gets to call back."""

    __slots__ = ("__wrapped__",)

    def __init__(self, callee: object) -> None:
        self.__wrapped__ = callee

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return run(*step_for(self.__wrapped__, args, kwargs))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


@rule_for_kind(_Entering)
def _entered(callee: _Entering, args: Args, kwargs: Keywords) -> Step:
    return step_for(callee.__wrapped__, args, kwargs)


class _Computed(NamedTuple):
    """A special method that a class defines as a property, with this getter."""

    getter: Callable[[Any], Any]

    def __call__(self, /, *args: Any) -> Any:
        return run(*_computed(self, args, {}))


@rule_for_kind(_Computed)
def _computed(method: _Computed, args: Args, kwargs: Keywords) -> Step:
    bound = step_for(method.getter, args[:1], {})
    return then(bound, lambda found: step_for(found, args[1:], kwargs))


def callee_of(callee: Any) -> Any:
    """Return what to call in the place of `callee`, where the arguments are not yet known."""
    if len(sys.modules) != _modules_seen:
        _load_rules()
    function = callee.__func__ if type(callee) is MethodType else callee
    if (
        type(function) is FunctionType
        and id(function) not in RULES
        and (twin := _twin(function)) is not None
    ):
        return twin if function is callee else MethodType(twin, callee.__self__)
    return _Entering(callee) if callable(callee) else callee


def member_of(kind: type, name: str, journal: Journal | None) -> Any:
    """Return what a class defines or inherits under `name`, or MISSING, and report the read."""
    if journal is None:
        return inherited(kind, name)
    for base in kind.__mro__:
        member = (
            vars(base).get(name, MISSING)
            if base.__flags__ & _IMMUTABLE or base is Tensor
            else journal.read(ANYWHERE, ClassAttribute(base, name))
        )
        if member is not MISSING:
            return member
    return MISSING


#: The flag of a class whose attributes cannot be set. All its methods are compiled.
_IMMUTABLE = 1 << 8


def is_built_in(kind: type) -> bool:
    """Whether `kind` is a compiled class, in which no Python code can be found."""
    return bool(kind.__flags__ & _IMMUTABLE)


def special(thing: object, name: str) -> Any:
    """Return a special method of the class of `thing`, unbound, if it is not a built-in one."""
    if (kind := type(thing)).__flags__ & _IMMUTABLE:
        return None
    member = inherited(kind, name)
    if type(member) is property and member.fget is not None:  # it gives the method, already bound
        return _Computed(member_of(kind, name, watching()).fget)
    if type(member) is not FunctionType and not hasattr(member, "__wrapped__"):
        return None
    if isinstance(member, staticmethod | classmethod):
        return None
    if ALERT and (journal := watching()) is not None and kind is not Tensor:
        member_of(kind, name, journal)
    return member


def construct(kind: type, args: Args, kwargs: Keywords) -> Step:
    """Return the step that calls a class, with the twins of its `__new__` and `__init__`."""
    new: Any = kind.__new__
    if type(new) is not FunctionType and type(inherited(kind, "__init__")) is not FunctionType:
        return unseen.compiled(kind, args, kwargs, callee_of)
    if (journal := watching()) is not None:
        member_of(kind, "__new__", journal)

    def initialise(made: object) -> Step:
        if kind not in type(made).__mro__:
            return done(made)
        initialiser = member_of(type(made), "__init__", journal)
        if initialiser is object.__init__:
            return done(made)

        def finish(result: object) -> Step:
            if result is not None:
                raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
            return done(made)

        return then(step_for(initialiser, (made, *args), kwargs), finish)

    if new is object.__new__:
        return then((new, kind), initialise)
    if "_tuple_new" in getattr(new, "__globals__", ()):
        return then(calling(new, (kind, *args), kwargs), initialise)  # a named tuple's
    return then(step_for(new, (kind, *args), kwargs), initialise)


def _is_generated(initialiser: FunctionType, args: Args) -> bool:
    """Whether this is the `__init__` that `dataclass` has written for its first argument."""
    is_record = bool(args) and hasattr(type(args[0]), "__dataclass_fields__")
    return is_record and initialiser.__code__.co_filename == "<string>"


class _Blank:
    """An object that takes any attribute."""


def _fill_record(initialiser: FunctionType, args: Args, kwargs: Keywords) -> Step:
    """Return the step for a dataclass's `__init__`, which has no source.

    It runs on a blank object. What it did there is then done to the record, through twins.
    """
    record, later = args[0], []
    blank = _Blank()
    vars(blank)["__post_init__"] = lambda *given: later.append(given)
    is_frozen = "__dataclass_builtins_object__" in initialiser.__code__.co_freevars
    if (journal := watching()) is not None:
        journal.pass_on(ANYWHERE, initialiser.__defaults__)

    def fill(_: None) -> Step:
        del vars(blank)["__post_init__"]
        for name, value in vars(blank).items():
            run(*step_for(object.__setattr__ if is_frozen else setattr, (record, name, value), {}))
        if not later:
            return done(None)
        finish = member_of(type(record), "__post_init__", journal)
        return then(step_for(finish, (record, *later[0]), {}), lambda _: done(None))

    return then(calling(initialiser, (blank, *args[1:]), kwargs), fill)
