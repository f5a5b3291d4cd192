"""Native code on awkward memory, among threads and processes, and over long runs."""

import ctypes
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu import machine, routines
from duckgrad.caches import BoundedCache
from duckgrad.capture import jit
from duckgrad.state import source
from tests.capture.tracking import Tracked, stays_compiled
from tests.compiler.schedules import noise
from tests.oracles import assert_all_same, assert_same
from tests.processes import finish, needs_posix, output, start


def loss(x):
    return np.sum(np.sin(x) * x[::-1]) + np.sum(np.max(x, 0) ** 2)


def unaligned(x):
    made = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    made[...] = x
    return made


def in_records(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


LAYOUTS = {
    "reversed": np.flip,
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "one element": lambda x: np.broadcast_to(x[0, 0], x.shape),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x.ravel()[:300], x.shape[1]),
    "unaligned": unaligned,
    "records": in_records,
    "read-only": lambda x: np.frombuffer(x.tobytes()).reshape(x.shape),
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "Fortran": np.asfortranarray,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@stays_compiled
def test_any_layout_is_read_rightly(layout):
    x = LAYOUTS[layout](noise(301, 67))
    both, plain = dg.value_and_grad(loss), np.array(x, "f8", order="C")
    compiled, captured = dg.jit(both), dg.jit(lambda: loss(dg.asarray(x) + x))
    for given in (plain, x, x, plain, x):  # each must fail the other's quick check, or suit it
        assert_all_same(compiled(given), both(plain))
    assert_same(captured(), loss(2 * plain))


@pytest.mark.parametrize("layout", ["reversed", "unaligned", "records", "swapped", "Fortran"])
@pytest.mark.filterwarnings("ignore::duckgrad.errors.JitWarning")
def test_any_layout_is_written_rightly(layout):
    def shift(x):
        x[1:] += np.sin(x[:-1])

    got, want = (LAYOUTS[layout](noise(301, 67)) for _ in range(2))
    compiled = dg.jit(shift)
    for _ in range(2):
        compiled(got), shift(want)
    np.testing.assert_allclose(got, want, atol=1e-13)


def test_a_read_only_argument_is_never_written():
    def double(x):
        x *= 2

    compiled, x = dg.jit(double), LAYOUTS["read-only"](noise(301, 67))
    compiled(x.copy())
    with pytest.raises(ValueError, match="read-only"):
        compiled(x)
    assert_same(x, noise(301, 67))


@pytest.mark.filterwarnings("ignore::duckgrad.errors.JitWarning")
def test_an_output_may_overlap_an_input():
    def into(x, out):
        np.multiply(x, 2, out=out)
        return x + out

    got, want = noise(50_001), noise(50_001)
    compiled = dg.jit(into)
    compiled(noise(50_000), noise(50_000))
    assert_same(compiled(got[:-1], got[1:]), into(want[:-1], want[1:]))
    assert_same(got, want)


def scatter(x, index):
    x[index] = 1.0


@pytest.mark.parametrize("access", [np.take, scatter, dg.grad(lambda x, i: np.sum(x[i] ** 2))])
@pytest.mark.parametrize(
    "bad", [np.int64(2000), np.int64(-2001), np.int64(2**62), np.int64(-(2**63)), np.uint64(2**63)]
)
@stays_compiled
def test_an_index_out_of_range_raises_and_writes_nothing(access, bad):
    compiled, index, x = dg.jit(access), np.arange(2000, dtype=bad.dtype), noise(2000)
    compiled(x.copy(), index)
    index[1234] = bad
    with pytest.raises(IndexError):
        compiled(x, index)
    assert_same(x, noise(2000))


@needs_posix
def test_no_kernel_reads_past_either_end_of_an_array():
    checked = output("""
        import ctypes, mmap
        from tests.compiler.schedules import PATHS, noise

        def fenced(x, at_end):
            page, room = mmap.PAGESIZE, -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
            block = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
            for fence in (block, block[-page:]):
                assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0) == 0
            made = np.ndarray(x.shape, x.dtype, block, page + at_end * (room - x.nbytes))
            made[...] = x
            return made

        for function, shape in PATHS.values():
            compiled = dg.jit(function)
            for at_end in (False, True):
                compiled(fenced(noise(*shape), at_end))
        print("all")
    """)
    assert checked == "all"


@stays_compiled
def test_a_loop_may_have_more_than_two_to_the_31_elements():
    def count(rows, columns):
        return np.sum(rows[:, None] < columns), np.max(rows[:, None] + columns)

    rows, columns = np.zeros(2**15 + 1, np.int8), np.ones(2**16 + 3, np.int8)
    rows[-1] = -1
    assert dg.jit(count)(rows, columns) == (rows.size * columns.size, 1)


@stays_compiled
def test_an_address_may_pass_two_to_the_31():
    x = np.zeros(2**31 + 2**20, np.int8)  # its pages are never touched, and so cost nothing
    x[-1], x[2**31] = 3, 4
    ends = dg.jit(lambda x, i: (np.sum(x[:: 2**20]), np.sum(x[-5000:]), x[i]))
    assert ends(x, np.array(-1)) == (4, 3, 3)


def test_results_are_the_same_bits_for_any_number_of_threads():
    code = """
        import hashlib, threading
        from tests.compiler.schedules import PATHS, noise
        digest = hashlib.sha256()
        for name in ("totals", "columns", "short", "rows", "thin"):
            function, shape = PATHS[name]
            results = dg.jit(function)(noise(shape[0] * 9, *shape[1:], dtype="f4"))
            digest.update(np.hstack([np.ravel(r) for r in results]).tobytes())
        x, ids = noise(700, 300, dtype="f4"), np.arange(210_000) % 37
        moves = lambda x: (x @ x.T[:, 1:], np.bincount(ids, x.ravel()), np.fft.fft(x).real)
        eager = dg.value_and_grad(lambda x: np.sum(np.exp(x) * np.mean(x**3, 0)))(x)
        digest.update(np.hstack([np.ravel(r) for r in (*dg.jit(moves)(x), *eager)]).tobytes())
        print(digest.hexdigest(), threading.active_count())
    """
    (one, alone), (two, _) = (output(code, OMP_NUM_THREADS=n).split() for n in (1, 2))
    assert (one, alone) == (two, "1")


@stays_compiled
def test_eight_threads_trace_compile_and_run_at_once():
    both = dg.value_and_grad(loss)
    compiled, barrier = dg.jit(both), threading.Barrier(8)

    def work(k):
        own = dg.jit(lambda x: np.tanh(x * 3 + 1) * np.sum(np.exp(x) * k))
        barrier.wait()
        for step in range(6):
            x = noise(500 + step % 2, 61, seed=8 * step + k)
            assert_all_same(compiled(x), both(x))
            assert_same(own(x), own.__wrapped__(x))
            with dg.no_grad() if k % 2 else dg.ieee_gradients():
                assert (dg.tensor(x, requires_grad=True) * 2).requires_grad != k % 2

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)


@needs_posix
def test_a_forked_child_works_after_the_parent_used_threads():
    agreed = output("""
        import multiprocessing
        x = np.linspace(0, 1, 600_000)
        old = dg.jit(lambda x: np.sum(np.exp(x)))

        def both(k):
            new = dg.jit(dg.grad(lambda x: np.sum(np.sin(x))))
            return old(x), new(x)[-1], dg.grad(lambda x: np.sum(np.exp(x)))(x)[-1]

        want = old(x), np.cos(1), dg.grad(lambda x: np.sum(np.exp(x)))(x)[-1]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(np.allclose(pool.map(both, range(4)), want), old(x) == want[0])
    """)
    assert agreed == "True True"


@needs_posix
def test_an_interrupt_at_any_moment_leaves_the_library_usable():
    interrupted = output("""
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x, count = np.linspace(0, 1, 300_000), 0
        for k in range(1, 15):
            both = dg.value_and_grad(lambda x: np.sum(np.sin(x) * k))
            compiled = dg.jit(both)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0002 * 1.5**k)
                for _ in range(300):  # Python drops an interrupt that lands in a finaliser
                    compiled(x), both(x)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                count += 1
            for run in (compiled, both):
                np.testing.assert_allclose(run(x)[1], k * np.cos(x))
        print(count)
    """)
    assert int(interrupted) >= 7


@pytest.mark.parametrize("style", ["backward", "grad", "jit"])
def test_optimiser_steps_hold_steady_memory_with_no_collector(style):
    def loss(p):
        return np.sum(p * p[::-1])

    p = dg.tensor(noise(3), requires_grad=style == "backward")
    gradient = dg.jit(dg.grad(loss)) if style == "jit" else dg.grad(loss)

    def held_after(steps):
        for _ in range(steps):
            if style == "backward":
                p.grad = None
                loss(p).backward()
            change = p.grad if style == "backward" else gradient(p)
            with dg.no_grad():
                p[...] -= 1e-4 * change
        return sys.getallocatedblocks()

    held_after(20)
    gc.disable()
    try:
        before = held_after(2200)  # by then the interpreter's free lists, of 2,000, are full
        assert held_after(600) - before < 300
    finally:
        gc.enable()


def test_ever_new_shapes_keep_a_bounded_number_of_kernels(monkeypatch):
    def alive():
        gc.collect()
        return sum(type(item) is machine.Code for item in gc.get_objects())

    monkeypatch.setattr(jit, "MAX_SIGNATURES", 4)
    monkeypatch.setattr(routines, "_routines", BoundedCache(4))
    tracked, counts = Tracked(lambda x: x * 2 + 1), []
    for sizes in (range(2, 12), range(12, 32)):
        for size in sizes:
            tracked.check(noise(size))
        counts.append(alive())
    assert counts[1] == counts[0]


@stays_compiled
def test_no_text_of_the_users_reaches_generated_source(monkeypatch):
    texts, mark = [], "telltale"
    compile_natively = machine.Code.__init__
    monkeypatch.setattr(routines, "_routines", BoundedCache(100))
    monkeypatch.setattr(
        machine.Code,
        "__init__",
        lambda code, text: texts.append(text) or compile_natively(code, text),
    )
    monkeypatch.setattr(
        source, "compile", lambda text, *rest: texts.append(text) or compile(text, *rest), False
    )

    class Telltale:
        telltale_attribute = 2.0

    telltale_cell = Telltale()

    def telltale_function(telltale_tree, *, telltale_text):
        return {telltale_text: telltale_tree[mark] * telltale_cell.telltale_attribute}

    Tracked(telltale_function).check({mark: noise(4)}, telltale_text=f"'\n{mark}\"")
    assert {text.split()[0] for text in texts} >= {"def", "define"}
    assert not any(mark in text.lower() for text in texts)


COUNT_COMPILES = """
    import llvmlite.binding as llvm
    emit, compiles = llvm.TargetMachine.emit_object, []
    llvm.TargetMachine.emit_object = lambda *args: compiles.append(1) or emit(*args)
    assert dg.jit(lambda x: np.sum(x * x))(np.arange(4.0)) == 14
    print(len(compiles))
"""


def test_the_cache_on_disk_survives_two_writers_and_damage(tmp_path):
    def compiles():
        return int(output(COUNT_COMPILES, DUCKGRAD_CACHE_DIR=tmp_path))

    writers = [start(COUNT_COMPILES, DUCKGRAD_CACHE_DIR=tmp_path) for _ in range(2)]
    assert sum(int(finish(writer)) for writer in writers) >= 2
    assert compiles() == 0
    first, second = tmp_path.iterdir()
    second.write_bytes(first.read_bytes())  # sound, but another kernel's
    first.write_bytes(first.read_bytes()[:-9])
    assert compiles() == 2
    assert compiles() == 0


@pytest.mark.parametrize("obstacle", ["a file", "read-only", "a folder for an entry"])
def test_a_cache_that_cannot_be_written_costs_only_a_compile(obstacle, tmp_path, monkeypatch):
    text, folder = "define i64 @seven() { ret i64 7 }", tmp_path / "cache"
    monkeypatch.setenv("DUCKGRAD_CACHE_DIR", str(folder))
    if obstacle == "a file":
        folder.touch()
    elif obstacle == "read-only":
        folder.mkdir(0o500)
    else:
        machine.Code(text)
        (entry,) = folder.iterdir()
        entry.unlink(), entry.mkdir()
    code = machine.Code(text)
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(code.address("seven"))() == 7
    assert len(list(tmp_path.rglob("*"))) <= 2  # no temporary file is left behind


def substitution(a):
    x = np.zeros(len(a), a.dtype)
    for i in range(len(a)):
        x[i] = (1 - a[i, :i] @ x[:i]) / a[i, i] + np.max(a[: i + 1, i])
    return np.sum(x**2)


def shrinking_tree(a):
    v = a.ravel()[: 3 * len(a)].copy()
    for n in range(len(a) - 1, 0, -1):
        v[:n] = np.maximum(0.5 * v[1 : n + 1] + np.exp(-v[2 * n : 0 : -2]), 0.9)
        v[1 : n + 1] += 0.01 * np.concatenate([v[n - 1 : n], v[: n - 1]])
    return v[0]


def independent_rows(a):
    out, grid = np.zeros((len(a), 40), a.dtype), np.resize(a, (len(a), 40, 40))
    for i in range(len(a)):
        out[i] = np.sum(grid[i] * grid[0, 0], axis=1)
    return np.sum(out**2)


@pytest.mark.parametrize("f", [substitution, shrinking_tree, independent_rows])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_longer_unrolled_loop_compiles_no_more_kernels(f, dtype, monkeypatch):
    compiled, compile_one = [], routines._compile
    monkeypatch.setattr(routines, "_routines", BoundedCache(2048))
    monkeypatch.setattr(routines, "_compile", lambda t: compiled.append(t) or compile_one(t))
    gradient = dg.value_and_grad(f)
    for n in (48, 96):
        compiled.clear()
        a = (np.eye(n) + 0.01 * np.cos(np.arange(n * n)).reshape(n, n)).astype(dtype)
        for found, wanted in zip(dg.jit(gradient)(a), gradient(a)):
            np.testing.assert_allclose(found, wanted, 1e-3 if dtype is np.float32 else 1e-10, 1e-6)
    assert len(compiled) <= 10
