"""Promotion and values against array-api-strict, on each device, recording and not."""

import contextlib
import itertools
import operator
from functools import cache

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import duckgrad as dg
from duckgrad.array_api import elementwise
from tests.oracles import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")

DTYPES = tuple(strict.__array_namespace_info__().dtypes())
OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift eq ne lt le gt ge"


def second(xp, x):
    """A second operand, with its elements in another order."""
    return xp.flip(x)


def positions(xp, x, *values):
    return xp.asarray(values, device=x.device)


def gram(xp, x):
    """A positive definite matrix with distinct eigenvalues."""
    steps = xp.eye(x.shape[1], dtype=x.dtype, device=x.device)
    return xp.matrix_transpose(xp.conj(x)) @ x / 64 + steps * xp.cumulative_sum(
        xp.sum(steps, axis=0)
    )


def written(xp, x):
    x = xp.asarray(x, copy=True)
    x[0, ...] = x[-1, ...]
    x[x == x[0, 0]] = x[-1, -1]
    x *= x
    return x


def named(names, *args, **kwargs):
    """Calls on one matrix that differ only in the function."""

    def calling(name):
        return lambda xp, x: operator.attrgetter(name)(xp)(x, *args, **kwargs)

    return {f"{name}{args or ''}{kwargs or ''}": calling(name) for name in names.split()}


def on_gram(names):
    def calling(name):
        return lambda xp, x: getattr(xp.linalg, name)(gram(xp, x))

    return {name: calling(name) for name in names.split()}


REDUCTIONS = "sum prod mean max min std var all any argmax argmin count_nonzero"
#: Each takes a matrix.
CALLS = {
    **named(f"{REDUCTIONS} nonzero unique_all unique_counts unique_inverse"),
    **named("zeros_like ones_like matrix_transpose flip sort argsort unstack diff"),
    **named(f"{REDUCTIONS} linalg.vector_norm", axis=0, keepdims=True),
    **named("std var", axis=1, correction=1),
    **named("cumulative_sum cumulative_prod", axis=1, include_initial=True),
    **named("sort argsort", axis=0, descending=True),
    **named("tril triu", k=1),
    **named("roll repeat", 2, axis=1),
    **named("tile permute_dims expand_dims", (1, 0)),
    **named("reshape", (-1, 1)),
    **named("moveaxis", 0, -1),
    **named("full_like", 1),
    **named("linalg.diagonal linalg.trace", offset=1),
    **named("linalg.matrix_norm linalg.svdvals fft.fftshift fft.ifftshift fft.fftn fft.rfftn"),
    **named("fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft", n=4, axis=0, norm="ortho"),
    **named("fft.ifftn fft.irfftn", s=(2, 4), axes=(0, 1)),
    **on_gram("cholesky det slogdet inv pinv eigvalsh matrix_rank"),
    "astype": lambda xp, x: xp.astype(x, xp.bool),
    "broadcast": lambda xp, x: (
        *xp.broadcast_arrays(x, x[0, :]),
        xp.broadcast_to(x, (2, *x.shape)),
    ),
    "clip": lambda xp, x: xp.clip(x, second(xp, x), None),
    "concat": lambda xp, x: (xp.concat([x, x], axis=None), xp.stack([x, second(xp, x)], axis=-1)),
    "indexing": lambda xp, x: (x[::-1, None, 0], x[x != second(xp, x)], x.T[0, ...], x.mT),
    "isin": lambda xp, x: xp.isin(x, x[0, :]),
    "meshgrid": lambda xp, x: xp.meshgrid(x[0, :], x[:, 0]),
    "searchsorted": lambda xp, x: xp.searchsorted(xp.sort(x[0, :]), x, side="right"),
    "squeeze": lambda xp, x: xp.squeeze(x[:1, :], 0),
    "take": lambda xp, x: xp.take(x, positions(xp, x, 1, 0, -1), axis=1),
    "take_along_axis": lambda xp, x: xp.take_along_axis(x, xp.argsort(x)),
    "unique_values": lambda xp, x: xp.sort(xp.unique_values(x)),
    "where": lambda xp, x: xp.where(x == x[0, 0], second(xp, x), x),
    "writes": written,
    "products": lambda xp, x: (x @ x.T, xp.vecdot(x, x), xp.tensordot(x, x.T, axes=1)),
    "outer": lambda xp, x: xp.linalg.outer(x[0, :], x[:, 0]),
    "cross": lambda xp, x: xp.linalg.cross(xp.tile(x, (1, 2))[:, :3], xp.tile(x, (1, 2))[:, 1:4]),
    "solve": lambda xp, x: xp.linalg.solve(gram(xp, x), x.T),
    "matrix_power": lambda xp, x: xp.linalg.matrix_power(gram(xp, x), -2),
    "eigh": lambda xp, x: xp.linalg.eigh(gram(xp, x)).eigenvalues,
    "qr": lambda xp, x: operator.matmul(*xp.linalg.qr(x)),
    "svd": lambda xp, x: xp.linalg.svd(x, full_matrices=False).S,
}
CREATIONS = {
    "arange": (2, 9, 3), "linspace": (0, 1, 5), "eye": (2, 3), "full": ((2,), 3), "ones": ((2, 0),),
    "zeros": (3,), "asarray": ([[1, 2]],), "fft.fftfreq": (5,), "fft.rfftfreq": (4,),
}  # fmt: skip


def function_of(name):
    """A call on any namespace, and the number of its operands."""
    if name in CALLS:
        return CALLS[name], 1
    if name.startswith("operator."):
        return lambda xp, *args: getattr(operator, name.partition(".")[2])(*args), 2
    arity = 1 if name in ("clip", "round") else getattr(dg, name).__code__.co_argcount
    return lambda xp, *args: getattr(xp, name)(*args), arity


def flattened(result):
    return list(result) if isinstance(result, tuple | list) else [result]


@cache
def signatures(name):
    """For the dtypes that the standard defines a call on, the dtypes of its results."""
    (call, arity), found = function_of(name), {}
    for dtypes in itertools.product(DTYPES, repeat=arity):
        with contextlib.suppress(TypeError, ValueError):
            result = call(strict, *(strict.ones((2, 2), dtype=getattr(strict, d)) for d in dtypes))
            found[dtypes] = [np.from_dlpack(part).dtype for part in flattened(result)]
    assert found
    return found


POINTWISE = [*elementwise.__all__, *(f"operator.{name}" for name in OPERATORS.split())]
POINTWISE = [name for name in POINTWISE if name not in CALLS]


@pytest.mark.parametrize("name", [*POINTWISE, *CALLS])
def test_promotion_is_the_standards(name):
    call, _ = function_of(name)
    for dtypes, want in signatures(name).items():
        got = call(dg, *(dg.ones((2, 2), dtype=d) for d in dtypes))
        assert [part.dtype for part in flattened(got)] == want, dtypes


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_python_number_takes_the_precision_of_the_tensor(dtype):
    for number in (True, 1, 1.0, 1j):
        with contextlib.suppress(TypeError):
            want = np.from_dlpack(
                strict.where(
                    strict.asarray(True), strict.ones(1, dtype=getattr(strict, dtype)), number
                )
            ).dtype
            x = dg.ones(1, dtype=dtype)
            assert (
                dg.result_type(x, number) == dg.add(number, x).dtype == (x * number).dtype == want
            )


def elements(dtype, special):
    """Quarters, whose sums are exact in any order, and perhaps the special floats."""
    quarters = st.integers(-12, 12).map(lambda n: n / 4)
    return {
        "b": st.booleans(),
        "u": st.integers(0, 7),
        "i": st.integers(0, 7) if special else st.integers(-4, 4),  # shifts and powers need these
        "f": quarters | st.sampled_from([np.nan, np.inf, -np.inf, -0.0]) if special else quarters,
        "c": st.builds(complex, quarters, quarters),
    }[np.dtype(dtype).kind]


@pytest.mark.parametrize("name", [*POINTWISE, *CALLS])
@settings(
    max_examples=8,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_values_are_the_standards(name, device, data):
    (call, arity), held = function_of(name), dg.__array_namespace_info__().dtypes(device=device)
    usable = [
        dtypes
        for dtypes, results in signatures(name).items()
        if {*dtypes, *(dtype.name for dtype in results)} <= set(held)
    ]
    if not usable:
        pytest.skip(f"{device} holds none of the dtypes of {name}")
    if name in CALLS:
        shapes = [data.draw(hnp.array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=4))]
    else:
        shapes = data.draw(
            hnp.mutually_broadcastable_shapes(num_shapes=arity, min_side=0)
        ).input_shapes
    # strict inherits NumPy's floor_divide of infinities; the official suite judges that.
    special = name not in CALLS and name != "floor_divide"
    arrays = [
        data.draw(hnp.arrays(dtype, shape, elements=elements(dtype, special)))
        for dtype, shape in zip(data.draw(st.sampled_from(usable)), shapes)
    ]
    want = [np.from_dlpack(part) for part in flattened(call(strict, *map(strict.asarray, arrays)))]
    for recording in (False, True):
        tensors = [
            dg.tensor(a, device=device, requires_grad=recording and a.dtype.kind in "fc")
            for a in arrays
        ]
        for got, expected in zip(flattened(call(dg, *tensors)), want, strict=True):
            assert_same(got, expected, 1e-4 if expected.dtype.char in "fF" else None)
            assert got.device == device
            if expected.dtype.kind in "fc" and "_like" not in name:
                assert got.requires_grad == any(t.requires_grad for t in tensors)


@pytest.mark.parametrize("name", CREATIONS)
def test_creation_is_the_standards(name, device):
    ours, theirs = (operator.attrgetter(name)(xp) for xp in (dg, strict))
    made = ours(*CREATIONS[name], dtype=dg.float32, device=device)
    assert made.device == device
    assert_same(made, np.from_dlpack(theirs(*CREATIONS[name], dtype=strict.float32)))
    assert_same(ours(*CREATIONS[name]), np.from_dlpack(theirs(*CREATIONS[name])))
