"""Compilation: trace, simplify, fuse, plan memory, cache."""

from duckgrad.compiler.function import jit

__all__ = ["jit"]
