"""What a release pickled still opens, and does what the same thing does when it is made today."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import duckgrad as dg
from duckgrad import drivers
from tests import released
from tests.oracles import assert_all_same, assert_same

FILES = sorted((Path(__file__).parent / "data").glob("*.pickle"))


@pytest.fixture(params=FILES, ids=[path.stem for path in FILES])
def path(request):
    return request.param


def opened(path, group):
    return {
        name: pickle.loads(data) for name, data in pickle.loads(path.read_bytes())[group].items()
    }


def behaviour(t):
    """What tells the four kinds of tensor apart."""
    widened = (t * np.ones(1, np.float16)).dtype
    return t.requires_grad, t.flags.writeable, isinstance(t, dg.numpy.ndarray), widened


def test_tensors_open_whole(path):
    found, today = opened(path, "tensors"), released.tensors()
    assert found.keys() == today.keys()
    today["read-only"] = today["read-only"].copy()  # a pickle has memory of its own
    for name, t in found.items():
        assert_same(t, today[name])
        assert behaviour(t) == behaviour(today[name])
    assert found["leaf"].grad is None
    np.sum(found["leaf with a grad"]).backward()
    assert_same(found["leaf with a grad"].grad, 3 * released.X**2 + 1)


def test_transformed_functions_give_their_results(path):
    found, today = opened(path, "functions"), released.functions()
    assert today.keys() - found.keys() <= {"grad of differentiable"}  # the first release had none
    for name in found:
        f, args = today[name]
        got, want = found[name](*args), f(*args)
        assert_all_same(*((got, want) if isinstance(want, tuple) else ([got], [want])))


def test_public_names_open_as_themselves(path):
    found, today = opened(path, "names"), released.names()
    assert len(found) > 300
    assert [name for name, thing in found.items() if thing != today[name]] == []


def test_attributes_of_a_tensor_open(path):
    found = opened(path, "attributes")
    assert found["flags"].c_contiguous
    assert list(found["flat"]) == list(released.X)
    assert found["bound method"]() == 4


def test_a_pickle_opens_in_a_process_that_has_not_imported_duckgrad(path):
    data = pickle.loads(path.read_bytes())["tensors"]["f8"]
    code = f"import pickle; print(pickle.loads({data!r}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{released.X}\n"


@pytest.mark.parametrize(
    ("path", "today"),
    [
        ("duckgrad.backends.registry.Backend", "Driver"),
        ("duckgrad.backends.metal.driver.Driver", "MetalDriver"),
        ("duckgrad.backends.cuda.driver.Driver", "CudaDriver"),
        *((f"duckgrad.backends.products.{name}", name) for name in ("Product", "Factor")),
        *((f"duckgrad.kernels.dialects.{name}", name) for name in ("Dialect", "MSL", "CUDA")),
    ],
)
def test_what_a_released_manual_told_drivers_to_import_is_still_there(path, today):
    module, _, name = path.rpartition(".")
    names = {}
    exec(f"import {module}; from {module} import {name} as imported", names)
    assert eval(path, names) is names["imported"] is getattr(drivers, today)
