"""SciPy's special functions. Loading these modules fills the table of its ufuncs."""

from duckgrad.primitives.special import bessel as bessel
from duckgrad.primitives.special import elliptic as elliptic
from duckgrad.primitives.special import faddeeva as faddeeva
from duckgrad.primitives.special import hypergeometric as hypergeometric
from duckgrad.primitives.special import incomplete as incomplete
from duckgrad.primitives.special import integrals as integrals
from duckgrad.primitives.special import normal as normal
from duckgrad.primitives.special.elementary import lambertw as lambertw
from duckgrad.primitives.special.gammas import multigammaln as multigammaln
from duckgrad.primitives.special.gammas import riemann_zeta as riemann_zeta
from duckgrad.primitives.special.gammas import zeta as zeta
from duckgrad.primitives.special.rows import scipy_ufunc as scipy_ufunc
