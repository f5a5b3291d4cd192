"""The rules for `scipy.optimize`."""
