"""Describing a compiled program in words, for `explain`."""

from collections import Counter
from collections.abc import Mapping, Sequence

from duckgrad.compiler.passes.fusion import Scheduled
from duckgrad.compiler.statements import Lowered
from duckgrad.core.graph import Call
from duckgrad.kernels.ir import Kernel, Loop
from duckgrad.traversal import walk

_MOST_STEPS = 200
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def _listed(names: Counter[str]) -> str:
    """Join names with commas, giving the count of each that occurs more than once."""
    return ", ".join(name if n == 1 else f"{n} {name}" for name, n in names.items())


def _loop(loop: Loop) -> str:
    """Return one line that says what a loop computes and how it stores the results."""
    operations = Counter(expr.op for expr in walk(loop.roots) if expr.op != "constant")
    results = Counter(
        "scatter" if store.index else _REDUCTIONS.get(store.combine or "", "store")
        for store in loop.stores
    )
    return f"  over {loop.shape}: {_listed(operations) or 'constants'} -> {_listed(results)}"


def explain(lowered: Lowered, steps: Sequence[Scheduled], remarks: Mapping[Call, str]) -> str:
    """Describe a schedule: a line of totals, then each kernel with its loops, and each call."""
    kernels = sum(isinstance(each.step, Kernel) for each in steps)
    lines = [
        f"kernels: {kernels}, opaque calls: {len(steps) - kernels}, checks: {len(lowered.flags)}"
    ]
    for number, (step, _, ended_by) in enumerate(steps[:_MOST_STEPS], 1):
        if isinstance(step, Kernel):
            lines.append(f"{number}. kernel{', row by row' * step.tiled}, ended by {ended_by}")
            lines += map(_loop, step.loops)
        else:
            args = ", ".join(f"{arg.dtype}{list(arg.shape)}" for arg in step.call.args)
            lines.append(f"{number}. call {step.call.label}({args}){remarks.get(step.call, '')}")
    if len(steps) > _MOST_STEPS:
        lines.append(f"... and {len(steps) - _MOST_STEPS} more steps")
    return "\n".join(lines)
