"""The rules for `scipy.sparse`."""
