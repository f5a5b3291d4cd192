"""Python's operators, tests and `with` in a twin."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import libraries, shortcuts
from duckgrad.functions.arguments import lowered
from duckgrad.state.journal import ATOMS
from duckgrad.state.places import MISSING, Length, inherited
from duckgrad.twins import exposure, items, labels, losses, making, ndarrays, promotion, unseen
from duckgrad.twins.calls import SIMPLE, callee_of, special, step_for
from duckgrad.twins.sessions import ALERT, as_plain, note_holder, watching
from duckgrad.twins.steps import FIRST, Step, done, run, then

Hook: TypeAlias = Callable[..., Step]

_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_ARITHMETIC |= {"pow": "**", "matmul": "@", "and": "&", "or": "|", "xor": "^"}
_ARITHMETIC |= {"lshift": "<<", "rshift": ">>"}
_SIGNS = _ARITHMETIC | {"lt": "<", "gt": ">", "le": "<=", "ge": ">=", "divmod": "divmod()"}
#: Each comparison, and the one that asks the same of the other operand.
_MIRRORS = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_SEQUENCES = (list, tuple, str, bytes, deque)
_NUMERIC = SIMPLE - {str}


def _python(thing: object, name: str) -> Any:
    """Return a special method of `thing` that is Python code, and is not a tensor's."""
    return None if type(thing) is Tensor else special(thing, name)


def _natively(native: Callable[..., Any], name: str, a: Any, b: Any) -> Step:
    """Return the step for an operator where neither operand's class has Python code for it."""
    if type(a) is str and name == "mod":
        return native, a, lowered(exposure.exposed(b), as_plain)
    is_array = isinstance(a, np.ndarray | Tensor | np.generic)
    if is_array or isinstance(b, np.ndarray | Tensor | np.generic):
        a, b = ndarrays.unwrapped(a), ndarrays.unwrapped(b)
        repeats = name == "mul" and not (getattr(a, "ndim", 0) or getattr(b, "ndim", 0))
        if (type(a) not in SIMPLE or type(b) not in SIMPLE) and not repeats:
            is_numeric = all(
                isinstance(x, np.ndarray | list | tuple) or type(x) in _NUMERIC for x in (a, b)
            )
            if is_numeric and b is not None and exposure.any_followed((a, b)):
                return ndarrays.ufunc_step(ndarrays.OPERATORS[name], "__call__", (a, b), {})
    elif name not in _MIRRORS and (journal := watching()) is not None:  # it joins containers
        a, b = (journal.items(x) if isinstance(x, exposure.CONTAINERS) else x for x in (a, b))
        return losses.following((native, a, b), (a, b))
    elif not isinstance(a, (*exposure.CONTAINERS, tuple)) or name not in _MIRRORS:
        return losses.following((native, a, b), (a, b))
    return unseen.prepared(native, (a, b), {}, None) if ALERT else (native, a, b)


def _in_turn(turns: Sequence[tuple[Any, Any, Any]], last: Callable[[], Step]) -> Step:
    """Return the step that calls each method until one does not return NotImplemented."""
    if not turns:
        return last()
    method, *operands = turns[0]
    return then(
        step_for(method, operands, {}),
        lambda found: _in_turn(turns[1:], last) if found is NotImplemented else done(found),
    )


def _takes_over(other: object) -> bool:
    """Whether an ndarray's operators leave the operation to the class of `other`."""
    if making.keeps_to_protocols(type(other).__module__):
        return False
    return hasattr(other, "__array_priority__") or not hasattr(other, "__array__")


def binary(name: str, a: Any, b: Any, suffix: str = "") -> Step:
    """Return the step for a binary operator, which tries the methods that Python would.

    `suffix` is "=" for an augmented assignment.
    """
    native = divmod if name == "divmod" else getattr(operator, f"__{name}__")
    forward, backward = f"__{name}__", f"__{_MIRRORS.get(name, f'r{name}')}__"
    if ndarrays.is_subclass(a) or ndarrays.is_subclass(b):
        a, b = ndarrays.as_ndarray(a), ndarrays.as_ndarray(b)
    ours, theirs = _python(a, forward), _python(b, backward)
    if (
        name == "ne"
        and ours is None
        and _python(a, "__eq__") is not None
        and inherited(type(a), forward) is object.__ne__
    ):
        return then(binary("eq", a, b), lambda found: (operator.not_, tested(found)))
    if name not in _MIRRORS and type(a) is type(b):
        theirs = None
    if ours is None and theirs is None:
        return _natively(native, name, a, b)
    if type(a) is Tensor and not _takes_over(b):
        return unseen.prepared(native, (a, ndarrays.unwrapped(b)), {}, None)
    turns = [(ours or inherited(type(a), forward), a, b)]
    if type(a) is Tensor or (ours is None and isinstance(a, _SEQUENCES) and name not in _MIRRORS):
        turns = []
    if name in _MIRRORS or type(a) is not type(b):
        turn = theirs or inherited(type(b), backward), b, a
        is_new = name in _MIRRORS or turn[0] is not inherited(type(a), backward)
        comes_first = type(a) is not type(b) and isinstance(b, type(a)) and is_new
        if theirs is not None or not isinstance(b, _SEQUENCES) or name in _MIRRORS:
            turns.insert(0 if comes_first else len(turns), turn)

    def last() -> Step:
        if name in ("eq", "ne"):
            return done((a is b) == (name == "eq"))
        if name not in _MIRRORS and (isinstance(a, _SEQUENCES) or isinstance(b, _SEQUENCES)):
            return native, a, b  # to join or repeat it
        kinds = f"{type(a).__name__!r} and {type(b).__name__!r}"
        if name in _MIRRORS:
            raise TypeError(f"{_SIGNS[name]!r} not supported between instances of {kinds}")
        sign = "** or pow()" if name == "pow" and not suffix else _SIGNS[name] + suffix
        raise TypeError(f"unsupported operand type(s) for {sign}: {kinds}")

    return _in_turn([turn for turn in turns if turn[0] not in (MISSING, None)], last)


def in_place(name: str, a: Any, b: Any) -> Step:
    """Return the step for an augmented assignment, which gives what is to be assigned."""
    method = f"__i{name}__"
    if (ours := _python(a, method)) is not None:
        b = ndarrays.as_ndarray(b) if ndarrays.is_subclass(a) else b
        return _in_turn([(ours, a, b)], lambda: binary(name, a, b, "="))
    if isinstance(a, np.ndarray):
        return _in_turn([(inherited(np.ndarray, method), a, b)], lambda: binary(name, a, b, "="))
    if type(a) is Tensor and a.ndim:
        given = a, ndarrays.base_view(ndarrays.unwrapped(b))
        return unseen.prepared(getattr(operator, method), given, {}, None)
    if type(a) is Tensor and type(b) in SIMPLE:
        return unseen.prepared(getattr(operator, method), (a, b), {}, None)
    if type(a) is Tensor or (built_in := inherited(type(a), method)) is MISSING:
        return binary(name, a, b, "=")
    if isinstance(a, list) and isinstance(b, np.ndarray | Tensor):  # NumPy's addition comes first
        return binary(name, a, b, "=")
    note_holder(a)
    return _in_turn([(built_in, a, b)], lambda: binary(name, a, b, "="))


def _binary_hook(name: str) -> Hook:
    native = getattr(operator, f"__{name}__")
    kinds, ufunc = _NUMERIC if name == "mod" else SIMPLE, ndarrays.OPERATORS[name]
    shortcut = shortcuts.binary

    def hook(a: object, b: object) -> Step:
        if not ALERT:
            is_tensor = type(a) is Tensor or type(b) is Tensor
            if is_tensor and (quick := shortcut(ufunc, a, b, True)) is not None:
                return FIRST, (quick,)
            if type(a) in kinds and type(b) in kinds:
                return native, a, b
        return labels.following(binary(name, a, b), (a, b))

    return hook


def _equality_hook(name: str) -> Hook:
    plain = _binary_hook(name)

    def hook(a: object, b: object) -> Step:
        if type(a) is Tensor or type(b) is Tensor:
            losses.check_comparison(a, b)
        return plain(a, b)

    return hook


def _in_place_hook(name: str) -> Hook:
    native = getattr(operator, f"__i{name}__")

    def hook(a: object, b: object) -> Step:
        if (
            type(a) in _NUMERIC
            and type(b) in _NUMERIC
            and not ALERT
            and (type(a) is not np.ndarray or type(b) is not Tensor)
        ):
            return native, a, b
        return labels.following(in_place(name, a, b), (a, b))

    return hook


def unary(name: str, a: object) -> Step:
    """Return the step for a unary operator, or for `abs`."""
    native = getattr(operator, name)
    if type(a) in SIMPLE and not ALERT:
        quick = shortcuts.unary(ndarrays.OPERATORS[name], a, True) if type(a) is Tensor else None
        return (native, a) if quick is None else (FIRST, (quick,))
    if (method := _python(a, f"__{name}__")) is not None:
        return step_for(method, (a,), {})
    if isinstance(a, np.ndarray):
        return ndarrays.method_step(a, f"__{name}__", (), {})
    return labels.following(losses.following((native, a), (a,)), (a,))


def contains(item: Any, thing: Any) -> Step:
    """The hook for ``item in thing``."""
    if (method := _python(thing, "__contains__")) is not None:
        return then(step_for(method, (thing, item), {}), lambda found: (bool, tested(found)))
    if not hasattr(type(thing), "__contains__") and _python(thing, "__iter__") is not None:
        return then(items.each(thing), lambda found: (operator.contains, found, item))
    return built_in_contains(item, thing, operator.contains)


def built_in_contains(item: Any, thing: Any, native: Callable[..., bool]) -> Step:
    """Return the step for ``item in thing`` as the compiled base of its class does it."""
    if type(item) in (Tensor, tuple) and isinstance(thing, dict | set | frozenset):
        item = losses.key_for(thing, item)
        losses.note_key(thing, item, is_stored=False)
    if not ALERT:
        return native, thing, item
    if isinstance(thing, dict):
        if (journal := watching()) is not None and journal.is_outside(thing):
            return done(items.entry(journal, thing, item) is not MISSING)
        return native, thing, item
    if not isinstance(thing, np.ndarray | Tensor):
        return native, items.built_in_items(thing), promotion.real(item)
    return unseen.prepared(operator.contains, (thing, item), {}, None)


def _lacks(item: object, thing: object) -> Step:
    return then(contains(item, thing), lambda found: done(not found))


def update(held: tuple[Hook, object, object, object], value: object, name: str) -> Step:
    """The hook that ends ``thing.name += value``, after `hold_attribute` or `hold_item`."""
    store, thing, key, old = held
    return then(HOOKS[name](old, value), lambda new: store(new, thing, key))


def tested(thing: Any) -> Any:
    """The hook for a value whose truth is asked for. It returns what to ask."""
    if not ALERT or type(thing) in ATOMS or type(thing) is Tensor:
        return thing
    if isinstance(thing, np.ndarray) and _python(thing, "__bool__") is None:
        return shown(thing)
    if (journal := watching()) is not None:
        if (method := _python(thing, "__bool__") or _python(thing, "__len__")) is not None:
            run(*step_for(method, (thing,), {}))  # to see what it reads
        elif isinstance(thing, exposure.CONTAINERS):
            journal.read_whole(thing, Length)
    return thing


def shown(thing: Any) -> Any:
    """The hook for a value that is formatted or matched. It returns what to use."""
    if not ALERT:
        return thing
    if (journal := watching()) is not None and not libraries.is_wrapper(type(thing)):
        exposure.watch_methods(journal, thing)
    if isinstance(thing, exposure.CONTAINERS) or hasattr(thing, "__dataclass_fields__"):
        exposure.pin(thing)  # an input in the place of a number would not print as one
        if not exposure.any_followed((thing,)):
            return thing
    return exposure.exposed(thing)


class _Context:
    """A context manager whose two methods are those that it was given."""

    __slots__ = ("_enter", "_exit")

    def __init__(self, enter: Callable[..., object], leave: Callable[..., object]) -> None:
        self._enter, self._exit = enter, leave

    __enter__ = property(operator.attrgetter("_enter"))
    __exit__ = property(operator.attrgetter("_exit"))


def context(thing: object) -> object:
    """The hook for the object of a `with` statement. It returns the one to enter."""
    enter, leave = special(thing, "__enter__"), special(thing, "__exit__")
    if enter is None or leave is None:
        return thing
    return _Context(partial(callee_of(enter), thing), partial(callee_of(leave), thing))


#: The hook of each operator, under the name by which a twin calls it.
HOOKS: dict[str, Hook] = {
    **{f"op_{name}": _binary_hook(name) for name in (*_ARITHMETIC, *_MIRRORS)},
    **{f"op_{name}": _equality_hook(name) for name in ("eq", "ne")},
    **{f"op_i{name}": _in_place_hook(name) for name in _ARITHMETIC},
    **{f"op_{name}": partial(unary, name) for name in ("neg", "pos", "invert")},
    "op_in": contains,
    "op_not_in": _lacks,
}
