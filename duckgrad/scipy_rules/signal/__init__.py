"""The rules for `scipy.signal`. Its other functions reach these, or those of `scipy.fft`."""

from duckgrad.scipy_rules.signal import convolutions, filters, resampling, systems

__all__ = ["convolutions", "filters", "resampling", "systems"]
