"""The rules for `scipy.spatial`."""
