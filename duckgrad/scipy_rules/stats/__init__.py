"""The rules for `scipy.stats`."""
