"""Evaluating and fitting the series of `numpy.polynomial`, which NumPy does not dispatch.

These functions are Python on top of NumPy's namespace, so given a tensor they run with
`duckgrad.numpy` in its place. The classes and the arithmetic of series stay NumPy's own, and
refuse a recording tensor: they trim coefficients that are zero, whose gradients would be lost.
"""

import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from duckgrad.dispatch.operands import holds_tensor

_BASES = ("polynomial", "chebyshev", "legendre", "hermite", "hermite_e", "laguerre")
_UNTRIMMED = re.compile(r".+(val|grid|vander|fit|der)([23n]d|fromroots)?")


@functools.cache
def _swapped(module: ModuleType) -> ModuleType:
    """A copy of `module` whose functions, and those of its helpers, see the other namespace."""
    copy = ModuleType(module.__name__)
    scope = vars(copy)
    scope.update(vars(module))
    for name, item in vars(module).items():
        if inspect.isfunction(item) and item.__globals__ is vars(module):
            scope[name] = FunctionType(item.__code__, scope, name, item.__defaults__)
            scope[name].__kwdefaults__ = item.__kwdefaults__
        elif inspect.ismodule(item):
            if item.__name__ in ("numpy", "numpy.linalg"):
                scope[name] = sys.modules[f"duckgrad.{item.__name__}"]
            elif item.__name__.startswith("numpy.polynomial."):
                scope[name] = _swapped(item)
    return copy


def _dispatched(module: ModuleType, name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(module, name))
    def function(*args: Any, **kwargs: Any) -> Any:
        home = _swapped(module) if holds_tensor((*args, *kwargs.values())) else module
        return getattr(home, name)(*args, **kwargs)

    function.__module__ = f"duckgrad.{module.__name__}"  # where pickle looks for it
    return function


def mirrored(path: str = "numpy.polynomial") -> ModuleType:
    """The mirror of the package or of one of its modules, ready to be imported."""
    module = importlib.import_module(path)
    mirror = sys.modules[f"duckgrad.{path}"] = ModuleType(f"duckgrad.{path}", module.__doc__)
    vars(mirror).update(__path__=[], __all__=module.__all__)
    vars(mirror).update(__getattr__=functools.partial(getattr, module))
    for name in module.__all__:
        if name in _BASES:
            setattr(mirror, name, mirrored(f"{path}.{name}"))
        elif _UNTRIMMED.fullmatch(name):
            setattr(mirror, name, _dispatched(module, name))
    return mirror
