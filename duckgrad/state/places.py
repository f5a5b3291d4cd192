"""The places where Python keeps state. Each remembers what it held, to check it or put it back."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Hashable, Mapping
from contextvars import ContextVar
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from duckgrad.state.source import Source
from duckgrad.state.weak import reference

#: What a place holds when there is nothing in it.
MISSING: Any = object()

_BY_VALUE = (int, str, bytes, range, frozenset, MethodType, BuiltinMethodType, np.dtype)
_PLAIN_SETTERS = (object.__setattr__, ModuleType.__setattr__, SimpleNamespace.__setattr__)


def same(now: object, then: object) -> bool:
    """Whether no code could tell two objects apart: numbers by value, and the rest by identity."""
    if now is then:
        return True
    if type(now) is not type(then):
        return False
    if isinstance(now, float | complex | np.generic):  # -0.0 is not 0.0, and NaN is NaN
        return np.asarray(now).tobytes() == np.asarray(then).tobytes()
    if isinstance(now, tuple) and isinstance(then, tuple):
        if len(now) != len(then):
            return False
        return all(map(operator.is_, now, then)) or all(map(same, now, then))
    return isinstance(now, _BY_VALUE) and bool(now == then)


def inherited(kind: type, name: str) -> Any:
    """Return what `kind` or its first base with that `name` defines, unbound; or else MISSING."""
    for base in kind.__mro__:
        if (member := base.__dict__.get(name, MISSING)) is not MISSING:
            return member
    return MISSING


def built_in(kind: type, name: str) -> Any:
    """Return the first method of this `name` in the bases of `kind` that is not Python code."""
    members = (base.__dict__.get(name) for base in kind.__mro__)
    return next(m for m in members if m is not None and type(m) is not FunctionType)


class Place:
    """Somewhere that a value is kept, with the `value` that it had when this object was made.

    `name` is the variable or attribute through which code reaches the place, if that is known.
    """

    def __init__(self, holder: Any, key: Any = None, name: str | None = None) -> None:
        self.holder, self.key, self.name = holder, key, name
        self.value = self.get()

    def weaken(self, ids: Collection[int]) -> None:
        """Stop keeping alive the objects that have these ids, as its holder or its value."""
        for name in ("holder", "value"):
            if (found := reference(vars(self).get(name), ids)) is not None:
                vars(self).setdefault("_references", {})[name] = found
                delattr(self, name)

    def __getattr__(self, name: str) -> Any:
        """Return an attribute that `weaken` has taken away."""
        if name not in vars(self).get("_references", ()):
            raise AttributeError(name)
        return self._references[name]()

    @property
    def identity(self) -> Hashable:
        """What is equal for all objects that stand for one place, while its holder lives."""
        return id(self.holder), self.key

    def get(self) -> Any:
        """Return what the place holds now."""
        raise NotImplementedError

    def put(self, value: Any) -> None:
        """Make the place hold `value`, or nothing if that is MISSING."""
        raise NotImplementedError

    def restore(self) -> None:
        """Put back what the place held at first."""
        self.put(self.value)

    def holds(self) -> bool:
        """Whether the place holds what it did at first."""
        return same(self.get(), self.value)

    def expression(self, source: Source) -> str:
        """Return `get` as code."""
        return f"{source.name(self.get)}()"

    def condition(self, source: Source) -> str:
        """Return `holds` as code."""
        test = "==" if type(self.value) in (MethodType, BuiltinMethodType) else "is"
        quick = f"{self.expression(source)} {test} {source.name(self.value)}"
        return f"{quick} or {source.name(self.holds)}()"

    def __str__(self) -> str:
        return f"`{self.name or self.key}`"


class Item(Place):
    """One entry of a dict, which may be the namespace of a module or of an object."""

    def get(self) -> Any:
        return dict.get(self.holder, self.key, MISSING)

    def put(self, value: Any) -> None:
        if value is not MISSING:
            built_in(type(self.holder), "__setitem__")(self.holder, self.key, value)
        elif self.get() is not MISSING:
            built_in(type(self.holder), "__delitem__")(self.holder, self.key)

    def expression(self, source: Source) -> str:
        get, key, missing = map(source.name, (dict.get.__get__(self.holder), self.key, MISSING))
        return f"{get}({key}, {missing})"


class Element(Place):
    """One position of a list."""

    def get(self) -> Any:
        is_there = self.key < list.__len__(self.holder)
        return list.__getitem__(self.holder, self.key) if is_there else MISSING

    def put(self, value: Any) -> None:
        list.__setitem__(self.holder, self.key, value)

    def expression(self, source: Source) -> str:
        if type(self.holder) is not list:
            return super().expression(source)
        return f"{source.name(self.holder)}[{self.key}]"

    def __str__(self) -> str:
        return f"item {self.key} of a list"


class Attribute(Place):
    """An attribute of an object, wherever the object finds it, if no Python code computes it."""

    @property
    def identity(self) -> Hashable:
        namespace = namespace_of(self.holder, self.key)
        return id(self.holder if namespace is None else namespace), self.key

    def get(self) -> Any:
        try:
            return built_in(type(self.holder), "__getattribute__")(self.holder, self.key)
        except AttributeError:
            return MISSING

    def put(self, value: Any) -> None:
        if value is not MISSING:
            built_in(type(self.holder), "__setattr__")(self.holder, self.key, value)
        elif self.get() is not MISSING:
            built_in(type(self.holder), "__delattr__")(self.holder, self.key)

    def expression(self, source: Source) -> str:
        kind = type(self.holder)
        hooks = inherited(kind, "__getattr__"), inherited(kind, "__getattribute__")
        if FunctionType in map(type, hooks):
            return super().expression(source)
        holder, key, missing = map(source.name, (self.holder, self.key, MISSING))
        return f"getattr({holder}, {key}, {missing})"


def namespace_of(holder: object, name: str) -> dict[str, Any] | None:
    """Return the dict in which `holder` would keep the attribute `name`, if there is one."""
    kind = type(holder)
    setter = built_in(kind, "__setattr__")
    if not kind.__dictoffset__ or setter not in _PLAIN_SETTERS:
        return None
    if hasattr(type(inherited(kind, name)), "__set__"):
        return None
    namespace: dict[str, Any] = object.__getattribute__(holder, "__dict__")
    return namespace


def assigned_attribute(holder: object, name: str) -> Place:
    """Return the place that ``holder.name = value`` changes."""
    if isinstance(holder, type):
        return ClassAttribute(holder, name)
    namespace = namespace_of(holder, name)
    return Attribute(holder, name) if namespace is None else Item(namespace, name)


class ClassAttribute(Attribute):
    """What one class defines under a name, whatever it inherits."""

    def get(self) -> Any:
        return vars(self.holder).get(self.key, MISSING)

    def expression(self, source: Source) -> str:
        get, key, missing = map(source.name, (vars(self.holder).get, self.key, MISSING))
        return f"{get}({key}, {missing})"


class Variable(Place):
    """A variable that a closure shares with the function around it."""

    def __init__(self, cell: CellType, name: str) -> None:
        super().__init__(cell, None, name)

    def get(self) -> Any:
        try:
            return self.holder.cell_contents
        except ValueError:  # it is unbound
            return MISSING

    def put(self, value: Any) -> None:
        if value is MISSING:
            del self.holder.cell_contents
        else:
            self.holder.cell_contents = value

    def expression(self, source: Source) -> str:
        if self.value is MISSING:
            return super().expression(source)
        return f"{source.name(self.holder)}.cell_contents"


class Setting(Place):
    """The value of a context variable."""

    holder: ContextVar[Any]

    def get(self) -> Any:
        return self.holder.get(MISSING)

    def __str__(self) -> str:
        return f"`{self.holder.name}`"


class _OfContainer(Place):
    """Something about a whole list, dict, set or deque."""

    @property
    def identity(self) -> Hashable:
        return id(self.holder), id(type(self))

    def __str__(self) -> str:
        return f"`{self.name}`" if self.name else f"a {type(self.holder).__name__}"


class Length(_OfContainer):
    """How many items a container has."""

    def get(self) -> int:
        length: int = built_in(type(self.holder), "__len__")(self.holder)
        return length

    def expression(self, source: Source) -> str:
        length, holder = map(source.name, (built_in(type(self.holder), "__len__"), self.holder))
        return f"{length}({holder})"


class Keys(_OfContainer):
    """The keys of a dict, in order."""

    def get(self) -> tuple[Any, ...]:
        return tuple(built_in(type(self.holder), "__iter__")(self.holder))


class Contents(_OfContainer):
    """All that a container holds, in order. A mapping holds its keys, then its values."""

    def get(self) -> tuple[Any, ...]:
        holder, kind = self.holder, type(self.holder)
        items = tuple(built_in(kind, "__iter__")(holder))
        return (*items, *built_in(kind, "values")(holder)) if isinstance(holder, Mapping) else items

    def put(self, value: tuple[Any, ...]) -> None:
        holder, kind = self.holder, type(self.holder)
        if isinstance(holder, Mapping):
            built_in(kind, "clear")(holder)
            for key, item in zip(value, value[len(value) // 2 :]):
                built_in(kind, "__setitem__")(holder, key, item)
        elif hasattr(holder, "clear"):
            built_in(kind, "clear")(holder)
            built_in(kind, "update" if isinstance(holder, set) else "extend")(holder, value)
        else:
            holder[:] = kind(holder.typecode, value)  # an `array.array`

    def condition(self, source: Source) -> str:
        slowly = f"{source.name(self.holds)}()"
        if type(self.holder) not in (list, dict) or len(self.value) > 16:
            return slowly
        holder = source.name(self.holder)
        row = holder if type(self.holder) is list else f"(*{holder}, *{holder}.values())"
        items = [f" and row[{k}] is {source.name(item)}" for k, item in enumerate(self.value)]
        return f"len(row := {row}) == {len(items)}{''.join(items)} or {slowly}"


class Answer(Place):
    """What a function that only looks something up, such as a cache, gives for some arguments."""

    holder: Callable[[], object]

    def get(self) -> Any:
        return self.holder()

    def __str__(self) -> str:
        return f"the result of `{self.name}`"
