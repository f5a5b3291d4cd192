"""The Array API's signatures over NumPy's functions, in files named after its sections."""
