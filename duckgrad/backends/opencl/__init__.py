"""The driver for AMD's, Intel's and any other OpenCL devices."""
