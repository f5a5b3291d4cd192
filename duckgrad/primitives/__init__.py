"""Each operation once: its value, derivatives, batching rule and kernel."""

from duckgrad.primitives import ufuncs as ufuncs  # loading it fills the table of ufuncs
