"""Random programs with loops and branches: compiled, against plain values and eager gradients.

`DUCKGRAD_LOOP_SEEDS` says how many to run.
"""

import importlib.util
import os
import random
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.capture.flow import forks, rolling

#: Capitals stand for a scalar, a vector, a matrix, an index, and a bound of a slice.
STATEMENTS = [
    *("S = bent(S) * bent(V[I]) + S / 3", "S += 0.1 * bent(M[I, I])", "S = I / 7"),
    *("S, S = S, math.cos(S)", "S = float(V[I])", "S = bent(V @ V)", "S = max(S, S, 0.13)"),
    *("S = S if I % 2 else 0.5", "S = helper(S, V)", "S = abs(cmath.exp(1j * S) + 0.3 * S) / 2"),
    *("S = sum(bent(V[q]) for q in range(X)) / 4", "S = bent(np.linalg.det(M[:2, :2]))"),
    *("V[I] = bent(S * V[I])", "V[I] += 0.1 * S", "V[I] = I / 7", "M[I][I] = S", "M[I, I] = S"),
    *("V *= 0.9", "V = bent(V + V) * p[0]", "V = V.copy()", "V[1:] = 0.5 * (V[:-1] + V[1:])"),
    *("M[I] = bent(V)", "M[:, I] -= 0.1 * V", "V[V > 0.61] *= 0.5", "S = V[V < 0.47].sum() / 4"),
    *("k = (k + I + 1) % N", "k = int(3.7 * abs(S) + 0.01) % N", "k = np.argmax(V + W * 1.7)"),
    *("box.u[I] = S", "box.s = bent(S + box.s)", "S = box.s", "table['s'] += 0.1 * S"),
    *("log.append(S)", "rows.append(V * S)", "S = log[-1]", "log.append(V[I])", "cells[I] = S"),
    *("S = cells[I]", "last = S", "last = None", "S = S if last is None else last"),
    *("V[:X] += 0.1 * V[:X]", "S = bent(V[X:] @ M[I, X:])", "M[X:, I] = bent(V[X:][::-1])"),
    *("S = np.sum(bent(V[E:E:2])) / 3", "V[E:E] *= 0.8", "V[1:X + 1] = bent(V[:-1][:X])"),
    *("M[X:, X:] -= 0.1 * np.outer(bent(V[X:]), W[X:])", "V[X:] = bent(V @ M[:, X:])"),
]
#: These give an array a second name.
ALIASES = [
    *("V = V", "V, V = V, V", "V = M[I]", "V = M[:, I]", "V = V[::-1]", "M = M.T", "M = 0.9 * M"),
    *("pair = (S, bent(V))", "S, V = pair", "V = box.u", "box.u = V", "V = np.zeros(N)", "V = W"),
    "rows.append(V)",
]
TESTS = [
    *("S > 0.3137", "I % 3", "V[I] < 0.4371 and I > 2", "not 0.1131 < S < 0.5713", "last is None"),
    *("k + 1 < N and V[k + 1] > 0.2171", "I == 1 or S < 0.1731"),
]
HEADS = [
    *("for C in range(N):", "for C in reversed(range(1, N - 1)):", "for C, c in enumerate(V):"),
    *("for C, w in zip(range(N), M):", "for C in range(X):", "for C in range(X, N, 2):"),
    *("for C in reversed(range(X)):", "for C, b in enumerate([0.2, 1, 0.7]):"),
]
PROGRAM = """\
import cmath, math
import numpy as np
from tests.capture.test_random_loops import N, bent, helper, start, weighed

def f(p):
    a, b, c, k, last, u, v, w, A, B, W, pair, box, table, log, rows, cells = start(p)
    first = {first}
{body}
    {after}
    return weighed(a, b, c, k, last, u, v, w, A, B, W, pair, box, table, log, rows, cells, first)
"""
N = 5


def bent(x):
    """A bounded function that is quick to compile."""
    return x / (0.7 + x * x)


def helper(x, row):
    for y in row:
        if y > 0.8137:
            return bent(x * y)
    return 0.25 if x < 0.2131 else x / 2


def start(p):
    line, u, v = np.linspace(0, 1, N), bent(np.arange(N) * p[1]), np.ones(N)
    arrays = u, v, np.zeros(N), np.outer(u, line) + p[2], np.eye(N), line
    holders = (0.0, v), SimpleNamespace(u=np.ones(N), s=0), {"s": 0.0}, [0.5], [line], [0.0] * N
    return p[0], 0.5, 0, 0, None, *arrays, *holders


def weighed(*state):
    """A number that depends on every element of the state, and on its place."""
    a, b, c, k, last, *arrays, pair, box, table, log, rows, cells, first = state
    numbers = [a, b, c, k, last or 0, box.s, table["s"], pair[0], *log, *cells]
    flat = np.concatenate((numbers, *arrays, box.u, pair[1], *rows, *first), axis=None)
    return flat @ np.cos(np.arange(len(flat)))


def random_source(choose):
    has_aliases = choose.random() < 0.4
    statements = STATEMENTS + ALIASES * (2 * has_aliases)

    def block(counters, depth, size):
        indices = ["k", "2", *counters, *counters, *(f"({c} - 1)" for c in counters)]
        names = {"S": "abc", "V": "uvw", "M": "AB", "I": indices, "C": "ijl"[len(counters) % 3]}
        names["E"] = [*indices, "-2", "(k + 3)"]

        def filled(options):
            names["X"] = [choose.choice(["k", *counters, *counters])]
            return "".join(choose.choice(names.get(c, c)) for c in choose.choice(options))

        def inside(counters):
            return [f"    {line}" for line in block(counters, depth + 1, 2 + (not depth))]

        lines = []
        for _ in range(choose.randint(1, size)):
            kind = choose.random() if depth < 3 else 1
            if kind < (0.15 if depth else 0.85) and len(counters) < 3:
                counter = names["C"]
                if choose.random() < 0.25:
                    test = f"{counter} < N - 1 and ({filled([*TESTS, 'True', 'True'])})"
                    lines += [f"{counter} = 0", f"while {test}:", f"    {counter} += 1"]
                else:
                    lines.append(filled(HEADS))
                lines += inside([*counters, counter])
                lines += ["else:", f"    {filled(statements)}"] * (choose.random() < 0.1)
            elif kind < (0.45 if depth else 1):
                jumps = ["continue", "break", "return bent(a + b + u[k])"] if counters else []
                lines += [f"if {filled(TESTS)}:", *inside(counters)]
                lines += [f"    {choose.choice(jumps)}"] if jumps and choose.random() < 0.4 else []
                lines += ["else:", *inside(counters)] if choose.random() < 0.4 else []
            else:
                lines.append(filled(statements))
        return lines

    is_watched = has_aliases and choose.random() < 0.6
    return PROGRAM.format(
        body="\n".join(f"    {line}" for line in block([], 0, 2)),
        first="(u, v, w, A, B)" if is_watched else "()",
        after="u[0] += a; w[1] *= 2; A[2] += 1" if choose.random() < 0.5 else "pass",
    )


def check(seed, folder, monkeypatch):
    """Compare at two points, which take different branches. Return the warnings of `jit`."""
    choose = random.Random(seed)
    (path := folder / f"program{seed}.py").write_text(source := random_source(choose))
    print(source)
    monkeypatch.setattr(rolling, "MOST_UNROLLED", 0)
    monkeypatch.setattr(rolling, "MANY_STEPS", 2)
    monkeypatch.setattr(forks, "MOST_GATED", choose.choice([(0, 0), (16, 4096), (4096, 4096)]))
    spec = importlib.util.spec_from_file_location("program", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    compiled = dg.jit(dg.value_and_grad(module.f))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", dg.JitWarning)
        for p in np.array([[0.7, 0.3, -0.4], [0.23, 0.57, 0.29]]):
            value, slopes = compiled(p)
            np.testing.assert_allclose(value, module.f(p), 1e-7)
            np.testing.assert_allclose(slopes, dg.grad(module.f)(p), 1e-6, 1e-8)
    return [str(each.message) for each in caught if each.category is dg.JitWarning]


@pytest.mark.parametrize("seed", range(int(os.environ.get("DUCKGRAD_LOOP_SEEDS", "40"))))
def test_random_loops(seed, tmp_path, monkeypatch):
    assert not check(seed, tmp_path, monkeypatch)
