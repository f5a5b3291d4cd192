"""Every sample call, against NumPy for values and finite differences for derivatives."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.dispatch.overrides import FUNCTIONS, name_of
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.errors import UnsupportedError
from tests.oracles import NUMPY, assert_all_same, inner, random_like, slope
from tests.samples import collect

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLES = collect()


def is_float(x):
    return isinstance(x, np.ndarray | np.generic | dg.Tensor) and x.dtype.kind in "fc"


def each(samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda sample: sample.name)


every_sample = each(SAMPLES)
FLOAT_SAMPLES = [sample for sample in SAMPLES if any(map(is_float, sample.inputs))]
smooth_samples = each([sample for sample in FLOAT_SAMPLES if sample.smooth])


def expected(sample, inputs):
    return sample.run([x.copy() for x in inputs], oracle=True)


def recording(inputs):
    return [dg.tensor(x, requires_grad=is_float(x)) for x in inputs]


def floats_of(sample):
    return [x for x in sample.inputs if is_float(x)]


def loss_of(sample, oracle=False):
    """A scalar function of the float inputs that is curved in every finite result."""
    reference = expected(sample, sample.inputs)

    def loss(*floats):
        given = iter(floats)
        constant = np.copy if oracle else dg.tensor
        inputs = [next(given) if is_float(x) else constant(x) for x in sample.inputs]
        total = 0.0
        for k, (out, known) in enumerate(zip(sample.run(inputs, oracle), reference)):
            if is_float(known):
                terms = np.real(np.where(np.isfinite(known), out, 0) * random_like(known, k))
                total = total + np.sum(np.sin(terms / (1 + np.abs(np.nan_to_num(known)))))
        return total

    return loss


def gradient_of(sample):
    return dg.grad(loss_of(sample), tuple(range(len(floats_of(sample)))))


def test_every_registered_function_has_a_sample():
    sampled = {sample.function for sample in SAMPLES}
    numpys = [f for f in UFUNCS if vars(np._core.umath).get(f.__name__) is f]  # SciPy's join late
    registered = [f for f in (*numpys, *FUNCTIONS) if not isinstance(f, str)]
    reachable = [f for f in registered if NUMPY >= (2, 4) or "polynomial.pol" not in name_of(f)]
    assert [name_of(f) for f in reachable if f not in sampled] == []


@every_sample
def test_value_is_numpys(sample):
    want = expected(sample, sample.inputs)
    for inputs in (list(map(dg.tensor, sample.inputs)), recording(sample.inputs)):
        got = sample.run(inputs)
        assert_all_same(got, want)
        assert not any(isinstance(out, np.ndarray) for out in got)
        assert_all_same(inputs, sample.inputs)


@every_sample
def test_strided_inputs_give_the_same_value(sample):
    def strided(x):
        if not x.ndim:
            return dg.tensor(np.stack([x, x]), requires_grad=is_float(x))[1, ...]
        padded = np.ascontiguousarray(np.repeat(x[::-1], 2, axis=0).T)
        return dg.tensor(padded, requires_grad=is_float(x)).T[::-2]

    assert_all_same(sample.run(list(map(strided, sample.inputs))), expected(sample, sample.inputs))


def with_nan(x):
    x = x.copy()
    if x.size:
        x.flat[x.size // 2] = np.nan
    return x


VARIANTS = {
    "float32": lambda x: x.astype({"d": "f", "D": "F"}.get(x.dtype.char, x.dtype)),
    "nan": lambda x: with_nan(x) if is_float(x) else x,
    "empty": lambda x: x[:0] if x.ndim else x,
    "0-d": lambda x: np.asarray(x.flat[0]) if x.size else x,
}


#: What NumPy 2.4 answers and an earlier release refuses, or the other way round with a later one.
CHANGED = {("norm", "empty"), ("matrix_norm", "empty"), ("cond", "nan"), ("interp", "empty")}


@pytest.mark.parametrize("variant", VARIANTS)
@each([sample for sample in SAMPLES if sample.varies])
def test_unusual_inputs_give_numpys_value_or_error(sample, variant):
    if NUMPY != (2, 4) and (sample.name, variant) in CHANGED:
        pytest.skip("NumPy's releases disagree")
    inputs = list(map(VARIANTS[variant], sample.inputs))
    try:
        want = expected(sample, inputs)
    except Exception as error:
        with pytest.raises((type(error), ValueError, TypeError, IndexError, ZeroDivisionError)):
            sample.run(recording(inputs))
        return
    leaves = recording(inputs)
    got = sample.run(leaves)
    assert_all_same(got, want, 2e-4 if variant == "float32" else None)
    if recorded := [out for out in got if is_float(out) and getattr(out, "requires_grad", False)]:
        sum(np.sum(np.real(out)) for out in recorded).backward()
        grads = [(leaf.grad, leaf) for leaf in leaves if leaf.grad is not None]
        assert all((g.shape, g.dtype) == (leaf.shape, leaf.dtype) for g, leaf in grads)


@smooth_samples
def test_both_modes_match_finite_differences(sample):
    xs, loss = floats_of(sample), loss_of(sample)
    gradients = gradient_of(sample)(*xs)
    for k, (x, gradient) in enumerate(zip(xs, gradients)):
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
        directions = [random_like(y, 7 + k) * (j == k) for j, y in enumerate(xs)]
        want = pytest.approx(slope(loss_of(sample, True), xs, directions), rel=1e-5, abs=1e-7)
        assert inner(gradients, directions) == want
        assert dg.jvp(loss, xs, directions)[1] == want


@smooth_samples
def test_second_derivatives_match_finite_differences(sample):
    xs, gradient = floats_of(sample), gradient_of(sample)
    u, v = ([random_like(x, seed + k) for k, x in enumerate(xs)] for seed in (20, 40))
    everything = tuple(range(len(xs)))

    def reverse(*xs):
        return inner(gradient(*xs), u)

    def forward(*xs):
        return dg.jvp(loss_of(sample), xs, u)[1]

    want = pytest.approx(slope(reverse, xs, v), rel=1e-4, abs=1e-6)
    for first in (reverse, forward):
        assert dg.jvp(first, xs, v)[1] == want
        assert inner(dg.grad(first, everything)(*xs), v) == want


def nudged(sample, seed):
    """Inputs that differ from the sample's, and keep its ties, symmetries and signs."""
    return [np.asarray(x * (1 - seed / 1024)) if is_float(x) else x for x in sample.inputs]


def arrays_of(sample):
    def is_array(out):  # in a trace, a tensor stands in for one of Python's booleans
        return isinstance(out, dg.Tensor) and not isinstance(out, bool)

    return lambda *inputs: [out for out in sample.run(inputs) if is_array(out)]


@each([sample for sample in SAMPLES if sample.inputs])
def test_vmap_is_a_loop(sample):
    run = arrays_of(sample)
    members = [nudged(sample, seed) for seed in range(3)]
    count = len(sample.inputs)
    for mapped in {(0,) * count, (0,) + (None,) * (count - 1), (None,) * (count - 1) + (0,)}:
        rows = [[m[k] if a == 0 else members[0][k] for k, a in enumerate(mapped)] for m in members]
        inputs = [
            np.stack(column) if a == 0 else column[0] for column, a in zip(zip(*rows), mapped)
        ]
        try:
            got = dg.vmap(run, mapped)(*map(dg.tensor, inputs))
        except UnsupportedError:
            assert not sample.batches
        else:
            assert_all_same(
                got, [np.stack(o) for o in zip(*(run(*map(dg.tensor, r)) for r in rows))]
            )


@each([sample for sample in FLOAT_SAMPLES if sample.smooth and sample.batches])
def test_vmap_of_a_gradient_is_a_loop(sample):
    gradient = gradient_of(sample)
    members = [[x for x in nudged(sample, seed) if is_float(x)] for seed in range(2)]
    got = dg.vmap(gradient)(*map(np.stack, zip(*members)))
    assert_all_same(got, [np.stack(g) for g in zip(*(gradient(*m) for m in members))], 1e-9)


@pytest.mark.filterwarnings("error::duckgrad.errors.JitWarning")
@every_sample
def test_jit_returns_what_the_plain_call_returns(sample):
    gradient = gradient_of(sample) if floats_of(sample) else lambda: ()

    def both(*inputs):
        return [*arrays_of(sample)(*inputs), *gradient(*filter(is_float, inputs))]

    compiled = dg.jit(both)
    for seed in (0, 1):
        inputs = list(map(dg.tensor, nudged(sample, seed)))
        want = both(*inputs)
        # A gradient is no more precise than the narrowest result that it flows through.
        eps = max((float(np.finfo(out.dtype).eps) for out in want if is_float(out)), default=0)
        assert_all_same(compiled(*inputs), want, max(1e-9, 30 * eps))
