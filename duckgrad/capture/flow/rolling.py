"""Rolling a loop into one `scan`, in the place of a trace of every step.

Its body is traced on stand-ins for its counters and for all that it assigns to, and again until
the forms of those have settled. The arrays that it writes are found as it runs. If a step does
anything that another might do differently, nothing of it is kept, and the loop goes on in Python.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator
from contextlib import suppress
from types import TracebackType
from typing import Any

from duckgrad.capture.flow import forms
from duckgrad.capture.flow.blocks import (
    Progress,
)
from duckgrad.capture.flow.sequences import Items
from duckgrad.capture.flow.steps import Again, Rolling, Step
from duckgrad.control.loops import ENDLESS
from duckgrad.core import tensor, watches
from duckgrad.errors import is_installed, user_line
from duckgrad.levels.tracing import UntraceableError
from duckgrad.state.places import MISSING, Place, Variable
from duckgrad.twins import branches, forecasts
from duckgrad.twins.branches import Site

#: A loop is unrolled if that takes no more operations than this, with the unrolled loops around
#: it. Its steps then fuse.
MOST_UNROLLED = 2000
#: A loop that has this many steps is traced as one before any of them runs.
MANY_STEPS = 32
#: That limit is so many times lower inside a native loop, and higher for a loop of constants.
_INSIDE, _CONSTANT = 50, 25
#: So many steps may run as they are, to let the types of a loop's state settle.
_PEELS = 2
_TRIES = 16
_REMEDY = "Keep its state in variables and arrays of fixed shape"


class _Short(Exception):
    """The loop is better unrolled."""


class Loop(Rolling):
    """One run of a loop; see `duckgrad.twins.branches.rolled`. A `while` loop has no `steps`."""

    block: Step | None

    def __init__(
        self,
        progress: Progress,
        site: Site,
        steps: Any,
        flag: str | None,
        is_nest: bool,
        is_private: bool,
    ) -> None:
        super().__init__(progress, site)
        self._iterator = None if steps is None else iter(steps)
        self.reason = self.reason if is_private else "its iterator has a name of its own"
        self._flag = None if flag is None else Variable(site.cells[flag], flag)
        self.flag_key = None if self._flag is None else self._flag.identity
        self._is_nest, self._rounds, self._is_short = is_nest, progress.rounds, False
        self._is_users = not is_installed(site.code.co_filename)
        self._length = 0 if steps is None else forecasts.length_of(self._iterator)
        self._item: Any = None

    @property
    def item(self) -> Any:
        """What the twin assigns to the loop's target."""
        return self._item if self.block is None else self.block.item

    def __enter__(self) -> None:
        self.progress.rounds = self._rounds * max(self._length, 2)
        super().__enter__()

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        self.progress.rounds = self._rounds
        return super().__exit__(kind, error, traceback)

    def _is_long(self, work: int) -> bool:
        """Whether so many operations are too many to unroll here."""
        return work * (_INSIDE if self.journal.is_repeated else self._rounds) > MOST_UNROLLED

    def check_worth(self, work: int, length: int, is_tested: bool, is_traced: bool) -> None:
        if not is_traced:
            if length == ENDLESS or work * length * self._rounds <= _CONSTANT * MOST_UNROLLED:
                raise _Short
        elif not is_tested and not self._is_long(work * length):
            raise _Short

    def _is_open(self) -> bool:
        """Whether Python would have to read a traced value to go on."""
        is_flag_traced = self._flag is not None and branches.is_hidden(self._flag.get())
        return is_flag_traced or forecasts.is_open(self._iterator)

    def _is_due(self, taken: int, work: int) -> bool:
        """Whether to try rolling the loop now, after so many steps of so many operations in all."""
        if self._is_open():
            return True
        left = ENDLESS if self._iterator is None else self._length - taken
        if self._is_short or left < 2:
            return False
        if self.journal.is_repeated:
            return True
        if self._iterator is None:
            return self._is_long(work)
        if self._is_users and (self._is_nest or self._length * self._rounds >= MANY_STEPS):
            return True
        return taken > 0 and self._is_long(work // taken * left)

    def __iter__(self) -> Iterator[Loop]:
        trace, flag, peels, work = self.journal.trace, self._flag, _PEELS, 0
        steps: Iterator[Any] = itertools.repeat(None) if self._iterator is None else self._iterator
        why = None  # it is unrolled, with the remedy
        for taken in itertools.count():
            if flag is not None and not branches.is_hidden(flag.get()) and not flag.get():
                break
            if self.reason is None and self._is_due(taken, work):
                may_peel = peels > 0 and not (self.journal.is_repeated and self._is_open())
                if (yield from self._rolled(may_peel)):
                    self.journal.top.verdicts[user_line()] = "native."
                    if flag is not None:
                        watches.note_branch()
                    return
                if self.reason is not None and may_peel:
                    self.reason, peels = None, peels - 1
                self.note_failure()
            if self.reason is not None and self._is_open():
                self.fail_around()
            if self.reason is not None and why is None:
                why = f"{self.reason.partition('. ')[0]}. {_REMEDY}"
                left = max(self._length - taken, 0) if flag is None else 0
                steps = iter(forecasts.measured(steps, left, why))
            before = trace.work
            self._item = next(steps, MISSING) if flag is None or flag.get() else MISSING
            if self._item is MISSING:
                break
            yield self
            work += trace.work - before
            if why and flag and work - (trace.work - before) <= forecasts.SLOW_TRACE < work:
                forecasts.warn_of_unrolling(f"over {forecasts.SLOW_TRACE:,}", why)
            self.after_plain_pass()
        if work and (self._is_users or why):
            verdict = f"{taken:,} steps, unrolled, because {why or 'it is short'}."
            self.journal.top.verdicts[user_line()] = verdict

    def _rolled(self, may_peel: bool) -> Generator[Loop, None, bool]:
        """Yield blocks that trace the step, and add the scan. Return whether that has worked."""
        self.slots, self.mirrors = {k: slot for k, slot in self.slots.items() if slot.is_own}, {}
        self.forms = {key: self._first_form(slot.place) for key, slot in self.slots.items()}
        reason: str | None = "the types of its variables do not settle"
        try:
            if not (items := Items(self._iterator)).length:
                return bool(items.open)
            self.expected_steps = 64 if items.length == ENDLESS else min(items.length, 1 << 16)
            for _ in range(_TRIES):
                self.start_over()
                step = self.block = Step(self, items)
                yield self
                with suppress(Again):
                    step.finish(may_peel)
                    is_brief = items.length * step.trace.work < forecasts.SLOW_TRACE
                    if is_brief and not self.journal.is_repeated:
                        self.progress.optional.add(self.site.code)
                    return True
        except _Short:
            reason, self._is_short = None, True
        except (UntraceableError, OverflowError) as refusal:
            if self.journal.trace.failure is not None:
                raise
            reason = str(refusal)
        self.give_up(reason)
        return False

    def _first_form(self, place: Place) -> forms.Form:
        """Return the form that a variable is likely to keep, to spare a try."""
        same = forms.Same(place.get())
        found = forms.widest(same)
        is_number = isinstance(found, forms.Numeric) and found.kind >= tensor.SCALAR
        is_list = any(getattr(part, "kind", None) is list for part in found.parts())
        return found if is_number or (place.name in self.site.rebound and not is_list) else same
