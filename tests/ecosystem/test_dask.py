import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from dask.base import tokenize
from dask.distributed import Client, LocalCluster

import duckgrad as dg
from tests.ecosystem.comparison import GAPS, X, Y, assert_value, assert_value_and_gradient

USES = {
    "anomaly": lambda a: da.exp(a) - a.mean(axis=0),
    "reductions": lambda a: a.std(axis=0) + a.max(axis=0) + da.nansum(a + GAPS, axis=0),
    "matmul": lambda a: a.T @ a,
    "rechunk": lambda a: da.concatenate([a, a[::-1]]).rechunk((5, 2)).reshape(-1),
    "cumsum": lambda a: a.cumsum(axis=0),
    "map_blocks": lambda a: a.map_blocks(np.tanh),
}


@pytest.mark.parametrize("name", USES)
def test_chunks_stay_tensors(name):
    assert_value_and_gradient(
        lambda x: USES[name](da.from_array(x, chunks=(2, 3))).compute(scheduler="synchronous")
    )


def test_chunks_are_computed_on_threads():
    assert_value(lambda x: (da.from_array(x, chunks=2) * Y).sum(axis=0).compute())


@pytest.mark.parametrize("use", ["lazy + t", "np.add(lazy, t)", "np.where(t > 0, t + 1, lazy)"])
def test_a_dask_array_stays_lazy_from_its_first_meeting_with_a_tensor(use):
    script = f"""
import dask.array as da, duckgrad as dg, numpy as np
lazy, t = da.ones(2), dg.ones(2)
print(({use}).compute())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[2. 2.]\n"


def test_tasks_are_one_only_if_their_tensors_are_interchangeable():
    plain, changed = dg.zeros(5000), dg.zeros(5000)
    assert tokenize(plain) == tokenize(changed)
    changed[2500] = 1
    leaves = [dg.tensor(plain, requires_grad=True) for _ in range(2)]
    assert len(set(map(tokenize, [plain, changed, *leaves]))) == 4


def test_a_gradient_summed_over_workers_is_the_gradient_of_one_process():
    def loss(w, x, y):
        return np.nansum((np.tanh(x * w) - y) ** 2)

    gradient, w = dg.jit(dg.grad(loss)), np.array([0.5, -1.0, 2.0])
    want = gradient(w, X, GAPS)  # it has been compiled here before it is sent
    where = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        Client(cluster) as client,
    ):
        chunks = zip(np.split(X, 3), np.split(GAPS, 3))
        parts = client.gather([client.submit(gradient, w, x, y) for x, y in chunks])
    np.testing.assert_allclose(sum(parts), want)
