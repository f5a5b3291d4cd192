"""Run the official Array API test suite on duckgrad.

    python array_api_tests/run.py CHECKOUT [pytest arguments]

CHECKOUT is a clone of https://github.com/data-apis/array-api-tests, with its submodule. Paths among
the pytest arguments are relative to it. A later --max-examples overrides the default.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEFAULTS = ["--max-examples=20", "--disable-deadline", "--derandomize"]


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if not (given.checkout / "array-api" / "src" / "array_api_stubs").is_dir():
        parser.error(
            f"{given.checkout} is not a checkout of array-api-tests with its submodule; "
            "run `git submodule update --init` there."
        )
    # The suite's package has the name of this folder. `python -m` puts the checkout first on the
    # path, and a package with an __init__.py wins over a folder, such as this one, with none.
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    settings = {"ARRAY_API_TESTS_MODULE": "duckgrad", "PYTHONPATH": path}
    command = [
        *(sys.executable, "-m", "pytest", *DEFAULTS),
        *("-o", "testpaths=array_api_tests", "-o", "xfail_strict=true", "-p", "no:cacheprovider"),
        f"--xfails-file={HERE / 'expected_failures.txt'}",
        *given.arguments,
    ]
    return subprocess.call(command, cwd=given.checkout, env=os.environ | settings)


if __name__ == "__main__":
    sys.exit(main())
