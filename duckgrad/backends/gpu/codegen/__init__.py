"""C++ source for a GPU, from kernels."""
