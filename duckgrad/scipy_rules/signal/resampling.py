"""Filters with finite responses that fit polynomials, or change the rate of a signal."""

import numpy as np
from scipy import ndimage, signal

from duckgrad import twins
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64
from duckgrad.scipy_rules.ndimage.correlations import extended
from duckgrad.scipy_rules.table import refuse, replaces

#: For the modes of `upfirdn`, the mode of ndimage's that means the same.
_MODES = {"constant": "constant", "wrap": "wrap", "edge": "nearest"}
_MODES |= {"symmetric": "reflect", "reflect": "mirror"}


@replaces(signal.savgol_filter)
def _savgol_filter(
    x: Array,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Array = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Array = 0.0,
) -> Array:
    """The fit at each end is a fixed matrix, which SciPy gives as the filter of the identity."""
    if mode not in ("mirror", "constant", "nearest", "interp", "wrap"):
        raise ValueError("mode must be 'mirror', 'constant', 'nearest', 'wrap' or 'interp'.")
    x, n, half = as_tensor(x), window_length, window_length // 2
    x = np.moveaxis(x if x.dtype == np.float32 else x.astype(FLOAT64), axis, -1)
    weights = signal.savgol_coeffs(n, polyorder, deriv) / delta**deriv
    edges = "constant" if mode == "interp" else mode
    y = twins.read(twins.call(ndimage.convolve1d, x, weights, mode=edges, cval=cval))
    if mode == "interp":
        if n > (length := x.shape[-1]):
            raise ValueError("With mode 'interp', window_length must not exceed the length of x.")
        fits = signal.savgol_filter(np.eye(n), n, polyorder, deriv) / delta**deriv
        first, last = x[..., :n] @ fits[:, :half], x[..., -n:] @ fits[:, n - half :]
        y = as_tensor(np.concatenate([first, y[..., half : length - half], last], -1), x.dtype)
    return np.moveaxis(y, -1, axis)


@replaces(signal.upfirdn)
def _upfirdn(
    h: Array,
    x: Array,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: Array = 0,
) -> Array:
    """Each result reads only the taps of its own phase, so no zeros are ever multiplied."""
    h, x, up, down = as_tensor(h), as_tensor(x), int(up), int(down)
    x = np.moveaxis(x, axis, -1)
    if h.ndim != 1 or not h.size or min(up, down) < 1:
        raise ValueError("h must be 1-d and not empty, and both up and down must be at least 1")
    if mode.lower() not in _MODES:
        refuse("signal.upfirdn", f"mode={mode!r}")
    dtype, taps = np.result_type(h.dtype, x.dtype, np.float32), -(-len(h) // up)
    latest, phase = np.divmod(np.arange(0, (x.shape[-1] - 1) * up + len(h), down), up)
    phases = np.pad(as_tensor(h, dtype), (0, taps * up - len(h))).reshape(taps, up)
    widths = [(0, 0)] * (x.ndim - 1) + [(taps - 1, taps)]
    x = extended(as_tensor(x, dtype), widths, _MODES[mode.lower()], cval)
    samples = x[..., latest + np.arange(taps)[::-1, None]]
    return np.moveaxis(np.sum(samples * phases[:, phase], -2), -1, axis)
