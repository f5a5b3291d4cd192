"""What the import contracts in pyproject.toml cannot see."""

import ast
import graphlib
from pathlib import Path

import duckgrad as dg

PACKAGE = Path(dg.__file__).parent


def imported_on_loading(path):
    for statement in ast.parse(path.read_text()).body:
        if isinstance(statement, ast.ImportFrom) and statement.module.startswith("duckgrad."):
            yield statement.module
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)


def test_the_imports_that_the_contracts_excuse_in_core_never_run():
    imports = {
        f"duckgrad.core.{path.stem}": set(imported_on_loading(path))
        for path in (PACKAGE / "core").glob("*.py")
    }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("duckgrad.core.modes") < order.index("duckgrad.core.tensor")
    assert not [name for name in order if name.startswith("duckgrad.dispatch")]
