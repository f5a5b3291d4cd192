"""A sample call, and the arrays to make one from."""

import itertools
import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Fixed:
    """An argument that is passed as it is: an ndarray that stays an ndarray."""

    value: object


class Sample:
    """``function(*args, **kwargs)``, where each ndarray, in a list or tuple too, is an input.

    The inputs become tensors, and the call is differentiated by the float and complex ones.
    """

    def __init__(self, function, /, *args, **kwargs):
        self.function, self.args, self.kwargs = function, args, kwargs
        self.inputs = []
        _replace((args, list(kwargs.values())), self.inputs.append)
        self.call = lambda f, *args, **kwargs: f(*args, **kwargs)
        self.oracle = function
        self.smooth = self.batches = self.varies = True
        self.tolerance = None

    def through(self, call):
        """Run ``call(function, *args, **kwargs)``, to mutate an argument or fix a free sign."""
        self.call = call
        return self

    def against(self, oracle):
        """Take the expected values from `oracle`, for a function that NumPy lacks."""
        self.oracle = oracle
        return self

    def within(self, tolerance):
        """A solver gives its results only to this tolerance."""
        self.tolerance = tolerance
        return self

    def kinked(self):
        """Finite differences do not apply at these inputs."""
        self.smooth = False
        return self

    def unbatchable(self):
        """Python reads a value, or a shape depends on one, so vmap must refuse or agree."""
        self.batches = False
        return self

    def only_as_given(self):
        """NumPy's result on an empty, 0-d or NaN version of the inputs is not one to follow."""
        self.varies = False
        return self

    @property
    def name(self):
        return getattr(self.function, "__name__", str(self.function))

    def run(self, inputs, oracle=False):
        """The results as a flat list."""
        given = iter(inputs)
        args, values = _replace((self.args, list(self.kwargs.values())), lambda _: next(given))
        function = self.oracle if oracle else self.function
        return _flatten(self.call(function, *args, **dict(zip(self.kwargs, values))))


def _replace(item, swap):
    if isinstance(item, Fixed):
        return item.value
    if isinstance(item, np.ndarray):
        return swap(item)
    return type(item)(_replace(x, swap) for x in item) if type(item) in (list, tuple) else item


def _flatten(result):
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in _flatten(item)]
    return [result]


def _rng(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def between(low, high, *shape, seed=0):
    """Distinct floats, far enough apart that finite differences meet no tie."""
    rng, size = _rng(low, high, shape, seed), int(np.prod(shape))
    spread = (rng.permutation(size) + rng.uniform(0.2, 0.8, size)) / max(size, 1)
    return np.asarray(low + (high - low) * spread).reshape(shape)


def positive(*shape, seed=0):
    return between(0.3, 2, *shape, seed=seed)


def signed(*shape, seed=0):
    """Floats of both signs that keep away from zero. Another `seed` gives others."""
    return np.asarray(positive(*shape, seed=seed) * _rng(shape, seed).choice([-1, 1], shape))


def complexes(*shape, seed=0):
    return np.asarray(signed(*shape, seed=seed) + 1j * signed(*shape, seed=(seed, "imag")))


def gappy(*shape, seed=0):
    """`signed`, with a NaN in every fifth place."""
    values = signed(*shape, seed=seed)
    values.flat[1::5] = np.nan
    return values


def integers(low, high, *shape, seed=0):
    return np.asarray(_rng(low, high, shape, seed).integers(low, high, shape))


def booleans(*shape, seed=0):
    pattern = itertools.cycle([True, False, True, True, False])
    values = np.fromiter(pattern, bool, int(np.prod(shape)))
    return _rng(shape, seed).permutation(values).reshape(shape)


def mutated(function, target, *args, **kwargs):
    """For `through`: let a function write to a copy of its first argument, and return that."""
    target = target.copy()
    function(target, *args, **kwargs)
    return target
