"""The table of callees: what a twin does for the functions that would not accept a tensor."""

from duckgrad.twins.callees import builtins, converters, maths, methods

__all__ = ["builtins", "converters", "maths", "methods"]
