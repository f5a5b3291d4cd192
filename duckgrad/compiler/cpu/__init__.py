"""Scheduled kernels as a program of native calls."""
