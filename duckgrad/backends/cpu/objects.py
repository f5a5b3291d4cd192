"""The kernel cache: object code on disk, which only its owner can have written."""

import contextlib
import hashlib
import os
import tempfile
from functools import cache
from pathlib import Path

from duckgrad import system
from duckgrad.errors import PerformanceWarning, warn

#: The cache drops what was used longest ago, to stay near this many bytes.
MOST_BYTES = 1 << 28
_BLOCK = 4096  # the least that a file takes of a disk
_DIGEST = hashlib.sha256().digest_size


def folder() -> Path:
    """Return the folder in which object code is cached. It may not exist yet."""
    if chosen := os.environ.get("DUCKGRAD_CACHE_DIR"):
        return Path(chosen)
    return system.caches() / "duckgrad"


@cache
def _warn_of_sharing(place: Path) -> None:
    warn(
        f"The kernel cache {place} is not used, because other users can write to it. "
        f"{system.MAKE_PRIVATE}, or set DUCKGRAD_CACHE_DIR to a folder of your own.",
        PerformanceWarning,
    )


def _entry(key: bytes) -> Path:
    """Return the file for `key`, or raise `OSError` if the folder cannot be trusted or made."""
    (place := folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
    if not system.is_private(place):
        _warn_of_sharing(place)
        raise PermissionError
    return place / f"{key.hex()}.o"


def fetch(key: bytes) -> bytes | None:
    """Return the code that is stored under `key`, if it is there, intact and private."""
    with contextlib.suppress(OSError), open(path := _entry(key), "rb") as file:
        digest, code = file.read(_DIGEST), file.read()
        if system.is_private(path, file.fileno()) and hashlib.sha256(key + code).digest() == digest:
            with contextlib.suppress(OSError):  # the cache may be read-only
                os.utime(path)
            return code
    return None


def store(key: bytes, code: bytes) -> None:
    """Keep `code` under `key`. A cache that cannot be written costs only a recompile."""
    with contextlib.suppress(OSError):
        path = _entry(key)
        handle, draft = tempfile.mkstemp(dir=path.parent)  # readers see all of it or none
        try:
            with open(handle, "wb") as file:
                file.write(hashlib.sha256(key + code).digest() + code)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        # Keys are random, so this holds about once for each 64th of the limit that is written.
        if int.from_bytes(key[:4]) % (MOST_BYTES // 64) < len(code) + _BLOCK:
            _trim(path.parent)


def _trim(place: Path) -> None:
    """Delete the entries that were used longest ago, until the rest fit."""
    entries = [(path.stat(), path) for path in place.glob("[0-9a-f]" * 2 * _DIGEST + ".o")]
    room = MOST_BYTES
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (room := room - status.st_size - _BLOCK) < 0:
            path.unlink(missing_ok=True)
