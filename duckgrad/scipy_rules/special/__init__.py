"""The rules for the functions of `scipy.special` that are not ufuncs."""

from duckgrad.scipy_rules.special import gammas as gammas
from duckgrad.scipy_rules.special import spherical as spherical
