#!/usr/bin/env python3
"""Measure the peak memory of each workload beyond its inputs and outputs. Linux only.

The figure is the rise of the process's resident peak over three calls. One call runs first, so that
compiling and loading code are not counted, and the memory that it left pooled is given back.
"""

import ctypes
import re
from pathlib import Path

import numpy as np
from compare import RUNNERS
from timing import apart, main
from workloads import WORKLOADS

from duckgrad.backends.cpu import memory

LIBS = ("torch", "duckgrad", "duckgrad-jit")


def resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def peak(lib, name):
    xp, prepare, _ = RUNNERS[lib.split("-")[0]](lib, "cpu")
    workload = next(w for w in WORKLOADS if w.__name__ == name)
    loss, params, data = workload(xp, lib == "torch", np.random.default_rng(0))
    run = prepare(loss, params, data)
    run()
    memory.release()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    for _ in range(3):
        run()
    return max(0, resident("VmHWM") - before - sum(p.nbytes for p in params))


def report():
    print(f"{'MB':20}" + "".join(f"{lib:>14}" for lib in LIBS))
    for name in (workload.__name__ for workload in WORKLOADS):
        print(f"{name:20}" + "".join(f"{apart(peak, lib, name) / 1e6:14.0f}" for lib in LIBS))


if __name__ == "__main__":
    main(report, globals())
