"""Checks that the Python state that a traced function used has not changed."""
