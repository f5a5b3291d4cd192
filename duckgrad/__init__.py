"""NaN-safe, compiled gradients of plain NumPy code."""

from duckgrad.array_api.interchange import asarray, from_dlpack
from duckgrad.compiler import *  # noqa: F403
from duckgrad.core.modes import ieee_gradients, no_grad
from duckgrad.core.tensor import Tensor
from duckgrad.functions.creation import tensor
from duckgrad.functions.extras import *  # noqa: F403
from duckgrad.transforms import *  # noqa: F403
from duckgrad.version import __version__
