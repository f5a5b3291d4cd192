"""The functions of `numpy.fft`."""

import numpy as np

from tests.samples.sample import Sample, complexes, integers, signed

fft = np.fft

SAMPLES = [
    *(Sample(f, complexes(2, 5)) for f in (fft.fft, fft.ifft, fft.irfft, fft.hfft)),
    *(Sample(f, signed(2, 6)) for f in (fft.fft, fft.rfft, fft.ihfft, fft.irfft)),
    *(Sample(f, complexes(5, 2), 3, 0, "ortho") for f in (fft.fft, fft.irfft)),
    *(Sample(f, complexes(3), n=8, norm="forward") for f in (fft.ifft, fft.irfft, fft.hfft)),
    *(Sample(f, signed(4, 2), n=7, axis=0, norm="forward") for f in (fft.rfft, fft.ihfft)),
    Sample(fft.rfft, signed(7), 4, norm="ortho"),
    Sample(fft.rfft, integers(0, 5, 5)),
    *(Sample(f, complexes(2, 3, 4)) for f in (fft.fft2, fft.ifftn, fft.irfft2)),
    *(Sample(f, signed(2, 3, 4)) for f in (fft.ifft2, fft.rfftn)),
    *(Sample(f, complexes(3, 2, 4), (3, 5), (2, 0), "ortho") for f in (fft.fftn, fft.irfftn)),
    Sample(fft.rfft2, signed(3, 4), s=(-1, 5), axes=(1, 0), norm="forward"),
    Sample(fft.fftn, signed(3, 4), s=(2,)),
    Sample(fft.fftshift, signed(3, 4)).only_as_given(),  # NumPy fails by accident at 0-d
    Sample(fft.fftshift, complexes(3, 5), axes=1),
    Sample(fft.ifftshift, signed(3, 5), axes=(0, 1)),
]
