"""The stretch of a transform in which the user's function runs, and what is done when it ends."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Generic, TypeVar

import numpy as np

from duckgrad.core import trees, views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Level, example
from duckgrad.core.watches import WATCH
from duckgrad.dispatch import libraries
from duckgrad.errors import GradientLostError, GradientLostWarning, refusals, warn
from duckgrad.state.journal import Journal
from duckgrad.twins import leftovers, losses, ndarrays, promotion
from duckgrad.twins.calls import step_for
from duckgrad.twins.sessions import ALERT, SESSION, Session, running
from duckgrad.twins.steps import run

L = TypeVar("L", bound=Level)


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` as a twin would. Outside any transform, that is the plain call."""
    return run(*step_for(function, args, kwargs))


class Scope(Generic[L]):
    """Enters a level, and lets twins run inside it. `journal` is for a level that is a trace."""

    __slots__ = ("_outer", "_pending", "_tokens", "_watching", "journal", "level", "session")

    def __init__(self, level: L, journal: Journal | None = None) -> None:
        self.level, self.journal = level, journal

    def __enter__(self) -> Scope[L]:
        session = running()
        self.session = session or Session()
        self._pending = self.level.refusals = {}
        self._tokens = None if session else SESSION.set(self.session), refusals.set(self._pending)
        if self.level.watch is not None:
            self._watching = WATCH.set(self.level.watch)
        self._outer = self.session.journal
        if self.journal is not None:
            self.session.journal = self.journal
            ALERT.add(self.session)
        self.level.__enter__()
        return self

    def result(self, returned: Any) -> Any:
        """Return what the function returned, with a tensor for each promoted array in it."""
        session = self.session
        if session not in ALERT:
            return returned
        journal = session.journal if self.journal is not None else None
        whole = None if journal is None else journal.is_outside
        leaves, structure = trees.flatten(returned, every_attribute=True, whole=whole)
        if self.level.differentiates:
            losses.check_results(leaves[:1] if type(returned) is tuple else leaves)
        found = [leaf if journal and journal.is_outside(leaf) else _real(leaf) for leaf in leaves]
        if session.has_marked:
            for leaf in found:
                _check_unmarked(leaf, journal is None)
        is_same = all(new is old for new, old in zip(found, leaves))
        return returned if is_same else trees.unflatten(structure, found)

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        session, level, (outermost, token) = self.session, self.level, self._tokens
        level.forgives = session.converted and self.journal is None
        level.__exit__(kind, error, traceback)
        refusals.reset(token)
        if level.watch is not None:
            WATCH.reset(self._watching)
        try:
            if self.journal is not None:
                promotion.release_inputs(session, self.journal.cells)
                session.journal = self._outer
            if session.promoted:
                promotion.settle(session, is_last=outermost is not None)
            if outermost is not None and session.converted and session.holders:
                leftovers.sweep(session.holders.values(), session.era)
        finally:
            if outermost is not None:
                SESSION.reset(outermost)
                ALERT.discard(session)
        if self._pending:
            self._report(error)
        if session.was_written and error is None:
            raise GradientLostError(
                "Code that duckgrad cannot follow wrote to an ndarray that held a gradient. Let "
                "that code write to an array of its own, and assign that afterwards."
            )

    def _report(self, error: BaseException | None) -> None:
        """Raise the refusal that another error hides, or warn of one that was swallowed."""
        cause = error
        while cause is not None and cause not in self._pending:
            cause = cause.__cause__ or cause.__context__
        if cause is not None and cause is not error and isinstance(error, SystemError | ValueError):
            raise GradientLostError(*cause.args).with_traceback(error.__traceback__) from None
        if error is not None:
            if (outer := refusals.get()) is not None:
                outer.update(self._pending)
            return
        refusal, line = next(iter(self._pending.items()))
        warn(
            f"A GradientLostError was raised ({line}) and caught, so the gradient may be wrong. "
            f"It said: {refusal}",
            GradientLostWarning,
        )


def _real(leaf: Any) -> Any:
    """Return the tensor of a promoted array, unless its class gives it another meaning."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    if isinstance(leaf, libraries.imported("numpy.ma", "MaskedArray")) and leaf.ndim:
        return leaf
    found = promotion.tensor_of(ndarrays.base_view(leaf))
    return leaf if found is None else found


def _check_unmarked(leaf: object, may_read: bool) -> None:
    """Raise if a result was computed from the memory of a promoted array."""
    if (
        type(leaf) is Tensor
        and may_read
        and leaf.device == "cpu"
        and views.cell_of(leaf) is leaf._cell
    ):
        leaf = example(views.read(leaf))
    if (isinstance(leaf, float | np.inexact) or type(leaf) is np.ndarray) and promotion.has_mark(
        np.asarray(leaf)
    ):
        raise GradientLostError(
            "Code that duckgrad cannot follow read an ndarray into which a gradient had been "
            "written. Pass that array to it as an argument, or build the array with np.stack."
        )


@contextmanager
def suspended() -> Iterator[None]:
    """Run no twins inside this block. A transform that starts in it has a session of its own."""
    tokens = SESSION.set(None), refusals.set(None)
    try:
        yield
    finally:
        SESSION.reset(tokens[0])
        refusals.reset(tokens[1])


@contextmanager
def batch() -> Iterator[None]:
    """Count the block as the body of a `vmap`, in which a random draw is shared by all members."""
    session = running()
    assert session is not None
    session.batches += 1
    try:
        yield
    finally:
        session.batches -= 1
