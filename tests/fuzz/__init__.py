"""Seeded random programs, checked against oracles. `python -m tests.fuzz --help` runs many."""
