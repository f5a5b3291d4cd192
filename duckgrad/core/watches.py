"""What is noticed while a function is differentiated, that may make a zero derivative false."""

from __future__ import annotations

from contextvars import ContextVar

from duckgrad.errors import user_line


class Watch:
    """What has been noticed in one call of a transform, or else of tensors that are leaves."""

    has_compared = False  # something that records has been compared, or otherwise tested
    branch: str | None = None  # the first line at which Python has branched since then
    has_masked = False  # something that records has been searched for NaNs
    is_suspicious = False  # and some of those may have been made, or there may be nothing else
    #: Compiled code, under an eager tape, has skipped NaNs that it made; or a whole array of NaNs.
    skipped_made = skipped_all = False


#: The watch outside any transform.
OF_LEAVES = Watch()
WATCH: ContextVar[Watch] = ContextVar("duckgrad_watch", default=OF_LEAVES)
watch = WATCH.get


def note_branch() -> None:
    """Note that Python branches on a tensor."""
    if (found := watch()).has_compared and found.branch is None:
        found.branch = user_line()
