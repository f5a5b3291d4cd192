"""The rewriter for twins that run under a trace, which may roll loops and take both arms."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence

from duckgrad.twins.rewriter import (
    Rewriter,
    bound_by,
    hook,
    leaves_early,
    own_nodes,
    pattern_of,
    placed,
    thunk,
)
from duckgrad.twins.sources import Definition

#: Functions that would see the variable which a rewritten loop or branch adds.
_INTROSPECTION = ("locals", "vars", "dir", "eval", "exec")
#: Each of those takes up to three of the 20 blocks that Python lets a function nest.
_DEEPEST = 5


def _without_continue(body: list[ast.stmt]) -> list[ast.stmt]:
    """Turn ``if test: ...; continue`` in a loop into a branch with the rest as its `else`."""
    for k, node in enumerate(body):
        if isinstance(node, ast.If) and not node.orelse and isinstance(node.body[-1], ast.Continue):
            node.body[-1] = placed(ast.Pass(), node.body[-1])
            node.orelse = _without_continue(body[k + 1 :])
            return body[: k + 1]
    return body


class TracingRewriter(Rewriter):
    """Also reports the outer variables that are read, and lets a trace roll `for` loops.

    With `may_fork`, it lets a trace take both arms of a branch too.
    """

    reports_reads = True

    def __init__(
        self, function: Definition, free: Sequence[str], owner: str, may_fork: bool
    ) -> None:
        super().__init__(function, free, owner)
        named = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        self._may_roll = not self._stored and named.isdisjoint(_INTROSPECTION)
        self._may_fork, self._depth = may_fork and self._may_roll, 0

    def _for(self, node: ast.For) -> ast.stmt:
        is_regular = not node.orelse and not leaves_early(node.body)
        if self._may_roll and is_regular and self._depth < _DEEPEST:
            return self._rolled(node)
        return super()._for(node)

    def _closures(self, parts: Sequence[ast.AST]) -> list[ast.expr]:
        """Return lambdas that refer to the variables which `parts` assign, and to the others."""
        assigned = {name for name in map(bound_by, own_nodes(parts)) if name in self._locals}
        named = {each.id for part in parts for each in ast.walk(part) if isinstance(each, ast.Name)}
        others = {
            n for n in named - assigned if n in self._locals or self._mangled(n) in self._free
        }
        groups = ([ast.Name(name, ast.Load()) for name in sorted(g)] for g in (assigned, others))
        return [thunk(ast.Tuple(list(loads), ast.Load())) for loads in groups]

    def _repeated(self, start: ast.expr, node: ast.For | ast.If) -> ast.stmt:
        """Return the statement that runs `node` for as long as the object from `start` says.

        That is the form which `duckgrad.capture.rolling.Loop` and `forks.Fork` describe.
        """
        name = f".block{self._depth}"
        runner = ast.Name(name, ast.Load())
        self._depth += 1
        setattr(node, field := "iter" if isinstance(node, ast.For) else "test", ast.Constant(None))
        self.generic_visit(node)
        self._depth -= 1
        first = ast.Attribute(runner, "takes_first", ast.Load())
        setattr(node, field, runner if field == "iter" else first)
        inside = ast.With([ast.withitem(runner)], [node])
        again = ast.While(ast.Attribute(runner, "is_running", ast.Load()), [inside], [])
        block = ast.If(
            ast.Constant(True), [ast.Assign([ast.Name(name, ast.Store())], start), again], []
        )
        return ast.fix_missing_locations(placed(block, start))

    def _rolled(self, node: ast.For) -> ast.stmt:
        """Rewrite a loop so that a trace may roll it."""
        if self._may_fork:
            node.body = _without_continue(node.body)
        closures, is_private = (
            self._closures([node.target, *node.body]),
            isinstance(node.iter, ast.Call),
        )
        given = self.visit(node.iter), pattern_of(node.target), *closures, is_private
        return self._repeated(hook("rolled", node.iter, *given), node)

    def _lazy_test(self, node: ast.expr) -> ast.expr:
        """Rewrite a test so that it gives a tensor if its value is traced, and reads none."""
        if isinstance(node, ast.Compare) and len(node.ops) > 1:
            operands = [node.left, *node.comparators]
            middles = (part for each in operands[1:-1] for part in ast.walk(each))
            if not any(isinstance(part, ast.Call) for part in middles):  # they are evaluated twice
                links = zip(operands, node.ops, copy.deepcopy(operands[1:]))
                parts: list[ast.expr] = [
                    placed(ast.Compare(a, [op], [b]), node) for a, op, b in links
                ]
                node = placed(ast.BoolOp(ast.And(), parts), node)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return hook("truth", node, self._lazy_test(node.operand), True)
        if not isinstance(node, ast.BoolOp):
            return self._test(node)
        found, *rest = map(self._lazy_test, node.values)
        for each in rest:
            later, known = (
                hook("truth", node, each, False),
                ast.Constant(isinstance(node.op, ast.Or)),
            )
            arms = (known, later) if isinstance(node.op, ast.Or) else (later, known)
            found = hook("chosen", node, found, *map(thunk, arms))
        return ast.fix_missing_locations(found)

    def _can_fork(self, node: ast.If | ast.IfExp) -> bool:
        """Whether both arms of a branch may be traced, and its expressions be put in lambdas."""
        if not self._may_fork or self._depth >= _DEEPEST:
            return False
        in_lambdas = ast.walk(node.test if isinstance(node, ast.If) else node)
        if any(isinstance(n, ast.NamedExpr) or getattr(n, "id", "") == "super" for n in in_lambdas):
            return False
        continues = any(isinstance(each, ast.Continue) for each in own_nodes([node]))
        return not continues and not leaves_early([node])

    def _if(self, node: ast.If) -> ast.AST:  # type: ignore[override]
        if not self._can_fork(node):
            return self._while(node)
        raising = tuple(
            len(arm) == 1 and isinstance(arm[0], ast.Raise) for arm in (node.body, node.orelse)
        )
        closures = self._closures([*node.body, *node.orelse])
        return self._repeated(
            hook("forked", node.test, self._lazy_test(node.test), *closures, raising), node
        )

    def _ifexp(self, node: ast.IfExp) -> ast.AST:  # type: ignore[override]
        if not self._can_fork(node):
            return self._while(node)
        arms = (thunk(self.visit(arm)) for arm in (node.body, node.orelse))
        return ast.fix_missing_locations(hook("chosen", node, self._lazy_test(node.test), *arms))
