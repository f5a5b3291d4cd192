"""Compiling LLVM IR for the host."""

import hashlib
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from duckgrad import locks, system
from duckgrad.backends.cpu import objects
from duckgrad.version import __version__

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
for _name, _address in system.native_symbols().items():
    llvm.add_symbol(_name, _address)

# A finaliser may call LLVM on any thread, and holds only llvmlite's own lock while it does.
_calling = llvm.ffi.lib._lock._lock


def _before_fork() -> None:
    locks.loading.acquire()  # first, as in every other thread
    _calling.acquire()


def _after_fork() -> None:
    _calling.release()
    locks.loading.release()


system.at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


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


def _object_code(source: str, effort: int, optimises: bool) -> bytes:
    """Return the object code of a module: from the cache if it is intact there, else compiled."""
    identity = (__version__, llvm.llvm_version_info, host(), effort, optimises, source)
    key = hashlib.sha256(repr(identity).encode()).digest()
    if (stored := objects.fetch(key)) is not None:
        return stored
    # A context keeps every constant that it has seen, so each module gets its own.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = host()[0], str(_shared_machine(effort).target_data)
        if optimises:
            _optimise(module, _shared_machine(effort))
        code: bytes = _shared_machine(effort).emit_object(module)
    objects.store(key, code)
    return code


def _optimise(module: Any, target: Any) -> None:
    """Run LLVM's usual passes on `module`. None of them changes the result of any arithmetic."""
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(target, tuning)
    builder.getModulePassManager().run(module, builder)


class Code:
    """A compiled module. Its addresses are valid while it lives.

    `effort` is the -O level of LLVM's code generator. Its optimiser runs only if it `optimises`.
    """

    def __init__(self, source: str, effort: int = 2, optimises: bool = False) -> None:
        with locks.loading:
            code = _object_code(source, effort, optimises)
            self.engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(0))
            self.engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self.engine.finalize_object()

    def address(self, name: str) -> int:
        """Return the address of the function `name`."""
        with locks.loading:
            return int(self.engine.get_function_address(name))

    def export(self, name: str) -> str:
        """Let later modules call the function `name`, and return that name."""
        llvm.add_symbol(name, self.address(name))
        return name
