"""SciPy's special functions. Loading these modules fills the table of its ufuncs."""

from duckgrad.primitives.special import bessel as bessel
from duckgrad.primitives.special import incomplete as incomplete
from duckgrad.primitives.special import normal as normal
from duckgrad.primitives.special.gammas import riemann_zeta as riemann_zeta
from duckgrad.primitives.special.gammas import zeta as zeta
from duckgrad.primitives.special.rows import scipy_ufunc as scipy_ufunc
