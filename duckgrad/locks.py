"""The lock that keeps a fork from copying work that another thread has half done."""

import importlib
import threading
from functools import cache
from types import ModuleType

from duckgrad import system

#: Held while a module is loaded late, a device is opened, or LLVM runs; and across each fork.
loading = threading.RLock()
system.at_fork(
    before=loading.acquire, after_in_parent=loading.release, after_in_child=loading.release
)


@cache
def imported(name: str) -> ModuleType:
    """Import a module that is too slow to load with duckgrad, and return it."""
    with loading:
        return importlib.import_module(name)
