"""Finding the state that a function can reach.

A walk starts at the function. It follows every variable that the code reached so far loads, and
in each object every attribute that any of this code names. It does not enter libraries.
"""

from __future__ import annotations

import array
import functools
import inspect
import sys
import types
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.errors import is_installed
from duckgrad.state import places
from duckgrad.state.bytecode import Usage, usage_of
from duckgrad.state.places import MISSING, Place

_ATOMS = (int, float, complex, str, bytes, range, type(None), np.generic, np.dtype, np.ufunc)
_CONTAINERS = (list, set, deque, bytearray, array.array, dict, types.MappingProxyType)

#: The attributes in which a wrapper keeps what it will call.
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    np.vectorize: ("pyfunc",),
}
#: Where a library's object, such as one of SciPy's distributions, keeps its random generator.
_GENERATORS = ("random_state", "rng")
#: Special methods that a computation does not call on an object that it finds ready-made.
_UNCALLED = {"__init__", "__post_init__", "__new__", "__repr__", "__str__", "__eq__", "__hash__"}
_UNCALLED |= {"__getstate__", "__setstate__", "__reduce__", "__replace__", "__del__"}


def _package(thing: Any) -> str:
    """Return the top-level package of a module, class or function, or "" if it has none."""
    name = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", None)
    return name.partition(".")[0] if isinstance(name, str) else ""


@functools.cache
def is_library(package: str) -> bool:
    """Whether `package` is duckgrad, part of the standard library, or installed."""
    if package == "duckgrad":
        return True
    path = getattr(sys.modules.get(package), "__file__", None)
    if path is None:
        return package in sys.stdlib_module_names
    return package != "__main__" and is_installed(path)


def is_transform(thing: object) -> bool:
    """Whether `thing` is a function that one of duckgrad's transforms has returned."""
    return _package(type(thing)) == "duckgrad" and "__wrapped__" in getattr(thing, "__dict__", ())


def _home(function: Any) -> str:
    """Return the package of the function beneath the wrappers.

    That package counts as the user's even if it is installed.
    """
    while isinstance(function, functools.partial) or is_transform(function):
        function = function.__wrapped__ if is_transform(function) else function.func
    package = _package(function)
    return "" if package in ("duckgrad", "numpy", *sys.stdlib_module_names) else package


class Walk:
    """One pass over the objects, which follows the names in `known` and collects more."""

    def __init__(self, roots: Sequence[Any], known: Usage) -> None:
        self.known, self.found = known, Usage()
        self.home = _home(roots[0])
        self.places: dict[Any, Place] = {}
        self.objects: dict[int, Any] = {}
        self._queue: list[tuple[Any, str | None, bool]] = [(root, None, False) for root in roots]
        seen = set()
        while self._queue:
            thing, name, direct = self._queue.pop()
            route = (name, direct) if isinstance(thing, (*_CONTAINERS, tuple, np.ndarray)) else None
            if (id(thing), route) not in seen:
                seen.add((id(thing), route))
                self.objects[id(thing)] = thing
                self._visit(thing, name, direct)

    def _is_users(self, thing: Any) -> bool:
        return (package := _package(thing)) == self.home or not is_library(package)

    def _follow(self, things: Iterable[Any], name: str | None = None, direct: bool = False) -> None:
        """Queue `things` to be visited.

        `direct` says that `name` refers to the thing itself, not to a container of it.
        """
        self._queue += [
            (thing, name, direct)
            for thing in things
            if thing is not MISSING and not isinstance(thing, _ATOMS)
        ]

    def _watch(self, place: Place, direct: bool = True) -> None:
        """Record `place`, and follow what it holds."""
        self.places[type(place), id(place.holder), place.key, place.name] = place
        if type(place) is places.Contents:
            self._follow(place.value, place.name)
        else:
            self._follow([place.value], place.name, direct and place.name is not None)

    def _visit(self, thing: Any, name: str | None, direct: bool) -> None:
        """Watch the state in one object, according to its type."""
        if isinstance(thing, np.ndarray | Tensor):
            return
        if isinstance(thing, types.FunctionType):
            self._function(thing)
        elif isinstance(thing, type):
            self._class(thing, constructs=True)
            return
        elif inspect.ismodule(thing) and not self._is_users(thing):
            return
        elif isinstance(thing, tuple | frozenset):
            self._follow(thing, name)
        elif isinstance(thing, _CONTAINERS):
            self._container(thing, name, direct)
        for kind, parts in _PARTS.items():
            if isinstance(thing, kind):
                self._follow(getattr(thing, part, None) for part in parts)
        self._object(thing)

    def _function(self, function: types.FunctionType) -> None:
        """Watch a user's function and its variables. Of a library's, follow what it wraps."""
        code = function.__code__
        cells = list(map(places.Variable, function.__closure__ or (), code.co_freevars))
        # `functools.wraps` gives a library's function the module name of the user's.
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        if not self._is_users(module or function):
            self._follow(cell.value for cell in cells if callable(cell.value))
            return
        usage = usage_of(code)
        self.found.include(usage)
        self._watch(places.Attribute(function, "__code__"))
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(function, part):
                self._watch(places.Attribute(function, part))
        for place in (*cells, *(places.Item(function.__globals__, n, n) for n in usage.globals)):
            self._watch(place)
        for name in usage.imports:
            beside = f"{function.__globals__.get('__package__')}.{name}".rstrip(".")
            self._follow(map(sys.modules.get, (name, name.partition(".")[0], beside)))

    def _container(self, container: Any, name: str | None, direct: bool) -> None:
        """Watch all that a container holds, or of a dict just the keys that the code spells."""
        known = self.known
        if direct and type(container) is dict and not known.reflection and name not in known.whole:
            for owner, key in known.keys:
                if owner == name:
                    self._watch(places.Item(container, key, name), direct=False)
        else:
            self._watch(places.Contents(container, name=name))

    def _class(self, kind: type, constructs: bool) -> set[str]:
        """Watch what the code names in a class, and return those names."""
        bases = [base for base in kind.__mro__ if self._is_users(base)]
        names = set()
        for base in bases:
            for name, member in vars(base).items():
                if name.startswith("__") and name.endswith("__"):
                    builds = name.endswith(("init__", "new__"))
                    is_called = constructs if builds else name not in _UNCALLED
                    if isinstance(member, types.FunctionType) and is_called:
                        self._follow([member])
                elif name in self.known.attributes or self.known.reflection:
                    names.add(name)
        for name in names:
            for base in bases:
                self._watch(places.ClassAttribute(base, name, name))
        return names

    def _object(self, thing: Any) -> None:
        """Watch those attributes of `thing` that the code may read."""
        kind, known = type(thing), self.known
        namespace = vars(thing) if kind.__dictoffset__ else {}
        if "__wrapped__" in namespace:
            self._follow([namespace["__wrapped__"]])
        if _package(kind) == "duckgrad":  # a transform, with its options and its rules
            for name in namespace:
                if not name.startswith("_"):
                    self._watch(places.Item(namespace, name))
            return
        if not self._is_users(kind):
            held = (name for name in _GENERATORS if name in namespace or hasattr(kind, name))
            self._follow(getattr(thing, name, None) for name in held)
        names = self._class(kind, constructs=False)
        if is_record := hasattr(kind, "__dataclass_fields__"):  # transforms take one apart unasked
            names |= {n for n, part in namespace.items() if isinstance(part, np.ndarray | Tensor)}
        for name in names:
            if isinstance(getattr(kind, name, None), types.MemberDescriptorType):
                self._watch(places.Attribute(thing, name, name))
        if not kind.__dictoffset__:
            return
        is_plain = is_record or self._is_users(kind) or kind.__name__.endswith("Namespace")
        if known.reflection and is_plain:
            self._watch(places.Contents(namespace))
        elif known.reflection and inspect.ismodule(thing):
            names |= {name for name in namespace if not name.startswith("__")}
        for name in names | (known.attributes & namespace.keys()) | known.probed:
            self._watch(places.Item(namespace, name, name))
