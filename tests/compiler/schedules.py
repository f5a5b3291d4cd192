"""What the compiler makes of a function, and functions that reach each of its paths."""

import numpy as np

import duckgrad as dg
from duckgrad.backends.cpu.program import KERNEL_DTYPES
from duckgrad.capture.flow import Flow
from duckgrad.capture.signatures import Arguments
from duckgrad.capture.staging import Staged
from duckgrad.compiler.program import ScheduledProgram
from duckgrad.kernels.ir import Kernel


def graph_of(function, *args):
    return Staged(function, Arguments(args, {}), "jit", flow=Flow()).graph


def steps_of(function, *args):
    graph = graph_of(function, *args)
    return [each.step for each in ScheduledProgram(graph, KERNEL_DTYPES, 1 << 30).steps]


def kernels_of(function, *args):
    return [step for step in steps_of(function, *args) if isinstance(step, Kernel)]


def noise(*shape, dtype="f8", seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, shape).astype(dtype)


def _written(x):
    y = x * 2
    y[3:9, ::2] += np.sin(x[:6, ::2])
    y[:, 0] = y[::-1, 1]
    return y


def _scattered(x):
    y = np.zeros_like(x[0])
    np.add.at(y, (np.abs(x[1]) * 9).astype(int), x[2])
    return y


def _whole(x):
    n, small = (x * 50).astype(np.int32), (x[::-1] * 60).astype(np.int8) | 1
    return n // small, n % 7, (n << 3) ^ small, np.max(small, 0), np.sum(x > 0, 1), np.all(n < 99)


#: By name: a function and the shape of its argument.
PATHS = {
    "ragged": (lambda x: np.exp(x) * np.sin(x) + np.log(np.abs(x)), (20_003,)),
    "library": (lambda x: np.arctan2(x, 2) + np.cos(x * 1e9), (1501,)),
    "reversed": (lambda x: x[::-1] - x + x[::-1, ::-1] * x[:, :1], (67, 45)),
    "transposed": (lambda x: x.T * 2 + x, (53, 53)),
    "totals": (lambda x: (np.sum(np.tanh(x)), np.max(x), np.min(x * x)), (40_001,)),
    "columns": (lambda x: (np.sum(np.exp(x), 0), np.max(x, 0)), (1003, 37)),
    "middle": (lambda x: np.prod(1 + x / 99, 1) + np.sum(x, (0, 2))[:19], (23, 41, 19)),
    "short": (lambda x: np.sqrt(np.sum(x * x, 1)) + np.mean(np.exp(x), 0)[1], (9001, 3)),
    "rows": (dg.grad(lambda x: np.sum(dg.log_softmax(x, -1) * x)), (203, 77)),
    "stencil": (dg.grad(lambda x: np.sum(np.diff(x, 2, 0)[:, 1:] * x[2:, :-1])), (61, 43)),
    "joined": (lambda x: np.exp(np.concatenate([x[5:], x[:7] * 2, -x[::-3]])), (30_011,)),
    "written": (_written, (99, 35)),
    "gather": (lambda x: x[(np.abs(x) * 500).astype(int)] * x, (2001,)),
    "scatter": (_scattered, (3, 1500)),
    "thin": (lambda x: x.T @ np.tanh(x @ x[0]), (2003, 13)),
    "whole": (_whole, (57, 47)),
    "small": (dg.grad(lambda x: np.nanvar(np.where(x > 1, np.nan, x))), (3, 7)),
}
