"""Showing a person, on a terminal or in a notebook, how a long compile is getting on."""

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TextIO

#: The seconds before anything is shown, and between updates.
DELAY, INTERVAL = 2.0, 0.5


class _Line:
    """The line that reports on one compile, which a thread of its own keeps up to date."""

    def __init__(self, name: str, describe: Callable[[], str]) -> None:
        self.describe, self._name, self._stream = describe, name, sys.stderr
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name="duckgrad-progress", daemon=True)
        with contextlib.suppress(RuntimeError):  # no thread starts once the main one has ended
            self._thread.start()

    def _keep_up(self) -> None:
        """Write the line over itself until the compile is over, and then rub it out."""
        start, width = time.monotonic(), 0
        with contextlib.suppress(OSError, ValueError):  # the stream may be closed
            while not self._is_over.wait(INTERVAL if width else DELAY):
                text = f"duckgrad: compiling {self._name}, {time.monotonic() - start:.0f} s: "
                text = (text + self.describe())[: shutil.get_terminal_size().columns - 1]
                width = max(width, len(text))
                print(f"\r{text:{width}}", end="", file=self._stream, flush=True)
            if width:
                print(f"\r{'':{width}}\r", end="", file=self._stream, flush=True)

    def end(self) -> None:
        self._is_over.set()
        if self._thread.is_alive():
            self._thread.join()


class Report:
    """A block in which the function `name` may be compiled. One inside another adds nothing."""

    __slots__ = ("_token", "line", "name")

    def __init__(self, name: str) -> None:
        self.name = name
        self.line: _Line | None = None

    def __enter__(self) -> None:
        self._token = _report.set(_report.get() or self)

    def __exit__(self, *_: object) -> None:
        _report.reset(self._token)
        if self.line is not None:
            self.line.end()


_report: ContextVar[Report | None] = ContextVar("duckgrad_progress", default=None)


def _is_watched(stream: TextIO | None) -> bool:
    """Whether a stream goes to a terminal or to a notebook, and not to a log."""
    try:
        return stream is not None and (
            type(stream).__module__.startswith("ipykernel") or stream.isatty()
        )
    except (AttributeError, ValueError):  # it only has `write`, or is closed
        return False


def now(describe: Callable[[], str]) -> None:
    """Say what the compile is doing from now on. Another thread may call `describe`."""
    if (report := _report.get()) is None:
        return
    if report.line is not None:
        report.line.describe = describe
    elif _is_watched(sys.stderr):
        report.line = _Line(report.name, describe)
