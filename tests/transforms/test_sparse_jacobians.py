"""Sparse Jacobians and Hessians, against dense ones and against patterns that are known."""

import importlib.util
import pickle
import random
import warnings

import numpy as np
import pytest
from scipy import fft, integrate, ndimage, optimize, sparse
from scipy.sparse.linalg import spsolve

import duckgrad as dg
from duckgrad.capture.flow import forks, rolling
from duckgrad.scipy_rules.sparse import patterns as products
from duckgrad.sparsity import entries, facts, jacobians, sets
from duckgrad.sparsity.colouring import coloured
from tests.capture import test_random_loops as loops
from tests.fuzz.generation import generate

pytestmark = pytest.mark.filterwarnings("error::duckgrad.JitWarning")

N = 24
RNG = np.random.default_rng(0)
X, Y = RNG.uniform(-1, 1, (2, N))
PAIRS = RNG.permutation(np.arange(2 * N) // 2).reshape(2, N)
LAPLACIAN = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(N, N)).tocsr()
BAND = LAPLACIAN.toarray()


def agrees(found, dense):
    assert type(found) is sparse.csr_array
    found.check_format()
    np.testing.assert_allclose(found.toarray(), np.reshape(dense, found.shape), 1e-9, 1e-11)


def uncompiled(transform, *args):
    """The same function, with no compiled program: that takes most of a small test's time."""
    made = transform(*args, sparse=True)
    made.compiled = made.compiled.__wrapped__
    return made


@pytest.fixture
def searches(monkeypatch):
    """The patterns that have been found."""
    found, search = [], jacobians.pattern_of
    monkeypatch.setattr(jacobians, "pattern_of", lambda *a: found.append(search(*a)) or found[-1])
    return found


@pytest.fixture
def native_loops(monkeypatch):
    monkeypatch.setattr(rolling, "MOST_UNROLLED", 0)
    monkeypatch.setattr(rolling, "MANY_STEPS", 2)


def assembled(x):
    out = np.zeros(N)
    np.add.at(out, PAIRS[0], np.sin(x[PAIRS[1]]))
    return out


def overwritten(x):
    out = np.sin(x)
    out[[0, 0, 5]] = x[7:10]
    out[10:14] = 0
    return out


def stencil(x):
    out = np.zeros(N)
    for i in range(N):
        out[i] = x[i] if i in (0, N - 1) else x[i - 1] * x[i + 1]
    return out


def edges(x):
    out = np.zeros(N)
    for k in range(N):
        out[PAIRS[0, k]] += np.exp(x[PAIRS[1, k]])
    return out


def relaxed(x):
    u = x
    for _ in range(3000):
        u = u - 1e-4 * np.sin(u) * x[::-1]
    return u


def newton(x):
    u = np.ones(N)
    while np.max(np.abs(u**3 + u - x)) > 1e-12:
        u = u - (u**3 + u - x) / (3 * u**2 + 1)
    return u


def blocks(x):
    return x.reshape(-1, 2, 2) + 3 * np.eye(2)


#: Programs whose patterns have just the entries that are not zero at a general point.
EXACT = {
    "differences": lambda x: np.diff(x**2, 2),
    "roll": lambda x: np.roll(x, 1) * np.roll(x, -2),
    "gather": lambda x: x[PAIRS[0]] * np.exp(x[PAIRS[1]]),
    "scatter": assembled,
    "the last write wins": overwritten,
    "reduction": lambda x: np.prod(x.reshape(4, 3, 2), (0, 2)),
    "a mean": lambda x: np.exp(x - x.mean()),
    "running sum": lambda x: np.cumsum(x.reshape(4, 6) ** 2, 1),
    "running product": lambda x: np.cumprod(x.reshape(4, 6), 0),
    "stacked product": lambda x: blocks(x) @ blocks(x[::-1]),
    "einsum": lambda x: np.einsum("nij,nj->ni", blocks(x), x[:12].reshape(6, 2)),
    "stacked solve": lambda x: np.linalg.solve(blocks(x), np.array([[1.0], [2.0]])),
    "stacked eigenvalues": lambda x: np.linalg.eigvalsh(blocks(x) + blocks(x).mT),
    "many right-hand sides": lambda x: np.linalg.solve([[2.0, 1], [1, 3]], x.reshape(2, -1)),
    "zeros in a matrix": lambda x: np.sin(BAND @ x) + x @ np.triu(BAND),
    "zeros in a factor": lambda x: np.sum(BAND * np.sin(x[:, None] - 2 * x), 1),
    "a fixed mask": lambda x: np.where(np.arange(N) % 3 == 0, x[::-1], x**2),
    "no slope": lambda x: x * dg.stop_gradient(x[::-1]) + np.floor(x.sum()),
    "convolution": lambda x: np.convolve(x**2, [1.0, 2, 3], "same"),
    "Fourier": lambda x: np.abs(np.fft.rfft(x.reshape(8, 3))),
    "cosine transform": lambda x: fft.dct(x.reshape(2, 12), axis=0),
    "filter": lambda x: ndimage.convolve(x.reshape(4, 6), [[0, 1, 0], [1, -4.5, 1], [0, 1, 0]]),
    "sparse matrix": lambda x: LAPLACIAN @ np.exp(x),
    "a full row and column": lambda x: np.append(x[1:] ** 2 * x[0], np.sum(x**3)),
    "vmap": lambda x: dg.vmap(lambda p: p * np.linalg.norm(p))(x.reshape(-1, 3)),
    "jit": lambda x: dg.jit(lambda u: u[1:] * u[:-1])(x),
    "checkpoint": lambda x: dg.checkpoint(lambda u: u[PAIRS[0]] * u)(x),
    "scan": lambda x: dg.scan(lambda c, r: (r, c * r), x[:4], x.reshape(6, 4), reverse=True)[1],
    "a loop with indices": stencil,
    "a loop with a table": edges,
    "a long loop": relaxed,
    "a loop of unknown length": newton,
}


@pytest.mark.parametrize("name", EXACT)
def test_the_pattern_is_exact(name, native_loops):
    found, dense = dg.jacobian(EXACT[name], sparse=True)(X), dg.jacobian(EXACT[name])(X)
    agrees(found, dense)
    assert found.nnz == np.count_nonzero(dense)


@pytest.mark.parametrize("name", sorted(EXACT.keys() - {"a long loop"}))
def test_a_hessian_is_the_dense_one(name, native_loops):
    def loss(x):
        return np.sum(np.sin(EXACT[name](x)))

    found, dense = uncompiled(dg.hessian, loss)(X), dg.hessian(loss)(X)
    agrees(found, dense)
    assert found.nnz <= 2 * np.count_nonzero(dense)


def forked(x):
    if x[0] > 0:
        return x**2
    return np.sin(x[::-1])


def upwind(x):
    out = np.zeros(N)
    for i in range(1, N - 1):
        if x[i] > 0:
            out[i] = x[i] * x[i - 1]
        else:
            out[i] = x[i] * x[i + 1]
    return out


@dg.custom_jvp
def reverse(x):
    return np.array(x.tolist()[::-1])


reverse.defjvp(lambda xs, dxs: (reverse(*xs), dxs[0][::-1]))

#: Programs whose entries come and go, each with the size of the union.
CHANGING = {
    "where": (lambda x: np.where(x > 0, x, x[::-1] ** 2), 2 * N),
    "maximum": (lambda x: np.maximum(x[1:], x[:-1]), 2 * (N - 1)),
    "a product that is zero": (lambda x: np.maximum(x, 0) * x[::-1], 2 * N),
    "a branch": (forked, 2 * N),
    "a branch in a loop": (upwind, 3 * (N - 2)),
    "sort": (lambda x: np.sort(x.reshape(-1, 4)), 4 * N),
    "computed indices": (
        lambda x: np.take_along_axis(x.reshape(-1, 4), np.argsort(x.reshape(-1, 4)), 1),
        4 * N,
    ),
    "a custom function": (lambda x: np.append(reverse(x[:4]), x[4:]), 16 + N - 4),
}


@pytest.mark.parametrize("name", CHANGING)
def test_one_pattern_serves_every_point(name, searches, native_loops):
    f, size = CHANGING[name]
    jacobian = dg.jacobian(f, sparse=True)
    for x in (X, -X, Y):
        agrees(found := jacobian(x), dg.jacobian(f)(x))
        assert found.nnz == size
    assert len(searches) == 1


def test_a_value_that_python_reads_is_guarded():
    def f(x):
        return [x**2, x[::-1] ** 3, np.roll(x, 3)][int(x[0])]

    jacobian = dg.jacobian(f, sparse=True)
    for first in (0.5, 1.5, 2.5, 0.7):
        agrees(jacobian(x := np.append(first, X)), dg.jacobian(f)(x))


def test_a_pattern_that_keeps_changing_is_found_in_each_call():
    def f(x):
        return x[x > 0] ** 2

    jacobian = dg.jacobian(f, sparse=True)
    with pytest.warns(dg.JitWarning):
        for shift in range(8):
            agrees(found := jacobian(x := np.roll(X, shift)), dg.jacobian(f)(x))
            assert found.nnz == np.count_nonzero(x > 0)


def test_computed_indices_that_reach_too_far_are_guarded(monkeypatch):
    monkeypatch.setattr(facts, "MOST_ADDRESSES", 100)
    jacobian = dg.jacobian(lambda x: x[np.argsort(x)], sparse=True)
    for x in (X, Y, X):
        agrees(found := jacobian(x), np.eye(N)[np.argsort(x)])
        assert found.nnz == N


@pytest.mark.parametrize("size", [N, 2000])
@pytest.mark.parametrize("kind", ["captured", "argument", "floats"])
def test_a_change_of_an_index_is_seen(kind, size, searches):
    index = RNG.integers(N, size=size).astype(float if kind == "floats" else int)
    args = () if kind == "captured" else (index,)
    jacobian = dg.jacobian(lambda x, i=index: x[i.astype(int)] ** 2, sparse=True)
    for changes in range(3):
        for x in (X, Y):
            agrees(found := jacobian(x, *args), np.diag(2 * x)[index.astype(int)])
        assert found.nnz == size and len(searches) == changes + 1
        index[3] = (index[3] + 1) % N


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
@pytest.mark.parametrize("is_captured", [False, True])
def test_a_change_of_a_matrix_is_seen(convert, is_captured):
    a = convert(BAND)
    jacobian = dg.jacobian(lambda x, a=a: a @ x, sparse=True)
    for place in [(0, 0), (0, 1), (2, 9)]:
        with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
            a[place] = 5
        agrees(found := jacobian(X, *[a][is_captured:]), sparse.csr_array(a).toarray())
        assert found.nnz == sparse.csr_array(a).nnz


def test_other_arguments_change_the_values_and_not_the_pattern(searches):
    jacobian = dg.jacobian(lambda t, x, w: t * w * x**2, 1, sparse=True)
    for t, w in [(0.0, np.zeros(N)), (2.0, Y), (3.0, -X)]:
        agrees(jacobian(t, X, w=w), np.diag(2 * t * w * X))
    assert len(searches) == 1


def test_a_result_may_be_changed_in_place():
    jacobian = dg.jacobian(lambda x: np.maximum(x, 0), sparse=True)
    jacobian(X).eliminate_zeros()
    agrees(jacobian(-X), np.diag(X < 0))


def test_a_work_array_outside_the_function_serves():
    work = np.zeros(N)

    def f(x):
        work[1:] = x[1:] * x[:-1]
        return work

    jacobian = dg.jacobian(f, sparse=True)
    for x in (X, Y):
        found = jacobian(x)
        np.testing.assert_allclose(work[1:], x[1:] * x[:-1])
        agrees(found, dg.jacobian(f)(x))


def test_a_wide_product_with_a_sparse_matrix_is_exact(monkeypatch):
    monkeypatch.setattr(products, "_MOST_TERMS", 0)

    def f(x):
        return LAPLACIAN[:8, :8].multiply(x[:8]).tocsr() @ x.reshape(8, 3)

    agrees(found := dg.jacobian(f, sparse=True)(X), dense := dg.jacobian(f)(X))
    assert found.nnz == np.count_nonzero(dense)


def test_trees_and_extras_are_nested_as_for_a_dense_jacobian():
    def f(p, y):
        return {"a": p["u"] * y * p["k"], "b": (y.sum(), np.ones(2))}, p["u"][0]

    args = {"u": X.reshape(4, 6), "k": 2.0}, Y[:6]
    found, extra = dg.jacobian(f, (0, 1), True, sparse=True)(*args)
    dense, expected = dg.jacobian(f, (0, 1), True)(*args)
    assert type(extra) is np.ndarray and np.array_equal(extra, expected)
    assert found["a"][0]["u"].shape == (N, N) and found["b"][0][1].shape == (1, 6)
    for a, b in zip([found["a"], *found["b"]], [dense["a"], *dense["b"]]):
        for one, other in [(a[0]["u"], b[0]["u"]), (a[0]["k"], b[0]["k"]), (a[1], b[1])]:
            agrees(one, other)


def test_one_array_may_be_two_arguments():
    by_x, by_y = dg.jacobian(lambda x, y: x * y[::-1] ** 2, (0, 1), sparse=True)(X, X)
    agrees(by_x, np.diag(X[::-1] ** 2))
    agrees(by_y, np.diag(2 * X * X[::-1])[:, ::-1])


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: x[1:] * x[:-1], X.astype("f4")),
        (lambda x: np.exp(1j * x[1:]) * x[0], X),
        (lambda z: np.abs(z[1:] * z[0]), X + 1j * Y),
        (lambda z: z[1:] * z[:-1], X + 1j * Y),
        (lambda x: x * 2, X[:0]),
        (lambda x: x.T[::2] ** 2, X.reshape(4, 6)[:, ::-1]),
    ],
)
def test_dtypes_and_layouts_are_those_of_a_dense_jacobian(f, x):
    found, dense = (dg.jacobian(f, holomorphic=True, sparse=s)(x) for s in (True, False))
    assert found.dtype == dense.dtype
    np.testing.assert_allclose(found.toarray().ravel(), dense.ravel(), 1e-6)


def test_a_nan_stays_in_its_own_entries():
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        found = dg.jacobian(lambda x: np.diff(np.sqrt(x)), sparse=True)(
            np.array([1.0, -1, 4, 4, 4])
        )
    assert np.array_equal(np.isnan(found.toarray()).sum(0), [0, 2, 0, 0, 0])


def bratu(u, rate=1.0):
    return LAPLACIAN @ u * N**2 + rate * np.exp(u)


def test_jit_goes_around_it():
    def step(u):
        return u - spsolve(dg.jacobian(bratu, sparse=True)(u).tocsc(), bratu(u))

    compiled, stepper = dg.jit(dg.jacobian(bratu, sparse=True)), dg.jit(step)
    for x in (X, Y):
        agrees(compiled(x), dense := dg.jacobian(bratu)(x))
        np.testing.assert_allclose(stepper(x), x - np.linalg.solve(dense, bratu(x)))


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_compiled_function_returns_a_matrix_of_its_own(form):
    compiled = dg.jit(lambda x: (LAPLACIAN + sparse.diags_array(x)).asformat(form))
    first, second = compiled(X), compiled(Y)
    assert first.format == form and type(first.data) is np.ndarray
    np.testing.assert_allclose(first.toarray(), BAND + np.diag(X))
    np.testing.assert_allclose(second.toarray(), BAND + np.diag(Y))


def test_it_can_be_differentiated():
    def loss(x, is_sparse):
        return np.sum((dg.jacobian(bratu, sparse=is_sparse)(x) @ Y) ** 2)

    np.testing.assert_allclose(dg.grad(loss)(X, True), dg.grad(loss)(X, False))


def test_it_pickles():
    (jacobian := dg.jacobian(bratu, sparse=True))(X)
    agrees(pickle.loads(pickle.dumps(jacobian))(Y), dg.jacobian(bratu)(Y))


def test_scipys_solvers_take_it():
    fit = optimize.least_squares(bratu, np.zeros(N), dg.jacobian(bratu, sparse=True), args=(2.0,))
    assert sparse.issparse(fit.jac) and np.abs(bratu(fit.x, 2.0)).max() < 1e-4

    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    options = {"jac": dg.grad(rosenbrock), "hess": dg.hessian(rosenbrock, sparse=True)}
    for method in ("trust-constr", "Newton-CG"):
        best = optimize.minimize(rosenbrock, np.full(N, 1.2), method=method, **options)
        np.testing.assert_allclose(best.x, 1, atol=1e-3)

    def rates(t, u, rate):
        return bratu(u, rate)

    for method in ("BDF", "Radau"):
        jac = dg.jacobian(rates, 1, sparse=True)
        run = integrate.solve_ivp(rates, (0, 5), np.zeros(N), method, args=(2.0,), jac=jac)
        np.testing.assert_allclose(run.y[:, -1], fit.x, atol=1e-3)


def test_what_cannot_fit_in_memory_is_refused():
    x = np.ones(2_000_000)
    for transform, f in [(dg.jacobian, np.sin), (dg.hessian, lambda x: np.sum(x**3))]:
        with pytest.raises(MemoryError, match="sparse=True"):
            transform(f)(x)
    with pytest.raises(MemoryError, match="not sparse"):
        dg.jacobian(lambda x: x - x.mean(), sparse=True)(x[:500_000])


def test_a_function_with_no_trace_is_refused():
    def f(x):
        with dg.no_grad():
            y = dg.tensor(np.ones(N))
            y.numpy()
        y[0] = x[0]
        return y

    with pytest.raises(dg.UnsupportedError, match="leave out sparse=True"):
        dg.jacobian(f, sparse=True)(X)


@pytest.mark.parametrize(
    ("rows", "columns", "count"), [(0, 0, 3), (1, 0, 4), (0, 1, 4), (1, 1, 5), (2, 2, 7)]
)
def test_full_rows_and_columns_cost_one_colour_each(rows, columns, count):
    pattern = BAND != 0
    pattern = np.block([[pattern, np.ones((N, columns))], [np.ones((rows, N + columns))]])
    assert coloured(sparse.csr_array(pattern != 0)).directions == count


@pytest.mark.parametrize("repeats", [False, True])
def test_terms_of_gathered_rows_take_a_colour_for_each_result(repeats, monkeypatch):
    found = []
    monkeypatch.setattr(entries, "coloured", lambda *a: found.append(coloured(*a)) or found[-1])
    first = RNG.integers(4, size=50)
    second = RNG.integers(4 - 4 * repeats, 8, size=50) % 8

    def f(x, scale):
        a, b = x.reshape(8, 3)[first], x.reshape(8, 3)[second]
        return np.stack([np.sum(a * np.sin(b), 1), np.prod(a + 2 * b, 1)], 1), scale**2

    (by_x, _), (_, by_scale) = dg.jacobian(f, (0, 1), sparse=True)(X, Y)
    agrees(by_x, dg.jacobian(f)(X, Y)[0])
    agrees(by_scale, np.diag(2 * Y))
    assert found[0].directions == 2


@pytest.mark.parametrize("seed", range(20))
def test_any_pattern_is_recovered(seed):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=(40, 30)) * (rng.random((40, 30)) < 0.04)
    a[rng.integers(40, size=seed % 3)] = a[:, rng.integers(30, size=seed % 4)] = 1.5
    agrees(uncompiled(dg.jacobian, lambda x: a @ x)(np.ones(30)), a)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("small", [2, sets.SMALL])
def test_random_programs(small, monkeypatch):
    monkeypatch.setattr(sets, "SMALL", small)
    compared = 0
    for seed in range(100 * small, 100 * small + 120):
        program = generate(seed)
        values = [np.nan_to_num(x, nan=0.3, posinf=1.1, neginf=-0.7) for x in program.values()]
        floats = tuple(k for k, x in enumerate(values) if x.dtype.kind == "f")

        def f(*args, program=program):
            outputs = program.run([dg.asarray(x, copy=True) for x in args])
            return np.concatenate([np.zeros(0), *(np.ravel(out) for out in outputs)])

        def loss(*args, f=f):
            return np.sum(np.sin(f(*args)))

        g = f if seed % 2 or not floats else dg.grad(loss, floats[0])
        try:
            dense = dg.jacobian(g, floats)(*program.arguments(values))
        except (TypeError, ValueError, IndexError):  # NumPy's own refusal of these values
            continue
        for found, want in zip(
            uncompiled(dg.jacobian, g, floats)(*program.arguments(values)), dense
        ):
            if np.isfinite(want).all() and np.isfinite(found.data).all():
                scale, compared = 1 + np.abs(want).max(initial=0), compared + 1
                got = found.toarray().reshape(want.shape)
                np.testing.assert_allclose(got, want, 1e-3, 1e-4 * scale, err_msg=repr(program))
    assert compared > 120


#: Gives each element of the state an argument of its own, and returns them all.
SEPARATE = """
from types import SimpleNamespace

def start(p):
    u, v, w = (p[k * N : (k + 1) * N].copy() for k in range(3))
    line, A = np.linspace(0, 1, N), p[3 * N : -2].reshape(N, N).copy()
    holders = (0.0, v), SimpleNamespace(u=np.ones(N), s=0), {"s": 0.0}, [0.5], [line], [0.0] * N
    return p[-1], p[-2], 0, 0, None, u, v, w, A, np.eye(N), line, *holders

def weighed(a, b, c, k, last, u, v, w, A, B, *others):
    return np.concatenate(([a, b, c], u, v, w, A, B), axis=None)

def loss(p):
    return np.sum(np.sin(f(p)))
"""


@pytest.mark.parametrize("seed", range(10))
def test_random_loops(seed, tmp_path, monkeypatch, native_loops):
    choose = random.Random(seed)
    source = loops.random_source(choose).replace("return bent(a + b + u[k])", "break")
    (path := tmp_path / f"program{seed}.py").write_text(source + SEPARATE)
    monkeypatch.setattr(forks, "MOST_GATED", choose.choice([(0, 0), (16, 4096)]))
    spec = importlib.util.spec_from_file_location("program", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    transform, f = (dg.hessian, module.loss) if seed % 2 else (dg.jacobian, module.f)
    made = transform(f, sparse=True)
    for p in np.random.default_rng(seed).uniform(0.05, 0.9, (3, loops.N * (loops.N + 3) + 2)):
        agrees(made(p), transform(f)(p))
