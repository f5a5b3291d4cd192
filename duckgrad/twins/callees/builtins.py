"""Python's built-in functions in a twin, and those of the standard library that are like them."""

from __future__ import annotations

import collections
import copy
import functools
import heapq
import itertools
import operator
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import operands
from duckgrad.dispatch.ragged import Ragged
from duckgrad.state.bytecode import usage_of
from duckgrad.state.journal import ANYWHERE
from duckgrad.state.places import MISSING, Answer, Item, Length
from duckgrad.twins import attributes, branches, exposure, items, losses, operators, promotion
from duckgrad.twins.calls import SIMPLE, callee_of, rule_for, rule_for_kind, special, step_for
from duckgrad.twins.sessions import ALERT, note_store, plain_type, running, stands_in, watching
from duckgrad.twins.steps import Args, Keywords, Step, calling, done, run, then


def by_position(*callees: object) -> Callable[[Callable[..., Step | None]], None]:
    """Register a rule that takes the arguments itself. A call that does not fit is left alone."""

    def register(rule: Callable[..., Step | None]) -> None:
        most = rule.__code__.co_argcount
        least = most - len(rule.__defaults__ or ())
        rule_for(*callees)(
            lambda _, args, kwargs: (
                None if kwargs or not least <= len(args) <= most else rule(*args)
            )
        )

    return register


# What kind of thing something is


def _names_tensor(kinds: object) -> bool:
    parts = kinds if type(kinds) is tuple else get_args(kinds)
    return kinds is Tensor or any(map(_names_tensor, parts))


def _finds_namespace() -> bool:
    """Whether the code that asks is choosing the Array API namespace of its arguments."""
    return losses.calling_frame().f_code.co_name.endswith(("array_namespace", "get_namespace"))


@by_position(isinstance)
def _isinstance(thing: Any, kinds: Any) -> Step:
    if isinstance(thing, Ragged):
        thing = np.empty(0)
    if stands_in(thing) and not _names_tensor(kinds) and not _finds_namespace():
        kind = plain_type(thing)
        thing = np.empty((0,) * thing.ndim, thing.dtype) if kind is np.ndarray else kind()
    return isinstance, thing, kinds


@by_position(type)
def _type(thing: Any) -> Step:
    if isinstance(thing, Ragged):
        return done(np.ndarray)
    if stands_in(thing) and not _finds_namespace():
        code = losses.calling_frame().f_code
        if "Tensor" not in (*code.co_names, *code.co_consts):  # a twin's attributes are constants
            return done(plain_type(thing))
    return type, thing


def _is_hidden(thing: Any, name: object) -> bool:
    """Whether `thing` stands for a number that has no such attribute, although an ndarray has."""
    if not stands_in(thing) or not isinstance(name, str) or name == "__array_namespace__":
        return False
    return hasattr(np.ndarray, name) and not hasattr(plain_type(thing), name)


def _attribute_or(thing: object, name: str, default: object) -> object:
    if not _is_hidden(thing, name):
        with suppress(AttributeError):
            return run(*attributes.get_attribute(thing, name))
    return default


@by_position(getattr)
def _getattr(thing: Any, name: Any, default: Any = MISSING) -> Step | None:
    if not isinstance(name, str):
        return None
    if default is MISSING:
        return attributes.get_attribute(thing, name)
    return _attribute_or, thing, name, default


@by_position(hasattr)
def _hasattr(thing: Any, name: Any) -> Step | None:
    if not isinstance(name, str):
        return None
    return then((_attribute_or, thing, name, MISSING), lambda found: done(found is not MISSING))


@by_position(setattr)
def _setattr(thing: Any, name: Any, value: Any) -> Step | None:
    return attributes.set_attribute(value, thing, name) if isinstance(name, str) else None


@by_position(delattr)
def _delattr(thing: Any, name: Any) -> Step | None:
    return attributes.set_attribute(MISSING, thing, name) if isinstance(name, str) else None


@rule_for(vars, globals)
def _namespace(function: Any, args: Args, kwargs: Keywords) -> Step:
    if (journal := watching()) is not None and (args or function is globals):
        namespace = vars(*args) if args else losses.calling_frame().f_globals
        journal.pass_on(args[0] if args else ANYWHERE, namespace)
    return calling(function, args, kwargs)


@rule_for(
    *(id, callable, issubclass, super, locals, slice, object, property, staticmethod, classmethod),
    *(partial, types.MethodType, types.MappingProxyType, operator.is_, dir),
    *(operator.itemgetter, operator.attrgetter, operator.methodcaller, collections.defaultdict),
)
def _reads_nothing(function: Any, args: Args, kwargs: Keywords) -> Step:
    return calling(function, args, kwargs)


@rule_for(eval, exec)
def _evaluate(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    """Guard code in a string as a function with no source is guarded."""
    if not ALERT or not args or kwargs:
        return None
    frame, (code, outer, inner, *_) = losses.calling_frame(), (*args, None, None)
    if outer is None:
        outer, inner = frame.f_globals, frame.f_locals if inner is None else inner
    inner = outer if inner is None else inner
    if not isinstance(code, types.CodeType):
        code = compile(code.lstrip() if function is eval else code, "<string>", function.__name__)
    names, name = usage_of(code).globals, f"the code of {function.__name__}"
    given = [scope[each] for scope in (outer, inner) for each in names if each in scope]
    exposure.check_unreached(given, name)
    if (journal := watching()) is None:
        return function, code, outer, inner
    for scope in (outer, inner):
        for each in names if isinstance(scope, dict) and journal.is_outside(scope) else ():
            journal.read(scope, Item(scope, each), may_feed=False)
    is_outside = journal.is_outside(outer) or "__spec__" in outer
    if function is exec and ((is_outside and inner is outer) or journal.is_outside(inner)):
        journal.refuse("exec assigns to variables outside it. Give it a dict of its own")
    stand_in = types.FunctionType(code, outer if is_outside else {})
    return exposure.run_unseen, journal, name, stand_in, given, (function, code, outer, inner)


@rule_for(types.SimpleNamespace)
def _simple_namespace(kind: Any, args: Args, kwargs: Keywords) -> Step:
    made = kind(*args, **kwargs)
    note_store(made, list(vars(made).values()))
    return done(made)


# Functions that call a special method


@rule_for(repr, str, format)
def by_method(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    """The rule for a function that only calls the special method of its own name."""
    name = f"__{function.__name__}__"
    if not args or kwargs or type(args[0]) is Tensor or (name == "__str__" and args[1:]):
        return None
    method = special(args[0], name)
    if method is None or (not ALERT and name in ("__repr__", "__str__", "__format__")):
        return None
    return step_for(method, args if args[1:] or name != "__format__" else (*args, ""), {})


@by_position(len)
def _len(thing: Any) -> Step:
    if isinstance(thing, Ragged):
        return done(thing.shape[0])
    if type(thing) is not Tensor and (method := special(thing, "__len__")) is not None:
        return then(step_for(method, (thing,), {}), lambda found: (operator.index, found))
    if (mirror := items.mirror_of(thing)) is not None:
        return (mirror.length,)
    if (journal := watching()) is not None and isinstance(thing, exposure.CONTAINERS):
        journal.read_whole(thing, Length)
    return len, thing


by_position(bool, operator.truth)(
    lambda thing: (
        (branches.truth, thing, False)
        if branches.is_hidden(thing)
        else (bool, operators.tested(thing))
    )
)
by_position(abs, operator.abs)(lambda thing: operators.unary("abs", thing))
by_position(pow)(lambda base, exponent: operators.binary("pow", base, exponent))
by_position(divmod)(lambda a, b: operators.binary("divmod", a, b))
by_position(operator.getitem)(lambda thing, key: items.get_item(thing, key))
by_position(operator.setitem)(lambda thing, key, value: items.set_item(value, thing, key))
by_position(operator.delitem)(lambda thing, key: items.set_item(MISSING, thing, key))
by_position(operator.contains)(lambda thing, item: operators.contains(item, thing))
rule_for(operator.call)(lambda _, args, kwargs: step_for(args[0], args[1:], kwargs))


@rule_for_kind(operator.attrgetter, operator.itemgetter)
def _getter(getter: Any, args: Args, kwargs: Keywords) -> Step | None:
    def get(key: Any) -> Any:
        if type(getter) is operator.itemgetter:
            return run(*items.get_item(args[0], key))
        return functools.reduce(
            lambda thing, name: run(*attributes.get_attribute(thing, name)), key.split("."), args[0]
        )

    if len(args) != 1 or kwargs:
        return None
    keys = getter.__reduce__()[1]
    return (get, *keys) if len(keys) == 1 else (tuple, map(get, keys))


# Iteration


def _items(thing: Any) -> Any:
    return run(*items.each(thing))


@by_position(iter)
def _iter(thing: Any) -> Step:
    return then(items.each(thing), lambda found: (iter, found))


@by_position(next)
def _next(iterator: Any, default: Any = MISSING) -> Step:
    if isinstance(iterator, Iterator):
        iterator = items.advancing(iterator)
    return (next, iterator) if default is MISSING else (next, iterator, default)


@by_position(reversed)
def _reversed(thing: Any) -> Step:
    if (method := special(thing, "__reversed__")) is not None:
        return step_for(method, (thing,), {})
    return reversed, thing if special(thing, "__iter__") else items.built_in_items(thing)


def _iterating(functions: tuple[object, ...], iterables: slice, calls_first: bool = False) -> None:
    """Register functions that iterate over some arguments, and may call the first or a `key`."""

    @rule_for(*functions)
    def rule(function: Any, args: Args, kwargs: Keywords) -> Step:
        args = list(args)
        args[iterables] = map(_items, args[iterables])
        if calls_first and args:
            args[0] = callee_of(args[0])
        if "key" in kwargs:
            kwargs = {**kwargs, "key": callee_of(kwargs["key"])}
        return calling(function, args, kwargs)


_FIRST, _ALL = slice(1), slice(None)
_iterating((list, tuple, set, frozenset, collections.deque, enumerate, sorted), _FIRST)
_iterating((itertools.islice, itertools.cycle, itertools.pairwise, itertools.tee), _FIRST)
_iterating((itertools.combinations, itertools.permutations, itertools.groupby), _FIRST)
_iterating((zip, itertools.chain, itertools.product, itertools.zip_longest), _ALL)
_iterating((map, filter, itertools.starmap, itertools.filterfalse), slice(1, None), True)
_iterating((itertools.takewhile, itertools.dropwhile, functools.reduce), slice(1, 2), True)


@rule_for(any, all)
def _any(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if len(args) != 1:
        return None
    is_held = type(args[0]) in (list, tuple, Tensor, np.ndarray)  # no code runs to give an item
    if is_held and not kwargs and (journal := watching()) is not None and journal.is_repeated:
        return branches.quantified, _items(args[0]), function is any
    return calling(function, (map(operators.tested, _items(args[0])),), kwargs)


@rule_for(min, max)
def _extreme(function: Any, args: Args, kwargs: Keywords) -> Step:
    found = _items(args[0]) if len(args) == 1 else args
    if "key" in kwargs:
        kwargs = {**kwargs, "key": callee_of(kwargs["key"])}
    elif ALERT:
        found = list(map(operators.shown, found))
        if found and not kwargs and all(type(each) in SIMPLE for each in found):
            return branches.extreme, operator.gt if function is max else operator.lt, found
    return calling(function, (found,) if args else (), kwargs)


@rule_for(sum)
def _sum(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if not 1 <= len(args) + len(kwargs) <= 2 or not args or not kwargs.keys() <= {"start"}:
        return None
    start, add = [*args[1:], kwargs.get("start", 0)][0], partial(step_for, operator.add)

    def total(terms: Iterator[Any]) -> Any:
        numbers: list[Any] = []  # Python adds its own numbers with compensation
        for term in terms:
            if type(term) not in (int, float, bool) or (ALERT and losses.is_dropped(term)):
                first = run(*add((sum(numbers, start), term), {}))
                return functools.reduce(lambda a, b: run(*add((a, b), {})), terms, first)
            numbers.append(term)
        return sum(numbers, start)

    terms = _items(args[0])
    is_long = type(terms) is list and len(terms) > 64 and watching() is not None
    forms = {type(t) is Tensor and (t.shape, t.dtype, t._kind) for t in (terms if is_long else ())}
    if len(forms) == 1 and all(forms):  # as a rolled loop appends them
        whole = np.sum(operands.as_tensor(terms), 0)
        whole._kind = max(terms[0]._kind, whole._kind)
        return add((start, whole), {})
    return total, iter(terms)


@rule_for(itertools.accumulate)
def _accumulate(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if not args:
        return None
    combine = callee_of([*args[1:], kwargs.get("func")][0] or operator.add)
    return calling(function, (_items(args[0]),), {**kwargs, "func": combine})


@rule_for(dict, collections.OrderedDict)
def _dict(function: Any, args: Args, kwargs: Keywords) -> Step:
    given = [
        run(*items.mapping(a)) if hasattr(a, "keys") else run(*items.each(a, ())) for a in args
    ]
    return calling(function, given, kwargs)


@rule_for(heapq.heappush, heapq.heappop, heapq.heapify, heapq.heapreplace, heapq.heappushpop)
def _heap(function: Any, args: Args, kwargs: Keywords) -> Step:
    if args and (journal := watching()) is not None:
        journal.will_change(args[0])
    return calling(function, args, kwargs)


@rule_for(copy.copy, copy.deepcopy)
def _copy(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if args and type(real := promotion.real(args[0])) is Tensor:
        session = running()
        if stands_in(real) or (
            session is not None and session.follows_leaves and real.requires_grad
        ):
            return real.copy, "K"
    return None


# Caches


@rule_for_kind(type(functools.cache(len)))
def _cached(cached: Any, args: Args, kwargs: Keywords) -> Step:
    if exposure.any_followed((*args, *kwargs.values())):
        if (journal := watching()) is not None:
            journal.pass_on(ANYWHERE, cached.__wrapped__)
        return step_for(cached.__wrapped__, args, kwargs)
    if (journal := watching()) is None or not journal.is_outside(cached):
        return calling(cached, args, kwargs)
    answer = Answer(partial(cached, *args, **kwargs), name=cached.__name__)
    return done(journal.read(cached, answer, may_feed=False))
