"""Tensors on a GPU: moving, mixing, precision, transforms, launches and errors."""

import importlib.util
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import duckgrad as dg
import duckgrad.numpy as dnp
from duckgrad import doctor
from duckgrad.backends import registry
from duckgrad.backends.gpu.codegen.dialects import MSL
from duckgrad.backends.metal.driver import MetalDriver
from duckgrad.capture.flow import rolling
from duckgrad.core import devices
from tests.oracles import assert_same

X = np.array([1, 2, 3], np.float32)
metal = pytest.mark.skipif(sys.platform == "win32", reason="needs Metal or its stand-in")
metalcompute = pytest.mark.skipif(not importlib.util.find_spec("metalcompute"), reason="needs it")


def launches(gpu, work):
    device = devices.get(gpu).device
    before = device.launches
    work()
    return device.launches - before


@pytest.mark.parametrize("transform", [lambda f: f, dg.jit], ids=["eager", "jit"])
def test_moves_are_differentiable(gpu, transform):
    def loss(x):
        return np.sum((x.to_device(gpu) ** 2).to_device("cpu") * x)

    gradient = transform(dg.grad(loss))(dg.tensor(X))
    assert gradient.device == "cpu"
    assert_same(gradient, 3 * X**2)


def test_a_gradient_lives_on_the_device_of_its_tensor(gpu):
    x = dg.tensor(X, device=gpu, requires_grad=True)
    x.grad = np.zeros(3)
    np.sum(x.to_device("cpu") ** 2).backward()
    assert x.grad.device == gpu
    assert_same(x.grad, 2 * X)


@pytest.mark.parametrize(
    "mix",
    [
        np.add,
        np.dot,
        lambda a, b: np.concatenate([a, b]),
        lambda a, b: np.where(a > 1, a, b),
        lambda a, b: np.add(a, 1, out=b),
        lambda a, b: a.__setitem__(slice(None), b),
        lambda a, b: a[b > 1],
    ],
)
def test_mixing_devices_names_both_and_changes_nothing(gpu, mix):
    here, there = dg.tensor(X), dg.tensor(X, device=gpu)
    for pair in ((here, there), (there, here)):
        with pytest.raises(dg.DeviceError, match=f"'cpu' and '{gpu}'"):
            mix(*pair)
    assert (here.device, there.device) == ("cpu", gpu)
    assert_same(here, X)
    assert_same(there, X)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("transform", [lambda f: f, dg.jit], ids=["eager", "jit"])
def test_host_arguments_of_a_transform_follow_the_tensors(gpu, transform):
    x = dg.tensor(X, device=gpu)
    gradient = dg.grad(lambda p, rate: np.sum(p[0] * x * rate + p[1] * X), (0, 1))
    by_p, by_rate = transform(gradient)(np.array([2.0, 1.0]), 0.5)
    assert_same(by_p, np.array([3.0, 6.0]), 1e-6)
    assert by_rate == 12


@metal
def test_metal_computes_in_single_precision_what_numpy_would_widen():
    x, n = dg.asarray(X.astype(np.float64), device="metal"), dg.asarray([1, 2, 4], device="metal")
    results = [x, x + np.ones(3), x * n, n / n, np.mean(n), np.sqrt(n), x.astype(float)]
    results += [dnp.linspace(0, 1, device="metal"), dnp.zeros(3, device="metal")]
    results += dg.jit(lambda x, n: [x * n, np.mean(n), np.float_power(x, x)])(x, n)
    assert {(out.dtype.name, out.device) for out in results} == {("float32", "metal")}


@pytest.mark.parametrize(
    "ask",
    [
        lambda x: dg.tensor(X, np.float64, "metal"),
        lambda x: dg.asarray(X, dtype=np.float64, device="metal"),
        lambda x: dg.zeros(3, dtype=dg.float64, device="metal"),
        lambda x: dg.tensor([1.0]).to_device("metal"),
        lambda x: dnp.linspace(0, 1, dtype=np.float64, device="metal"),
        lambda x: dnp.mean(x, dtype=np.float64),
        lambda x: x.astype(np.float64),
        lambda x: dg.astype(x, dg.float64),
        lambda x: np.sum(x, 0, np.float64),
        lambda x: np.add(x, x, dtype="float64"),
    ],
)
@metal
def test_float64_on_metal_is_refused_with_the_remedy(ask):
    with pytest.raises(dg.UnsupportedError, match=r"float64.*float32"):
        ask(dg.tensor(X, device="metal"))


@pytest.mark.filterwarnings("error")
def test_transforms_compose_on_a_gpu(gpu):
    def loss(x):
        x = x.copy()
        x[1] *= x[0]
        _, ys = dg.scan(lambda c, v: (c * v, np.sin(c)), x[0], x)
        return np.sum(dg.checkpoint(np.tanh)(ys) * np.cumprod(x))

    for function in (dg.hessian(loss), dg.jit(dg.grad(loss)), dg.grad(dg.jit(loss))):
        got = function(dg.tensor(X, device=gpu))
        assert got.device == gpu
        assert_same(got, function(X), 1e-4)
    rows = np.stack([X, -X])
    assert_same(
        dg.vmap(dg.grad(loss))(dg.tensor(rows, device=gpu)), dg.vmap(dg.grad(loss))(rows), 1e-4
    )


@pytest.mark.filterwarnings("error")
def test_a_compiled_scan_takes_host_parameters(gpu):
    def loss(p, x):
        return dg.scan(lambda c, v: (np.sin(c) * p[0] + v * p[1], None), 0.0, x)[0]

    p = np.array([0.5, 2.0])
    got = dg.jit(dg.grad(loss))(p, dg.tensor(X, device=gpu))
    assert_same(got, dg.grad(loss)(p, X), 1e-5)


def stepped(u, rate):
    u = u.copy()
    for i in range(60):
        if u[i % 3] > 1.3:
            u[1:] -= rate * np.sin(u[:-1])
        else:
            u = u + rate * np.cos(u)
    return np.sum(u**2)


def halved(u, rate):
    while np.max(u) > 0.1:
        u = u * (0.5 + rate)
    return np.sum(u)


@pytest.mark.parametrize("model", [stepped, halved])
def test_loops_and_branches_agree_with_the_cpu(gpu, model, monkeypatch):
    monkeypatch.setattr(rolling, "MOST_UNROLLED", 0)
    compiled = dg.jit(dg.value_and_grad(model, (0, 1)))
    for start in X, X[::-1] / 2:
        value, slopes = compiled(dg.tensor(start, device=gpu), np.float32(0.05))
        expected, expected_slopes = dg.value_and_grad(model, (0, 1))(start, np.float32(0.05))
        assert slopes[0].device == gpu
        for got, wanted in zip((value, *slopes), (expected, *expected_slopes)):
            np.testing.assert_allclose(dg.asarray(got).numpy(), wanted, 1e-4)


def test_a_loop_with_a_branch_is_traced_once(gpu, capsys, monkeypatch):
    monkeypatch.setattr(rolling, "MOST_UNROLLED", 0)
    dg.jit(stepped).explain(dg.tensor(X, device=gpu), 0.05)
    assert ": native." in capsys.readouterr().out


def test_compiled_calls_keep_their_guards_and_warnings(gpu):
    branch = dg.jit(lambda x: x + 1 if x[0] > 0 else x - 1)
    for x in (X, -X, X):
        assert_same(branch(dg.tensor(x, device=gpu)), x + np.sign(x))
    with pytest.warns(dg.NonFiniteWarning):
        dg.jit(dg.grad(lambda x: np.sum(np.exp(1000 * x))))(dg.tensor(X, device=gpu))


def test_find_nans_names_the_operation(gpu):
    with pytest.raises(dg.NonFiniteError, match="log"), dg.find_nans():
        dg.grad(lambda x: np.sum(np.log(x - 1.5)))(dg.tensor(X, device=gpu))


def test_views_launch_nothing_and_see_writes(gpu):
    a = np.arange(24, dtype=np.float32).reshape(4, 6)
    t = dg.tensor(a, device=gpu)
    assert launches(gpu, lambda: t.T[::-2, 1:].numpy()) == 0
    for x in (a, t):
        view, before = x.T[::-2], x.copy()
        view[1:] += view[:-1]
        x[0] = before[1, ::-1]
    assert_same(t, a)


def test_a_write_reuses_the_memory_of_its_target(gpu):
    t = dg.zeros(1000, dtype=dg.float32, device=gpu)
    t[0] = 1
    memory = t._cell.value.memory
    t[5:7], t[[1, 9]] = 2, 3
    assert t._cell.value.memory is memory
    assert float(t.sum()) == 11


def test_dropped_memory_is_used_again(gpu):
    device = devices.get(gpu).device
    handle = device.allocate(123_456).handle
    assert device.allocate(123_456).handle is handle


def test_a_fit_with_gaps_takes_three_launches(gpu):
    t = np.linspace(0, 1, 20_000, dtype=np.float32)
    y = np.where(t < 0.9, np.exp(-t), np.nan)
    fit = dg.value_and_grad(lambda p, t, y: np.nanmean((p[0] * np.exp(-p[1] * t) - y) ** 2))
    step, args = dg.jit(fit), [dg.tensor(a, device=gpu) for a in (X[:2], t, y)]
    assert_same(step(*args)[1], fit(X[:2], t, y)[1], 1e-5)
    assert launches(gpu, lambda: step(*args)) <= 3


def test_explain_says_what_runs_on_the_host(gpu, capsys):
    x = dg.tensor(np.ones((20, 20), np.float32), device=gpu)
    dg.jit(lambda x: np.argmax(np.sort(np.cumsum(x @ x, 0)))).explain(x)
    assert capsys.readouterr().out.endswith("on the host: sort\n")


def test_threads_and_pickles_share_a_device(gpu):
    x, step = pickle.loads(pickle.dumps(dg.tensor(X, device=gpu))), dg.jit(dg.grad(np.prod))
    with ThreadPoolExecutor(4) as pool:
        for k, got in enumerate(pool.map(lambda k: step(x * k), range(16))):
            assert_same(got, k * k * 6 / X)


@pytest.mark.parametrize("transform", [lambda f: f, dg.jit], ids=["eager", "jit"])
def test_an_index_out_of_range_raises_and_writes_nothing(gpu, transform):
    x, index = dg.tensor(X, device=gpu), dg.tensor([0, 10**9], device=gpu)
    for access in (lambda x, i: x[i], lambda x, i: x.__setitem__(i, 0)):
        with pytest.raises(IndexError, match="index 1000000000 is out of bounds"):
            transform(access)(x, index)
    assert_same(x, X)


def test_running_out_of_memory_leaves_the_device_usable(gpu):
    x = dg.tensor(X, device=gpu)
    with pytest.raises(dg.DeviceError, match="out of memory") as caught:
        np.broadcast_to(x, (2**40, 3)) + 1
    assert isinstance(caught.value, MemoryError)
    assert_same(x + 1, X + 1)


def test_a_kernel_that_will_not_compile_leaves_the_device_usable(gpu):
    with pytest.raises(dg.DeviceError, match="failed to compile a kernel"):
        devices.get(gpu).device.function("void run(int a) { nonsense }")
    assert_same(dg.tensor(X, device=gpu) + 1, X + 1)


@pytest.mark.parametrize("name", ["metal", "cuda", "opencl"])
def test_a_missing_driver_names_what_to_install(own_registry, monkeypatch, name):
    for module in ("metalcompute", "Metal", "cuda.core", "pyopencl"):
        monkeypatch.setitem(sys.modules, module, None)
    dg.register_backend("absent", registry._factories[name])
    with pytest.raises(dg.DeviceError, match=r"cannot be used: it needs .*device='cpu'"):
        dg.tensor(X, device="absent")
    assert "absent" not in registry.available()


def test_an_unknown_device_lists_the_known_ones():
    with pytest.raises(dg.DeviceError, match=r"no device 'tpu'.*'cpu', 'metal', 'cuda'"):
        dg.tensor(X, device="tpu")


@metalcompute
def test_a_registered_backend_is_a_device_of_its_own(own_registry):
    dg.register_backend("second", MetalDriver)
    x = dg.tensor(X, device="second")
    assert_same(x.to_device("metal") * 2, 2 * X)
    dg.synchronize("second")
    with pytest.raises(dg.DeviceError, match="'metal' and 'second'"):
        x + x.to_device("metal")
    with pytest.raises(ValueError, match="in use"):
        dg.register_backend("second", MetalDriver)


@metalcompute
def test_an_entry_point_adds_a_device(own_registry, tmp_path, monkeypatch):
    (folder := tmp_path / "plugin-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    points = f"[{registry.ENTRY_POINTS}]\nplugged = {MetalDriver.__module__}:Driver\n"
    (folder / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_plugins", registry._plugins.__wrapped__)
    assert_same(dg.tensor(X, device="plugged") + 1, X + 1)


@metalcompute
def test_a_device_that_loses_nans_is_refused(own_registry, capsys):
    class Blind(MetalDriver):
        def compile(self, source, name):
            assert source.startswith(MSL.prelude)
            return super().compile(source.replace("dg_size(x) > 0x7f800000", "false"), name)

    assert doctor.main() == 0
    assert capsys.readouterr().out.count("NaN self-test passed") >= 2
    dg.register_backend("blind", Blind)
    with pytest.raises(dg.DeviceError, match=r"fails the NaN self-test \(.*isnan"):
        dg.tensor(X, device="blind")
    assert doctor.main() == 1
