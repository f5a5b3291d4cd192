"""The multivariate gamma function, for which SciPy's own code reads values to check them."""

import scipy.special

from duckgrad.core.values import Array
from duckgrad.primitives import special
from duckgrad.scipy_rules.table import replaces


@replaces(scipy.special.multigammaln)
def multigammaln(a: Array, d: int) -> Array:
    return special.multigammaln(a, d).astype(float)  # SciPy's is in double precision for any `a`
