"""Runs GPU source on the CPU, as unkindly as a GPU may: the machinery of the stand-in drivers.

It shows that a kernel's logic is right, not that a vendor's compiler accepts its text.
"""

import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
CACHE = Path(tempfile.gettempdir(), f"duckgrad-standins-{os.getuid()}")
#: The most bytes in one buffer.
CAPACITY = 1 << 31
_GUARD, _JUNK = 256, 0xA5
_HEADERS = "".join(
    p.read_text() for p in sorted(HERE.iterdir()) if p.suffix in (".h", "") and p.is_file()
)
# Without -nostdlib, a library built with fast math makes the whole process flush subnormals.
_KERNEL = ["-O1", "-std=c++14", "-nostdlib", "-fstrict-aliasing", "-fsigned-char", "-pipe"]
_lock = threading.Lock()


class Fault(Exception):
    """A kernel did not compile, or broke a rule as it ran."""


def _library(source, flags):
    path = CACHE / f"{hashlib.sha256(repr((source, flags, _HEADERS)).encode()).hexdigest()}.so"
    if not path.exists():
        CACHE.mkdir(0o700, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        command = [os.environ.get("CXX", "c++"), "-xc++", "-", "-w", "-shared", "-fPIC", *flags]
        command += [f"-I{HERE}", "-o", draft]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        if done.returncode:
            raise Fault(done.stderr[:2000])
        draft.replace(path)
    return str(path)


@functools.cache
def _runtime():
    source = (HERE / "runtime.cpp").read_text()
    return ctypes.CDLL(_library(source, ["-O1", "-U_FORTIFY_SOURCE"]), ctypes.RTLD_GLOBAL)


def compiled(source, call, flags=()):
    """`source`, entered through the statement `call`, which sees `a[k]` and the thread's place."""
    _runtime()
    entry = f"""
    struct Any {{ void* p; template <typename T> operator T*() const {{ return (T*)p; }} }};
    extern "C" void entry(Any* a, unsigned lane, unsigned lanes, unsigned group, unsigned groups) {{
      {call}
    }}"""
    return ctypes.CDLL(_library(source + entry, [*_KERNEL, *flags])).entry


class Block(np.ndarray):
    """Bytes that start as junk, between guards."""

    def __new__(cls, nbytes):
        whole = np.full(nbytes + 2 * _GUARD, _JUNK, np.uint8)
        block = whole[_GUARD:-_GUARD].view(cls)
        block.guards, block.address = (whole[:_GUARD], whole[-_GUARD:]), block.ctypes.data
        return block


def run(entry, lanes, groups, blocks, flushes=False, share=1):
    """Run a grid, with its groups, and the lanes of each, in a shuffled order.

    With `flushes`, subnormal numbers count as zero. Only this `share` of the groups runs.
    """
    lane_order, group_order = _shuffled(lanes), _shuffled(groups)
    pointers = (ctypes.c_void_p * len(blocks))(*(block.address for block in blocks))
    with _lock:
        order = lane_order, lanes, group_order, groups, int(groups * share)
        if _runtime().emulator_run(entry, pointers, *order, flushes):
            raise Fault("only some lanes of a group reached a barrier")
    if any(guard.tobytes() != bytes([_JUNK]) * _GUARD for b in blocks for guard in b.guards):
        raise Fault("a kernel wrote outside a buffer")


@functools.lru_cache
def _shuffled(count):
    return (ctypes.c_uint * count)(*np.random.default_rng(count).permutation(count).tolist())
