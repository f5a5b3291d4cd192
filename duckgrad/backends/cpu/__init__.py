"""The CPU backend: kernels through LLVM, a pool of threads, and a pool of memory."""
