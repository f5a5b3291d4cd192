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

from duckgrad.twins import exits
from duckgrad.twins.liveness import Liveness, names_in
from duckgrad.twins.rewriter import Rewriter, bound_by, hook, own_nodes, placed, thunk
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


def _fits_a_lambda(node: ast.AST) -> bool:
    """Whether `node` would mean the same inside a lambda."""
    kinds = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
    return not any(isinstance(n, kinds) or getattr(n, "id", "") == "super" for n in ast.walk(node))


class TracingRewriter(Rewriter):
    """Also reports the outer variables that are read, and makes blocks of loops and branches.

    In code that `is_users`, a comprehension is a loop too, and `and` and `or` are always branches.
    """

    reports_reads = True

    def __init__(
        self, function: Definition, free: Sequence[str], owner: str, is_users: bool
    ) -> None:
        self._makes_blocks = names_in([function]).isdisjoint(_INTROSPECTION)
        self._is_users, self._depth, self._count = is_users and self._makes_blocks, 0, 0
        self._flags: dict[ast.AST, str] = {}
        self._live: dict[ast.AST, set[str]] = {}
        self._helpers: list[ast.stmt] | None = None  # functions to define before this statement
        self._in_expression = 0  # lambdas and comprehensions around what is being rewritten
        has_loop = any(isinstance(n, ast.ListComp | ast.GeneratorExp) for n in ast.walk(function))
        if self._is_users and isinstance(function, ast.Lambda) and has_loop:  # it needs statements
            body = [placed(ast.Return(function.body), function.body)]
            function = placed(_definition("<lambda>", function.args, body), function)
        if self._makes_blocks and isinstance(function, ast.FunctionDef):
            structured = exits.Structured(function.body)
            function.body, self._flags = structured.body, structured.flags
            self._live = Liveness(function.body, self._flags).live
        super().__init__(function, free, owner)
        #: The variables that a block may leave as a `duckgrad.twins.branches.Maybe`.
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
        loop: ast.stmt = placed(
            ast.For(
                ast.Name(name, ast.Store()), start, [ast.With([ast.withitem(runner)], body)], []
            ),
            start,
        )
        ast.fix_missing_locations(loop)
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
        is_private = isinstance(node.iter, ast.Call) or getattr(node.iter, "id", "") == ".made"
        given = is_private, self._items(node.iter)
        return self._block(hook("rolled", node.iter, *site, flag, is_nest, *given), node)

    def _while(self, node: Any) -> ast.AST:
        return self._for(node) if isinstance(node, ast.While) else super()._while(node)

    def _plain_loop(self, node: ast.For | ast.While, flag: str | None) -> Any:
        if isinstance(node, ast.While):
            node.test = node.test if flag is None else exits.name(flag, node.test)
            return super()._while(node)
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

    # Branches within expressions

    def _later(self, node: ast.expr, as_test: bool = False) -> ast.expr:
        """Return a lambda that evaluates `node`, or gives its truth."""
        self._in_expression += 1
        body = hook("truth", node, self._lazy_test(node), False) if as_test else self.visit(node)
        self._in_expression -= 1
        return ast.fix_missing_locations(placed(thunk(body), node))

    def _lazy_test(self, node: ast.expr) -> ast.expr:
        """Rewrite a test so that it gives a tensor if its value is traced, and reads none."""
        if not self._makes_blocks or not _fits_a_lambda(node):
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
        self._in_expression += 1
        first = self.visit(placed(ast.Compare(left, node.ops[:1], [right]), node))
        self._in_expression -= 1
        rest = self._later(placed(ast.Compare(again, node.ops[1:], node.comparators[1:]), node))
        function = thunk(hook("either", node, first, rest, False), *names)
        return ast.fix_missing_locations(placed(ast.Call(placed(function, node), given, []), node))

    def _compare(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) > 1 and self._is_users and _fits_a_lambda(node):
            return self._chain(node)
        (op, *others), right = node.ops, node.comparators[0]
        asks_none = isinstance(op, ast.Is | ast.IsNot) and getattr(right, "value", 0) is None
        if asks_none and not others and getattr(node.left, "id", None) in self._unsure:
            return hook("is_none", node, node.left, isinstance(op, ast.IsNot))
        return super()._compare(node)

    def _unaryop(self, node: ast.UnaryOp) -> ast.expr:
        is_lazy = isinstance(node.op, ast.Not) and self._makes_blocks and _fits_a_lambda(node)
        return self._lazy_test(node) if is_lazy else super()._unaryop(node)

    def _boolop(self, node: ast.BoolOp) -> ast.expr:
        if not self._is_users or not _fits_a_lambda(node):
            return super()._boolop(node)
        first, *rest = node.values
        later = self._later(placed(ast.BoolOp(node.op, rest), node) if rest[1:] else rest[0])
        return hook("either", node, self.visit(first), later, isinstance(node.op, ast.Or))

    def _ifexp(self, node: ast.IfExp) -> ast.AST:  # type: ignore[override]
        if not self._makes_blocks or not _fits_a_lambda(node):
            return super()._while(node)
        arms = map(self._later, (node.body, node.orelse))
        return hook("chosen", node, self._lazy_test(node.test), *arms)

    # Comprehensions

    def _listcomp(self, node: Any) -> ast.expr:
        if isinstance(node, ast.ListComp) and self._can_define(node):
            return self._as_function(
                node, "[]", lambda total: ast.Expr(_appending(total, node.elt))
            )
        self._in_expression += 1
        found = super()._listcomp(node)
        self._in_expression -= 1
        return found

    _setcomp = _dictcomp = _generatorexp = _listcomp

    def _call(self, node: ast.Call) -> ast.expr:
        terms = node.args[0] if len(node.args) == 1 and not node.keywords else None
        is_sum = getattr(node.func, "id", None) == "sum" and isinstance(terms, ast.GeneratorExp)
        if not is_sum or not self._can_define(terms):
            return super()._call(node)
        mine: Any = copy.deepcopy(terms)

        def added(total: ast.expr) -> ast.stmt:
            return exits.assign(".total", ast.BinOp(total, ast.Add(), mine.elt), node)

        is_built_in = hook("is_sum", node, self.visit(exits.name("sum", node)))
        return placed(
            ast.IfExp(is_built_in, self._as_function(mine, "0", added), super()._call(node)), node
        )

    def _can_define(self, node: Any) -> bool:
        """Whether a function, defined before this statement, can stand for a comprehension."""
        is_free = self._is_users and self._helpers is not None and not self._in_expression
        return is_free and _fits_a_lambda(node) and not any(g.is_async for g in node.generators)

    def _as_function(self, node: Any, start: str, step: Any) -> ast.expr:
        """Return the call of a new function, whose loops do `step` to a total from `start`."""
        statement: ast.stmt = step(exits.name(".total", node))
        for loop in reversed(node.generators):
            for test in reversed(loop.ifs):
                statement = ast.If(test, [statement], [])
            statement = ast.For(loop.target, loop.iter, [statement], [])
        assert isinstance(statement, ast.For) and self._helpers is not None
        given = ".made" if isinstance(statement.iter, ast.Call) else ".items"
        items, statement.iter = self._items(statement.iter), exits.name(given, node)
        first = exits.assign(".total", placed(ast.parse(start, mode="eval").body, node), node)
        self._count += 1
        body = [first, statement, ast.Return(exits.name(".total", node))]
        arguments = ast.arguments([], [ast.arg(given)], None, [], [], None, [])
        function = _definition(f".loop{self._count}", arguments, body)
        ast.fix_missing_locations(placed(function, node))
        inner = TracingRewriter(
            function, (*self._free, *map(self._mangled, self._locals)), self._owner, True
        )
        self._helpers.append(inner.rewrite())  # type: ignore[arg-type]
        return placed(ast.Call(exits.name(function.name, node), [items], []), node)


class _Done(ast.expr):
    """An expression that needs no more rewriting."""

    _fields = ("value",)

    def __init__(self, value: ast.expr) -> None:
        self.value = value


def _definition(name: str, args: ast.arguments, body: Sequence[ast.stmt]) -> ast.FunctionDef:
    function = ast.parse("def _(): 0").body[0]  # its other fields differ among versions of Python
    assert isinstance(function, ast.FunctionDef)
    function.name, function.args, function.body = name, args, list(body)
    return function


def _appending(total: ast.expr, item: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(total, "append", ast.Load()), [item], [])
