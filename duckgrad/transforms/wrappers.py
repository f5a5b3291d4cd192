"""The function that a transform returns."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, ParamSpec, SupportsIndex, TypeVar

from duckgrad import tracebacks

#: The parameters and the result of a function that is transformed.
P = ParamSpec("P")
R = TypeVar("R")


class Wrapper:
    """A callable with the name and documentation of the function that it wraps."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"A transform takes a function, not a {type(function).__name__}.")
        functools.update_wrapper(self, function, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """Bind to an instance as a function does, so that a method can be decorated."""
        return self if instance is None else types.MethodType(self, instance)

    @property
    def is_importable(self) -> bool:
        """Whether its name leads to it, in a module that another process could import."""
        return self._named() is self and self.__module__ != "__main__"

    def _named(self) -> object:
        """Return what its name leads to, or None."""
        holder: object = sys.modules.get(self.__module__)
        for name in getattr(self, "__qualname__", "").split("."):
            holder = getattr(holder, name, None)
        return holder

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Pickle by name if this wrapper can be imported under it, and otherwise by value.

        Pickle finds a function by its name, which a decorator has taken over. So to be pickled by
        value, the wrapped function may first need a name that leads to it.
        """
        function, path = self.__wrapped__, getattr(self, "__qualname__", "")
        if self.is_importable:
            return path
        holder = self._named()
        # A worker cannot import from `__main__`, so point at the function within its decorators.
        while holder is not function and hasattr(holder, "__wrapped__"):
            holder, path = holder.__wrapped__, f"{path}.__wrapped__"
        if holder is function and isinstance(function, types.FunctionType):
            function.__qualname__ = path
        return super().__reduce_ex__(protocol)


class Transformed(Wrapper):
    """Calls ``transform(function, *options, *args, **kwargs)``. Unlike a closure, it pickles."""

    def __init__(self, transform: Callable[..., Any], function: Callable[..., Any], *options: Any):
        super().__init__(function)
        self.transform, self.options = transform, options

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.transform(self.__wrapped__, *self.options, *args, **kwargs)
        except Exception as error:
            tracebacks.shorten(error)
            raise
