"""All that differs between Linux, macOS and Windows."""

import contextlib
import ctypes
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: By the controller of a Linux control group: the files with its quota of CPU time and its period.
_QUOTAS = {"": ("cpu.max",), "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}

#: The rights that change a file or a folder on Windows: by their codes in SDDL, and as a mask.
_WRITING_CODES = frozenset({"GA", "GW", "FA", "FW", "WD", "WO", "SD", "DC", "LC", "DT"})
_WRITING_MASK = 0x500D0046
#: The system, the administrators, and whoever creates or owns the object.
_TRUSTED = frozenset({"SY", "BA", "CO", "OW"})


def at_fork(**hooks: Callable[[], object]) -> None:
    """Do `os.register_at_fork`, where processes fork."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def _quotas() -> Iterator[int]:
    """Yield how many CPUs' worth of time each control group around this process allows."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        for name in _QUOTAS.keys() & controllers.split(","):
            group = Path(path).relative_to("/")
            for each in (group, *group.parents):  # a container may see its own group as the root
                with contextlib.suppress(OSError, ValueError):  # no such group, or a quota of "max"
                    words = " ".join((_GROUPS / name / each / f).read_text() for f in _QUOTAS[name])
                    quota, period = map(int, words.split())
                    if quota > 0:
                        yield math.ceil(quota / period)


def usable_cpus() -> int:
    """Return how many CPUs this process may run on, within its container's quota."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *_quotas()])


def caches() -> Path:
    """Return the folder in which this user's programs keep their caches."""
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/AppData/Local"))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


def writers(descriptor: str) -> set[str]:
    """Return the owner, and all who may write, by a Windows security descriptor in SDDL."""
    found = set(re.findall(r"O:(S-[\d-]+|[A-Z]{2})", descriptor))
    for rights, account in re.findall(r"\(X?A;[^;]*;([^;]*);[^;]*;[^;]*;([^;)]*)", descriptor):
        is_mask = rights.startswith("0x")
        if (
            int(rights, 16) & _WRITING_MASK
            if is_mask
            else _WRITING_CODES & {*re.findall("..", rights)}
        ):
            found.add(account)
    is_open = "D:" not in descriptor or "NO_ACCESS_CONTROL" in descriptor
    return found | {"WD"} if is_open else found  # which is everyone


if sys.platform == "win32":
    #: What makes a folder private, as a remedy.
    MAKE_PRIVATE = "Take away their access"

    def _descriptor(path: Path) -> str:
        """Return the owner and the access list of a file, in SDDL."""
        library, wanted, size = ctypes.WinDLL("advapi32", use_last_error=True), 1 | 4, 1 << 17
        binary, text = ctypes.create_string_buffer(size), ctypes.c_wchar_p()
        describe = library.ConvertSecurityDescriptorToStringSecurityDescriptorW
        if not (
            library.GetFileSecurityW(
                str(path), wanted, binary, size, ctypes.byref(ctypes.c_ulong())
            )
            and describe(binary, 1, wanted, ctypes.byref(text), None)
        ):
            raise ctypes.WinError(ctypes.get_last_error())
        found = text.value or ""
        ctypes.WinDLL("kernel32").LocalFree(text)
        return found

    def is_private(path: Path, handle: int | None = None) -> bool:
        """Whether nobody can write to `path` who cannot write to this user's home."""
        return writers(_descriptor(path)) <= _TRUSTED | writers(_descriptor(Path.home())) - {"WD"}

    @cache
    def memory() -> int:
        """Return how many bytes of memory this machine has."""
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own size, and then the total
        if not ctypes.WinDLL("kernel32", use_last_error=True).GlobalMemoryStatusEx(status):
            raise ctypes.WinError(ctypes.get_last_error())
        return int(status[1])

    def native_symbols() -> dict[str, int]:
        """Return the functions that compiled code calls, and that have other names here."""
        functions = {
            "sched_yield": ctypes.WinDLL("kernel32").SwitchToThread,
            "hypotf": ctypes.CDLL("ucrtbase")._hypotf,
        }
        return {name: ctypes.cast(f, ctypes.c_void_p).value or 0 for name, f in functions.items()}

else:
    MAKE_PRIVATE = "Run `chmod go-w` on it"

    def is_private(path: Path, handle: int | None = None) -> bool:
        """Whether only this user, or root, can write to `path`, which may be open as `handle`."""
        status = os.stat(path if handle is None else handle)
        return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022

    def memory() -> int:
        """Return how many bytes of memory this machine has."""
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def native_symbols() -> dict[str, int]:
        """Return the functions that compiled code calls, and that have other names here."""
        return {}


@cache
def _objective_c() -> ctypes.CDLL:
    library = ctypes.CDLL("/usr/lib/libobjc.dylib")
    library.objc_autoreleasePoolPush.restype = ctypes.c_void_p
    library.objc_autoreleasePoolPop.argtypes = [ctypes.c_void_p]
    library.objc_autoreleasePoolPop.restype = None
    return library


@contextlib.contextmanager
def autorelease_pool() -> Iterator[None]:
    """On macOS, free the temporary objects that the system's libraries make inside the block."""
    if sys.platform != "darwin":
        yield
        return
    pool = _objective_c().objc_autoreleasePoolPush()
    try:
        yield
    finally:
        _objective_c().objc_autoreleasePoolPop(pool)
