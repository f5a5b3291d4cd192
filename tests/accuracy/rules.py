"""Every elementwise rule, with its function in mpmath and the range of each operand."""

from typing import NamedTuple

import mpmath as mp
import numpy as np


class Range(NamedTuple):
    """Numbers `centre` ± a size from `low` to `high`, which is as far as the dtype goes if None."""

    low: float | None = None
    high: float | None = None
    signs: tuple = (1, -1)
    centre: float = 0

    def draw(self, rng, dtype):
        limits = np.finfo(dtype)
        low = max(self.low or 0, float(limits.eps if self.centre else limits.tiny))
        high = min(self.high or np.inf, float(limits.max) / 4)
        if rng.random() < 0.5:  # half of them are of everyday sizes
            low, high = min(max(low, 0.01), high / 2), max(min(high, 100), 2 * low)
        return self.centre + rng.choice(self.signs) * np.exp(rng.uniform(np.log(low), np.log(high)))


class Either(tuple):
    def draw(self, rng, dtype):
        return self[rng.integers(len(self))].draw(rng, dtype)


def positive(low=None, high=None):
    return Range(low, high, (1,))


ANY, PLUS, EXPONENT, ANGLE = Range(), positive(), Range(None, 750), Range(None, 1e15)
UNIT = Either([positive(None, 1), Range(None, 1, (-1,), 1)])
SIGNED_UNIT = Either([*UNIT, Range(None, 1, (-1,)), Range(None, 1, (1,), -1)])
ABOVE_MINUS_ONE = Either([PLUS, *SIGNED_UNIT[2:]])
SHAPE, ORDER, WAVE = positive(1e-8, 1e8), Range(1e-3, 100), positive(1e-30, 1e8)


class Near(NamedTuple):
    """Numbers within a few deviations of the mean that the earlier operands give a distribution."""

    moments: object


def gamma_moments(a):
    return a, np.sqrt(a)


def beta_moments(a, b):
    return a / (a + b), np.sqrt(a * b / (a + b + 1)) / (a + b)


def cbrt(x):
    return mp.sign(x) * mp.cbrt(abs(x))


def log_of_sum(base):
    return lambda x, y: max(x, y) + mp.log1p(mp.power(base, -abs(x - y))) / mp.log(base)


#: By NumPy's name: the function, and the range of each operand.
UFUNCS = {
    "add": (lambda x, y: x + y, ANY, ANY),
    "subtract": (lambda x, y: x - y, ANY, ANY),
    "multiply": (lambda x, y: x * y, ANY, ANY),
    "divide": (lambda x, y: x / y, ANY, ANY),
    "negative": (lambda x: -x, ANY),
    "positive": (lambda x: x, ANY),
    "reciprocal": (lambda x: 1 / x, ANY),
    "square": (lambda x: x * x, ANY),
    "sqrt": (mp.sqrt, PLUS),
    "cbrt": (cbrt, ANY),
    **dict.fromkeys(("power", "float_power"), (mp.power, PLUS, Range(None, 1e3))),
    "fmod": (lambda x, y: x - y * int(x / y), Range(1e-6, 1e6), Range(1e-6, 1e6)),
    "remainder": (lambda x, y: x - y * mp.floor(x / y), Range(1e-6, 1e6), Range(1e-6, 1e6)),
    **dict.fromkeys(("absolute", "fabs"), (abs, ANY)),
    "hypot": (mp.hypot, ANY, ANY),
    "copysign": (lambda x, y: abs(x) * mp.sign(y), ANY, ANY),
    **dict.fromkeys(("maximum", "fmax"), (max, ANY, ANY)),
    **dict.fromkeys(("minimum", "fmin"), (min, ANY, ANY)),
    "exp": (mp.exp, EXPONENT),
    "exp2": (lambda x: mp.power(2, x), Range(None, 1100)),
    "expm1": (mp.expm1, EXPONENT),
    "log": (mp.log, PLUS),
    "log2": (lambda x: mp.log(x, 2), PLUS),
    "log10": (mp.log10, PLUS),
    "log1p": (mp.log1p, ABOVE_MINUS_ONE),
    "logaddexp": (log_of_sum(mp.e), Range(None, 1e4), Range(None, 1e4)),
    "logaddexp2": (log_of_sum(2), Range(None, 1e4), Range(None, 1e4)),
    "sin": (mp.sin, ANGLE),
    "cos": (mp.cos, ANGLE),
    "tan": (mp.tan, ANGLE),
    "arcsin": (mp.asin, SIGNED_UNIT),
    "arccos": (mp.acos, SIGNED_UNIT),
    "arctan": (mp.atan, ANY),
    "arctan2": (mp.atan2, ANY, ANY),
    "sinh": (mp.sinh, EXPONENT),
    "cosh": (mp.cosh, EXPONENT),
    "tanh": (mp.tanh, EXPONENT),
    "arcsinh": (mp.asinh, ANY),
    "arccosh": (mp.acosh, Range(None, None, (1,), 1)),
    "arctanh": (mp.atanh, SIGNED_UNIT),
    **dict.fromkeys(("deg2rad", "radians"), (mp.radians, ANY)),
    **dict.fromkeys(("rad2deg", "degrees"), (mp.degrees, ANY)),
    "sinc": (mp.sincpi, Range(None, 1e6)),
    "i0": (lambda x: mp.besseli(0, x), EXPONENT),
}
#: Those that are holomorphic, and so are swept over complex numbers too.
COMPLEX = """reciprocal square sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos
arctan sinh cosh tanh arcsinh arccosh arctanh divide multiply power""".split()  # noqa: SIM905


class Slope(NamedTuple):
    """The derivative by the last operand, where mpmath is too slow to take differences."""

    function: object


def inverse_slope(name, slope):
    """That of an inverse function, from the function's own at a root that starts from SciPy's."""

    def found(y):
        import scipy.special

        forward, start = SPECIAL[name][0], INVERSES[name]
        x = mp.mpf(float(getattr(scipy.special, start)(float(y))))
        for _ in range(4):
            x -= (forward(x) - y) / slope(x)
        return 1 / slope(x)

    return Slope(found)


def gamma_density(a, x):
    return mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a))


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def beta_density(a, b, x):
    return mp.exp((a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b))


def t_density(n, t):
    return mp.exp(-(n + 1) / 2 * mp.log1p(t * t / n) - log_beta(n / 2, mp.mpf(0.5))) / mp.sqrt(n)


def bell(x):
    return 2 * mp.exp(-x * x) / mp.sqrt(mp.pi)


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def boxcox(logarithm, power):
    return mp.expm1(power * logarithm) / power


def ive(order, x):
    return mp.besseli(order, x) * mp.exp(-abs(x))


def kve(order, x):
    return mp.besselk(order, x) * mp.exp(x)


def of_order(function, order, span):
    return lambda x: function(order, x), span


INVERSES = {"erf": "erfinv", "erfc": "erfcinv", "ndtr": "ndtri", "log_ndtr": "ndtri_exp"}
GAMMA_AT = Either([positive(1e-200, 1e9), Near(gamma_moments)])
BETA_AT = Either([*UNIT, Near(beta_moments)])
POLES = Either([PLUS, Range(None, 170, (-1,))])

#: By SciPy's name.
SPECIAL = {
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), EXPONENT),
    "logit": (lambda x: mp.log(x / (1 - x)), UNIT),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), Range(None, 1e4)),
    "xlogy": (lambda x, y: x * mp.log(y), ANY, PLUS),
    "xlog1py": (lambda x, y: x * mp.log1p(y), ANY, ABOVE_MINUS_ONE),
    "entr": (lambda x: -x * mp.log(x), PLUS),
    "rel_entr": (lambda x, y: x * mp.log(x / y), PLUS, PLUS),
    "kl_div": (lambda x, y: x * mp.log(x / y) - x + y, PLUS, PLUS),
    "huber": (lambda d, r: r * r / 2 if abs(r) <= d else d * (abs(r) - d / 2), PLUS, ANY),
    "pseudo_huber": (lambda d, r: r * r / (mp.sqrt(1 + (r / d) ** 2) + 1), PLUS, ANY),
    **{name: UFUNCS[name] for name in ("log1p", "expm1", "exp2", "cbrt", "i0")},
    "exp10": (lambda x: mp.power(10, x), Range(None, 320)),
    "cosm1": (lambda x: -2 * mp.sin(x / 2) ** 2, ANGLE),
    "exp1": (mp.e1, positive(None, 750)),
    "expi": (mp.ei, EXPONENT),
    "hyp1f1": (mp.hyp1f1, Range(1e-3, 30), positive(1e-3, 30), Range(None, 300)),
    "exprel": (lambda x: mp.expm1(x) / x, Either([EXPONENT, Range(None, None, (-1,))])),
    "boxcox": (lambda x, y: boxcox(mp.log(x), y), PLUS, Range(None, 100)),
    "boxcox1p": (lambda x, y: boxcox(mp.log1p(x), y), ABOVE_MINUS_ONE, Range(None, 100)),
    "erf": (mp.erf, Range(None, 28)),
    "erfc": (mp.erfc, Range(None, 28)),
    "erfi": (mp.erfi, Range(None, 28)),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), Either([Range(None, 27), positive(1, 1e30)])),
    "erfinv": (inverse_slope("erf", bell), SIGNED_UNIT),
    "erfcinv": (
        inverse_slope("erfc", lambda x: -bell(x)),
        Either([*UNIT, Range(None, 1, (-1,), 2)]),
    ),
    "ndtr": (mp.ncdf, Range(None, 39)),
    "log_ndtr": (log_ndtr, Either([Range(None, 39), Range(1, 1e30, (-1,))])),
    "ndtri": (inverse_slope("ndtr", mp.npdf), UNIT),
    "ndtri_exp": (
        inverse_slope("log_ndtr", lambda x: mp.npdf(x) / mp.ncdf(x)),
        Range(None, 1e30, (-1,)),
    ),
    "_zeta": (mp.zeta, Range(1e-3, 30, (1,), 1), positive(1e-6, 1e6)),
    "psi": (mp.digamma, POLES),
    "gamma": (mp.gamma, Range(None, 172)),
    "gammaln": (lambda x: mp.re(mp.loggamma(x)), POLES),
    "loggamma": (mp.loggamma, PLUS),
    "rgamma": (mp.rgamma, Range(None, 172)),
    "betaln": (log_beta, PLUS, PLUS),
    "beta": (lambda a, b: mp.exp(log_beta(a, b)), positive(1e-30, 1e30), positive(1e-30, 1e30)),
    "gammainc": (Slope(gamma_density), SHAPE, GAMMA_AT),
    "gammaincc": (Slope(lambda a, x: -gamma_density(a, x)), SHAPE, GAMMA_AT),
    "chdtr": (Slope(lambda n, x: gamma_density(n / 2, x / 2) / 2), SHAPE, GAMMA_AT),
    "chdtrc": (Slope(lambda n, x: -gamma_density(n / 2, x / 2) / 2), SHAPE, GAMMA_AT),
    "betainc": (Slope(beta_density), SHAPE, SHAPE, BETA_AT),
    "betaincc": (Slope(lambda a, b, x: -beta_density(a, b, x)), SHAPE, SHAPE, BETA_AT),
    "stdtr": (Slope(t_density), positive(1e-3, 1e12), ANY),
    "jv": (mp.besselj, ORDER, WAVE),
    "yv": (mp.bessely, ORDER, WAVE),
    "iv": (mp.besseli, ORDER, positive(1e-30, 720)),
    "kv": (mp.besselk, ORDER, positive(1e-30, 720)),
    "ive": (ive, ORDER, WAVE),
    "kve": (kve, ORDER, WAVE),
    **{f"j{n}": of_order(mp.besselj, n, Range(None, 1e8)) for n in (0, 1)},
    **{f"y{n}": of_order(mp.bessely, n, WAVE) for n in (0, 1)},
    "i1": of_order(mp.besseli, 1, EXPONENT),
    **{f"k{n}": of_order(mp.besselk, n, positive(1e-30, 750)) for n in (0, 1)},
    **{f"i{n}e": of_order(ive, n, Range(None, 1e30)) for n in (0, 1)},
    **{f"k{n}e": of_order(kve, n, positive(1e-30, 1e30)) for n in (0, 1)},
}
