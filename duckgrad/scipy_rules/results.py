"""The parts of a solver's result that have no derivative, or that a compiled call does not have."""

from __future__ import annotations

from typing import NoReturn

from scipy.optimize import OptimizeResult

from duckgrad.core.values import Array
from duckgrad.scipy_rules.callbacks import needs_eager
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.table import refuse


def without_rule(function: str, field: str, value: Array, source: Array) -> Array:
    """Return `value`, which depends on `source`, such that a derivative through it raises."""

    def refusal(*_: object) -> NoReturn:
        refuse(function, f"its result's `{field}`")

    return Routine(field, lambda _: [value], [value], lambda *_: [refusal], refusal)(source)[0][()]


class PartialResult(OptimizeResult):  # type: ignore[misc]
    """A solver's result under `jit` or `vmap`, with only the fields that have a fixed shape."""

    def __missing__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise KeyError(name)
        needs_eager(f"it reads `{name}` of a solver's result")

    def __contains__(self, name: object) -> bool:
        if not super().__contains__(name):
            needs_eager(f"it looks for `{name}` in a solver's result")
        return True

    def get(self, name: str, default: object = None) -> object:
        return self[name]

    def __repr__(self) -> str:
        needs_eager("it shows a solver's result")
