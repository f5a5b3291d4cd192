"""Spherical Bessel functions and spherical harmonics."""

import numpy as np
import scipy.special

from duckgrad.core.elementwise import Elementwise, OperandType
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import INT64, DType
from duckgrad.primitives.special.bessel import SPHERICAL
from duckgrad.scipy_rules.table import refuse, replaces


def _bessel(name: str, parity: int | None) -> None:
    """Register the function `name`, whose order 0 is even or odd by `parity`, or is neither."""

    @replaces(getattr(scipy.special, name))
    def replacement(n: Array, z: Array, derivative: bool = False) -> Array:
        n, z = as_tensor(n).astype("long"), as_tensor(z)
        function = SPHERICAL[name][bool(derivative)]
        if z.dtype.kind == "c":
            return function(n, z)[()]
        negative = z < 0
        if parity is None:
            beyond = np.real(function(n, np.where(negative, z, -1) + 0j))
            return np.where(negative, beyond, function(n, np.where(negative, 1, z)))[()]
        flips = negative & ((n + parity + bool(derivative)) % 2 == 1)
        return (function(n, np.where(negative, -z, z)) * np.where(flips, -1, 1))[()]


for _name, _parity in {"jn": 0, "yn": 1, "in": 0, "kn": None}.items():
    _bessel(f"spherical_{_name}", _parity)


def _harmonic_dtypes(dtypes: tuple[OperandType, ...]) -> tuple[DType, ...]:
    found = scipy.special.sph_harm_y(*(np.zeros((), each) for each in dtypes)).dtype
    return INT64, INT64, np.finfo(found).dtype, np.finfo(found).dtype, found


def _by_polar_angle(n: Array, m: Array, theta: Array, phi: Array) -> Array:
    """The ladder operators give it with no division by sin θ, so it holds at the poles."""
    up, down = (
        np.sqrt(np.maximum((n - k * m) * (n + k * m + 1), 0))
        * np.exp(-1j * k * phi)
        * _harmonic(n, m + k, theta, phi)
        for k in (1, -1)
    )
    # Beyond the poles, SciPy may take |sin θ| for sin θ. Y(1, 1) shows whether it does.
    one = np.int64(1)
    is_mirrored = np.real(_harmonic(one, one, theta, 0 * theta)) * np.sin(theta) > 0
    return (up - down) * np.where(is_mirrored, -0.5, 0.5)


_by_polar_angle.reads = range(4)  # type: ignore[attr-defined]
_harmonic: Elementwise = Elementwise(
    "special.sph_harm_y",
    lambda *args: scipy.special.sph_harm_y(*args),
    _harmonic_dtypes,
    (0, 0, _by_polar_angle, lambda y, out: 1j * y * out),
)


def sph_harm_y(n: Array, m: Array, theta: Array, phi: Array, *, diff_n: int = 0) -> Array:
    if diff_n != 0:
        refuse("special.sph_harm_y", f"diff_n={diff_n}")
    return _harmonic(*map(as_tensor, (n, m, theta, phi)))


if hasattr(scipy.special, "sph_harm_y"):
    replaces(scipy.special.sph_harm_y)(sph_harm_y)
