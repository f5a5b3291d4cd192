import numpy as np
from scipy import signal

from tests.samples.sample import Fixed, Sample, complexes, signed

B, A = signed(2), np.array([1.3, -0.4, 0.2])
#: Two sections, without the column that must be 1.
FREE = np.delete(signal.butter(4, 0.3, output="sos"), 3, 1)
RECORD = signed(2, 24)


def with_ones(f, free, *args, **kwargs):
    return f(np.insert(free, 3, 1.0, 1), *args, **kwargs)


def last(f, *args, **kwargs):
    return f(*args, **kwargs)[-1]


SAMPLES = [
    Sample(signal.convolve, signed(4, 3), signed(2, 4), "same", "direct"),
    Sample(signal.convolve, signed(6), signed(3), method="fft"),
    Sample(signal.correlate, complexes(2, 2), complexes(3, 4), "valid"),
    Sample(signal.fftconvolve, signed(2, 6), signed(1, 3), "same", axes=1),
    Sample(signal.oaconvolve, signed(60), signed(3)),
    Sample(signal.convolve2d, signed(4, 3), signed(2, 2), fillvalue=signed()),
    Sample(signal.correlate2d, signed(4, 3), signed(2, 3), "same", "symm"),
    Sample(signal.lfilter, B, A, signed(7, 2), 0, signed(2, 2)),
    Sample(signal.lfilter, complexes(3), A + 0.1j, complexes(6)),
    Sample(signal.lfilter, signed(3), 2.0, signed(2, 6), zi=signed(1, 2)),
    Sample(signal.lfilter_zi, B, A),
    Sample(signal.filtfilt, B, A, signed(12)),
    Sample(signal.sosfilt, FREE, signed(8), zi=signed(2, 2)).through(with_ones),
    Sample(signal.sosfilt_zi, FREE).through(with_ones),
    Sample(signal.sosfiltfilt, Fixed(signal.butter(3, 0.3, output="sos")), RECORD),
    Sample(signal.sosfiltfilt, FREE[:1], signed(8), padlen=3).through(with_ones),
    Sample(signal.butter, 2, np.array(0.3)).unbatchable(),
    Sample(signal.firwin, 7, np.array(0.3)).unbatchable(),
    Sample(signal.freqz, B, A, 8).through(last),
    Sample(signal.savgol_filter, RECORD, 5, 2, 1, np.array(0.3)),
    Sample(signal.detrend, RECORD),
    Sample(signal.hilbert, RECORD),
    Sample(signal.resample, RECORD, 10, axis=1),
    Sample(signal.resample_poly, signed(8), 3, 2),
    Sample(signal.upfirdn, signed(5), signed(2, 6), 2, 3, mode="wrap"),
    Sample(signal.decimate, RECORD, 2, n=2),
    Sample(signal.welch, signed(16), nperseg=8).through(last),
    Sample(signal.csd, signed(16), signed(16, seed=1), nperseg=8).through(last),
    Sample(signal.periodogram, RECORD).through(last),
    Sample(signal.spectrogram, RECORD, nperseg=8).through(last),
    Sample(signal.stft, RECORD, nperseg=8).through(last),
]
