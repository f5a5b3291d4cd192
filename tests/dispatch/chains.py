"""Random chains of the commonest calls, to compare a fast path with the general one."""

import contextlib
import warnings

import numpy as np

import duckgrad as dg
from duckgrad.core.modes import changed
from tests.oracles import assert_same

# `a` and `b` are earlier results, `d` is an ndarray, `c` a tensor that records nothing, `p` has
# three parameters, and `s` stands for a Python float. Each line gives `r` the shape of `a`.
LINES = """
r = a + b; r = a - d; r = d * a; r = a * b; r = a * a; r = a / b; r = c / a; r = -a; r = 2 - a
r = a * p[0]; r = p[-1] / (1 + a * a); r = a * s + s * s; r = a + np.sqrt(s) * -s; r = a * 1e30
r = a ** 2; r = a ** 3; r = a ** -2; r = abs(a) ** 1.5; r = a ** 0.5; r = 2.0 ** a; r = a ** p[1]
r = np.exp(a); r = np.log(a); r = np.log1p(a * a); r = np.sqrt(a * a); r = abs(a) ** 2
r = np.tanh(a); r = np.sin(a) * np.cos(b); r = np.arctan(a); r = np.expm1(-abs(a)); r = np.cosh(a)
r = np.maximum(a, b); r = np.minimum(a, 0.5); r = np.clip(a, -1, 1); r = np.nan_to_num(a)
r = np.where(a > b, a, 0); r = np.where(np.isnan(a), b, a); r = np.where(d > 0, a, -np.inf)
r = a - np.sum(b); r = a * b.sum(0); r = a - np.mean(b, axis=-1, keepdims=True)
r = a - np.max(a, 1, keepdims=True); r = a * b.min(); r = a - np.nanmean(b, 0)
r = a + np.max(np.rint(b), axis=0); r = a * np.nanstd(b)
r = a[::-1]; r = a.T; r = a * b[0]; r = a + b[:, 1, None]; r = a * b[1, -2]; r = a + c[2]
r = np.concatenate([a[1:], d[:1]]); r = np.concatenate((b[:, :2], a[:, 2:]), axis=-1)
r = np.stack([a, b], 1)[:, 0]; r = a * np.stack([p[0], 1.0, a[0, 0], p[2]])
r = a @ b; r = d @ a.T; r = a + b @ a[0]; r = a * np.dot(b[0], c); r = a * (a[1] @ d[:, 0])
r = a * 1|r[1, 1] = b[0, 0]|r[0] = 2.0|r[2:, 1] = a[0, :2]|r[3, 0] = r[1, 1] * r[0, 0]
r = a + 0|v = r[1:]|r *= b|v += 1.5|r[:, 0] -= b[1]|r[1:] = r[:-1]; r = a * 2|r += r|r /= d
r = a * c|c[0] = 3.0|c += 1; r = a * d|d[1] = -2; r = b * 1|w = r * r|r[0, 1] = p[0]|r = r + w
"""
LINES = [
    line.strip().replace("|", "\n") for row in LINES.split("\n") for line in row.split(";") if row
]


def outcome(seed, is_quick):
    """The results, the gradients and the warnings of one chain."""
    rng = np.random.default_rng(seed)
    dtype, lines = "ddf"[seed % 3], rng.choice(LINES, 7)
    x, y, d, c = rng.standard_normal((4, 4, 4)).astype(dtype)
    for array in (x, y, d, c):
        if rng.random() < 0.3:
            array[tuple(rng.integers(4, size=2))] = rng.choice([np.nan, np.nan, 0, np.inf])
    choices = rng.integers(100, size=(len(lines), 2))

    def chain(x, y, p, s):
        names = {"np": np, "d": d, "c": dg.tensor(c) if seed % 2 else dg.asarray(c), "p": p, "s": s}
        results = [x, y]
        for line, (i, j) in zip(lines, choices):
            names["a"], names["b"] = results[-1 - i % 2], results[j % len(results)]
            exec(line, names)
            results.append(names["r"])
        return results[-1], results[-2]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # A mode that only equals the default turns every fast path off.
        with contextlib.nullcontext() if is_quick else changed():
            values, pull = dg.vjp(chain, x, y, np.array([0.5, 2, -1.5], dtype), 0.7)
            slopes = pull(tuple(rng.integers(-1, 3, (2, 4, 4)).astype(dtype)))
    return (
        [*values, *slopes],
        [(w.category, str(w.message).replace(" dot", " matmul"), w.filename) for w in caught],
        lines,
    )


def assert_as_general(seed, tolerance):
    """Compare one chain's `outcome` with that of the general path."""
    (got, warned, lines), (want, expected, _) = outcome(seed, True), outcome(seed, False)
    assert warned == expected, lines
    for one, other in zip(got, want, strict=True):
        assert_same(one, other, tolerance[seed % 3 == 2])
