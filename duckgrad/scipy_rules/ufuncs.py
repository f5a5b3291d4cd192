"""`scipy.special` for the rules, which mix tensors with ndarrays.

The wrappers that ``SCIPY_ARRAY_API`` puts on its functions would reject that.
"""

from typing import Any

from scipy import special

from duckgrad.scipy_rules.table import unwrapped


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return unwrapped(getattr(special, name))
