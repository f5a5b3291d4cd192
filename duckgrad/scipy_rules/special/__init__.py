"""The rules for `scipy.special`."""
