"""Scheduled kernels as a program of launches."""
