"""The rules for `scipy.linalg`."""
