"""Compiling LLVM IR for the host, with the object code cached on disk."""

import contextlib
import hashlib
import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from duckgrad.version import __version__

_MOST_FILES = 20_000
_DIGEST = hashlib.sha256().digest_size

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

#: Held around every use of LLVM, and across a fork, so that a child never inherits half a compile.
lock = threading.RLock()
_renew = lock._at_fork_reinit  # type: ignore[attr-defined]
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_renew)


@cache
def host() -> tuple[str, str, str]:
    """Return this machine's LLVM triple, the name of its CPU and that CPU's features."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them everywhere, and the CPU's name implies them
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def vector_bytes() -> int:
    """Return the width in bytes of the vector registers that code should use on this CPU."""
    features = host()[2].split(",")
    return 64 if "+avx512bw" in features else 32 if "+avx" in features else 16


def _machine(effort: int) -> Any:
    """Make an LLVM target machine for the host, at the -O level `effort`."""
    triple, cpu, features = host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=effort, jit=True)


_shared_machine = cache(_machine)


def cache_folder() -> Path:
    """Return the folder in which object code is cached. It may not exist yet."""
    if chosen := os.environ.get("DUCKGRAD_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "duckgrad"


def _object_code(source: str, effort: int, optimises: bool) -> bytes:
    """Return the object code of a module: from the cache if it is intact there, else compiled."""
    identity = (__version__, llvm.llvm_version_info, host(), effort, optimises, source)
    key = hashlib.sha256(repr(identity).encode()).digest()
    path = cache_folder() / f"{key.hex()}.o"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(key + stored[_DIGEST:]).digest() == stored[:_DIGEST]:
            return stored[_DIGEST:]
    # A context keeps every constant that it has seen, so each module gets its own.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = host()[0], str(_shared_machine(effort).target_data)
        if optimises:
            _optimise(module, _shared_machine(effort))
        code: bytes = _shared_machine(effort).emit_object(module)
    with contextlib.suppress(OSError):  # a cache that cannot be written costs only a recompile
        _store(path, hashlib.sha256(key + code).digest() + code)
    return code


def _optimise(module: Any, target: Any) -> None:
    """Run LLVM's usual passes on `module`. None of them changes the result of any arithmetic."""
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(target, tuning)
    builder.getModulePassManager().run(module, builder)


def _store(path: Path, content: bytes) -> None:
    """Write one entry of the cache, and occasionally delete the oldest entries."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")  # readers see the whole entry or none
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if path.name.startswith("00"):  # one write in 256 looks at the size of the cache
        files = sorted(path.parent.glob("*.o"), key=lambda file: file.stat().st_mtime)
        for old in files[:-_MOST_FILES]:
            old.unlink()


class Code:
    """A compiled module. Its addresses are valid while it lives.

    `effort` is the -O level of LLVM's code generator. Its optimiser runs only if it `optimises`.
    """

    def __init__(self, source: str, effort: int = 2, optimises: bool = False) -> None:
        with lock:
            code = _object_code(source, effort, optimises)
            self.engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(0))
            self.engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self.engine.finalize_object()

    def address(self, name: str) -> int:
        """Return the address of the function `name`."""
        with lock:
            return int(self.engine.get_function_address(name))

    def export(self, name: str) -> str:
        """Let later modules call the function `name`, and return that name."""
        llvm.add_symbol(name, self.address(name))
        return name
