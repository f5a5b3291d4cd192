"""Rewriting the tree of a function so that it asks the hooks about each thing that it does.

``a + b`` becomes ``hooks.run(*hooks.add(a, b))``. The hook only decides what is to be called, and
returns that as a step. The call itself is made from the twin's own frame, on the line of the
original expression, so warnings, tracebacks and `locals()` are those of the function. A function
that is defined inside is left as it is, and gets its twin when it is called.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from duckgrad.twins.sources import Definition

#: The constant that stands for the module of hooks, until the tree has been compiled.
HOOKS = "\0duckgrad's hooks"

#: How a target takes a value apart: None for a name, or a pattern for each of its parts.
Pattern: TypeAlias = "tuple[Pattern, ...] | None"

N = TypeVar("N", bound=ast.AST)
Comprehension = TypeVar("Comprehension", ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod",
    ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitXor: "xor",
    ast.BitAnd: "and", ast.BitOr: "or", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.In: "in", ast.NotIn: "not_in",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_DISPLAYS = (ast.Tuple, ast.List, ast.Constant, ast.ListComp, ast.GeneratorExp)


def placed(new: N, old: Any) -> N:
    """Put `new` where `old` is in the source."""
    new.lineno, new.col_offset = old.lineno, old.col_offset  # type: ignore[attr-defined]
    new.end_lineno, new.end_col_offset = old.end_lineno, old.end_col_offset  # type: ignore[attr-defined]
    return new


def hook(name: str, where: Any, *args: Any, keywords: Sequence[ast.keyword] = ()) -> ast.expr:
    """Return a call of a hook. An argument that is not a node becomes a constant."""
    start = placed(ast.Constant(HOOKS), where)
    start.end_lineno, start.end_col_offset = start.lineno, start.col_offset
    function = placed(ast.Attribute(start, name, ast.Load()), start)
    nodes = [a if isinstance(a, ast.expr) else placed(ast.Constant(a), start) for a in args]
    return placed(ast.Call(function, nodes, list(keywords)), where)


def running(name: str, where: Any, *args: Any, keywords: Sequence[ast.keyword] = ()) -> ast.expr:
    """Return an expression that asks a hook for a step, and runs it."""
    step = hook(name, where, *args, keywords=keywords)
    return hook("run", where, placed(ast.Starred(step, ast.Load()), where))


def thunk(body: ast.expr, *names: str) -> ast.expr:
    """Return a lambda with these arguments."""
    return ast.Lambda(ast.arguments([], list(map(ast.arg, names)), None, [], [], None, []), body)


def _from_name(node: ast.expr, attribute: ast.Attribute) -> ast.expr:
    """Return where Python places `node`: on the line of the attribute's name, if that is later."""
    if attribute.lineno == attribute.end_lineno:
        return node
    where = placed(ast.Constant(None), node)
    where.lineno = attribute.end_lineno or where.lineno
    where.col_offset = max((attribute.end_col_offset or 0) - len(attribute.attr), 0)
    return where


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield all that lies in these nodes, but for inner scopes and targets of comprehensions."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def leaves_early(body: Iterable[ast.AST]) -> bool:
    """Whether these statements may leave the loop or the function that they are in."""
    exits = (ast.Break, ast.Return, ast.Yield, ast.YieldFrom)
    return any(isinstance(each, exits) for each in own_nodes(body))


def bound_by(node: ast.AST) -> str | None:
    """Return the variable that `node` binds, if it binds one."""
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    name = getattr(node, "name", None) or getattr(node, "rest", None)
    return node.arg if isinstance(node, ast.arg) else name if isinstance(name, str) else None


def pattern_of(target: ast.expr) -> Pattern:
    """Return how `target` takes a value apart. With a star, it has no patterns for the parts."""
    if not isinstance(target, ast.Tuple | ast.List):
        return None
    parts = tuple(map(pattern_of, target.elts))
    is_fixed = not any(isinstance(part, ast.Starred) for part in target.elts)
    return parts if is_fixed and any(part is not None for part in parts) else ()


class Rewriter(ast.NodeTransformer):
    """Rewrites one function in place.

    `free` are the variables of its closure, and `owner` is the class around it, for private
    names.
    """

    reports_reads = False  # whether it tells the hooks of each outer variable that is read

    def __init__(self, function: Definition, free: Sequence[str], owner: str) -> None:
        self._function, self._free, self._owner = function, free, owner.lstrip("_")
        body = function.body if isinstance(function.body, list) else [function.body]
        nodes = list(own_nodes([function.args, *body]))
        declarations = [node for node in nodes if isinstance(node, ast.Global | ast.Nonlocal)]
        declared = {name for node in declarations for name in node.names}
        bound = {name for name in map(bound_by, nodes) if name is not None}
        self._declarations, self._stored = declarations, sorted(declared & bound)
        self._locals = bound - declared

    def rewrite(self) -> Definition:
        """Return the function, rewritten."""
        function = self._function
        if isinstance(function, ast.Lambda):
            function.body = self.visit(function.body)
            return function
        first = function.body[0]
        stores = [self._variable("will_store", name, first) for name in self._stored]
        start = [*self._declarations, *(placed(ast.Expr(store), first) for store in stores)]
        function.body = [*start, *map(self.visit, function.body)]
        return function

    def visit(self, node: ast.AST) -> Any:
        method = getattr(self, f"_{type(node).__name__.lower()}", self.generic_visit)
        return method(node)

    def _constant(self, node: ast.AST) -> ast.AST:
        return node

    _matchvalue = _matchclass = _matchmapping = _typealias = _constant

    def _global(self, node: ast.stmt) -> ast.stmt:
        return placed(ast.Pass(), node)  # the declarations have moved to the top

    _nonlocal = _global

    def _mangled(self, name: str) -> str:
        is_private = self._owner and name.startswith("__") and not name.endswith("__")
        return f"_{self._owner}{name}" if is_private else name

    def _variable(self, kind: str, name: str, where: Any, *more: ast.expr) -> ast.expr:
        """Return a call of a hook on an outer variable. A lambda shows it a closure's cell."""
        closure = None
        if self._mangled(name) in self._free:
            closure = placed(thunk(placed(ast.Name(name, ast.Load()), where)), where)
        return hook(kind, where, self._mangled(name), closure, *more)

    def _name(self, node: ast.Name) -> ast.expr:
        if self.reports_reads and isinstance(node.ctx, ast.Load) and node.id not in self._locals:
            return self._variable("read_variable", node.id, node, node)
        return node

    # Calls and operators

    def _names_itself(self, callee: ast.expr) -> bool:
        """Whether `callee` seems to be the function, or the same method of a local object."""
        name, base = getattr(self._function, "name", None), callee
        while isinstance(base, ast.Attribute | ast.Subscript):
            base = base.value
        if not isinstance(base, ast.Name):
            return False
        if base is callee:
            return base.id == name
        return getattr(callee, "attr", "") == name and base.id in self._locals

    def _call(self, node: ast.Call) -> ast.expr:
        callee = node.func
        where = _from_name(node, callee) if isinstance(callee, ast.Attribute) else node
        is_recursive = self._names_itself(callee)
        function, args = self.visit(callee), [self.visit(arg) for arg in node.args]
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            keyword.value = value if keyword.arg else running("mapping", value, value)
        if is_recursive:  # that must not deepen the C stack, as running a step does
            return placed(ast.Call(hook("callee", where, function), args, node.keywords), where)
        return running("call", where, function, *args, keywords=node.keywords)

    def _binop(self, node: ast.BinOp) -> ast.expr:
        left, right = self.visit(node.left), self.visit(node.right)
        return running(f"op_{_OPERATORS[type(node.op)]}", node, left, right)

    def _unaryop(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            node.operand = self._test(node.operand)
        elif not isinstance(node.operand, ast.Constant):
            return running(f"op_{_OPERATORS[type(node.op)]}", node, self.visit(node.operand))
        return node

    def _compare(self, node: ast.Compare) -> ast.expr:
        operands = [self.visit(each) for each in (node.left, *node.comparators)]
        names = [_OPERATORS.get(type(op)) for op in node.ops]
        if len(names) == 1 and names[0] is not None:
            return running(f"op_{names[0]}", node, *operands)
        if all(names):  # Python evaluates the middle of a chain once, so the chain stays
            operands = [hook("shown", each, each) for each in operands]
        node.left, *node.comparators = operands
        return node

    def _test(self, node: ast.expr) -> ast.expr:
        """Rewrite an expression whose truth Python will ask for."""
        if isinstance(node, ast.BoolOp):
            node.values = list(map(self._test, node.values))
            return node
        is_plain = isinstance(node, ast.Compare | ast.Constant | ast.UnaryOp)
        return self.visit(node) if is_plain else hook("tested", node, self.visit(node))

    def _boolop(self, node: ast.BoolOp) -> ast.expr:
        node.values = [*map(self._test, node.values[:-1]), self.visit(node.values[-1])]
        return node

    def _while(self, node: ast.If | ast.While | ast.IfExp | ast.Assert) -> ast.AST:
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node)
        node.test = self._test(test)
        return node

    _if = _ifexp = _assert = _while

    def _formattedvalue(self, node: ast.FormattedValue) -> ast.expr:
        self.generic_visit(node)
        node.value = hook("shown", node.value, node.value)
        return node

    # Attributes and items

    def _parts(self, node: ast.Attribute | ast.Subscript) -> tuple[str, Any, ast.expr, Any]:
        """Return the kind of an access, where it is, the object, and the name or key."""
        if isinstance(node, ast.Attribute):
            where = _from_name(node, node)
            return "attribute", where, self.visit(node.value), self._mangled(node.attr)
        return "item", node, self.visit(node.value), self.visit(node.slice)

    def _attribute(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        kind, where, holder, key = self._parts(node)
        if isinstance(node.ctx, ast.Load):
            return running(f"get_{kind}", where, holder, key)
        node.value = hook("Target", node, holder)
        if isinstance(node, ast.Subscript):
            node.slice = key
        return node

    _subscript = _attribute

    def _assign(self, node: ast.Assign) -> ast.stmt:
        value, target = self.visit(node.value), node.targets[0]
        if len(node.targets) == 1 and isinstance(target, ast.Attribute | ast.Subscript):
            kind, where, holder, key = self._parts(target)
            return placed(ast.Expr(running(f"set_{kind}", where, value, holder, key)), node)
        patterns = [found for found in map(pattern_of, node.targets) if found is not None]
        if patterns and (patterns[0] or not isinstance(node.value, _DISPLAYS)):
            name = "unpacked" if len(node.targets) == 1 else "shown"
            value = hook(name, target, value, *patterns[: name == "unpacked"])
        node.value, node.targets = value, list(map(self.visit, node.targets))
        return node

    def _annassign(self, node: ast.AnnAssign) -> ast.stmt:
        if node.value is None:
            return node
        return self._assign(placed(ast.Assign([node.target], node.value), node))

    def _augassign(self, node: ast.AugAssign) -> ast.stmt:
        name, target = f"op_i{_OPERATORS[type(node.op)]}", node.target
        if isinstance(target, ast.Name):
            old = self.visit(placed(ast.Name(target.id, ast.Load()), target))
            return placed(
                ast.Assign([target], running(name, node, old, self.visit(node.value))), node
            )
        kind, where, holder, key = self._parts(target)
        held = running(f"hold_{kind}", where, holder, key)
        return placed(ast.Expr(running("update", node, held, self.visit(node.value), name)), node)

    # Iteration

    def _each(self, node: ast.expr, pattern: Pattern = None) -> ast.expr:
        """Rewrite an expression that Python will iterate over, with `pattern` for each item."""
        if pattern is None and isinstance(node, _DISPLAYS):
            return self.visit(node)  # type: ignore[no-any-return]
        return running("each", node, self.visit(node), pattern)

    def _for(self, node: ast.For) -> ast.stmt:
        if leaves_early(node.body):
            items = self._each(node.iter, pattern_of(node.target))
        else:  # the number of its steps is known when it starts
            items = running("loop", node.iter, self.visit(node.iter), pattern_of(node.target))
        node.iter = ast.Constant(None)
        self.generic_visit(node)
        node.iter = items
        return node

    def _starred(self, node: ast.Starred) -> ast.expr:
        is_read = isinstance(node.ctx, ast.Load)
        node.value = self._each(node.value) if is_read else self.visit(node.value)
        return node

    def _yieldfrom(self, node: ast.YieldFrom) -> ast.expr:
        node.value = self._each(node.value)
        return node

    def _dict(self, node: ast.Dict) -> ast.expr:
        self.generic_visit(node)
        pairs = zip(node.keys, node.values)
        node.values = [value if key else running("mapping", value, value) for key, value in pairs]
        return node

    def _listcomp(self, node: Comprehension) -> ast.expr:
        around = self._locals
        names = {bound_by(each) for loop in node.generators for each in ast.walk(loop.target)}
        for loop in node.generators:
            loop.iter = self._each(loop.iter, pattern_of(loop.target))
            self._locals = around | {name for name in names if name}
            loop.target, loop.ifs = self.visit(loop.target), list(map(self._test, loop.ifs))
        for field in ("key", "value") if isinstance(node, ast.DictComp) else ("elt",):
            setattr(node, field, self.visit(getattr(node, field)))
        self._locals = around
        return node

    _setcomp = _dictcomp = _generatorexp = _listcomp

    # Other statements

    def _withitem(self, node: ast.withitem) -> ast.AST:
        self.generic_visit(node)
        node.context_expr = hook("context", node.context_expr, node.context_expr)
        return node

    def _match(self, node: ast.Match) -> ast.stmt:
        self.generic_visit(node)
        node.subject = hook("shown", node.subject, node.subject)
        if self.reports_reads and any(map(_reads_names, node.cases)):
            reason = "it matches against a dotted name or the attributes of a class. Use `if`"
            node.subject = hook("unreported", node.subject, reason, node.subject)
        return node

    def _importfrom(self, node: ast.ImportFrom | ast.Import) -> ast.stmt:
        if not self.reports_reads or not isinstance(node, ast.ImportFrom):
            return node
        names = tuple(alias.name for alias in node.names)
        report = placed(ast.Expr(hook("imported", node, node.module, node.level, names)), node)
        return placed(ast.If(placed(ast.Constant(True), node), [node, report], []), node)

    def _lambda(self, node: ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        args = node.args
        args.defaults = list(map(self.visit, args.defaults))
        args.kw_defaults = [each and self.visit(each) for each in args.kw_defaults]
        if not isinstance(node, ast.Lambda):
            node.decorator_list = [hook("callee", d, self.visit(d)) for d in node.decorator_list]
        return node

    _functiondef = _asyncfunctiondef = _lambda

    def _classdef(self, node: ast.ClassDef) -> ast.stmt:
        if not self.reports_reads:
            return node
        reason = "it defines a class. Define it outside the function"
        report = placed(ast.Expr(hook("unreported", node, reason, None)), node)
        return placed(ast.If(placed(ast.Constant(True), node), [report, node], []), node)


def _reads_names(case: ast.match_case) -> bool:
    """Whether a pattern reads state that no hook is told of."""
    return any(
        isinstance(node, ast.Attribute) or (isinstance(node, ast.MatchClass) and node.kwd_attrs)
        for node in ast.walk(case.pattern)
    )
