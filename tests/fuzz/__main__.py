"""Check many random programs, and print each one that fails, shrunk."""

import argparse
import faulthandler
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from duckgrad.backends.cpu import threads
from tests.fuzz.campaign import Campaign


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    for flag, default, meaning in (
        ("--count", 1000, "how many programs"),
        ("--seed", 0, "the seed of the first; the others follow it"),
        ("--device", "cpu", "with another than the CPU, compare that with the CPU"),
        ("--compile-every", Campaign.compile_every, "one small program in this many meets jit"),
        ("--large-every", Campaign.large_every, "one in this many is large, and meets jit"),
        ("--jobs", threads.count(), "how many processes"),
    ):
        parser.add_argument(
            flag, type=type(default), default=default, help=f"{meaning} ({default})"
        )
    options = parser.parse_args()
    campaign = Campaign(options.compile_every, options.large_every, options.device)
    seeds = range(options.seed, options.seed + options.count)
    size = min(1000, 50 * options.large_every, -(-options.count // options.jobs))
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    counts, faults = Counter(), 0
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), faulthandler.enable) as pool:
        for batch, (found, reports) in zip(batches, pool.map(campaign.run, batches)):
            counts, faults = counts + found, faults + len(reports)
            progress = f"# {batch.stop - seeds.start} of {len(seeds)} programs, {faults} failed"
            print(*reports, progress, sep="\n", flush=True)
    for (name, outcome), count in sorted(counts.items()):
        print(f"{name:12}{count:8} {outcome}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
