"""The table of sample calls that drives the generic tests: each module here lists `SAMPLES`."""

import importlib
import pkgutil

from tests.samples.sample import Sample


def collect() -> list[Sample]:
    names = [m.name for m in pkgutil.iter_modules(__path__) if m.name != "sample"]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names]
    return [sample for module in modules for sample in module.SAMPLES]
