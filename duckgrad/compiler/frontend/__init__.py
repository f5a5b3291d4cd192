"""From a Python call to a graph: signatures, guards, the trace and its replay."""
