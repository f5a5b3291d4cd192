"""Every example in the README, the manual and the docstrings."""

import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import duckgrad as dg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def failures(test):
    return doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_of_a_page_run(page, tmp_path):
    """In a process of their own, as a reader would run them."""
    subprocess.run([sys.executable, __file__, page], cwd=tmp_path, check=True)


def run_page(page):
    names = {"__name__": "example"}
    for k, (language, code) in enumerate(BLOCK.findall(page.read_text())):
        if language == "python":
            (script := Path(f"{page.stem}_{k}.py").absolute()).write_text(code)
            exec(compile(code, script, "exec"), names)
        else:
            test = doctest.DocTestParser().get_doctest(code, {}, f"block {k}", page.name, 0)
            test.globs = names
            assert not failures(test)


def test_the_table_of_functions_lists_every_function():
    from tests.function_table import PAGE, functions, scipy_functions

    listed = set(re.findall(r"^\| `(.*?)`", PAGE.read_text(), re.MULTILINE))
    assert {name for _, name in functions()} - {"in1d"} <= listed  # NumPy 2.4 dropped in1d
    named = set(re.findall(r"`(\w+)`", PAGE.read_text()))
    assert {name for names in scipy_functions().values() for name in names} <= named


def modules_with_examples():
    for found in pkgutil.walk_packages(dg.__path__, "duckgrad."):
        if ">>> " in Path(found.module_finder.find_spec(found.name).origin).read_text():
            yield found.name


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_in_docstrings_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    # Public classes say that they come from `duckgrad`, so look at every docstring in the source.
    source = Path(module.__file__).read_text()
    for docstring in re.findall(r'"""(.*?)"""', source, re.DOTALL):
        test = doctest.DocTestParser().get_doctest(docstring, {"np": np, "dg": dg}, name, name, 0)
        assert not failures(test)


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
