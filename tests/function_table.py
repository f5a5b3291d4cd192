"""Writes docs/functions.md from the registry, by tracing and lowering each function's samples."""

import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

import duckgrad as dg
from duckgrad.backends.cpu.program import KERNEL_DTYPES
from duckgrad.backends.gpu import routines
from duckgrad.backends.gpu.codegen import dialects
from duckgrad.compiler.passes.lowering import lower
from duckgrad.compiler.passes.simplification import simplified
from duckgrad.compiler.statements import Opaque
from duckgrad.core import tensor, views
from duckgrad.levels.tracing import Trace
from tests.samples import collect
from tests.scipy_rules import samples as scipy_samples

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"
HEAD = """\
# Functions

Every function that takes tensors, as its sample calls on real numbers find it. Any other raises
`UnsupportedError`. `python -m tests.function_table` writes this page.

| Column | Meaning |
|---|---|
| Value | Whose value it has |
| Gradient | *yes*: in both modes, at every order. *none*: its results are integers or constants |
| Compiled | *fused*: in kernels. *call*: a step between them. *guarded*: Python reads a value |
| GPU | *device*: nothing leaves it. *host*: some step runs on the host and returns |

On a GPU, complex arithmetic is on the host. A large matrix product is a step of its own.
[SciPy's functions](scipy.md) come last, with a line for each subpackage.
"""


def label(function):
    """Its module and its name."""
    name = function.__name__
    if getattr(function, "__objclass__", None) is np.ufunc:
        return "numpy", f"ufunc.{name}"
    homes = (np, np.linalg, np.fft, np.emath, np.lib.stride_tricks, np.polynomial.polynomial)
    for module in (*homes, dg, dg.linalg):
        if vars(module).get(name) is function:
            return module.__name__, name
    is_special = isinstance(function, np.ufunc) or name in dg.special.__all__
    return ("duckgrad.special" if is_special else function.__module__), name.lstrip("_")


def examine(sample):
    """Whether it passes a gradient, reads a value, has an opaque call, and has one on the host."""
    leaves = [dg.tensor(x, requires_grad=x.dtype.kind in "fc") for x in sample.inputs]
    passes = any(getattr(out, "requires_grad", False) for out in sample.run(leaves))
    with Trace("table") as trace:
        inputs = [tensor.wrap(trace.input(x))[...] for x in sample.inputs]
        results = [views.keep(out) for out in sample.run(inputs) if isinstance(out, dg.Tensor)]
        graph = simplified(trace.finish(results))
    calls = [step for step in lower(graph, KERNEL_DTYPES).steps if isinstance(step, Opaque)]
    real = frozenset(dtype for dtype in KERNEL_DTYPES if dtype.kind != "c")  # a GPU's kernels
    on_gpu = [step for step in lower(graph, real).steps if isinstance(step, Opaque)]
    on_host = any(routines.stages_of(call, real, dialects.CUDA) is None for call in on_gpu)
    return passes, bool(trace.reads), bool(calls), on_host


def functions():
    """The samples of each function, with NumPy's first."""
    samples = defaultdict(list)
    for sample in collect():
        samples[label(sample.function)].append(sample)
    labels = [each for each in sorted(samples) if not each[0].startswith("tests")]
    return {each: samples[each] for each in sorted(labels, key=lambda each: each[0][0] != "n")}


def scipy_functions():
    """The names of SciPy's functions, classes and distributions with samples, by subpackage."""
    names = defaultdict(set)
    for part, sample in scipy_samples.collect():
        is_method = getattr(sample.function, "__qualname__", "").startswith("Rotation.")
        names[part].add("Rotation" if is_method else sample.name)
    return {part: sorted(found, key=str.lower) for part, found in names.items()}


def page():
    lines, last = [HEAD.rstrip()], None
    for (module, name), group in functions().items():
        if module != last:
            lines += ["", f"## `{module}`", "", "| Function | Value | Gradient | Compiled | GPU |"]
            lines.append("|---|---|---|---|---|")
        group.sort(key=lambda sample: any(x.dtype.kind == "c" for x in sample.inputs))
        found = list(map(examine, group))
        _, reads, calls, on_host = found[0]  # the first sample is the plainest call
        row = (
            "NumPy" if module.startswith("numpy") else "SciPy" if "." in module else "its own",
            "yes" if any(each[0] for each in found) else "none",
            "guarded" if reads else "call" if calls else "fused",
            "host" if reads or on_host else "device",
        )
        lines.append(f"| `{name}` | {' | '.join(row)} |")
        last = module
    lines += [
        "",
        "## `scipy`",
        "",
        "| Subpackage | Differentiable inside a transform |",
        "|---|---|",
    ]
    for part, names in scipy_functions().items():
        lines.append(f"| `{part}` | {', '.join(f'`{name}`' for name in names)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    PAGE.write_text(page())
