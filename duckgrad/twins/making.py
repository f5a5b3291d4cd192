"""Which functions have twins, and making each twin once."""

from __future__ import annotations

import inspect
import sys
import weakref
from functools import cache
from types import CodeType, FunctionType, ModuleType

import numpy as np

from duckgrad.errors import is_installed
from duckgrad.twins import sources
from duckgrad.twins.blocks import TracingRewriter
from duckgrad.twins.rewriter import HOOKS, Rewriter

#: What a twin calls. `duckgrad.twins.hooks` fills it.
hooks = ModuleType("duckgrad.twins.hooks")

#: The parts of the standard library that compute with the user's objects or call back.
_FOLLOWED = {"functools", "contextlib", "collections", "_collections_abc", "dataclasses", "copy"}
_FOLLOWED |= {"operator", "statistics", "random", "weakref", "_weakrefset", "types", "heapq"}
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def package_of(namespace: dict[str, object]) -> str:
    """Return the top-level package of the module that has these globals."""
    return str(namespace.get("__name__")).partition(".")[0]


def is_standard(package: str) -> bool:
    """Whether `package` is part of Python, and not a user's module of the same name."""
    if package not in sys.stdlib_module_names:
        return False
    return is_installed(getattr(sys.modules.get(package), "__file__", None) or "<frozen >")


@cache
def has_own_arrays(package: str) -> bool:
    """Whether `package` is installed and offers an array class that wraps others, as pandas does.

    Such a package meets tensors through NumPy's protocols, and must see them as they are.
    """
    module = sys.modules.get(package)
    if package in ("numpy", "duckgrad") or not is_installed(getattr(module, "__file__", "") or ""):
        return False
    homes = (module, sys.modules.get(f"{package}.array"))
    kinds = [k for home in homes if home for k in vars(home).values() if isinstance(k, type)]
    return any(
        callable(getattr(kind, "__array_ufunc__", None))
        and not issubclass(kind, np.ndarray)
        and kind.__module__.partition(".")[0] == package
        for kind in kinds
    )


def keeps_to_protocols(module: str) -> bool:
    """Whether the code of a module must see tensors as they are, and so has no twins."""
    finds_namespaces = module.endswith("array_api_compat.common._helpers")
    is_ragged = module.startswith("duckgrad.capture.flow.ragged")
    return finds_namespaces or is_ragged or has_own_arrays(module.partition(".")[0])


def _is_followed(code: CodeType, namespace: dict[str, object]) -> bool:
    """Whether a function is to have a twin, if its source can be found."""
    package, module = package_of(namespace), str(namespace.get("__name__"))
    if package == "duckgrad" or code.co_flags & _ASYNC or hooks in code.co_consts:
        return False
    if is_standard(package):
        return package in _FOLLOWED or code.co_qualname.startswith(
            ("_Environ.", "_createenv", "getenv")
        )
    return not keeps_to_protocols(module)


def _linked(code: CodeType) -> CodeType:
    """Put the hooks in the place of the constant that stood for them."""
    constants = [
        _linked(each) if type(each) is CodeType else hooks if each == HOOKS else each
        for each in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants))


def _rewritten(function: FunctionType, reports_reads: bool) -> CodeType | None:
    """Return the code of the twin of `function`, or None if it is to have none."""
    code, namespace = function.__code__, function.__globals__
    if not _is_followed(code, namespace):
        return None
    if (node := sources.definition_of(code, namespace)) is None:
        return None
    owner = ["", *(name for name, is_class in sources.scopes_of(code) if is_class)][-1]
    try:
        given, is_users = (node, code.co_freevars, owner), not is_installed(code.co_filename)
        rewriter = TracingRewriter(*given, is_users) if reports_reads else Rewriter(*given)
        twin = _linked(sources.compiled(rewriter.rewrite(), code))
    except (RecursionError, SyntaxError):  # its expressions or its blocks are nested too deeply
        return None
    return twin if twin.co_freevars == code.co_freevars else None


#: The twin's code, by the address of the function's: first eager twins, then those for a trace.
_TWINS: tuple[dict[int, CodeType | None], ...] = ({}, {})


def twin_of(function: FunctionType, reports_reads: bool) -> FunctionType | None:
    """Return a twin that shares the globals, closure and defaults of `function`, or else None."""
    known, code = _TWINS[reports_reads], function.__code__
    try:
        found = known[id(code)]
    except KeyError:
        found = code
    if found is code:
        found = known[id(code)] = _rewritten(function, reports_reads)
        weakref.finalize(code, known.pop, id(code), None).atexit = False
    if found is None:
        return None
    twin = FunctionType(
        found, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
    return twin
