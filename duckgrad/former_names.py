"""The names that a release gave to things that have since moved.

Pickles hold such names, and the manual has told users to import some. No entry is ever removed.
"""

import importlib
import sys
from functools import partial
from types import ModuleType

#: For each module that is gone, where its contents are now.
MOVED = {
    "duckgrad.backends.products": "duckgrad.backends.gpu.blas",
    "duckgrad.compiler.checkpoints": "duckgrad.capture.checkpoint",
    "duckgrad.compiler.function": "duckgrad.capture.jit",
    "duckgrad.compiler.scans": "duckgrad.capture.scan",
    "duckgrad.core.copies": "duckgrad.dispatch.copies",
    "duckgrad.core.flatiter": "duckgrad.dispatch.flatiter",
    "duckgrad.core.methods": "duckgrad.dispatch.methods",
    "duckgrad.core.operators": "duckgrad.dispatch.operators",
    "duckgrad.kernels.dialects": "duckgrad.backends.gpu.codegen.dialects",
}


def _forwarded(home: str, name: str) -> object:
    if name.startswith("__"):  # tools that look through `sys.modules` must not load anything
        raise AttributeError(name)
    return getattr(importlib.import_module(home), name)


def install() -> None:
    """Make each former module importable. It loads its successor when a name is taken from it."""
    for old, new in MOVED.items():
        module = sys.modules[old] = ModuleType(old, f"The former name of `{new}`.")
        vars(module)["__getattr__"] = partial(_forwarded, new)
        package, _, name = old.rpartition(".")
        setattr(importlib.import_module(package), name, module)
