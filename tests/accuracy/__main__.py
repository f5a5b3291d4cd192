"""The full sweep of derivatives against mpmath: ``python -m tests.accuracy [points]``."""

import sys
import warnings

import numpy as np

from tests.accuracy import elementwise, matrices

count = int(sys.argv[1]) if sys.argv[1:] else 200
warnings.simplefilter("ignore")
np.seterr(all="ignore")
for name, dtype in elementwise.CASES:
    worst = elementwise.worst_of(name, dtype, count)
    print(
        f"{worst.roundings:8.1f} {name} {np.dtype(dtype)}, {worst.mode} at {worst.at}", flush=True
    )
for name in matrices.FUNCTIONS:
    for dtype, conditions in matrices.CONDITIONS.items():
        worst = max((matrices.worst_of(name, each, dtype, 6), each) for each in conditions)
        print(f"{worst[0]:8.1f} {name} {np.dtype(dtype)}, at condition {worst[1]:g}", flush=True)
