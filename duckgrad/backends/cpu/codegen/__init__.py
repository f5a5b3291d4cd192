"""LLVM IR for the CPU, from kernels."""
