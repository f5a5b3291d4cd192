"""From a graph to scheduled kernels, for any device: simplify, lower, fuse, plan memory."""
