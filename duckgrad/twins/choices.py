"""Rewriting the branches within expressions, so that a traced test is not read.

What Python evaluates only sometimes, such as the right side of `and`, goes into a lambda.
"""

from __future__ import annotations

import ast

from duckgrad.twins import exits
from duckgrad.twins.rewriter import Rewriter, hook, placed, running, thunk


def fits_a_lambda(node: ast.AST) -> bool:
    """Whether `node` would mean the same inside a lambda."""
    kinds = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
    return not any(isinstance(n, kinds) or getattr(n, "id", "") == "super" for n in ast.walk(node))


class ChoiceRewriter(Rewriter):
    """Rewrites `and`, `or`, `not`, `is`, `in`, chained comparisons and conditional expressions."""

    _makes_blocks: bool  # nothing in the function would notice lambdas and new variables
    _is_users: bool  # and it is no installed package's, so `and` and `or` are always branches
    _unsure: set[str]  # the variables that may hold a `duckgrad.twins.maybes.Maybe`
    _count = 0  # of the names that it has made

    def _later(self, node: ast.expr, as_test: bool = False) -> ast.expr:
        """Return a lambda that evaluates `node`, or gives its truth."""
        body = hook("truth", node, self._lazy_test(node), False) if as_test else self.visit(node)
        return ast.fix_missing_locations(placed(thunk(body), node))

    def _lazy_test(self, node: ast.expr) -> ast.expr:
        """Rewrite a test so that it gives a tensor if its value is traced, and reads none."""
        if not self._makes_blocks or not fits_a_lambda(node):
            return self._test(node)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return hook("truth", node, self._lazy_test(node.operand), True)
        if isinstance(node, ast.Compare) and len(node.ops) > 1:
            return self._chain(node)
        if not isinstance(node, ast.BoolOp):
            return self._test(node)
        found = hook("truth", node, self._lazy_test(node.values[0]), False)
        for each in node.values[1:]:
            found = hook(
                "either", node, found, self._later(each, True), isinstance(node.op, ast.Or)
            )
        return found

    def _chain(self, node: ast.Compare) -> ast.expr:
        """Rewrite ``a < b < c`` as ``(lambda a, b: a < b and b < c)(a, b)``."""
        given = [self.visit(node.left), self.visit(node.comparators[0])]
        self._count += 1
        names = [f".left{self._count}", f".right{self._count}"]
        self._locals = self._locals | {*names}
        left, right, again = (exits.name(each, node) for each in (*names, names[1]))
        first = self.visit(placed(ast.Compare(left, node.ops[:1], [right]), node))
        rest = self._later(placed(ast.Compare(again, node.ops[1:], node.comparators[1:]), node))
        function = thunk(hook("either", node, first, rest, False), *names)
        return ast.fix_missing_locations(placed(ast.Call(placed(function, node), given, []), node))

    def _compare(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) > 1 and self._is_users and fits_a_lambda(node):
            return self._chain(node)
        (op, *others), right = node.ops, node.comparators[0]
        asks_none = isinstance(op, ast.Is | ast.IsNot) and getattr(right, "value", 0) is None
        if asks_none and not others and getattr(node.left, "id", None) in self._unsure:
            return hook("is_none", node, node.left, isinstance(op, ast.IsNot))
        is_plain = others or asks_none or not self._makes_blocks
        if is_plain or not isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn):
            return super()._compare(node)
        given = self.visit(node.left), self.visit(right), isinstance(op, ast.IsNot | ast.NotIn)
        if isinstance(op, ast.In | ast.NotIn):
            return running("member", node, *given)
        return hook("identical", node, *given)

    def _unaryop(self, node: ast.UnaryOp) -> ast.expr:
        is_lazy = isinstance(node.op, ast.Not) and self._makes_blocks and fits_a_lambda(node)
        return self._lazy_test(node) if is_lazy else super()._unaryop(node)

    def _boolop(self, node: ast.BoolOp) -> ast.expr:
        if not self._is_users or not fits_a_lambda(node):
            return super()._boolop(node)
        first, *rest = node.values
        later = self._later(placed(ast.BoolOp(node.op, rest), node) if rest[1:] else rest[0])
        return hook("either", node, self.visit(first), later, isinstance(node.op, ast.Or))

    def _ifexp(self, node: ast.IfExp) -> ast.AST:  # type: ignore[override]
        if not self._makes_blocks or not fits_a_lambda(node):
            return super()._while(node)
        arms = map(self._later, (node.body, node.orelse))
        return hook("chosen", node, self._lazy_test(node.test), *arms)
