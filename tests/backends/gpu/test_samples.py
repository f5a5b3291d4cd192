"""Every sample call on each GPU backend, against the CPU."""

import re

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.core.devices import narrowed_dtype
from tests.oracles import assert_same, random_like
from tests.samples import collect

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLES = collect()


def each(samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda sample: sample.name)


def evaluated(sample, inputs):
    """The results, and the gradient of a weighted sum of them by each float input."""
    floats = [k for k, x in enumerate(inputs) if x.dtype.kind in "fc"]

    def loss(*given):
        chosen = dict(zip(floats, given))
        results = sample.run([chosen.get(k, x) for k, x in enumerate(inputs)])
        results = [out for out in results if isinstance(out, dg.Tensor)]
        terms = [out * random_like(out) for out in results if out.dtype.kind in "fc"]
        return sum(np.sum(np.real(term)) for term in terms) + 0.0, results

    if not floats or not sample.smooth:
        return loss(*(inputs[k] for k in floats))[1]
    gradient = dg.grad(loss, tuple(range(len(floats))), has_aux=True)
    gradients, results = gradient(*(inputs[k] for k in floats))
    return [*results, *gradients]


def check(sample, gpu, transform):
    inputs = [x.astype(narrowed_dtype(x.dtype, gpu)) for x in sample.inputs]
    want = evaluated(sample, list(map(dg.tensor, inputs)))
    run = transform(lambda *inputs: evaluated(sample, inputs))
    try:
        got = run(*(dg.tensor(x, device=gpu) for x in inputs))
    except dg.UnsupportedError as error:
        assert re.match(r"The device '(metal|opencl)' has no (float64|complex128)", str(error))
        assert any(out.dtype.char in "dD" for out in want)
        return
    for one, other in zip(got, want, strict=True):
        assert one.device == gpu or not inputs
        other = other.numpy().astype(narrowed_dtype(other.dtype, one.device))
        tolerance = {"f": 5e-4, "d": 1e-9}.get(other.dtype.char.lower())
        assert_same(one, other, tolerance)


@each(SAMPLES)
def test_values_and_gradients_are_the_cpus(sample, gpu):
    check(sample, gpu, lambda function: function)


@pytest.mark.filterwarnings("error::duckgrad.errors.JitWarning")
@each(SAMPLES[::8])
def test_compiled_values_and_gradients_are_the_cpus(sample, gpu):
    check(sample, gpu, dg.jit)
