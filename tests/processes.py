"""Running code in a fresh interpreter, where a crash or a setting touches no other test."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs what Windows lacks")


def start(code, **environment):
    source = f"import numpy as np, duckgrad as dg\n{textwrap.dedent(code)}"
    return subprocess.Popen(
        [sys.executable, "-X", "faulthandler", "-c", source],
        cwd=Path(__file__).parents[1],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """What it printed. It must have ended well."""
    try:
        out, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out.strip()


def output(code, **environment):
    return finish(start(code, **environment))
