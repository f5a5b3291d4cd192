"""Sample calls of SciPy's functions, a module for each subpackage. They run inside transforms."""

import importlib
import pkgutil


def collect():
    """Each sample, after the name of its subpackage."""
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names]
    return [(name, sample) for name, module in zip(names, modules) for sample in module.SAMPLES]
