"""Writes the stubs from which editors and type checkers learn of `duckgrad.numpy`.

That namespace is filled as it loads, which they cannot follow. Run ``python -m tests.numpy_stubs``
with the newest NumPy when that has gained a function or a parameter.
"""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np

import duckgrad.numpy as dnp
from duckgrad.dispatch.overrides import FUNCTIONS
from duckgrad.numpy import mirrors

FOLDER = Path(dnp.__file__).parent
#: These give what NumPy's give, which is no array.
PLAIN = """allclose array2string array_equal array_equiv array_repr array_str can_cast common_type
einsum_path iscomplexobj isrealobj may_share_memory min_scalar_type ndim result_type save savetxt
savez savez_compressed shape shares_memory size copyto fill_diagonal place put put_along_axis
putmask"""
#: These give several arrays, at least with some arguments.
SEVERAL = """array_split atleast_1d atleast_2d atleast_3d average broadcast_arrays diag_indices_from
divmod dsplit eig eigh frexp gradient histogram histogram2d histogramdd hsplit intersect1d ix_
lstsq meshgrid modf nonzero polydiv polyfit qr slogdet split svd tril_indices_from
triu_indices_from unique unique_all unique_counts unique_inverse unravel_index unstack vsplit"""
#: These take no array, and so have no implementation of ours, but they give a tensor.
MAKERS = """arange bartlett blackman eye fftfreq frombuffer fromfile fromfunction from_dlpack
fromstring hamming hanning identity kaiser rfftfreq tri asarray_chkfinite"""
OWN = {
    "builders": ["c_", "mgrid", "ogrid", "r_"],
    "standins": ["isscalar", "ndarray", "ndenumerate", "vectorize"],
}
UFUNC = '''
class _Ufunc(_Generic[_Result]):
    """One of NumPy's ufuncs, which also takes lists of tensors."""

    nin: int
    nout: int
    nargs: int
    ntypes: int
    types: list[str]
    identity: _Any
    signature: str | None
    __name__: str
    def __call__(self, /, *args: _Any, **kwargs: _Any) -> _Result: ...
    def reduce(self, array: _Any, /, *args: _Any, **kwargs: _Any) -> _Tensor: ...
    def accumulate(self, array: _Any, /, *args: _Any, **kwargs: _Any) -> _Tensor: ...
    def reduceat(self, array: _Any, /, *args: _Any, **kwargs: _Any) -> _Tensor: ...
    def outer(self, a: _Any, b: _Any, /, **kwargs: _Any) -> _Result: ...
    def at(self, a: _Any, indices: _Any, b: _Any = ..., /) -> None: ...
'''


def parameters(function):
    try:
        found = inspect.signature(function)
    except ValueError:
        return "(*args: _Any, **kwargs: _Any)"
    typed = [
        p.replace(annotation="_Any", default=p.empty if p.default is p.empty else "...")
        for p in found.parameters.values()
    ]
    return str(inspect.Signature(typed)).replace("'", "")


def stub(module):
    """The text of the stub for the mirror of one of NumPy's modules."""
    is_top, imported, defined = module is np, [], []
    own = [name for names in OWN.values() for name in names] + ["fft", "linalg"] if is_top else []
    for name in sorted(set(module.__all__) - set(own)):
        item, result = getattr(module, name), "_Any" if name in SEVERAL.split() else "_Tensor"
        is_function = callable(item) and not isinstance(item, type)
        makes = is_function and (item in FUNCTIONS or item in mirrors._CONSTRUCTORS)
        if isinstance(item, np.ufunc):
            defined.append(f"{name}: _Ufunc[{result}]")
        elif (makes or name in MAKERS.split()) and name not in PLAIN.split():
            doc = (
                f"`{module.__name__}.{name}`, which also takes lists of tensors, and gives tensors."
            )
            defined.append(f'def {name}{parameters(item)} -> {result}:\n    """{doc}"""')
        elif is_function and not name.startswith("_") and name not in PLAIN.split():
            doc = f"`{module.__name__}.{name}`, which gives tensors for arrays of numbers."
            defined.append(f'def {name}{parameters(item)} -> _Any:\n    """{doc}"""')
        else:
            imported.append(f"from {module.__name__} import {name} as {name}")
    lines = [
        "# Written by `python -m tests.numpy_stubs`.",
        "# ruff: noqa: E501, E741, I001",
        "from typing import Any as _Any",
        *["from typing import Generic as _Generic, TypeVar as _TypeVar"] * is_top,
        *imported,
        "from duckgrad.core.tensor import Tensor as _Tensor",
    ]
    if is_top:
        lines.append("from duckgrad.numpy import fft as fft, linalg as linalg")
        for home, names in OWN.items():
            lines += [f"from duckgrad.numpy.{home} import {name} as {name}" for name in names]
        lines += ['_Result = _TypeVar("_Result")', UFUNC]
    return "\n".join([*lines, *defined, ""])


if __name__ == "__main__":
    paths = [FOLDER / f"{name}.pyi" for name in ("__init__", "linalg", "fft")]
    for path, module in zip(paths, (np, np.linalg, np.fft)):
        path.write_text(stub(module))
    subprocess.run([sys.executable, "-m", "ruff", "format", *paths], check=True)
