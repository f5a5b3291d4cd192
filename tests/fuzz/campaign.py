"""Running a range of seeds, and counting what became of each comparison."""

from collections import Counter
from dataclasses import dataclass
from unittest import mock

import numpy as np
from numpy.linalg import _umath_linalg

from tests.fuzz.comparisons import Outcome, check
from tests.fuzz.generation import generate
from tests.fuzz.shrinking import shrink

EAGER = ("values", "modes", "differences", "masking")


_MAY_HANG = ("svd_f", "svd_s", "lstsq")


def _finite_only(name):
    """LAPACK's SVD can loop for ever on an infinity, in NumPy as in duckgrad."""
    routine = getattr(_umath_linalg, name)

    def guarded(a, *args, **kwargs):
        if np.isinf(a).any():
            raise np.linalg.LinAlgError("an infinity")
        return routine(a, *args, **kwargs)

    return guarded


@dataclass(frozen=True)
class Campaign:
    """Of the seeds, each `compile_every`th goes through jit, and each `large_every`th is large."""

    compile_every: int = 50
    large_every: int = 250
    device: str = "cpu"

    @mock.patch.multiple(_umath_linalg, **{name: _finite_only(name) for name in _MAY_HANG})
    def run(self, seeds):
        """The count of each comparison and outcome, and a report on each fault."""
        counts, reports = Counter(), []
        for seed in seeds:
            large = seed % self.large_every == self.large_every - 1
            if self.device != "cpu":
                names = ["device"]
            elif large:
                names = ["values", "jit"]
            else:
                names = [*EAGER, *["jit"] * (seed % self.compile_every == 0)]
            program = generate(seed, large, single=self.device == "metal")
            counts["programs", "large" if large else "small"] += 1
            found = check(program, names, self.device)
            faults = [name for name in names if isinstance(found[name], Exception)]
            counts.update((n, (Outcome.FAILED if n in faults else found[n]).value) for n in names)
            if faults:
                reports.append(self._report(program, faults[0], type(found[faults[0]])))
        return counts, reports

    def _report(self, program, name, kind):
        def result(program):
            return check(program, [name], self.device)[name]

        smallest = shrink(program, lambda simpler: type(result(simpler)) is kind)
        return f"# {name}: {result(smallest)!r}\n{smallest!r}"
