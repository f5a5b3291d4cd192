"""`np.pad` on random shapes and widths, against NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import duckgrad as dg
from tests.oracles import assert_same
from tests.samples.sample import signed

MODES = [
    ("constant", {"constant_values": (1.5, -2)}),
    ("linear_ramp", {"end_values": (7, -2.5)}),
    *((mode, {}) for mode in ("edge", "wrap", "linear_ramp", "mean")),
    *((mode, {"stat_length": (2, 9)}) for mode in ("maximum", "minimum", "mean", "median")),
    *((mode, {"reflect_type": k}) for mode in ("reflect", "symmetric") for k in ("even", "odd")),
]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(
    npst.array_shapes(max_dims=3, max_side=4),
    st.sampled_from(MODES),
    st.sampled_from([np.float64, np.float32, np.int16]),
    st.data(),
)
def test_every_mode_is_numpys(shape, setting, dtype, data):
    a, (mode, keywords) = (signed(*shape) * 20).astype(dtype), setting
    widths = data.draw(npst.arrays(int, (len(shape), 2), elements=st.integers(0, 11)))
    assert_same(np.pad(dg.tensor(a), widths, mode, **keywords), np.pad(a, widths, mode, **keywords))
