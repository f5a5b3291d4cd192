#!/usr/bin/env python3
"""Count the GPU launches of one value-and-gradient call of each workload, in float32.

    launches.py [--device metal] [--only NAME,NAME]

With no Mac, run it with PYTHONPATH=tests/standins: the counts are the same. Each result is
checked against the CPU's.
"""

import argparse

import numpy as np
from workloads import WORKLOADS

import duckgrad as dg
from duckgrad.core import devices


def count(workload, name):
    loss, params, data = workload(np, False, np.random.default_rng(0))
    arrays = [a.astype(np.float32) if a.dtype.kind == "f" else a for a in params + data]
    plain = dg.value_and_grad(loss, argnums=tuple(range(len(params))))
    value, gradients = dg.jit(plain)(*arrays)
    args, device, counts = [dg.tensor(a, device=name) for a in arrays], devices.get(name).device, []
    for step in (plain, dg.jit(plain)):
        step(*args)  # the first call traces, and folds constants
        before = device.launches
        found, slopes = step(*args)
        counts.append(device.launches - before)
        for got, want in zip((found, *slopes), (value, *gradients)):
            np.testing.assert_allclose(got.numpy(), want, atol=2e-3 * np.max(np.abs(want)))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="metal")
    parser.add_argument("--only", type=lambda names: names.split(","))
    options = parser.parse_args()
    print(f"{'workload':<20}{'eager':>8}{'jit':>8}")
    for workload in WORKLOADS:
        if options.only is None or workload.__name__ in options.only:
            eager, compiled = count(workload, options.device)
            print(f"{workload.__name__:<20}{eager:>8}{compiled:>8}", flush=True)


if __name__ == "__main__":
    main()
