"""The operations that only some emitters use, against NumPy."""

import numpy as np
import pytest

from duckgrad.backends.cpu.codegen.templates import Template
from duckgrad.compiler.elements import dense
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.statements import Opaque
from duckgrad.core.graph import Call
from duckgrad.kernels import interpreter
from duckgrad.kernels.ir import Buffer, Kernel
from duckgrad.kernels.verification import verify_kernel
from duckgrad.primitives import reductions
from tests.compiler.schedules import kernels_of, noise
from tests.oracles import assert_same


@pytest.mark.parametrize("shape", [(3, 5), (2, 700)])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["cumsum", "cumprod", "recur", "argmax", "argmin"])
def test_loops_with_previous_and_position_give_the_primitives_value(name, axis, shape):
    primitive = getattr(reductions, name)
    params = {"axis": axis} | ({"ieee": False} if name == "recur" else {})
    arrays = [1 + noise(*shape, seed=k) / 50 for k in range(1 + (name == "recur"))]
    want = primitive.value(*arrays, **params)
    *args, out = (dense(Buffer(a.size, a.dtype), a.shape) for a in (*arrays, want))
    step = Opaque(Call(want.shape, want.dtype, "cpu", primitive, (), params), args, {0: out})
    verify_kernel(kernel := Kernel(lowering_of(primitive).loops(step)))
    memory = {buffer: np.zeros(buffer.size, buffer.dtype) for buffer in kernel.buffers}
    interpreter.run(kernel, memory := memory | {a.buffer: x.ravel() for a, x in zip(args, arrays)})
    assert_same(memory[out.buffer].reshape(want.shape), want)


def test_a_template_takes_its_constants_as_numbers():
    (kernel,) = kernels_of(lambda x: x * 2.5 + 4.0, noise(6))
    template = Template(kernel, open_numbers=True)
    verify_kernel(generic := template.generic())
    out, given = generic.buffers
    memory = {out: np.zeros(6), given: noise(6)}
    interpreter.run(generic, memory, [-number.data for number in template.numbers])
    assert_same(memory[out], noise(6) * -2.5 - 4.0)
