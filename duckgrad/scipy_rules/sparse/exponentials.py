"""`expm_multiply`, as a Taylor series of fixed length.

SciPy ends its series when the value has settled, which may be long before the derivative has.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from duckgrad import twins
from duckgrad.core.values import Array
from duckgrad.scipy_rules.sparse.direct import dense
from duckgrad.scipy_rules.sparse.iterative import floats_for, refuse_recording
from duckgrad.scipy_rules.sparse.matrices import DECLINED, entries, overrides, records
from duckgrad.scipy_rules.sparse.patterns import Matrix, Pattern, expanded, merged, summed, taken
from duckgrad.scipy_rules.table import refuse
from duckgrad.twins.exposure import any_followed

#: For a matrix whose norm is at most `_REACH`, so many terms leave an error below rounding.
_REACH, _TERMS = 4, 32


def _advanced(pattern: Pattern, values: Array, b: Array, time: Array) -> Array:
    """Return ``expm(time * A) @ b``. The mean of the diagonal is taken out, to shrink the norm."""
    size, values = len(b), time * values
    shift = np.sum(taken(values, np.flatnonzero(pattern.rows == pattern.cols))) / size
    rows, cols = (np.append(index, np.arange(size)) for index in (pattern.rows, pattern.cols))
    indices, indptr, slots = merged(pattern.shape, rows, cols)
    values = summed(np.append(values, np.broadcast_to(-shift, size)), slots, len(indices))
    pattern = Pattern(pattern.shape, expanded(indptr), indices)
    steps = max(1, int(np.ceil(np.max(summed(np.abs(values), indices, size)) / _REACH)))
    for _ in range(steps):
        term = b
        for k in range(1, _TERMS + 1):
            term = pattern.product(values, term) / (steps * k)
            b = b + term
        b = b * np.exp(shift / steps)
    return b


@overrides(linalg.expm_multiply)
def _expm_multiply(
    A: Matrix,
    B: Array,
    start: Array = None,
    stop: Array = None,
    num: int | None = None,
    endpoint: bool | None = None,
    traceA: Array = None,
) -> Array:
    name, times = "sparse.linalg.expm_multiply", (start, stop, num, endpoint)
    if isinstance(A, linalg.LinearOperator):
        refuse_recording(name, {"A": A, "B": B, "start": start, "stop": stop}, "a LinearOperator")
    if not (records(A) or records(B) or any_followed(times)):
        return DECLINED
    if sparse.issparse(B):
        refuse(name, "a sparse `B`, in place of B.toarray()")
    pattern, values = entries(A if sparse.issparse(A) else twins.call(sparse.csr_array, A))
    b = dense(B)
    if b.ndim not in (1, 2) or pattern.shape != (len(b), len(b)):
        raise ValueError(f"shapes of matrices A {A.shape} and B {b.shape} are incompatible")
    b = b.astype(floats_for(np.result_type(values.dtype, b.dtype)))
    if all(each is None for each in times):
        return _advanced(pattern, values, b, 1.0)
    count = 50 if num is None else int(num)
    if count < 2:
        raise ValueError("at least two time points are required")
    step = (stop - start) / (count if endpoint is False else count - 1)
    found = [_advanced(pattern, values, b, start)]
    for _ in range(count - 1):
        found.append(_advanced(pattern, values, found[-1], step))
    return np.stack(found)
