"""The multivariate gamma function, for which SciPy's own code reads values to check them."""

import scipy.special

from duckgrad.primitives.special import multigammaln
from duckgrad.scipy_rules.table import replaces

replaces(scipy.special.multigammaln)(multigammaln)
