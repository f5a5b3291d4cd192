import numpy as np

from tests.samples.sample import (
    Sample,
    between,
    booleans,
    complexes,
    gappy,
    integers,
    positive,
    signed,
)


def ufuncs(names):
    return [getattr(np, name) for name in names.split()]


ANY = """absolute arcsinh arctan cos cosh exp exp2 expm1 negative positive reciprocal sign sin sinh
    square tanh conjugate"""
REAL = "cbrt ceil deg2rad degrees fabs floor rad2deg radians rint signbit trunc"
BINARY = "add subtract multiply divide"
REAL_BINARY = """arctan2 copysign floor_divide fmod heaviside hypot logaddexp logaddexp2 maximum
    minimum nextafter remainder equal not_equal greater greater_equal less less_equal"""
INTEGER = """add subtract multiply divide floor_divide fmod remainder maximum minimum bitwise_and
    bitwise_or bitwise_xor gcd lcm left_shift right_shift less logical_and"""
SPECIAL = np.array([-np.inf, -1.5, -0.0, 0.0, 2.5, np.inf, np.nan])

SAMPLES = [
    *(Sample(f, signed(3, 4)) for f in ufuncs(f"{ANY} {REAL}")),
    *(Sample(f, complexes(5)) for f in ufuncs(f"{ANY} log log2 log10 log1p sqrt tan")),
    *(Sample(f, complexes(5)) for f in ufuncs("arccos arcsin arctanh arccosh")),
    *(Sample(f, positive(3, 4)) for f in ufuncs("log log2 log10 log1p sqrt")),
    *(Sample(f, between(-0.9, 0.9, 7)) for f in ufuncs("arccos arcsin arctanh tan")),
    Sample(np.arccosh, between(1.2, 3, 7)),
    Sample(np.spacing, signed(4)),
    *(Sample(f, signed(3, 4), signed(4)) for f in ufuncs(f"{BINARY} {REAL_BINARY}")),
    *(Sample(f, complexes(3, 1), signed(4)) for f in ufuncs(BINARY)),
    *(Sample(f, 1.5, signed(4)) for f in ufuncs(f"{BINARY} maximum")),
    *(Sample(f, gappy(3, 4), signed(4)) for f in ufuncs("fmax fmin")),
    *(Sample(f, positive(3, 4), signed(4)) for f in ufuncs("power float_power")),
    *(Sample(np.power, signed(5), n) for n in (0, 1, 2, 3, -1, -2.0, 7)),
    Sample(np.power, positive(5), 0.5),
    Sample(np.power, 10, signed(5)),
    Sample(np.power, complexes(4), complexes(4, seed=1)),
    Sample(np.power, integers(-3, 4, 5), 3),
    Sample(np.ldexp, signed(4), integers(-3, 4, 4)),
    *(Sample(f, integers(-9, 9, 3, 5), np.array([3, -2, 0, -1, 70])) for f in ufuncs(INTEGER)),
    *(Sample(f, integers(0, 255, 6).astype("u1"), 7) for f in ufuncs(INTEGER)),
    *(Sample(f, integers(-9, 9, 6)) for f in ufuncs("absolute sign invert bitwise_count floor")),
    *(Sample(f, booleans(6), booleans(6, seed=1)) for f in ufuncs("add multiply maximum less")),
    *(Sample(f, booleans(6), signed(6)) for f in ufuncs("logical_and logical_or logical_xor")),
    *(Sample(f, booleans(6)) for f in ufuncs("logical_not invert absolute conjugate")),
    *(Sample(f, SPECIAL).kinked() for f in ufuncs("isfinite isinf isnan signbit sign")),
    *(
        Sample(f, SPECIAL[:, None], SPECIAL).kinked()
        for f in ufuncs(f"{BINARY} {REAL_BINARY} power fmax fmin")
    ),
    Sample(np.add, signed(4), signed(4, seed=1), dtype=np.float32).kinked(),
    Sample(np.log, signed(6), booleans(6), signed(6, seed=1)).through(
        lambda f, x, mask, out: f(x, out=out.copy(), where=mask & (x > 0))
    ),
]
