"""NaN-safe, compiled gradients of plain NumPy code. This is also an Array API namespace."""

# ruff: noqa: F403, F405

from typing import TYPE_CHECKING

from duckgrad import fft, linalg, special
from duckgrad import former_names as _former_names
from duckgrad.array_api import extensions as _extensions
from duckgrad.array_api.constants import *
from duckgrad.array_api.creation import *
from duckgrad.array_api.data_types import *
from duckgrad.array_api.elementwise import *
from duckgrad.array_api.extensions import *
from duckgrad.array_api.indexing import *
from duckgrad.array_api.inspection import *
from duckgrad.array_api.interchange import *
from duckgrad.array_api.linear_algebra import *
from duckgrad.array_api.manipulation import *
from duckgrad.array_api.searching import *
from duckgrad.array_api.sets import *
from duckgrad.array_api.sorting import *
from duckgrad.array_api.statistics import *
from duckgrad.array_api.utility import *
from duckgrad.backends.registry import register_backend, synchronize
from duckgrad.capture.checkpoint import checkpoint
from duckgrad.capture.jit import jit
from duckgrad.capture.scan import scan
from duckgrad.core.modes import ieee_gradients, no_grad
from duckgrad.core.tensor import Tensor
from duckgrad.errors import (
    ConvergenceWarning,
    DegenerateWarning,
    DeviceError,
    EscapedTensorError,
    FalseZeroWarning,
    FileFormatError,
    GradientLostError,
    GradientLostWarning,
    JitWarning,
    NonFiniteError,
    NonFiniteWarning,
    PerformanceWarning,
    RandomnessWarning,
    TapeError,
    TraceTooLongError,
    UnsupportedError,
)
from duckgrad.files import load, save
from duckgrad.functions.creation import tensor
from duckgrad.functions.extras import *
from duckgrad.transforms import *
from duckgrad.version import __version__

_former_names.install()

__array_api_version__ = "2025.12"

if not TYPE_CHECKING:  # a type checker should still report a misspelt name
    __getattr__ = _extensions.numpy_ufunc

__all__ = [  # noqa: RUF022
    # duckgrad's own
    "Tensor", "__version__", "check_grad", "checkpoint", "custom_jvp", "custom_vjp",
    "differentiable", "find_nans",
    "grad", "hessian", "hvp", "ieee_gradients", "jacobian", "jit", "jvp", "load", "log_softmax",
    "logsumexp", "nans_to", "no_grad", "register_backend", "relu", "save", "scan", "softmax",
    "special", "stop_gradient", "synchronize", "tensor", "value_and_grad", "vjp", "vmap",
    # Errors and warnings
    "ConvergenceWarning", "DegenerateWarning", "DeviceError", "EscapedTensorError",
    "FalseZeroWarning", "FileFormatError",
    "GradientLostError", "GradientLostWarning", "JitWarning", "NonFiniteError", "NonFiniteWarning",
    "PerformanceWarning", "RandomnessWarning", "TapeError", "TraceTooLongError",
    "UnsupportedError",
    # The Array API
    "__array_api_version__", "__array_namespace_info__", "abs", "acos", "acosh", "add", "all",
    "any", "arange", "argmax", "argmin", "argsort", "asarray", "asin", "asinh", "astype", "atan",
    "atan2", "atanh", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "bool", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "can_cast", "ceil", "clip", "complex128", "complex64", "concat", "conj",
    "copysign", "cos", "cosh", "count_nonzero", "cumulative_prod", "cumulative_sum", "diff",
    "divide", "e", "empty", "empty_like", "equal", "exp", "expand_dims", "expm1", "eye", "fft",
    "finfo", "flip", "float16", "float32", "float64", "floor", "floor_divide", "from_dlpack",
    "full", "full_like", "greater", "greater_equal", "hypot", "iinfo", "imag", "inf", "int16",
    "int32", "int64", "int8", "isdtype", "isfinite", "isin", "isinf", "isnan", "less", "less_equal",
    "linalg", "linspace", "log", "log10", "log1p", "log2", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "matmul", "matrix_transpose", "max", "maximum",
    "mean", "meshgrid", "min", "minimum", "moveaxis", "multiply", "nan", "negative", "newaxis",
    "nextafter", "nonzero", "not_equal", "ones", "ones_like", "permute_dims", "pi", "positive",
    "pow", "prod", "real", "reciprocal", "remainder", "repeat", "reshape", "result_type", "roll",
    "round", "searchsorted", "sign", "signbit", "sin", "sinh", "sort", "sqrt", "square", "squeeze",
    "stack", "std", "subtract", "sum", "take", "take_along_axis", "tan", "tanh", "tensordot",
    "tile", "tril", "triu", "trunc", "uint16", "uint32", "uint64", "uint8", "unique_all",
    "unique_counts", "unique_inverse", "unique_values", "unstack", "var", "vecdot", "where",
    "zeros", "zeros_like",
    # What other libraries expect of an array namespace
    "cross", "cumprod", "cumsum", "einsum", "gradient", "lib", "median", "pad", "quantile",
    "transpose",
]  # fmt: skip
