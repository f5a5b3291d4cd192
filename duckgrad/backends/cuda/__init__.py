"""NVIDIA's GPUs, through cuda.core and NVRTC."""
