"""The rewriter for twins that run under a trace, which may roll loops and take both arms.

A loop or a branch becomes a *block*, which an object from a hook runs as often as it needs::

    for block in hooks.rolled(items, ...):      for block in hooks.forked(test, ...):
        with block:                                 with block:
            target = block.item                         if block.takes_first: ...
            ...                                         else: ...
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from typing import Any

from duckgrad.twins import comprehensions, exits
from duckgrad.twins.choices import ChoiceRewriter, fits_a_lambda
from duckgrad.twins.liveness import Liveness, names_in
from duckgrad.twins.rewriter import bound_by, hook, own_nodes, placed, thunk
from duckgrad.twins.sources import Definition

#: Functions that would see the variables which a rewritten loop or branch adds.
_INTROSPECTION = ("locals", "vars", "dir", "eval", "exec")
#: How many loops, `with` and `try` statements Python lets a function nest. A block takes two.
_DEEPEST = 19
_LOOPS = (ast.For, ast.While)


def _levels(node: ast.AST) -> int:
    """Return how many levels of Python's limit on nesting `node` takes, at most."""
    if isinstance(node, ast.With):
        return len(node.items)
    return 3 if isinstance(node, ast.Try | ast.TryStar) else isinstance(node, _LOOPS)


def _height(nodes: Sequence[ast.AST]) -> int:
    statements = (n for n in nodes if not isinstance(n, ast.expr))
    return max((_levels(n) + _height(list(ast.iter_child_nodes(n))) for n in statements), default=0)


class TracingRewriter(ChoiceRewriter):
    """Also reports the outer variables that are read, and makes blocks of loops and branches.

    In code that `is_users`, a comprehension is a loop too, and `and` and `or` are always branches.
    """

    reports_reads = True

    def __init__(
        self, function: Definition, free: Sequence[str], owner: str, is_users: bool
    ) -> None:
        self._makes_blocks = names_in([function]).isdisjoint(_INTROSPECTION)
        self._is_users, self._depth = is_users and self._makes_blocks, 0
        self._flags: dict[ast.AST, str] = {}
        self._live: dict[ast.AST, set[str]] = {}
        self._in_expression = 0  # how many comprehensions lie around what is being rewritten
        self._helpers: list[ast.stmt] | None = None  # functions to define before this statement
        has_loop = any(isinstance(n, ast.ListComp | ast.GeneratorExp) for n in ast.walk(function))
        if self._is_users and isinstance(function, ast.Lambda) and has_loop:  # it needs statements
            body = [placed(ast.Return(function.body), function.body)]
            function = placed(comprehensions.definition("<lambda>", function.args, body), function)
        if self._makes_blocks and isinstance(function, ast.FunctionDef):
            structured = exits.Structured(function.body)
            function.body, self._flags = structured.body, structured.flags
            self._live = Liveness(function.body, self._flags).live
        super().__init__(function, free, owner)
        self._unsure = {n for node, live in self._live.items() for n in self._bound([node]) & live}

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _Done):
            return node.value
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        outer, self._helpers = self._helpers, []
        depth, self._depth = self._depth, self._depth + _levels(node)
        found, helpers = super().visit(node), self._helpers
        self._helpers, self._depth = outer, depth
        if not helpers:
            return found
        return placed(ast.If(placed(ast.Constant(True), node), [*helpers, found], []), node)

    # Variables

    def _bound(self, nodes: Sequence[ast.AST]) -> set[str]:
        """Return the function's own variables that these nodes bind."""
        return {name for name in map(bound_by, own_nodes(nodes)) if name in self._locals}

    def _name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load) and node.id in self._unsure:
            return hook("present", node, node)
        return super()._name(node)

    def _assign(self, node: ast.Assign) -> ast.stmt:
        is_copy = all(isinstance(each, ast.Name) for each in (node.value, *node.targets))
        if is_copy and names_in([node]) <= self._unsure:
            node.value = hook("present", node, node.value, True)
            return node
        return super()._assign(node)

    def _excepthandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, placed(ast.Expr(hook("caught", node.body[0])), node.body[0]))
        return node

    # Blocks

    def _site(self, node: ast.AST, parts: Sequence[ast.AST]) -> tuple[Any, ...]:
        """Return the arguments that describe a block; see `duckgrad.twins.branches.Site`."""
        assigned = self._bound(parts)
        named = names_in([node]) | ({self._flags[node]} if node in self._flags else set())
        named = {n for n in named if n in self._locals or self._mangled(n) in self._free}
        updates = {id(n.target) for n in own_nodes(parts) if isinstance(n, ast.AugAssign)}
        rebound = {bound_by(n) for n in own_nodes(parts) if id(n) not in updates}
        groups = (
            assigned,
            assigned & self._live[node],
            {name for name in assigned if name in rebound},
        )
        loads: list[ast.expr] = [ast.Name(n, ast.Load()) for n in sorted(named | assigned)]
        names = tuple(tuple(sorted(map(self._mangled, group))) for group in groups)
        return thunk(ast.Tuple(loads, ast.Load())), names

    def _is_block(self, node: ast.If | ast.For | ast.While) -> bool:
        parts = [*node.body, *node.orelse]
        is_regular = node in self._live and not exits.jumps_out(parts)
        return is_regular and self._depth - _levels(node) + 2 + _height(parts) <= _DEEPEST

    def _block(self, start: ast.expr, node: ast.If | ast.For | ast.While) -> ast.stmt:
        """Return the statement that runs `node` for as long as the object from `start` says."""
        self._depth += 2 - _levels(node)
        name = f".block{self._depth}"
        runner = ast.Name(name, ast.Load())
        stored = {bound_by(each) for each in own_nodes([node])}
        body: list[ast.stmt] = [
            ast.Expr(self._variable("will_store", each, node))
            for each in self._stored
            if each in stored
        ]
        if isinstance(node, ast.If):
            arms = ([self.visit(each) for each in arm] for arm in (node.body, node.orelse))
            body.append(ast.If(ast.Attribute(runner, "takes_first", ast.Load()), *arms))
        else:
            if isinstance(node, ast.For):
                item = placed(_Done(ast.Attribute(runner, "item", ast.Load())), node.target)
                body.append(self.visit(placed(ast.Assign([node.target], item), node.target)))
            body += map(self.visit, node.body)
        inside = ast.With([ast.withitem(runner)], body)
        loop = ast.For(ast.Name(name, ast.Store()), start, [inside], [])
        ast.fix_missing_locations(placed(loop, start))
        return loop

    def _for(self, node: ast.For | ast.While) -> ast.stmt:
        flag = self._flags.get(node)
        if node.orelse or not self._is_block(node) or not (flag or isinstance(node, ast.For)):
            return self._plain_loop(node, flag)
        parts = [node.target, *node.body] if isinstance(node, ast.For) else node.body
        site = self._site(node, parts)
        is_nest = any(isinstance(each, _LOOPS) for each in own_nodes(node.body))
        if isinstance(node, ast.While):
            return self._block(hook("rolled", node.test, *site, flag, is_nest), node)
        is_private = (
            isinstance(node.iter, ast.Call) or getattr(node.iter, "id", "") == comprehensions.MADE
        )
        given = is_private, self._items(node.iter)
        return self._block(hook("rolled", node.iter, *site, flag, is_nest, *given), node)

    def _while(self, node: Any) -> ast.AST:
        return self._for(node) if isinstance(node, ast.While) else super()._while(node)

    def _plain_loop(self, node: ast.For | ast.While, flag: str | None) -> ast.stmt:
        if isinstance(node, ast.While):
            node.test = node.test if flag is None else exits.name(flag, node.test)
            super()._while(node)
            return node
        if flag is not None:
            leave: list[ast.stmt] = [placed(ast.Break(), node)]
            node.body.append(
                placed(ast.If(exits.name(flag, node), [placed(ast.Pass(), node)], leave), node)
            )
        return super()._for(node)

    def _items(self, node: ast.expr) -> ast.expr:
        """Rewrite what a `for` iterates over, so that a `range` in it may have traced bounds."""
        pending = [node]
        for each in pending:
            callee = getattr(getattr(each, "func", None), "id", None)
            if isinstance(each, ast.Call) and callee == "range":
                each.func = placed(_Done(hook("ranging", each, self.visit(each.func))), each.func)
            elif isinstance(each, ast.Call) and callee in ("reversed", "enumerate", "zip"):
                pending += each.args
        found: ast.expr = self.visit(node)
        return found

    def _if(self, node: ast.If) -> ast.AST:  # type: ignore[override]
        if not self._is_block(node):
            return super()._while(node)
        arms = node.body, node.orelse
        raising = tuple(bool(arm) and isinstance(arm[-1], ast.Raise) for arm in arms)
        site = self._site(node, [*node.body, *node.orelse])
        return self._block(
            hook("forked", node.test, self._lazy_test(node.test), *site, raising), node
        )

    def _assert(self, node: ast.Assert) -> ast.AST:  # type: ignore[override]
        node.test, node.msg = (
            hook("asserted", node.test, self._lazy_test(node.test)),
            node.msg and self.visit(node.msg),
        )
        return node

    # Comprehensions

    def _listcomp(self, node: Any) -> ast.expr:
        if isinstance(node, ast.ListComp) and self._can_define(node):
            return self._defined(node, "list")
        self._in_expression += 1
        found = super()._listcomp(node)
        self._in_expression -= 1
        return found

    _setcomp = _dictcomp = _generatorexp = _listcomp

    def _call(self, node: ast.Call) -> ast.expr:
        terms = node.args[0] if len(node.args) == 1 and not node.keywords else None
        name = getattr(node.func, "id", "")
        is_known = name in comprehensions.CONSUMERS
        if not is_known or not isinstance(terms, ast.GeneratorExp) or not self._can_define(terms):
            return super()._call(node)
        is_built_in = hook("is_built_in", node, self.visit(exits.name(name, node)), name)
        with_loops = self._defined(copy.deepcopy(terms), name)
        return placed(ast.IfExp(is_built_in, with_loops, super()._call(node)), node)

    def _can_define(self, node: ast.ListComp | ast.GeneratorExp) -> bool:
        """Whether a function, defined before this statement, can stand for a comprehension."""
        is_free = self._is_users and self._helpers is not None and not self._in_expression
        return is_free and fits_a_lambda(node) and not any(g.is_async for g in node.generators)

    def _defined(self, node: ast.ListComp | ast.GeneratorExp, consumer: str) -> ast.expr:
        """Define the function for ``consumer(node)``, and return the call of it."""
        self._count += 1
        function = comprehensions.as_function(node, consumer, f".loop{self._count}")
        free = (*self._free, *map(self._mangled, self._locals))
        TracingRewriter(function, free, self._owner, True).rewrite()
        assert self._helpers is not None
        self._helpers.append(function)
        items = self._items(node.generators[0].iter)
        return placed(ast.Call(exits.name(function.name, node), [items], []), node)


class _Done(ast.expr):
    """An expression that needs no more rewriting."""

    _fields = ("value",)

    def __init__(self, value: ast.expr) -> None:
        self.value = value
