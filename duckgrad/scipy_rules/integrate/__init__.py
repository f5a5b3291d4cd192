"""The rules for `scipy.integrate`."""
