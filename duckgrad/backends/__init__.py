"""The registry of devices, and a backend for each."""
