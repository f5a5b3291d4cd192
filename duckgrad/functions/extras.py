"""The functions that duckgrad adds to NumPy's."""

__all__: list[str] = []
