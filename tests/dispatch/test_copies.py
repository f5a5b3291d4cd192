import copy
import pickle

import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same


def repickled(x):
    return pickle.loads(pickle.dumps(x))


each_way = pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, repickled])


@each_way
@pytest.mark.parametrize("dtype", ["?", "i2", "f2", "f8", "c8"])
def test_a_duplicate_of_a_view_has_its_elements_in_memory_of_its_own(duplicate, dtype):
    a = np.arange(12).reshape(3, 4).astype(dtype)
    t = dg.tensor(a)
    made = duplicate(np.broadcast_to(t.T[::-2], (2, 2, 3)))
    assert_same(made, np.broadcast_to(a.T[::-2], (2, 2, 3)))
    made[...] = 1
    assert_same(t, a)


@each_way
def test_a_leaf_becomes_a_separate_leaf_with_the_same_grad(duplicate):
    x = dg.tensor([1.0, 2.0], requires_grad=True)
    (x * x).sum().backward()
    y = duplicate(x)
    y.sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([2, 4], [3, 5])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_gradient_flows_through_a_copy_of_an_intermediate(duplicate):
    assert dg.grad(lambda x: duplicate(x) * duplicate(2 * x))(3.0) == 12


def test_pickling_an_intermediate_is_refused():
    with pytest.raises(dg.GradientLostError, match=r"Pickling.*\n.*detach"):
        pickle.dumps(dg.tensor(1.0, requires_grad=True) * 2)


@each_way
def test_a_scalar_stays_a_scalar(duplicate):
    first = second = duplicate(dg.ones(2)[0])
    second += 1
    assert (first, second) == (1, 2)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, repickled])
def test_tied_parameters_stay_tied(duplicate):
    w = dg.tensor([1.0], requires_grad=True)
    first, second = duplicate([w, w])
    assert first is second is not w


def test_out_of_band_buffers_give_a_writeable_tensor():
    buffers = []
    data = pickle.dumps(dg.zeros(3), protocol=5, buffer_callback=buffers.append)
    t = pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])
    t += 1
    assert t.tolist() == [1, 1, 1]
