"""Metal's two drivers, and what macOS and Apple's compiler may do to a kernel."""

import os
import sys

import numpy as np
import pytest

import duckgrad as dg
from duckgrad import doctor, drivers
from duckgrad.backends import registry
from duckgrad.backends.metal import driver
from duckgrad.core import devices
from tests.oracles import assert_same
from tests.platforms import address_spaces

emulated = pytest.importorskip("emulator.metal", reason="needs the stand-ins")
X = np.array([10, 20, 30], np.float32)


@pytest.fixture(params=[drivers.MetalDriver, drivers.PyObjCDriver])
def metal(request, own_registry):
    dg.register_backend(name := request.param.__name__, request.param)
    return name


def test_each_driver_gives_the_cpus_gradient(metal):
    def loss(w, x):
        return np.nansum(np.tanh(x @ w)[np.arange(90) % 7] ** 2) + np.max(np.cumprod(w[0]))

    rng = np.random.default_rng(0)
    w, x = rng.standard_normal((40, 30), "f"), rng.standard_normal((500, 40), "f") / 9
    x[3, 3] = np.nan
    for gradient in (dg.grad(loss), dg.jit(dg.grad(loss))):
        assert_same(gradient(*(dg.tensor(a, device=metal) for a in (w, x))), gradient(w, x), 1e-4)


@pytest.mark.parametrize("share", [0, 0.99])
@pytest.mark.parametrize("transform", [lambda f: f, dg.jit], ids=["eager", "jit"])
def test_a_killed_kernel_raises(metal, share, transform, monkeypatch):
    x, gradient = (
        dg.tensor(np.tile(X, 9000), device=metal),
        transform(dg.grad(lambda x: np.sum(x * x))),
    )
    assert_same(gradient(x)[:3], 2 * X)
    with monkeypatch.context() as patch:
        patch.setattr(emulated, "SURVIVING", share)
        with pytest.raises(dg.DeviceError, match="did not finish"):
            gradient(x)
    assert_same(gradient(x)[:3], 2 * X)


def test_a_tensor_whose_write_was_killed_cannot_be_read(metal, monkeypatch):
    x = dg.tensor(np.tile(X, 9000), device=metal) + 1
    x[0] = np.float32(5)  # it now has memory of its own, which the next write changes in place
    with monkeypatch.context() as patch:
        patch.setattr(emulated, "SURVIVING", 0.5)
        with pytest.raises(dg.DeviceError, match="did not finish"):
            x[1:] = np.float32(5)
    for use in (dg.Tensor.numpy, np.sum, lambda x: x[2].item()):
        with pytest.raises(dg.DeviceError, match="lost its elements"):
            use(x)


def test_a_subnormal_number_that_is_flushed_wins_as_a_zero(metal):
    x = dg.tensor([np.inf, 1], np.float32, metal)
    (slope,) = dg.vjp(lambda w: np.where(x > 1, 0, x) + w * x, x)[1](np.float32([1e-40, 1]))
    assert_same(slope, np.float32([0, 1]))


@pytest.mark.parametrize(
    ("chosen", "missing", "kind"),
    [("", "", "MetalDriver"), ("", "metalcompute", "PyObjCDriver"), ("pyobjc", "", "PyObjCDriver")],
)
def test_the_driver_is_metalcompute_unless_that_is_missing_or_not_chosen(
    chosen, missing, kind, monkeypatch
):
    monkeypatch.setenv(registry.METAL_DRIVER, chosen)
    monkeypatch.setitem(sys.modules, missing, None)
    assert type(registry._factories["metal"]()).__name__ == kind


def test_an_unknown_driver_lists_the_known_ones(monkeypatch):
    monkeypatch.setenv(registry.METAL_DRIVER, "swift")
    with pytest.raises(dg.DeviceError, match="metalcompute or pyobjc"):
        registry._factories["metal"]()


def test_doctor_fails_if_a_gpu_rejects_the_kernels(metal, monkeypatch, capsys):
    def refuse(source):
        raise sys.modules["emulator"].Fault("unknown type name")

    devices.get("metal")
    monkeypatch.setattr(emulated, "check", refuse)
    assert doctor.main() == 1
    assert "FAILED: The device" in capsys.readouterr().out.partition(f"device {metal}")[2]


def test_metalcompute_says_once_when_its_launches_have_grown_slow(own_registry, monkeypatch):
    monkeypatch.setattr(driver, "_MANY_LAUNCHES", 5)
    dg.register_backend("tired", drivers.MetalDriver)
    x = dg.tensor(X, device="tired")
    with pytest.warns(dg.PerformanceWarning, match="DUCKGRAD_METAL_DRIVER") as caught:
        for _ in range(20):
            x = x + 1
    assert len(caught) == 1


@pytest.mark.skipif(not os.environ.get("DUCKGRAD_TEST_CLANG"), reason="needs clang")
@pytest.mark.parametrize("pointer", ["DEVICE float*", "SHARED float*", "float*"])
def test_clang_accepts_only_the_right_address_space(pointer):
    kernel = f"kernel void run(DEVICE u8* m) {{ {pointer} b = ({pointer})m; b[0] = 1; }}"
    assert bool(address_spaces.faults([drivers.MSL.prelude + kernel])) != ("DEVICE" in pointer)
