"""Checks that pip finds a wheel of every dependency, for each system and Python that we admit.

Run it as ``python -m tests.platforms.wheels``. It asks the package index, and keeps nothing.
"""

import itertools
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement

PYTHONS = "3.11", "3.12", "3.13", "3.14", "3.15"
PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def mac(release, machine):
    darwin = f"Darwin Kernel Version {release + 9}.6.0: root:xnu/RELEASE_{machine.upper()}"
    return [f"macosx_{release}_0_{machine}"], ("darwin", machine, darwin)


def linux(machine):
    tags = [f"manylinux{kind}_{machine}" for kind in ("2014", "_2_24", "_2_27", "_2_28")]
    return tags, ("linux", machine, "#1 SMP")


#: Each is its tags for pip, and what Python there says of it.
SYSTEMS = [
    (["win_amd64"], ("win32", "AMD64", "10.0.22631")),
    linux("x86_64"),
    linux("aarch64"),
    *(mac(release, machine) for release in (12, 13, 14) for machine in ("arm64", "x86_64")),
]


def needed(facts, python):
    """The dependencies whose markers hold. pip itself would ask them of this machine."""
    names = "sys_platform", "platform_machine", "platform_version", "python_version"
    environment = dict(zip(names, (*facts, python)))
    for each in map(Requirement, PROJECT["dependencies"]):
        if each.marker is None or each.marker.evaluate(environment):
            yield f"{each.name}{each.specifier}"


def check(case):
    (tags, facts), python = case
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
        command += [f"--platform={tag}" for tag in tags]
        command += [f"--python-version={python}", f"--dest={folder}", *needed(facts, python)]
        done = subprocess.run(command, text=True, capture_output=True)
        found = sorted("-".join(path.name.split("-")[:2]) for path in Path(folder).iterdir())
    print(tags[0], python, *([done.stderr] if done.returncode else found), flush=True)
    return not done.returncode


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(check, itertools.product(SYSTEMS, PYTHONS)))
    print(f"{sum(results)} of {len(results)} have all their wheels")
    sys.exit(not all(results))
