"""Twins: copies of Python functions, rewritten so that duckgrad sees what lies between operations.

A transform runs the twin of its function, and a twin runs the twins of the functions that it calls.
"""

from duckgrad.twins import hooks
from duckgrad.twins.exposure import read
from duckgrad.twins.scopes import Scope, batch, call, suspended

__all__ = ["Scope", "batch", "call", "hooks", "read", "suspended"]
