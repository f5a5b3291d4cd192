"""The rules for `scipy.fft`."""

from duckgrad.scipy_rules.fft import transforms

__all__ = ["transforms"]
