"""Tracing Python's loops and branches, which `duckgrad.twins.blocks` hands over, into scans."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from duckgrad.capture.flow import forms, ragged
from duckgrad.capture.flow.blocks import Progress
from duckgrad.capture.flow.forks import Fork
from duckgrad.capture.flow.rolling import Loop
from duckgrad.core.tensor import Tensor
from duckgrad.core.watches import note_branch
from duckgrad.levels.tracing import Trace
from duckgrad.twins.branches import Site


class Flow:
    """Makes a function's loops and branches native, through all the tries at one trace."""

    def __init__(self) -> None:
        self._progress = Progress()
        self.ragged: Callable[[Any, Any], Any] = ragged.selected
        self.may_do_better = False  # another try would leave to Python what has just failed

    def loop(
        self, site: Site, steps: Any, flag: str | None, is_nest: bool, is_private: bool
    ) -> Iterable[Loop]:
        return Loop(self._progress, site, steps, flag, is_nest, is_private)

    def fork(self, site: Site, test: Tensor, raising: Sequence[bool]) -> Iterable[Fork]:
        note_branch()
        return Fork(self._progress, site, test, raising)

    def selected(self, test: Tensor, one: object, other: object) -> Tensor | None:
        note_branch()
        form = forms.joined(forms.Same(one).opened(), forms.Same(other))
        if not isinstance(form, forms.Numeric) or form.shape:
            return None
        return form.selected(test, *form.leaves(one), *form.leaves(other))

    def note_failure(self, trace: Trace) -> None:
        """Learn from a trace that has failed."""
        progress = self._progress
        blamed = progress.optional if trace.unfit is None else {trace.unfit}
        self.may_do_better = not blamed <= progress.unfit.keys()
        progress.unfit |= dict.fromkeys(blamed, trace.failure or "what follows it needs its values")
        progress.optional, progress.rounds = set(), 1
