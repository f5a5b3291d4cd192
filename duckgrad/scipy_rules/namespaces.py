"""SciPy's choice of an array library, which it makes if ``SCIPY_ARRAY_API`` is set."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy._lib import _array_api

from duckgrad.core.tensor import Tensor
from duckgrad.twins.calls import rule_for
from duckgrad.twins.steps import Args, Keywords, Step

_CHOOSER = getattr(_array_api, "array_namespace", None)


@rule_for(*filter(None, [_CHOOSER]))
def _namespace(choose: Any, args: Args, _: Keywords) -> Step | None:
    """Choose NumPy for tensors beside ndarrays or lists, a mixture that SciPy would reject."""
    others = [arg for arg in args if type(arg) is not Tensor]
    is_mixed = any(isinstance(arg, np.ndarray | np.generic | list | tuple) for arg in others)
    return (choose,) if is_mixed and len(others) < len(args) else None
