"""Threads, forks, stacks, memory and the kernel cache, under strain."""

import gc
import os
import sys
import tracemalloc
import warnings

import numpy as np
import pytest

import duckgrad as dg
from duckgrad import system
from duckgrad.backends.cpu import memory, objects, threads
from duckgrad.dtypes import FLOAT64
from tests.oracles import assert_same, random_like
from tests.processes import needs_posix, output


@needs_posix
def test_forks_at_any_moment_of_another_threads_first_compile(tmp_path):
    code = """
        import os, signal, threading, time

        def long(x):
            for k in range(2, 12):
                x = np.sort(x + np.sum(x[:k]))
            return x

        (thread := threading.Thread(target=dg.jit(long), args=(np.ones(50),))).start()
        children = []
        while thread.is_alive() and len(children) < 8:
            if not (child := os.fork()):
                signal.alarm(100)
                os._exit(int(dg.jit(np.square)(np.full(3, 2.0))[0] != 4))
            children.append(child)
            time.sleep(0.01 * len(children))
        print({os.waitpid(child, 0)[1] for child in children})
    """
    assert output(code, DUCKGRAD_CACHE_DIR=tmp_path) == "{0}"


def test_a_thread_with_a_small_stack_compiles_and_runs_everything(tmp_path):
    code = """
        import threading

        def model(a):
            rows = np.exp(a @ a / 300)
            rows = rows / rows.sum(1, keepdims=True)
            for i in range(100):
                rows[i] = np.sin(rows[i - 1]) * rows[i, 0]
            return np.sum(rows**2)

        def work():
            a = np.linspace(0, 1, 360_000).reshape(600, 600)
            print(np.allclose(dg.jit(dg.grad(model))(a), dg.grad(model)(a)))

        threading.stack_size(128 * 1024)
        threading.Thread(target=work).start()
    """
    assert output(code, DUCKGRAD_CACHE_DIR=tmp_path) == "True"


def test_large_work_after_the_main_thread_has_ended():
    code = """
        import threading

        def work():
            threading.main_thread().join()
            x = np.ones(1_000_000)
            print(dg.grad(lambda x: np.sum(x * x))(x)[0], dg.jit(np.sum)(x))

        threading.Thread(target=work).start()
    """
    assert output(code) == "2.0 1000000.0"


@pytest.mark.parametrize(
    ("kind", "f", "value"),
    [
        ("over", lambda a: a @ a, 1e200),
        ("under", lambda a: a @ a, 1e-200),
        ("invalid", lambda a: a @ np.zeros(a.shape), np.inf),
        ("over", lambda a: np.sum(np.tile(a, 8).reshape(-1, 4), 1), 1e308),
    ],
)
def test_large_eager_work_heeds_errstate(kind, f, value):
    with np.errstate(**{kind: "raise"}), pytest.raises(FloatingPointError, match=kind):
        f(dg.tensor(np.full((200, 200), value)))


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("run", [lambda f: f, dg.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("shape", [(100, 100), (1, 100, 100), (2, 1, 100, 100)])
@pytest.mark.parametrize("f", [np.matmul, np.linalg.solve, lambda w, x: x.mT @ w])
def test_a_matrix_that_meets_a_stack_gets_no_gradient_for_each_member(run, shape, f):
    w, stack = (
        np.eye(100) + random_like(np.ones(shape)) / 50,
        random_like(np.ones((2, 200, 100, 2))),
    )
    gradient = dg.grad(lambda w: np.sum(f(w, stack) ** 2))
    compiled = run(gradient)
    compiled(w)
    memory.release()
    found, peak = peak_of(lambda: compiled(w))
    each = gradient(np.broadcast_to(w, (2, 200, 100, 100))).sum(1, keepdims=True)
    assert_same(found, each if len(shape) == 4 else each.sum(0).reshape(shape))
    assert peak < 12e6  # a matrix for each would take 32 MB


def test_the_pool_keeps_a_bounded_amount(monkeypatch):
    monkeypatch.setattr(memory, "MOST_IDLE", 10 * memory.POOLED)
    memory.release()
    tracemalloc.start()
    try:
        assert len([memory.empty(memory.POOLED // 8, FLOAT64) for _ in range(100)]) == 100
        gc.collect()
        assert 5 < tracemalloc.get_traced_memory()[0] / memory.POOLED < 11
    finally:
        tracemalloc.stop()


def test_an_array_from_the_pool_can_be_made_writeable_again():
    (array := memory.empty((200, 200), FLOAT64)).setflags(write=False)
    array.setflags(write=True)
    assert array.flags.writeable and not array.ctypes.data % 64


@pytest.mark.parametrize(
    ("own", "files", "count"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("3:cpu,cpuacct:/box", {"cpu/cpu.cfs_quota_us": "500", "cpu/cpu.cfs_period_us": "1000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, 64),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")
def test_the_count_of_threads_heeds_a_quota(own, files, count, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(system, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(system, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.count.__wrapped__() == count


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DUCKGRAD_CACHE_DIR", str(folder := tmp_path / "cache"))
    before = os.umask(0)
    yield folder
    os.umask(before)


KEY = bytes(32)


@needs_posix
def test_cached_code_is_private_and_is_not_loaded_otherwise(cache):
    objects.store(KEY, b"code")
    (entry,) = cache.iterdir()
    assert objects.fetch(KEY) == b"code"
    assert not (entry.stat().st_mode | cache.stat().st_mode) & 0o077
    entry.chmod(0o620)
    assert objects.fetch(KEY) is None
    entry.chmod(0o600), cache.chmod(0o777)
    with pytest.warns(dg.PerformanceWarning, match="other users can write"):
        assert objects.fetch(KEY) is None
    with warnings.catch_warnings(action="error"):  # it warns once
        objects.store(b"\1" * 32, b"more")
    assert list(cache.iterdir()) == [entry]


def test_the_cache_drops_what_was_used_longest_ago(cache, monkeypatch):
    monkeypatch.setattr(objects, "MOST_BYTES", 100_000)
    objects.store(KEY, b"kept")
    (cache / "notes.o").write_text("not an entry")
    for k in range(1, 40):
        objects.store(bytes([k]) * 32, bytes(6000))
        os.utime(cache / f"{(bytes([k]) * 32).hex()}.o", (k, k))
    assert objects.fetch(KEY) == b"kept" and (cache / "notes.o").exists()
    assert 50_000 < sum(path.stat().st_size for path in cache.iterdir()) <= 100_000
