"""SciPy and scikit-learn, whose Array API support is switched on before SciPy is imported."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_scipy_and_scikit_learn_keep_tensors():
    files = [HERE / "dispatched_scipy.py", HERE / "dispatched_sklearn.py"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *files],
        env=os.environ | {"SCIPY_ARRAY_API": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
