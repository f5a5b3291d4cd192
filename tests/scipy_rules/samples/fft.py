import numpy as np
from scipy import fft

from tests.samples.sample import Sample, signed

SAMPLES = [Sample(fft.fftshift, signed(5)).through(lambda f, x: np.sin(f(x)))]
