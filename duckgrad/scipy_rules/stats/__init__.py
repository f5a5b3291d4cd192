"""The rules for `scipy.stats`."""

from duckgrad.scipy_rules.stats import choices, formulas, freezing, multivariate, univariate

__all__ = ["choices", "formulas", "freezing", "multivariate", "univariate"]
