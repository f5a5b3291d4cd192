"""Writes: what the tape saved survives them, scalars rebind, and recurrences cost O(n)."""

import sys
import tracemalloc

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.core import regions, tensor, views
from duckgrad.core.values import bind
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.errors import GradientLostError, TapeError
from tests.oracles import assert_same, numeric_gradient

X = np.array([0.5, -1.5, 2.0, 0.25])


def overwrites_a_saved_result(x):
    y = np.tanh(x)
    y[1:3] = 2.0
    return np.sum(y * y)


def overwrites_a_saved_operand(x):
    y = x * 1
    z = y[:2] * y[2:]
    y[::-1] *= y
    return np.sum(z) + np.sum(y)


def updates_the_pieces_of_a_split(x):
    whole = np.outer(x, x)
    top, bottom = np.vsplit(whole, 2)
    bottom *= top
    top.T[1] -= 3.0
    return np.sum(whole**2)


def reuses_an_ndarray(x):
    buffer, total = np.empty(4), 0.0
    for k in range(3):
        buffer[:] = np.arange(4.0) + k
        total = total + np.sum(np.sin(buffer * x))
    return total


def reuses_an_index_and_a_mask(x):
    index, mask, y = np.array([0, 0, 3]), np.array([True, False, True, False]), x * 1
    picked = y[index] ** 2
    y[mask] = 0.0
    y[index] = picked
    index[:], mask[:] = 1, False
    return np.sum(picked) + np.sum(y * x)


def repeats_an_index(x):
    y = np.zeros_like(x)
    y[[2, 0, 2, 2]] = x
    y[[0, 0, 1]] += x[:3]
    return np.sum(y**3)


def shifts_onto_itself(x):
    y = x * x
    y[1:] = y[:-1]
    y[:-1] += y[1:]
    return np.sum(y * x)


def assigns_a_list(x):
    y = np.zeros_like(x, shape=(2, 2))
    y[0] = [x[0] * x[1], 1.0]
    y[:, 1] += (x[2], x[3])
    return np.sum(y @ y)


def writes_through_a_row_that_the_data_chose(x):
    table = np.outer(x, x)
    best = np.argmax(x)
    row = table[best]
    tail = row[1:]
    tail *= x[1:]
    table[best, 0] = x[1]
    table[best] += 1.0
    table[best][3] = 0.5
    return np.sum(table**2) + np.sum(row * x)


def sorts_and_fills_in_place(x):
    y = np.stack([x, x**2])
    y[0].sort()
    y[1, :2].fill(x[3])
    return np.sum(y * np.arange(4))


@pytest.mark.parametrize(
    "f",
    [
        overwrites_a_saved_result,
        overwrites_a_saved_operand,
        updates_the_pieces_of_a_split,
        reuses_an_ndarray,
        reuses_an_index_and_a_mask,
        repeats_an_index,
        shifts_onto_itself,
        assigns_a_list,
        writes_through_a_row_that_the_data_chose,
        sorts_and_fills_in_place,
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_program_that_writes_has_its_true_gradient(f):
    points, compiled = np.stack([X, X[::-1]]), dg.jit(dg.value_and_grad(f))
    want = np.stack([numeric_gradient(f, x) for x in points])
    for x, slope in zip(points, want):
        for value, gradient in (dg.value_and_grad(f)(x), compiled(x)):
            assert_same(value, f(x))
            assert_same(gradient, slope, 1e-7)
        assert_same(dg.jvp(f, (x,), (X,))[1], slope @ X, 1e-7)
    assert_same(dg.vmap(dg.grad(f))(points), want, 1e-7)


def test_memory_shared_with_an_ndarray_may_change_before_backward():
    data, x = np.arange(4.0), dg.tensor(X, requires_grad=True)
    exported = dg.tensor(np.ones(4))
    loss = np.sum(dg.asarray(data)[::-1] * x) + np.sum(exported * x)
    data[:] = exported.numpy()[:] = np.nan
    loss.backward()
    assert_same(x.grad, np.array([4.0, 3, 2, 1]))


def test_a_scalar_rebinds_and_a_0d_array_is_written():
    x = dg.tensor([1.0, 2.0])
    total = other = x[0]
    total += 1
    assert (total, other, x[0]) == (2, 1, 1)
    cell = alias = x[1, ...]
    cell += 1
    assert (alias, x[1]) == (3, 3)


@pytest.mark.parametrize(
    ("write", "error"),
    [
        (lambda t: t.__setitem__([0, 9], 1.0), IndexError),
        (lambda t: t.__setitem__(slice(None), [1.0, 2.0]), ValueError),
        (lambda t: t.__setitem__(0, "a"), ValueError),
        (lambda t: t.__iadd__(1j), TypeError),
        (lambda t: t.put([0, 9], 1.0), IndexError),
        (lambda t: np.copyto(t, np.ones(4, complex)), TypeError),
        (lambda t: np.broadcast_to(t, (2, 4)).fill(0), ValueError),
    ],
)
def test_a_failed_write_leaves_its_target_alone(write, error):
    x = dg.tensor(X, requires_grad=True)
    t = 2 * x
    with pytest.raises(error):
        write(t)
    assert_same(t, 2 * X)
    t.sum().backward()
    assert_same(x.grad, np.full(4, 2.0))


def test_a_read_only_ndarray_and_a_leaf_refuse_writes():
    frozen = X.copy()
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        dg.asarray(frozen)[1:][0] = 1.0
    with pytest.raises(TapeError, match="no_grad"):
        dg.tensor(X, requires_grad=True)[:2].flat[0] = 1.0


@pytest.mark.parametrize(
    "write",
    [
        lambda a, v: np.copyto(a, v),
        lambda a, v: np.put(a, [0, 3], v),
        lambda a, v: np.putmask(a, np.eye(2, dtype=bool), v),
        lambda a, v: np.place(a, np.eye(2, dtype=bool), v),
        lambda a, v: np.put_along_axis(a, np.array([[0, 1]]), v, 0),
    ],
)
def test_an_ndarray_takes_a_tensor_only_if_no_gradient_is_lost(write):
    got, want = np.zeros((2, 2)), np.zeros((2, 2))
    with pytest.raises(GradientLostError):
        write(got, dg.tensor(X[:2], requires_grad=True))
    assert not got.any()
    write(got, dg.tensor(X[:2]))
    write(want, X[:2])
    assert_same(got, want)


@pytest.mark.parametrize("row", [(), (16,)])
def test_a_step_of_a_recurrence_does_not_copy_the_array(row, monkeypatch):
    size, steps = 2**18, 60
    growths, held, write = [], [0], regions.strided

    def tallied(*args, **params):
        """Each step takes a region, so the peaks between those add up what is allocated."""
        growths.append(tracemalloc.get_traced_memory()[1] - held[0])
        tracemalloc.reset_peak()
        held[0] = tracemalloc.get_traced_memory()[0]
        return write(*args, **params)

    def recurrence(x):
        u = np.zeros_like(x, shape=(size // x.size, *row))
        u[0] = x
        for i in range(1, steps):
            u[i] = np.sin(u[i - 1]) * u[i - 1]
        return np.sum(u)

    monkeypatch.setattr(regions, "strided", tallied)
    tracemalloc.start()
    try:
        dg.grad(recurrence)(np.ones(row))
    finally:
        tracemalloc.stop()
    assert len(growths) >= steps
    assert sum(growths) < 6 * size * 8  # a few arrays in all, not one for each step


def test_a_million_steps_run_backward_and_are_freed():
    x = dg.tensor(1.0, requires_grad=True)
    value, negative = views.read(x), UFUNCS[np.negative]
    for _ in range(1_000_000):
        value = bind(negative, (value,), {})  # what ``-y`` records, without the time to dispatch
    tensor.wrap(value).backward(retain_graph=True)
    assert x.grad == 1
    before = sys.getallocatedblocks()
    del value
    assert sys.getallocatedblocks() < before - 1_000_000
