"""Checks each call of the PyObjC driver, and of its stand-in, against PyObjC's own metadata.

Run it as ``python -m tests.platforms.pyobjc WHEEL``, with a wheel of pyobjc-framework-Metal.
"""

import ast
import inspect
import re
import sys
import zipfile
from pathlib import Path

from duckgrad.backends.metal import direct

#: Methods of real classes, whose types PyObjC asks of the system, and so lists nowhere.
UNLISTED = {"alloc", "init", "localizedDescription"}
#: What the driver calls that is Python's, NumPy's or PyObjC's own.
NOT_OBJECTIVE_C = {"as_buffer", "frombuffer"}


def selectors(metadata):
    """The description of each method that the metadata register, by its name in Python."""
    found = {}
    for node in ast.walk(ast.parse(metadata)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "r":
            name = node.args[1].value.decode().replace(":", "_")
            found.setdefault(name, []).append(ast.unparse(node.args[2]))
    return found


def faults(metadata, standin):
    methods, count = selectors(metadata), 0
    constants = dict(re.findall(r"\$(\w+)@(\d+)(?=\$)", metadata))
    for node in ast.walk(ast.parse(inspect.getsource(direct))):
        if isinstance(node, ast.Attribute) and node.attr in constants:
            count += 1
            if getattr(standin, node.attr) != int(constants[node.attr]):
                yield f"the stand-in has another value for {node.attr}"
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
            continue
        if (name := node.func.attr) in UNLISTED | NOT_OBJECTIVE_C:
            continue
        count += 1
        if name.startswith("MTL"):
            if not re.search(rf'"{name}": \(', metadata):
                yield f"there is no function {name}"
            continue
        if name not in methods:
            yield f"there is no method {name}"
            continue
        is_spread = any(isinstance(arg, ast.Starred) for arg in node.args)
        if not is_spread and len(node.args) != name.count("_"):
            yield f"{name} is given {len(node.args)} arguments"
        for description in methods[name]:
            if name.startswith("new") and "'already_retained': True" not in description:
                yield f"what {name} returns would leak"
            if name.endswith("error_") != ("'type_modifier': b'o'" in description):
                yield f"{name} does not return what the driver expects"
            if name == "contents" and "c_array_of_variable_length" not in description:
                yield "what contents returns has no as_buffer"
    print(f"{count} calls and constants were looked up")


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "standins"))
    import Metal

    metadata = zipfile.ZipFile(sys.argv[1]).read("Metal/_metadata.py").decode()
    sys.exit("\n".join(faults(metadata, Metal)) or 0)
