"""Python's own state: the places that hold it, and which of them a function can reach."""
