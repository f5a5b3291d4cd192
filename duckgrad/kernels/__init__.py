"""The kernel IR, its NumPy interpreter, and the emitters that turn it into native code."""
