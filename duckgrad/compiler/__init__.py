"""How a graph becomes a schedule of kernels, for any device. `program` lists the passes."""
