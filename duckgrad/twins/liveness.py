"""Which variables may yet be read, at the head of each loop and after each branch."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence

from duckgrad.twins.rewriter import own_nodes

_DEFERRED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    """Return every variable that these nodes name."""
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _read_by(node: ast.AST, hidden: frozenset[str] = frozenset()) -> set[str]:
    """Return the variables that `node` may read, but for those that are `hidden` around it."""
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id} - hidden
    found: set[str] = set()
    if isinstance(node, ast.AugAssign):
        found = names_in([node.target]) - hidden
    elif generators := getattr(node, "generators", None):
        found = _read_by(generators[0].iter, hidden)
        hidden |= names_in(loop.target for loop in generators)
    elif isinstance(node, ast.Lambda):
        found = _read_by(node.args, hidden)
        hidden |= {each.arg for each in node.args.args}
    return found.union(*(_read_by(part, hidden) for part in ast.iter_child_nodes(node)))


def _replaced(targets: Iterable[ast.expr]) -> set[str]:
    """Return the variables that an assignment to `targets` surely binds."""
    parts = (t.elts if isinstance(t, ast.Tuple | ast.List) else () for t in targets)
    return {t.id for t in targets if isinstance(t, ast.Name)}.union(*map(_replaced, parts))


class Liveness:
    """Finds what is `live` for each `if`, `for` and `while` statement of a function. It errs high.

    `flags` has the variable that a loop reads before each step, if there is one.
    """

    def __init__(self, body: Sequence[ast.stmt], flags: Mapping[ast.AST, str]) -> None:
        self.live: dict[ast.AST, set[str]] = {}
        self._flags, self._everything = flags, names_in(body)
        inner = [node for node in own_nodes(body) if isinstance(node, _DEFERRED)]
        # A closure may read at any time. One that a call consumes at once may not.
        used = {id(a) for n in own_nodes(body) if _consumes(n) for a in getattr(n, "args", ())}
        self._always = set[str]().union(*(_read_by(n) for n in inner if id(n) not in used))
        self._block(body, set())

    def _block(self, body: Sequence[ast.stmt], after: set[str]) -> set[str]:
        """Return what is live before `body`, if `after` is live after it."""
        for node in reversed(body):
            after = self._statement(node, after | self._always)
        return after

    def _statement(self, node: ast.stmt, after: set[str]) -> set[str]:
        if isinstance(node, ast.Assign):
            return after - _replaced(node.targets) | _read_by(node)
        if isinstance(node, ast.AnnAssign) and node.value is not None:
            return after - _replaced([node.target]) | _read_by(node)
        if isinstance(node, ast.If):
            self.live[node] = after
            arms = self._block(node.body, after) | self._block(node.orelse, after)
            return arms | _read_by(node.test)
        if isinstance(node, ast.For | ast.While):
            return self._loop(node, after)
        if isinstance(node, ast.Break | ast.Continue):
            return self._everything
        if isinstance(node, ast.With):  # it may swallow an error, and go on from anywhere
            always, self._always = self._always, self._always | after
            found = self._block(node.body, after).union(*map(_read_by, node.items))
            self._always = always
            return found | after
        if isinstance(node, ast.Try | ast.TryStar | ast.Match):
            always, self._always = self._always, self._always | after | _read_by(node)
            found = self._always
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for field in ("body", "orelse", "finalbody"):
                    found = found | self._block(getattr(part, field, ()), found)
            self._always = always
            return found
        return after | _read_by(node)

    def _loop(self, node: ast.For | ast.While, after: set[str]) -> set[str]:
        is_for = isinstance(node, ast.For)
        start = node.iter if isinstance(node, ast.For) else node.test
        targets = [node.target] if isinstance(node, ast.For) else []
        head = self._block(node.orelse, after) | after | _read_by(targets[0] if is_for else start)
        head |= {self._flags[node]} if node in self._flags else set()
        known = self.live.get(node, set())  # from an earlier round of a loop around it
        head |= known
        while (wider := head | (self._block(node.body, head) - _replaced(targets))) != head:
            head = wider
        self.live[node] = head
        return head | _read_by(start)


def _consumes(node: ast.AST) -> bool:
    """Whether `node` calls a built-in function that is done with its argument when it returns."""
    callee = getattr(getattr(node, "func", None), "id", None)
    return callee in ("sum", "min", "max", "any", "all", "list", "tuple", "sorted")
