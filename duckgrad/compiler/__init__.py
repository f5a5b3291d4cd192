"""Compilation: trace, simplify, fuse, plan memory, cache."""

from duckgrad.compiler import tapes as tapes  # it registers itself with the core
from duckgrad.compiler.checkpoints import checkpoint
from duckgrad.compiler.function import jit
from duckgrad.compiler.scans import scan

__all__ = ["checkpoint", "jit", "scan"]
