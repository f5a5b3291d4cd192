"""The rules for `scipy.fft`."""
