"""The stand-in for metalcompute is as hostile as the real thing, so passing under it means much."""

import numpy as np
import pytest

metalcompute = pytest.importorskip("metalcompute")
pytestmark = pytest.mark.skipif("standins" not in metalcompute.__file__, reason="Metal is real")


def run(body, values, threads=1):
    device = metalcompute.Device()
    source = f"""#include <metal_stdlib>
    kernel void f(device float* x [[buffer(0)]], uint i [[thread_position_in_grid]]) {{ {body} }}"""
    buffer = device.buffer(np.array(values, np.float32))
    device.kernel(source).function("f")(threads, buffer)
    return np.frombuffer(buffer, np.float32)


@pytest.mark.parametrize("test", ["metal::isnan(x[0])", "x[0] != x[0]"])
def test_a_naive_isnan_kernel_misses_a_nan(test):
    assert run(f"if (i == 0) x[1] = {test};", [np.nan, -1])[1] == 0


def test_a_test_of_the_bits_finds_it():
    test = "(as_type<uint>(x[0]) & 0x7fffffff) > 0x7f800000"
    assert run(f"if (i == 0) x[1] = {test};", [np.nan, -1])[1] == 1


def test_a_kernel_with_no_bounds_check_is_caught():
    with pytest.raises(Exception, match="outside a buffer"):
        run("if (i < 32) x[i] = 1;", [0, 0, 0], 3)


def test_a_barrier_that_some_lanes_skip_is_caught():
    with pytest.raises(Exception, match="only some lanes"):
        run("if (i) metal::threadgroup_barrier(metal::mem_flags::mem_device);", [0])


@pytest.mark.parametrize("body", ["double y = x[0];", "x[0] = metal::precise::log1p(x[0]);"])
def test_what_metal_lacks_does_not_compile(body):
    with pytest.raises(metalcompute.error):
        run(body, [0])


def test_empty_buffers_and_a_32nd_buffer_are_refused():
    with pytest.raises(metalcompute.error):
        metalcompute.Device().buffer(0)
    source = "#include <metal_stdlib>\nkernel void f(device float* x [[buffer(31)]]) {}"
    with pytest.raises(metalcompute.error, match="out of bounds"):
        metalcompute.Device().kernel(source).function("f")


def test_subnormal_numbers_are_flushed_in_kernels_alone():
    assert run("if (i == 0) x[1] = x[0] * x[2];", [1e-40, -1, 1e10])[1] == 0
    assert np.float32(1e-40) * np.float32(1e10) > 0


def test_one_buffer_at_two_slots_is_refused():
    device = metalcompute.Device()
    source = """#include <metal_stdlib>
    kernel void f(device float* x [[buffer(0)]], device float* y [[buffer(1)]]) {}"""
    with pytest.raises(metalcompute.error, match="two slots"):
        device.kernel(source).function("f")(1, *[device.buffer(4)] * 2)
