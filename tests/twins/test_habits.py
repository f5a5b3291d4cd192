"""What NumPy code does between array operations keeps the gradient, in every transform."""

import cmath
import copy
import dataclasses
import functools
import math
import numbers
import operator
import statistics
import types
from collections import deque
from collections.abc import Iterable

import numpy as np
import pytest
from numpy import asarray

import duckgrad as dg
from tests.capture.tracking import TRANSFORMS, stays_compiled
from tests.oracles import assert_same, numeric_gradient

pytestmark = stays_compiled

X = np.array([0.7, 1.3, 2.1])
DATA = np.array([1.0, -2.0, 0.5])
HABITS = []


def habit(function):
    HABITS.append(function)
    return function


@habit
def converters(x):
    rows = np.array([[x[0], 1], (2, x[1])]) + np.asanyarray(deque(x[:2])) + np.full(2, x[2])
    more = np.fromiter(map(float, x), float) * np.array(x, ndmin=2) + np.arange(3) * np.float64(
        x[0]
    )
    return np.sum(rows**2) + np.sum(more * asarray(x, dtype=float)) + np.ascontiguousarray(x)[1]


@habit
def lists_of_tensors(x):
    return np.linalg.norm([x[0], x[1]]) + np.sum(
        np.exp([x[2], 1]) * DATA[:2] + [x[0], 2] * DATA[1:]
    )


@habit
def maths(x):
    a, b, c = x
    real = math.exp(a) * math.log(b, c) + math.hypot(a, b, 2) + math.atan2(a, c) + math.erf(a)
    real += math.fsum(v * v for v in x) + math.prod(x) + math.dist(x, DATA) + math.lgamma(c)
    return real + cmath.exp(complex(a, b)).imag + cmath.polar(cmath.rect(b, a) + 1)[0]


@habit
def writes(x):
    u = np.zeros((2, 3))
    row, column = u[0], u[:, 1]
    row[:] = x
    column += x[:2] ** 2
    u[1, 2] = u[0, 1] * x[2]
    u.T[0] *= x[0]
    u.flat[3] = x[1]
    return np.sum(np.sin(u)) + row @ row


@habit
def writing_functions(x):
    u, v, w = np.zeros(3), np.ones((3, 3)), np.empty(3)
    np.multiply(x, x, out=u)
    np.add.at(u, [0, 0], x[1:])
    np.fill_diagonal(v, x)
    np.place(v, np.eye(3, k=1) > 0, x[:2])
    np.cumsum(x, 0, None, w)
    v[2].fill(x[0])
    return np.sum(v.dot(u) * DATA.dot(w))


@habit
def a_loop_that_writes_what_it_walks(x):
    u = np.ones(3)
    for k, value in enumerate(u):
        u[(k + 1) % 3] = value * x[k]
    a, b, c = u
    return a + b * c


@habit
def an_array_inside_containers(x):
    state = types.SimpleNamespace(parts={"u": [np.zeros(2)]})
    state.parts["u"][0][0] = x[0] * x[1]
    for (first, second), weight in [(state.parts["u"][0], 2.0)]:
        total = first * weight + second
    return total + np.sum(np.concatenate(state.parts["u"])) * max(abs(state.parts["u"][0])[:1])


@habit
def type_tests(x):
    is_array = type(x) is np.ndarray and isinstance(x, Iterable) and not np.isscalar(x)
    is_number = isinstance(x[0], numbers.Real | str) and np.isscalar(x[0]) and not np.iterable(x[0])
    is_float = type(float(x[0])) is float and not hasattr(float(x[0]), "shape")
    return np.sum(x**2) * (2 if is_array and is_number and is_float else 3)


@functools.lru_cache
def cached(r):
    return r**3


@functools.singledispatch
def dispatched(x):
    return 0.0


dispatched.register(float, lambda x: math.sin(x))


@habit
def caches_and_dispatch(x):
    return cached(x[0]) + cached(x[0]) * dispatched(x[1]) + cached(2.0)


class Vector:
    def __init__(self, *parts):
        self.parts = np.array(parts)

    def __add__(self, other):
        return Vector(*map(operator.add, self, other))

    def __rmul__(self, scale):
        return Vector(*(float(scale) * part for part in self))

    def __iter__(self):
        yield from self.parts

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.parts)

    def __call__(self, k):
        return float(self.parts[k])

    def __abs__(self):
        return math.sqrt(sum(part**2 for part in self))

    @property
    def first(self):
        return self(0)

    @first.setter
    def first(self, value):
        self.parts[0] = value


@dataclasses.dataclass
class Spring:
    length: float

    def __post_init__(self):
        self.energy = math.cosh(self.length)


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args):
        return 2 * float(function(*args))

    return wrapper


@habit
def classes(x):
    v = Vector(1.0, 2.0)
    v.first = x[0]
    v = 3 * v + Vector(x[1], x[2])
    return abs(v) * v.first + Spring(x[1]).energy + np.sum(np.sin(v)) + copy.deepcopy(v)(1)


@habit
def callbacks(x):
    square = doubled(lambda v: math.pow(v, 2))
    total = functools.reduce(lambda a, b: a * float(b), x, 1.0) + functools.partial(square, x[1])()
    total += np.sum(np.vectorize(math.sin)(x)) + statistics.fmean(x)
    return total + np.sum(np.apply_along_axis(lambda r: math.exp(x[0]) * r, 0, np.eye(2)))


@habit
def numpys_own_python(x):
    series = np.polynomial.polynomial.polyval(0.5, x) + np.sum(np.r_[x, 1, x[0]] ** 2)
    return series + np.sum(np.c_[x, DATA] ** 3)


@habit
def a_generated_function(x):
    scope = {"target": lambda v: math.exp(v)}
    return eval("lambda v: target(v)", scope)(x[0]) * x[1]


class Length:
    def __init__(self, value):
        self.value = value

    def __float__(self):
        return float(self.value)

    @property
    def __mul__(self):
        return np.asarray(self.value).__mul__


@habit
def arguments_that_numpy_does_not_look_at(x):
    u = np.zeros_like(x)
    u[:] = Vector(*x)
    total = np.sum(np.full_like(DATA, x[0]) * u) + np.sum(
        np.pad(DATA, 1, constant_values=x[1]) ** 2
    )
    return (
        total
        + sum(k * v for (k,), v in np.ndenumerate(x.__array__()))
        + math.sin(Length(Length(x[2]) * 2))
    )


@habit
def a_shuffle(x):
    rows = np.outer(x, DATA)
    np.random.default_rng(3).shuffle(rows)
    return np.sum(rows * np.arange(9).reshape(3, 3))


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", None)


class Metres(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        plain = [a.view(np.ndarray) if isinstance(a, Metres) else a for a in args]
        return (2 * np.asarray(super().__array_ufunc__(ufunc, method, *plain, **kwargs))).view(
            Metres
        )


@habit
def subclasses(x):
    tagged = np.asarray(x).view(Tagged)
    tagged.tag = 3.0
    result = np.sin(tagged[1:] * 2).cumsum()
    return float(result[1]) * result.tag + float(np.sum(np.asarray(x.view(Metres) * x)))


@habit
def masked(x):
    a = np.ma.array(x**2, mask=[False, True, False])
    return np.ma.sum(a * x + 1) + a.mean() + np.ma.array(DATA, mask=[True, False, False]).dot(x)


@pytest.mark.parametrize("f", HABITS)
def test_a_habit_gives_the_gradient_and_leaves_the_plain_call_alone(f):
    value, slopes = f(X), numeric_gradient(f, X)
    compiled, leaf = dg.jit(dg.value_and_grad(f)), dg.tensor(X, requires_grad=True)
    for found in (dg.value_and_grad(f)(X), compiled(X), compiled(X)):
        assert_same(found[0], value)
        assert_same(found[1], slopes, 1e-6)
    assert_same(compiled(2 * X)[1], numeric_gradient(f, 2 * X), 1e-6)
    assert_same(dg.grad(dg.jit(f))(X), slopes, 1e-6)
    assert_same(dg.grad(dg.checkpoint(f))(X), slopes, 1e-6)
    dg.differentiable(lambda x: f(x.copy()))(leaf).backward()
    assert_same(leaf.grad.numpy(), slopes, 1e-6)
    assert (type(f(X)), f(X)) == (type(value), value)


@pytest.mark.parametrize("f", HABITS)
def test_a_habit_holds_in_compositions(f):
    rows = np.stack([X, 0.5 * X])
    slopes = np.stack([numeric_gradient(f, row) for row in rows])
    assert_same(dg.vmap(f)(rows), np.array([f(row) for row in rows]))
    assert_same(dg.vmap(dg.grad(f))(rows), slopes, 1e-6)
    assert_same(dg.grad(lambda rows: np.sum(dg.vmap(f)(rows)))(rows), slopes, 1e-6)
    assert_same(dg.jvp(f, (X,), (DATA,))[1], slopes[0] @ DATA, 1e-6)
    curvature = numeric_gradient(lambda x: dg.grad(f)(x) @ DATA, X)
    assert_same(TRANSFORMS["jit-hessian"](f)(X) @ DATA, curvature, 1e-5)


def test_a_masked_element_gets_no_gradient():
    def f(x):
        return np.ma.log(np.ma.masked_invalid(x)).sum()

    x = np.array([2.0, np.nan, -1.0, 4.0])
    for gradient in (dg.grad(f), dg.jit(dg.grad(f))):
        assert_same(gradient(x), np.array([0.5, 0, 0, 0.25]))


@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
@pytest.mark.parametrize("run", [lambda f: f, dg.jit])
@pytest.mark.parametrize(
    ("f", "error"), [(math.sqrt, ValueError), (lambda x: math.exp(-1e3 * x), OverflowError)]
)
def test_math_raises_as_it_does(f, error, run):
    gradient = run(dg.grad(f))
    gradient(0.5)
    with pytest.raises(error):
        gradient(-1.0)


def test_a_tensor_that_the_user_made_is_no_ndarray():
    made = dg.tensor(X)

    def f(x):
        answers = isinstance(made, np.ndarray), isinstance(dg.tensor(x), np.ndarray)
        assert answers == (False, False)
        assert isinstance(x, dg.Tensor)
        assert type(x) is dg.Tensor
        return np.sum(x)

    dg.grad(f)(X)


def test_a_draw_with_recording_parameters_keeps_the_stream_and_the_gradient():
    def f(p):
        rng = np.random.default_rng(1)
        return np.sum(rng.normal(p[0], p[1], size=4) ** 2) + rng.uniform(p[0], p[2])

    value, slopes = dg.value_and_grad(f)(X)
    assert_same(value, f(X))
    assert_same(slopes, numeric_gradient(f, X), 1e-6)
