import numpy as np
from scipy import fft

from tests.samples.sample import Sample, complexes, signed


def family(kind):
    data = signed if kind in ("rfft", "ihfft") else complexes
    return [
        Sample(getattr(fft, kind), data(5, 2), 6, 0, "ortho"),
        Sample(getattr(fft, f"{kind}2"), data(2, 3, 4), workers=1),
        Sample(getattr(fft, f"{kind}n"), data(3, 2, 4), (5, 2), (2, 0), "forward"),
    ]


SAMPLES = [
    Sample(fft.fftshift, signed(5)).through(lambda f, x: np.sin(f(x))),
    Sample(fft.ifftshift, signed(5)).through(lambda f, x: np.sin(f(x))),
    *(each for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft") for each in family(kind)),
    Sample(fft.dct, signed(2, 5)),
    Sample(fft.idct, signed(5), 1, 7),
    Sample(fft.dst, complexes(5), 3, norm="forward"),
    Sample(fft.idst, signed(5, 2), 4, axis=0),
    Sample(fft.dctn, signed(3, 4), norm="ortho"),
    Sample(fft.idctn, signed(3, 4), s=(4, 3)),
    Sample(fft.dstn, signed(3, 4), 1),
    Sample(fft.idstn, signed(3, 4), axes=0),
]
