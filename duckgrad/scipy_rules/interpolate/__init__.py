"""The rules for `scipy.interpolate`."""
