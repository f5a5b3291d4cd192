"""Finding the syntax tree of a function, and proving that it is the code that runs."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import itertools
import linecache
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from types import CodeType, ModuleType
from typing import TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

#: Instructions that come and go with how the module around a function was compiled.
_INCIDENTAL = ("PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP", "JUMP", "NOT_TAKEN")


def definition_of(code: CodeType, namespace: dict[str, object]) -> Definition | None:
    """Return a new tree of the function that has this `code` and these globals.

    Returns None if the source is missing, or does not compile to that code.
    """
    filename = code.co_filename
    if filename.startswith("<frozen ") and isinstance(path := namespace.get("__file__"), str):
        filename = path
    imported = [name for name in code.co_names if _seems_imported(name, namespace)]
    for _ in range(2):
        lines = linecache.getlines(filename, namespace)
        for node in _candidates(code, lines):
            with suppress(SyntaxError):
                if _agree(compiled(node, code, imported), code, node):
                    return node
        linecache.checkcache(filename)  # the module may have been edited and loaded again
    return None


def _seems_imported(name: str, namespace: dict[str, object]) -> bool:
    """Guess whether an import bound a global. Python compiles ``name.f()`` differently if so."""
    found = namespace.get(name)
    if isinstance(found, type):
        return found.__module__ != namespace.get("__name__")
    return isinstance(found, ModuleType)


def _parsed(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # the import has warned of bad escapes
        return ast.parse(text)


@lru_cache(maxsize=8)
def _definitions(text: str) -> list[Definition]:
    """Return every function that a whole file defines."""
    with suppress(SyntaxError, ValueError):
        return [node for node in ast.walk(_parsed(text)) if isinstance(node, Definition)]
    return []


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _statement(code: CodeType, lines: Sequence[str], first: int) -> list[Definition]:
    """Parse just the statement around `code` that starts at `lines[first]`. Return its functions.

    That is much quicker than parsing the file. It finds nothing if no statement starts there.
    """
    depth = _indentation(lines[first])
    end = max(first + 1, *(line or 0 for _, _, line in code.co_lines()))
    for line in lines[end:]:
        if line.strip() and _indentation(line) <= depth and line.lstrip()[0] not in "#)]}":
            break
        end += 1
    head = "\n" * (first - 1) + "if 1:\n" if depth else "\n" * first
    with suppress(SyntaxError, ValueError):
        tree = _parsed(head + "".join(lines[first:end]))
        top = tree.body[0].body[0] if depth else tree.body[0]  # type: ignore[attr-defined]
        nodes = ast.walk(tree) if code.co_name == "<lambda>" else [top]
        return [node for node in nodes if isinstance(node, Definition)]
    return []


def _candidates(code: CodeType, lines: Sequence[str]) -> Iterator[Definition]:
    """Yield a tree for each function that has the name and the first line of `code`."""

    def matches(node: Definition) -> bool:
        first = [*getattr(node, "decorator_list", ()), node][0].lineno
        return (getattr(node, "name", "<lambda>"), first) == (code.co_name, code.co_firstlineno)

    first, is_lambda = code.co_firstlineno - 1, code.co_name == "<lambda>"
    line = lines[first].strip() if first < len(lines) else ""
    if not ("lambda" in line if is_lambda else line.startswith(("def", "@"))):
        return
    for start in range(first, max(first - 12 * is_lambda, 0) - 1, -1):
        if lines[start].strip()[:1] not in "#":
            yield from map(_bare, found := list(filter(matches, _statement(code, lines, start))))
            if found and not is_lambda:
                return
    yield from map(_bare, map(copy.deepcopy, filter(matches, _definitions("".join(lines)))))


def _bare(node: Definition) -> Definition:
    """Drop from `node` what is evaluated when the function is made, and not when it is called."""
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.FunctionDef):
        first = node.decorator_list[:1]  # it gives the code its first line
        node.decorator_list = [ast.copy_location(ast.Name("_", ast.Load()), d) for d in first]
    return node


def scopes_of(code: CodeType) -> list[tuple[str, bool]]:
    """Return the name of each scope around `code`, outermost first, and whether it is a class."""
    names = code.co_qualname.split(".")
    return [
        (name, following != "<locals>" and not name.startswith("<"))
        for name, following in itertools.pairwise(names)
        if name != "<locals>"
    ]


def compiled(node: Definition, like: CodeType, imported: Iterable[str] = ()) -> CodeType:
    """Compile `node` inside scopes like those around the code `like`, and return its code."""
    body: list[ast.stmt] = [node if isinstance(node, ast.FunctionDef) else ast.Expr(node)]
    free = [name for name in like.co_freevars if name != "__class__"]
    for name, is_class in reversed(scopes_of(like)):
        scope = ast.parse("class _: 0" if is_class else "def _(): 0").body[0]
        assert isinstance(scope, ast.ClassDef | ast.FunctionDef)
        if not is_class:
            scope.args.args, free = [ast.arg(each) for each in free], []  # type: ignore[union-attr]
        scope.name, scope.body = name, body
        body = [scope]
    module = ast.Module([*(ast.Import([ast.alias(name)]) for name in imported), *body], [])
    _locate(module, node)
    flags = like.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        found: list[CodeType] = [
            compile(module, like.co_filename, "exec", flags, dont_inherit=True)
        ]
    for code in found:
        if code.co_name == like.co_name and code.co_firstlineno == like.co_firstlineno:
            return code
        found += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    raise SyntaxError(f"{like.co_qualname} is not defined where its name says")


def _locate(parent: ast.AST, function: Definition) -> None:
    """Give a position to the nodes that were put around `function`."""
    for node in ast.iter_child_nodes(parent):
        if node is not function:
            if "lineno" in node._attributes:
                vars(node).update(lineno=0, end_lineno=0, col_offset=0, end_col_offset=0)
            _locate(node, function)


def _agree(made: CodeType, live: CodeType, node: Definition) -> bool:
    """Whether two code objects do the same."""
    if made == live:
        return True
    if made.co_freevars != live.co_freevars:
        return False
    skipped: set[int] = set()
    if any("@pytest_ar" in code.co_names for code in _within(live)):  # pytest rewrites `assert`
        asserts = (each for each in ast.walk(node) if isinstance(each, ast.Assert))
        skipped = {n for each in asserts for n in range(each.lineno, (each.end_lineno or 0) + 1)}
    return _operations(made, skipped) == _operations(live, skipped)


def _within(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and all the code that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


def _operations(outer: CodeType, skipped: set[int]) -> set[object]:
    """Return what `outer` does and where, but for the `skipped` lines."""
    count = outer.co_argcount, outer.co_posonlyargcount, outer.co_kwonlyargcount
    found: set[object] = {count, outer.co_varnames[: count[0] + count[2]]}
    for code in _within(outer):
        for op in dis.get_instructions(code):
            where, name, value = op.positions, op.opname, op.argval
            if where is None or where.lineno in (None, *skipped) or name.startswith(_INCIDENTAL):
                continue
            if name == "KW_NAMES":
                found.add(code.co_consts[op.arg or 0])
            elif name.startswith(("CALL", "LOAD_ATTR", "LOAD_METHOD")):
                found.add((repr(value), where.end_lineno, where.end_col_offset))
            elif op.opcode in dis.hasjrel:
                found.add((name, where))
            elif op.opcode in dis.haslocal:  # two of these may have been joined into one
                names = value if isinstance(value, tuple) else (value,)
                found |= {(each, where.lineno) for each in names}
            elif not isinstance(value, CodeType) and (value is not None or "CONST" not in name):
                value = value if isinstance(value, frozenset) else repr(value)
                found.add((name, value, where.lineno, where.col_offset))
    return found
