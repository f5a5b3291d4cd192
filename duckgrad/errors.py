"""The errors and warnings that duckgrad raises, and where in the user's code they point."""

import itertools
import os
import re
import reprlib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import FrameType

import numpy as np

LIBRARY_FOLDERS = (os.path.dirname(__file__) + os.sep, os.path.dirname(np.__file__) + os.sep)


_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")

#: Inside a transform, the line of each `GradientLostError` that has been made and not dealt with.
refusals: ContextVar[dict["GradientLostError", str] | None] = ContextVar("refusals", default=None)


class GradientLostError(TypeError):
    """A conversion would have dropped a gradient."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if (pending := refusals.get()) is not None:
            pending[self] = user_line()


def dealt_with(error: BaseException | None) -> None:
    """Note that duckgrad itself has caught `error`, and any refusal behind it, and lost nothing."""
    while error is not None:
        if isinstance(error, GradientLostError):
            (refusals.get() or {}).pop(error, None)
        error = error.__cause__ or error.__context__


class UnsupportedError(TypeError):
    """A function, keyword or dtype that duckgrad has no rule for."""


class TapeError(RuntimeError):
    """The tape was used in a way that cannot give a right gradient."""


class EscapedTensorError(RuntimeError):
    """A tensor was used after the transform that made it had returned."""


class TraceTooLongError(RuntimeError):
    """A trace passed the most operations that it may record."""


class DeviceError(RuntimeError):
    """A device is missing, failed, or was mixed with another."""


class FileFormatError(ValueError):
    """A file is cut short, damaged, or not one that this version of `save` writes."""


class NonFiniteError(FloatingPointError):
    """`find_nans` saw a NaN or an infinity reach a result."""


class NonFiniteWarning(RuntimeWarning):
    """A result that is not finite was differentiated."""


class DegenerateWarning(RuntimeWarning):
    """A gradient flowed into the vectors of repeated eigenvalues or singular values."""


class GradientLostWarning(RuntimeWarning):
    """A value reached the result by a way that carries no gradient."""


class FalseZeroWarning(RuntimeWarning):
    """A derivative is zero, or lacks a term, although the result may depend on the argument."""


class ConvergenceWarning(RuntimeWarning):
    """The result of a solver that had not converged was differentiated."""


class RandomnessWarning(RuntimeWarning):
    """Under `vmap`, one random number was drawn for all the members of a batch."""


class PerformanceWarning(RuntimeWarning):
    """A loop will be slow to differentiate, to compile or to run."""


class JitWarning(RuntimeWarning):
    """`jit` gave up compiling a function and runs it eagerly."""


def missing_extra(job: str, package: str, extra: str) -> str:
    """Return the message that says how to install an optional `package` that `job` needs."""
    return f"{job} needs {package}: run `pip install '.[{extra}]'` in duckgrad's source folder."


@cache
def _installed_in(folder: str) -> frozenset[str]:
    """Return the names at the top of `folder` that an installer, such as pip, has put there."""
    records = (path.read_text("utf-8") for path in Path(folder).glob("*.dist-info/RECORD"))
    return frozenset(name for text in records for name in re.findall(r"(?m)^[^/,\n]+", text))


@cache
def is_installed(filename: str) -> bool:
    """Whether a file is part of Python or of an installed package, and so not the user's own."""
    in_packages = "site-packages" in filename or "dist-packages" in filename
    if in_packages or filename.startswith((*_STANDARD_LIBRARY, LIBRARY_FOLDERS[1])):
        return True
    folders = (os.path.join(os.path.abspath(each), "") for each in sys.path if type(each) is str)
    return any(
        filename.removeprefix(folder).partition(os.sep)[0] in _installed_in(folder)
        for folder in folders
        if filename.startswith(folder)
    )


def _callers() -> Iterator[tuple[FrameType, int]]:
    """Yield the frames that are running, from the innermost out, each with its line."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame, frame.f_lineno
        frame = frame.f_back


def _blamed(frames: Iterable[tuple[FrameType, int]]) -> list[tuple[FrameType, int]]:
    """Pick the user's innermost frame, then the innermost of a library that it called, if any."""
    library: list[tuple[FrameType, int]] = []
    for frame, line in frames:
        if not (filename := frame.f_code.co_filename).startswith(LIBRARY_FOLDERS):
            if not is_installed(filename) and not (library and filename == "<string>"):
                return [(frame, line), *library]
            if not library and not filename.startswith(_STANDARD_LIBRARY):
                library = [(frame, line)]
    return library


def _described(frames: Iterable[tuple[FrameType, int]]) -> str:
    def name(frame: FrameType) -> str:
        filename = frame.f_code.co_filename
        inside = filename.rpartition("-packages" + os.sep)[2]
        return os.path.basename(filename) if inside == filename else inside

    return ", through ".join(f"{name(frame)}, line {line}" for frame, line in _blamed(frames))


def user_line() -> str:
    """Return the place in the user's code that is running, such as ``fit.py, line 12``.

    If that code has called a library, the library's line follows.
    """
    return _described(_callers())


_QUOTER = reprlib.Repr()
_QUOTER.maxother = 1000


def quoted(error: BaseException | None) -> str:
    """Return the `repr` of an error for a message. That of a user's class may itself raise."""
    return _QUOTER.repr(error)


def line_of(error: BaseException) -> str:
    """Return `user_line` as it was when `error` was raised."""
    frames, entry = list(_callers()), error.__traceback__
    while entry is not None:
        frames.insert(0, (entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    return _described(frames)


def user_frames(limit: int = 3) -> Iterator[FrameType]:
    """Yield up to `limit` frames that are outside duckgrad and NumPy, from the innermost out."""
    outside = (f for f, _ in _callers() if not f.f_code.co_filename.startswith(LIBRARY_FOLDERS))
    return itertools.islice(outside, limit)


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the user's line."""
    frames = list(_callers())
    blamed = _blamed(frames)
    warnings.warn(message, category, stacklevel=frames.index(blamed[0]) + 1 if blamed else 2)
