"""How a NumPy call, an operator or a method on a tensor becomes calls of primitives."""

from duckgrad.dispatch import protocols as protocols  # loading it gives tensors their methods
