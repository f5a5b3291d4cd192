"""A program as lines of NumPy code, with recipes for its inputs. Its repr rebuilds it."""

import functools
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import duckgrad as dg

#: Each gives the same values with other strides, from an ndarray or a tensor.
LAYOUTS = {
    "C": (lambda x: x, lambda x: x),
    "F": (lambda x: x.T, lambda x: x.T),
    "reversed": (np.flip, np.flip),
    "spaced": (lambda x: np.stack([x, x], -1), lambda x: x[..., 0]),
}
SPECIALS = {"": [], "nan": [np.nan], "all": [np.nan, np.inf, -np.inf, 0.0]}


def generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


class Input(NamedTuple):
    shape: tuple
    dtype: str = "f8"
    layout: str = "C"
    specials: str = ""

    def values(self, *seed):
        rng, kind = generator(*seed), np.dtype(self.dtype).kind
        if kind == "b":
            return np.asarray(rng.random(self.shape) < 0.6)
        if kind in "iu":
            return np.asarray(rng.integers(-9 * (kind == "i"), 10, self.shape), self.dtype)
        x = np.asarray(rng.uniform(-2, 2, self.shape), self.dtype)
        if self.specials:
            chosen = rng.random(self.shape) < rng.choice([0.25, 2 / (x.size + 4)])
            x[chosen] = rng.choice(SPECIALS[self.specials], chosen.sum())
        return x

    def laid_out(self, values, convert=np.asarray):
        store, view = LAYOUTS[self.layout if self.shape else "C"]
        return view(convert(np.array(store(values), order="C")))


def plain_scan(step, carry, xs, reverse=False):
    ys, order = [], slice(None, None, -1 if reverse else 1)
    for x in xs[order]:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, np.stack(ys[order])


def pattern(shape, high, seed):
    """Fixed whole numbers below `high`, for indices and masks."""
    return generator(seed).integers(0, high, shape)


NUMPY = {"np": np, "nan": np.nan, "inf": np.inf, "pattern": pattern}
NUMPY |= {"scan": plain_scan, "checkpoint": lambda f: f}
DUCKGRAD = NUMPY | {"scan": dg.scan, "checkpoint": dg.checkpoint}


@functools.lru_cache(256)
def code(line):
    return compile(line, "<program>", "exec")


@dataclass(frozen=True)
class Program:
    """The input `hidden`, if there is one, reaches the outputs only where `shown` is true."""

    inputs: dict
    lines: tuple
    outputs: tuple
    seed: int = 0

    def values(self, draw=0):
        return [spec.values(self.seed, name, draw) for name, spec in self.inputs.items()]

    def arguments(self, values, convert=np.asarray):
        return [spec.laid_out(x, convert) for spec, x in zip(self.inputs.values(), values)]

    def run(self, arguments, names=DUCKGRAD, disturb=None):
        """The outputs. `disturb` maps each new variable to the one that later lines see."""
        scope = names | dict(zip(self.inputs, arguments))
        for line in self.lines:
            exec(code(line), scope)
            if disturb is not None and (name := line.partition(" = ")[0]) in scope:
                scope[name] = disturb(scope[name])
        return [scope[name] for name in self.outputs]

    def __repr__(self):
        inputs = ", ".join(f"{name!r}: Input{tuple(spec)}" for name, spec in self.inputs.items())
        lines = "".join(f"        {line!r},\n" for line in self.lines)
        last = f"{self.outputs}, {self.seed}"
        return f"Program(\n    {{{inputs}}},\n    (\n{lines}    ),\n    {last},\n)"
