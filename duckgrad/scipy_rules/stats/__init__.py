"""The rules for `scipy.stats`."""

from duckgrad.scipy_rules.stats import choices, formulas, freezing, multivariate, powers, univariate

__all__ = ["choices", "formulas", "freezing", "multivariate", "powers", "univariate"]
