"""The errors and warnings that duckgrad raises, and where in the user's code they point."""

import os
import sys
import warnings
from collections.abc import Iterator
from types import FrameType

import numpy as np

_LIBRARY_FOLDERS = (os.path.dirname(__file__) + os.sep, os.path.dirname(np.__file__) + os.sep)


class GradientLostError(TypeError):
    """A conversion would have dropped a gradient."""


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


class JitWarning(RuntimeWarning):
    """`jit` gave up compiling a function and runs it eagerly."""


def missing_extra(job: str, package: str, extra: str) -> str:
    """Return the message that says how to install an optional `package` that `job` needs."""
    return f"{job} needs {package}: run `pip install '.[{extra}]'` in duckgrad's source folder."


def _user_frame() -> tuple[FrameType, int]:
    """Return the innermost frame outside duckgrad and NumPy, and its depth (our caller's is 1)."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def user_frames(limit: int = 3) -> Iterator[FrameType]:
    """Yield up to `limit` frames that are outside duckgrad and NumPy, from the innermost out."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and limit:
        if not frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS):
            yield frame
            limit -= 1
        frame = frame.f_back


def user_line() -> str:
    """Return the place in the user's code that is running, such as ``fit.py, line 12``."""
    frame, _ = _user_frame()
    return f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno}"


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the user's line."""
    warnings.warn(message, category, stacklevel=_user_frame()[1])
