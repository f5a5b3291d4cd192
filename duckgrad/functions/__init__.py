"""NumPy's functions and the Array API, composed from primitives."""

import importlib
import pkgutil

# Loading a module registers its functions.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
