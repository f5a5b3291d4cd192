"""The rules for SciPy's compiled code and for its solvers, a folder for each subpackage.

`duckgrad.twins.calls` loads each once SciPy's own has been imported, so SciPy stays optional.
"""

from duckgrad.scipy_rules import namespaces

__all__ = ["namespaces"]
