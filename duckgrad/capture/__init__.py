"""How a Python function becomes a graph: `jit`, `scan` and `checkpoint`."""
