"""The rules for `scipy.spatial`."""

from duckgrad.scipy_rules.spatial import distances, rotations, trees

__all__ = ["distances", "rotations", "trees"]
