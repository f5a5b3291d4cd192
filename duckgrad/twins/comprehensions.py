"""Writing a comprehension as a function with `for` statements, which a trace can roll."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from duckgrad.twins.rewriter import placed

#: By what consumes the items: the statements before the loops, for each item, and after the loops.
_PARTS = {
    "list": ("total = []", "total.append(item)", "return total"),
    "sum": ("total = 0", "total = total + item", "return total"),
    "any": ("pass", "if item: return True", "return False"),
    "all": ("pass", "if not item: return False", "return True"),
}
#: The built-in functions of a generator expression that can be written so.
CONSUMERS = ("sum", "any", "all")
#: The argument of such a function, if it is the result of a call and so has no other name.
MADE = ".made"


def definition(name: str, args: ast.arguments, body: Sequence[ast.stmt]) -> ast.FunctionDef:
    """Return a `def` statement."""
    function = ast.parse("def _(): 0").body[0]  # its other fields differ among versions of Python
    assert isinstance(function, ast.FunctionDef)
    function.name, function.args, function.body = name, args, list(body)
    return function


class _Filling(ast.NodeTransformer):
    """Turns one of the `_PARTS` into a statement at the place of a comprehension."""

    def __init__(self, node: ast.ListComp | ast.GeneratorExp) -> None:
        self._node = node

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Name):
            total = placed(ast.Name(".total", node.ctx), self._node)
            return total if node.id == "total" else self._node.elt
        return placed(self.generic_visit(node), self._node)


def as_function(node: ast.ListComp | ast.GeneratorExp, consumer: str, name: str) -> ast.FunctionDef:
    """Return a function of the first iterable of `node`, which gives ``consumer(node)``."""
    parts = (_Filling(node).visit(ast.parse(part).body[0]) for part in _PARTS[consumer])
    before, statement, after = (part for part in parts if isinstance(part, ast.stmt))
    given = MADE if isinstance(node.generators[0].iter, ast.Call) else ".items"
    for k, loop in reversed(list(enumerate(node.generators))):
        for test in reversed(loop.ifs):
            statement = ast.If(test, [statement], [])
        items = loop.iter if k else ast.Name(given, ast.Load())
        statement = ast.For(loop.target, items, [statement], [])
    arguments = ast.arguments([], [ast.arg(given)], None, [], [], None, [])
    function = placed(definition(name, arguments, [before, statement, after]), node)
    ast.fix_missing_locations(function)
    return function
