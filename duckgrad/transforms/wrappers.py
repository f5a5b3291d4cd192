"""The function that a transform returns."""

import functools
import types
from collections.abc import Callable
from typing import Any


class Wrapper:
    """A callable with the name and documentation of the function that it wraps."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"A transform takes a function, not a {type(function).__name__}.")
        functools.update_wrapper(self, function, updated=())

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)  # type: ignore[arg-type]


class Transformed(Wrapper):
    """Calls ``transform(function, *options, *args, **kwargs)``. Unlike a closure, it pickles."""

    def __init__(self, transform: Callable[..., Any], function: Callable[..., Any], *options: Any):
        super().__init__(function)
        self.transform, self.options = transform, options

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.transform(self.__wrapped__, *self.options, *args, **kwargs)
