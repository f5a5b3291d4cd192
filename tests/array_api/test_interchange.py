import array

import array_api_strict
import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same


@pytest.mark.parametrize("convert", [dg.asarray, dg.from_dlpack])
def test_memory_is_shared_unless_a_copy_is_asked_for(convert):
    a = np.zeros((3, 4))
    convert(a.T[::2])[1, 0] = 1
    convert(a, copy=True)[0, 0] = 1
    assert np.flatnonzero(a).tolist() == [2]


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([1.0], None),
        (1.0, None),
        (np.ones(2), dg.float32),
        (dg.ones(2), dg.float32),
        (np.ones(2, ">f8"), None),
        (np.zeros(17, "u1")[1:].view("f8"), None),
        (np.ma.array([1.0], mask=True), None),
    ],
)
def test_copy_false_raises_where_a_copy_is_needed(data, dtype):
    with pytest.raises(ValueError, match="copy"):
        dg.asarray(data, dtype=dtype, copy=False)


@pytest.mark.parametrize("options", [{}, {"copy": True}, {"dtype": dg.float32}, {"device": "cpu"}])
def test_asarray_keeps_the_tape(options):
    def f(x):
        return dg.asarray([x, 2 * dg.asarray(x, **options)], **options).sum()

    assert dg.grad(f)(1.0) == 3


def test_asarray_of_a_scalar_is_a_0d_array():
    first = second = dg.asarray(dg.ones(2).sum())
    second += 1
    assert first == 3


def test_buffers_and_other_namespaces_are_taken():
    assert_same(dg.asarray(array.array("f", [1, 2])), np.array([1, 2], "f"))
    assert_same(dg.asarray(b"\x01\x02"), np.array([1, 2], "u1"))
    strict = array_api_strict.zeros(2)
    dg.asarray(strict, copy=False)[0] = 1
    assert strict[0] == 1


def test_masked_elements_become_nan_or_are_refused():
    counts = np.ma.array([1, 2], mask=[False, True])
    assert_same(dg.asarray(counts, dtype=dg.float32), np.array([1, np.nan], "f"))
    with pytest.raises(dg.UnsupportedError, match="dtype=float"):
        dg.asarray(counts)


@pytest.mark.parametrize("data", ["text", [None], np.array(["2020"], "M8[Y]")])
def test_data_that_are_not_numbers_are_refused(data):
    with pytest.raises(dg.UnsupportedError, match="cannot hold"):
        dg.asarray(data)


def test_an_unknown_device_is_named():
    with pytest.raises(dg.DeviceError, match="abacus"):
        dg.zeros(2, device="abacus")


def test_dlpack_exports_shared_memory_and_never_a_gradient():
    t = dg.zeros(3)
    shared, copied = np.from_dlpack(t[::2]), np.from_dlpack(t, copy=True)
    t[2] = 1
    assert (shared.tolist(), copied.tolist()) == ([0, 1], [0, 0, 0])
    with pytest.raises(dg.GradientLostError, match="DLPack"):
        np.from_dlpack(dg.tensor([1.0], requires_grad=True))


def test_a_later_write_to_shared_memory_leaves_the_gradient_right():
    a, x = np.array([2.0]), dg.tensor([1.0], requires_grad=True)
    loss = (x * dg.from_dlpack(a)).sum()
    a[0] = 5
    loss.backward()
    assert x.grad == 2
