"""Which names a piece of code reads and writes, as its bytecode shows."""

from __future__ import annotations

import dis
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_CELL_LOADS = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_CONSTANT_LOADS = {"LOAD_CONST", "LOAD_SMALL_INT"}
_STORES = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR"}
#: How the names start of the instructions that load a variable, gather arguments, or call.
_PASSING = ("LOAD_FAST", "LOAD_CONST", "LOAD_GLOBAL", "CALL", "PRECALL", "KW_NAMES", "PUSH_NULL")
_PASSING += ("RESUME", "RETURN_", "BUILD_", "LIST_", "DICT_MERGE", "POP_TOP", "EXTENDED_ARG")  # type: ignore[assignment]

#: Methods that put something in a container and tell nothing of what it holds.
_FILLERS = {"append", "appendleft", "extend", "add", "insert", "update"}
_MUTATORS = {"pop", "popleft", "popitem", "remove", "clear", "reverse", "sort", "setdefault"}
#: Names through which code can read an attribute that it does not spell.
_REFLECTION = {"vars", "dir", "__dict__", "__getattribute__", "attrgetter", "methodcaller"}
_REFLECTION |= {"asdict", "astuple", "replace", "copy", "deepcopy", "MATCH_CLASS"}


@dataclass
class Usage:
    """The names that some code uses, by how it uses them.

    Variables and attributes are known by their last name: ``self.rate`` is ``rate``.
    """

    globals: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    probed: set[str] = field(default_factory=set)  # attributes whose absence it may notice
    read: set[str] = field(default_factory=set)  # used other than as the target of an update
    written: set[str] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)  # used other than with a literal subscript
    keys: set[tuple[str, Any]] = field(default_factory=set)  # those subscripts
    reflection: set[str] = field(default_factory=set)

    def include(self, other: Usage) -> None:
        """Add all that `other` has."""
        for name, found in vars(self).items():
            found |= getattr(other, name)

    def within(self, other: Usage) -> bool:
        """Whether `other` has all that this has."""
        return all(found <= getattr(other, name) for name, found in vars(self).items())


@lru_cache(maxsize=2048)
def usage_of(code: CodeType) -> Usage:
    """Return the names that `code`, and the functions defined within it, use."""
    usage = Usage()
    ops = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
    # The loads in the target of ``a.b += 1`` or ``a[k] = 1`` start where its store starts.
    targets = {_start(op) for op in ops if op.opname in _STORES} - {None}
    for k, op in enumerate(ops):
        name, after = op.argval, ops[k + 1 : k + 9]
        if op.opname == "IMPORT_NAME":
            usage.imports.add(name)
        elif op.opname in _STORES:
            usage.written.add(name)
        elif op.opname in _REFLECTION:
            usage.reflection.add(op.opname)
        elif op.opname in _GLOBAL_LOADS | _CELL_LOADS | _ATTRIBUTE_LOADS:
            if op.opname not in _CELL_LOADS:
                (usage.globals if op.opname in _GLOBAL_LOADS else usage.attributes).add(name)
            _note_reflection(usage, op, ops[k - 1], after)
            _note_use(usage, name, after, _start(op) in targets)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            usage.include(usage_of(constant))
    return usage


@lru_cache(maxsize=2048)
def only_calls(code: CodeType) -> bool:
    """Whether `code` does nothing but call functions on its variables and constants."""
    return all(op.opname.startswith(_PASSING) for op in dis.get_instructions(code))


def _start(op: dis.Instruction) -> tuple[int | None, int] | None:
    """Return the line and column where the source of an instruction starts, if that is known."""
    where = op.positions
    return None if where is None or where.col_offset is None else (where.lineno, where.col_offset)


def _note_use(usage: Usage, name: str, after: Sequence[dis.Instruction], is_target: bool) -> None:
    """Note how a load of `name` is used, judging by the instructions `after` it."""
    method = after[0].argval if after[0].opname in _ATTRIBUTE_LOADS else None
    if is_target or method in _FILLERS or method in _MUTATORS:
        usage.written.add(name)
    if not is_target and method not in _FILLERS:
        usage.read.add(name)
    is_literal = after[0].opname in _CONSTANT_LOADS and type(after[0].argval) in (str, int)
    if is_literal and _subscripts(after[1]):
        usage.keys.add((name, after[0].argval))
    else:
        usage.whole.add(name)


def _subscripts(op: dis.Instruction) -> bool:
    """Whether an instruction reads ``a[k]``."""
    return op.opname == "BINARY_SUBSCR" or (op.opname == "BINARY_OP" and op.argrepr == "[]")


def _note_reflection(
    usage: Usage, op: dis.Instruction, before: dis.Instruction, after: Sequence[dis.Instruction]
) -> None:
    """Note a load of `getattr`, `vars` or the like, which can read attributes by other means."""
    name = op.argval
    if name in ("getattr", "hasattr"):
        if (literal := _second_argument(after)) is None:
            usage.reflection.add(name)
        else:
            for found in (usage.attributes, usage.probed, usage.read, usage.whole):
                found.add(literal)
    elif name in _REFLECTION:
        is_method = op.opname in _ATTRIBUTE_LOADS and before.argval not in ("copy", "dataclasses")
        if not (is_method and name in ("copy", "replace")):  # those of arrays and strings
            usage.reflection.add(name)


def _second_argument(after: Sequence[dis.Instruction]) -> str | None:
    """Return the name in a call of the form ``getattr(a.b, "name", c)``, if it is that simple."""
    loads: list[dis.Instruction] = []
    for op in after:
        if op.opname in ("PRECALL", "CALL"):
            literal = len(loads) > 1 and loads[1].opname == "LOAD_CONST"
            return loads[1].argval if literal and type(loads[1].argval) is str else None
        if op.opname.count("LOAD_") != 1:
            return None
        if op.opname != "LOAD_ATTR":
            loads.append(op)
    return None
