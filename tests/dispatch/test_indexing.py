"""Indexing and reshaping, against NumPy on arrays of every layout."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import duckgrad as dg
from tests.oracles import assert_same

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)
shapes = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3)
ends = st.none() | st.integers(-4, 4)
slices = st.builds(slice, ends, ends, st.sampled_from([None, 1, 2, -1, -2]))


@st.composite
def layouts(draw):
    """A storage, and a function that makes a strided view of it."""
    shape = draw(shapes)
    steps = [draw(st.sampled_from([1, 1, 2, -1, -2])) for _ in shape]
    axes = draw(st.permutations(range(len(shape))))
    sizes = [n * abs(step) for n, step in zip(shape, steps)]
    storage = np.arange(1.0, 1 + math.prod(sizes)).reshape(sizes)
    key = (*(slice(None, None, step) for step in steps), ...)
    return storage, lambda a: a[key].transpose(axes)


@st.composite
def keys(draw, shape):
    """A key that mostly suits `shape`."""
    key, axis = [], 0
    while axis <= len(shape) and draw(st.integers(0, 4 if axis < len(shape) else 0)):
        n = shape[axis]
        index = st.integers(-n, max(n - 1, 0))
        kind = draw(st.sampled_from("iissaalmn.bx"))
        width = draw(st.integers(1, len(shape) - axis)) if kind == "m" else kind not in "nb."
        choices = {
            "i": index,
            "s": slices,
            "a": npst.arrays(
                np.int16, st.sampled_from([(), (1,), (2,), (2, 1), (2, 2)]), elements=index
            ),
            "l": st.lists(index, min_size=2, max_size=2),
            "m": npst.arrays(bool, shape[axis : axis + width]),
            "n": st.none(),
            ".": st.just(...),
            "b": st.sampled_from([True, False, np.True_]),
            "x": st.sampled_from([7, 0.5, [], [True], np.int8(0), (0, 0), "a"]),
        }
        key.append(draw(choices[kind]))
        axis += width
    return key[0] if len(key) == 1 and draw(st.booleans()) else tuple(key)


def with_tensors(key):
    if isinstance(key, tuple):
        return tuple(map(with_tensors, key))
    return dg.tensor(key) if isinstance(key, np.ndarray) else key


# Before 2.3, NumPy only warns of an index out of range that selects nothing.
pytestmark = pytest.mark.filterwarnings("error:Out of bound index:DeprecationWarning")


def weights(x):
    return np.arange(1.0, 1 + x.size).reshape(x.shape)


@seeded
@given(layouts(), st.data())
def test_reading_is_numpys(layout, data):
    storage, view = layout
    key = data.draw(keys(view(storage).shape))
    t = dg.tensor(storage, requires_grad=True)
    try:
        want = view(storage)[key]
    except (IndexError, DeprecationWarning):
        with pytest.raises(IndexError):
            view(t)[key]
        return
    for source in (view(t), dg.asarray(view(storage))):
        for got in (source[key], source[with_tensors(key)]):
            assert_same(got, want)
            assert np.shares_memory(got, source) == np.shares_memory(want, storage)
    np.sum(view(t)[key] * weights(want)).backward()
    counts = np.bincount(np.ravel(want).astype(int) - 1, weights(want).ravel(), storage.size)
    assert_same(t.grad, counts.astype(float).reshape(storage.shape))


@seeded
@given(layouts(), st.data())
def test_writing_is_numpys_and_a_failed_write_changes_nothing(layout, data):
    storage, view = layout
    key = data.draw(keys(view(storage).shape))
    try:
        shape = view(storage)[key].shape
    except (IndexError, DeprecationWarning):
        shape = ()
    shape = data.draw(st.sampled_from([shape, shape, (), shape[1:], (*shape[:-1], 5)]))
    new = -weights(np.empty(shape))

    def written(storage, new):
        storage = storage.copy()
        view(storage)[key] = new
        return storage

    try:
        want = written(storage, new)
    except (IndexError, ValueError, TypeError, DeprecationWarning):
        t = dg.tensor(storage)
        with pytest.raises((IndexError, ValueError)):
            view(t)[key] = new
        assert_same(t, storage)
        return
    foreign = storage.copy()
    dg.asarray(view(foreign))[with_tensors(key)] = new
    assert_same(foreign, want)
    got, pull = dg.vjp(written, storage, new)
    assert_same(got, want)
    old_part, new_part = pull(weights(want))
    assert_same(old_part, np.where(want > 0, weights(want), 0))
    credit = np.bincount(-want[want < 0].astype(int) - 1, weights(want)[want < 0], new.size)
    assert_same(new_part, credit.astype(float).reshape(shape))


@seeded
@given(layouts(), st.sampled_from("CFA"), st.data())
def test_a_reshape_is_a_view_when_numpys_is(layout, order, data):
    storage, view = layout
    a, t = view(storage), view(dg.tensor(storage))
    sizes = [*data.draw(st.permutations(a.shape)), 1]
    cut = data.draw(st.integers(0, a.ndim))
    shape = (*sizes[:cut], math.prod(sizes[cut : cut + 2]), *sizes[cut + 2 :])
    for make in (
        lambda x: x.reshape(shape, order=order),
        lambda x: x.ravel(order),
        lambda x: x.ravel("K"),
        lambda x: x.flatten(order),
    ):
        assert_same(make(t), make(a))
        assert np.shares_memory(make(t), t) == np.shares_memory(make(a), a)


@seeded
@given(layouts())
def test_results_have_numpys_layout(layout):
    storage, view = layout
    a, t = view(storage), view(dg.tensor(storage, requires_grad=True))
    for make in (
        lambda x: x,
        lambda x: x * 2,
        lambda x: x.astype(np.float32),
        lambda x: x.copy("F"),
        np.copy,
        np.zeros_like,
        lambda x: np.concatenate([x[None], x[None]], -1),
    ):
        got, want = make(t).flags, make(a).flags
        assert (got.c_contiguous, got.f_contiguous) == (want.c_contiguous, want.f_contiguous)


@seeded
@given(layouts(), st.integers(-3, 3) | slices | st.lists(st.integers(0, 2), max_size=4))
def test_flat_reads_and_writes_as_numpys_does(layout, key):
    storage, view = layout
    t = dg.tensor(storage)
    try:
        want = view(storage).flat[key]
    except IndexError:
        with pytest.raises(IndexError):
            view(t).flat[key]
        return
    got = view(t).flat[key]
    new = -1.0 if isinstance(key, int) else [-1.0, -2.0, -3.0]
    view(t).flat[key] = view(storage).flat[key] = new
    assert_same(got, want)
    assert_same(t, storage)


def test_an_unsigned_index_cannot_wrap_around():
    with pytest.raises(IndexError, match="out of bounds"):
        dg.tensor([1.0, 2.0])[np.array([2**64 - 1], np.uint64)]


def test_an_index_that_selects_nothing_is_not_checked():
    assert dg.tensor(np.ones((2, 2)))[[], [9]].shape == np.ones((2, 2))[[], [9]].shape


def test_an_empty_mask_fits_any_axis_as_in_numpy():
    x, mask = np.ones((2, 3)), np.zeros((2, 0), bool)
    assert dg.tensor(x)[mask].shape == x[mask].shape
    assert dg.tensor(x)[mask[0]].shape == x[mask[0]].shape
