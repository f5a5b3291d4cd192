"""Rewriting `break`, `continue` and `return` as assignments to flags, which a trace can follow.

What comes after a statement that may leave is moved into the arm that does not leave, or else
behind a test of a flag. The names of the flags start with a dot, so that none is the user's.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from dataclasses import dataclass

from duckgrad.twins.rewriter import own_nodes, placed

RESULT, _STAYS = ".result", ".stays"
_JUMPS = (ast.Break, ast.Continue, ast.Return)
_LOOPS = (ast.For, ast.While)


@dataclass
class _Flags:
    """The names of the flags of one loop."""

    goes: str  # it takes another step, if it has an item for one
    runs: str  # the rest of this step runs
    is_whole: str  # nothing has left it, so its `else` runs


def name(identifier: str, where: ast.AST) -> ast.expr:
    """Return a read of a variable."""
    return placed(ast.Name(identifier, ast.Load()), where)


def assign(identifier: str, value: ast.expr | bool | None, where: ast.AST) -> ast.stmt:
    """Return an assignment to a variable."""
    given = value if isinstance(value, ast.expr) else placed(ast.Constant(value), where)
    return placed(ast.Assign([placed(ast.Name(identifier, ast.Store()), where)], given), where)


def jumps_out(nodes: Sequence[ast.AST]) -> bool:
    """Whether these statements may go on elsewhere than after their end, other than by raising."""

    def escapes(node: ast.AST) -> bool:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return False
        if isinstance(node, _LOOPS):
            return any(map(escapes, node.orelse))
        is_block = isinstance(node, ast.stmt | ast.excepthandler | ast.match_case)
        return isinstance(node, _JUMPS) or (
            is_block and any(map(escapes, ast.iter_child_nodes(node)))
        )

    leaves = (ast.Return, ast.Yield, ast.YieldFrom)
    return any(isinstance(each, leaves) for each in own_nodes(nodes)) or any(map(escapes, nodes))


def _can_rewrite(body: Sequence[ast.stmt]) -> bool:
    """Whether no handler could run between a jump's flags being set and the jump being made."""
    for node in own_nodes(body):
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return False
        if isinstance(node, ast.With):
            inner = [each for each in own_nodes(node.body) if isinstance(each, ast.With)]
            is_risky = jumps_out(inner) or (len(node.items) > 1 and jumps_out(node.body))
        else:
            is_risky = isinstance(node, ast.Try | ast.TryStar | ast.Match) and jumps_out([node])
        if is_risky:
            return False
    return True


def _always_jumps(body: Sequence[ast.stmt]) -> bool:
    if body and isinstance(last := body[-1], ast.If):
        arms = last.body, last.orelse
        ends = (_always_jumps(arm) or (arm and isinstance(arm[-1], ast.Raise)) for arm in arms)
        return all(ends) and any(map(_always_jumps, arms))
    return bool(body) and isinstance(body[-1], _JUMPS)


class Structured:
    """The statements of a function as `body`, with no jumps if they can all be rewritten.

    Each loop that may end early is among `flags`, with the variable that says whether it goes on.
    A `while` loop then has no test of its own.
    """

    def __init__(self, body: list[ast.stmt]) -> None:
        self.flags: dict[ast.AST, str] = {}
        self._loops: list[_Flags] = []
        self._count = 0
        self._rewrites = _can_rewrite(body)
        inner = [node for node in body if not isinstance(node, ast.Return)]
        self._returns = self._rewrites and any(isinstance(n, ast.Return) for n in own_nodes(inner))
        if self._returns:
            last = body[-1]
            whole = self._block([*body, placed(ast.Return(None), last)])
            end = placed(ast.Return(name(RESULT, last)), last)
            self.body = [assign(_STAYS, True, body[0]), *whole, end]
        else:
            self.body = self._block(body)

    def _block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        for k, node in enumerate(body):
            rest, may_jump = body[k + 1 :], self._rewrites and jumps_out([node])
            if may_jump and isinstance(node, _JUMPS):
                return found + self._jump(node)
            if may_jump and isinstance(node, ast.If):
                for arm, other in ((node.body, node.orelse), (node.orelse, node.body)):
                    if rest and _always_jumps(arm):
                        other += rest
                        return found + self._statement(node)
            found += self._statement(node)
            if may_jump and rest:
                flag = name(self._loops[-1].runs if self._loops else _STAYS, rest[0])
                return [*found, placed(ast.If(flag, self._block(rest), []), rest[0])]
        return found

    def _jump(self, node: ast.Break | ast.Continue | ast.Return) -> list[ast.stmt]:
        if isinstance(node, ast.Continue):
            return [assign(self._loops[-1].runs, False, node)]
        if isinstance(node, ast.Break):
            return [assign(flag, False, node) for flag in vars(self._loops[-1]).values()]
        if not self._returns:
            return [node]
        flags = [_STAYS, *(flag for loop in self._loops for flag in vars(loop).values())]
        return [assign(RESULT, node.value, node), *(assign(flag, False, node) for flag in flags)]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.Assign) and isinstance(choice := node.value, ast.IfExp):
            arms = choice.body, choice.orelse
            if any(
                getattr(arm, "value", 0) is None for arm in arms
            ):  # only a variable can be either
                one, other = (ast.Assign(copy.deepcopy(node.targets), arm) for arm in arms)
                return [
                    placed(ast.If(choice.test, [placed(one, node)], [placed(other, node)]), node)
                ]
        if isinstance(node, _LOOPS) and (self._rewrites or not jumps_out(node.body)):
            return self._loop(node)
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for field in ("body", "orelse", "finalbody"):
                    if statements := getattr(part, field, None):
                        setattr(part, field, self._block(statements))
        return [node]

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        self._count += 1
        flags = _Flags(*(f".{each}{self._count}" for each in ("goes", "runs", "whole")))
        stops = any(isinstance(each, ast.Return) for each in own_nodes(node.body))
        stops = stops or _breaks(node.body)
        self._loops.append(flags)
        body = [*[assign(flags.runs, True, node)] * jumps_out(node.body), *self._block(node.body)]
        self._loops.pop()
        before = [assign(flags.is_whole, True, node)] * (stops and bool(node.orelse))
        if isinstance(node, ast.While):
            test, node.test = node.test, placed(ast.Constant(True), node.test)
            before.append(assign(flags.goes, truth(copy.deepcopy(test)), test))
            again = assign(flags.goes, truth(test), test)
            if not isinstance(test, ast.Constant):
                body.append(
                    placed(ast.If(name(flags.goes, test), [again], []), test) if stops else again
                )
        elif stops:
            before.append(assign(flags.goes, True, node))
        if stops or isinstance(node, ast.While):
            self.flags[node] = flags.goes
        after, node.body, node.orelse = self._block(node.orelse), body, []
        if after and stops:
            after = [placed(ast.If(name(flags.is_whole, after[0]), after, []), after[0])]
        return [*before, node, *after]


def _breaks(body: Sequence[ast.AST]) -> bool:
    """Whether these statements have a `break` that leaves the loop around them."""
    return any(
        isinstance(node, ast.Break)
        or _breaks(node.orelse if isinstance(node, _LOOPS) else list(ast.iter_child_nodes(node)))
        for node in body
    )


def truth(test: ast.expr) -> ast.expr:
    """Return ``not not test``."""
    return placed(ast.UnaryOp(ast.Not(), placed(ast.UnaryOp(ast.Not(), test), test)), test)
