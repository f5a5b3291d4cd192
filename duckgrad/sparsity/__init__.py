"""Sparse Jacobians: the pattern of a traced graph, its colouring, and the entries.

It needs SciPy, so `duckgrad.transforms.jacobians` loads it when ``sparse=True`` is first given.
"""
