"""The LLVM emitter, against the interpreter."""

import ctypes
import functools
import math
from pathlib import Path

import llvmlite.binding as binding
import numpy as np
import pytest

from duckgrad import locks
from duckgrad.backends.cpu import machine
from duckgrad.backends.cpu.codegen import llvm, tiling
from duckgrad.kernels import interpreter, ir
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Store
from tests.compiler.schedules import PATHS, kernels_of, noise
from tests.oracles import assert_same

MARGIN = 64
Function = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


@functools.cache
def kernels(path, dtype):
    function, shape = PATHS[path]
    return kernels_of(function, noise(*shape, dtype=dtype))


def padded(buffer, seed=0):
    """Values for a buffer, with a margin at each end that no kernel may change."""
    values = noise(buffer.size + 2 * MARGIN, seed=seed)
    return (values > 0 if buffer.dtype == bool else np.abs(values) + 0.5).astype(buffer.dtype)


def run_natively(kernel, memory, vector_bytes):
    plans = tiling.tiled(kernel)
    memory = memory | {partial: padded(partial)[MARGIN:] for partial in plans[0].partials}
    bases = np.array([array.ctypes.data for array in memory.values()])
    arguments = np.array([(k, 0) for k in range(len(memory))])
    for plan in plans:
        code = machine.Code(llvm.emit(plan, list(memory), vector_bytes))
        for task in reversed(range(plan.tasks)):
            Function(code.address("kernel"))(bases.ctypes.data, arguments.ctypes.data, task)


@pytest.mark.parametrize(("vector_bytes", "dtype"), [(16, "f8"), (32, "f4"), (64, "f8")])
@pytest.mark.parametrize("path", PATHS)
def test_native_code_does_what_the_interpreter_does(path, vector_bytes, dtype):
    assert kernels(path, dtype)
    for kernel in kernels(path, dtype):
        got, want = ({b: padded(b, k) for k, b in enumerate(kernel.buffers)} for _ in range(2))
        run_natively(kernel, {b: x[MARGIN:-MARGIN] for b, x in got.items()}, vector_bytes)
        interpreter.run(kernel, {b: x[MARGIN:-MARGIN] for b, x in want.items()})
        for buffer in got.keys() - kernel.private:
            assert_same(got[buffer], want[buffer], 1e-4 if dtype == "f4" else None)


@pytest.mark.parametrize(
    ("triple", "dtype"), [("aarch64-apple-darwin", "f4"), ("aarch64-unknown-linux-gnu", "f8")]
)
def test_the_text_is_valid_and_compiles_for_arm64(triple, dtype):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        target = binding.Target.from_triple(triple).create_target_machine(opt=2)
    except RuntimeError:
        pytest.skip("this build of llvmlite has no arm64 target")
    sources = [Path(machine.__file__).with_name("runtime.ll").read_text()]
    for kernel in (kernel for path in PATHS for kernel in kernels(path, dtype)):
        plans = tiling.tiled(kernel)
        sources += [llvm.emit(plan, [*kernel.buffers, *plans[0].partials], 16) for plan in plans]
    for source in sources:
        with locks.loading, binding.parse_assembly(source) as module:
            module.triple, module.data_layout = triple, str(target.target_data)
            module.verify()
            assert "ret" in target.emit_assembly(module)


@pytest.mark.parametrize("rows", [64, 96, 2976])
def test_starting_a_sum_off_stays_within_the_rows_of_its_task(rows):
    """The loop that zeroes the sums is vectorised along an axis that tasks cut anywhere."""
    shape, dtype = (rows, 3, 9 * 2976 // rows), np.dtype("f4")
    source, sums = Buffer(2 * math.prod(shape), dtype), Buffer(rows + 64, dtype)
    value = np.exp(np.sin(ir.load(source, Address(0, (6 * shape[2], 2 * shape[2], 1)))))
    kernel = Kernel([Loop(shape, (Store(sums, Address(0, (1, 0, 0)), value, "add"),))])
    (plan,) = tiling.tiled(kernel)
    assert plan.share % 8
    memory = {source: np.zeros(source.size, dtype), sums: np.full(sums.size, -1, dtype)}
    run_natively(kernel, memory, 32)
    assert memory[sums].tolist() == [3 * shape[2]] * rows + [-1] * 64
