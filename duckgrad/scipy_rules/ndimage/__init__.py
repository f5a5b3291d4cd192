"""The rules for `scipy.ndimage`."""

from duckgrad.scipy_rules.ndimage import complexes, filters, sampling, transforms

__all__ = ["complexes", "filters", "sampling", "transforms"]
