"""Every elementwise rule, with its function in mpmath and the range of each operand."""

from functools import partial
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


class Tails(NamedTuple):
    """A distribution function, or with a `sign` of -1 its complement."""

    lower: object
    upper: object
    is_lower: object  # whether that is roughly the smaller at a point
    density: object
    sign: int = 1

    def __neg__(self):
        return self._replace(sign=-self.sign)

    def at(self, change, scale):
        """That of other operands. `scale` is the slope of the point that `change` gives."""
        lower, upper, is_lower, density = (
            lambda *args, f=f: f(*change(*args)) for f in tuple(self)[:4]
        )
        return Tails(lower, upper, is_lower, lambda *args: density(*args) * scale(*args))


class Quantile(NamedTuple):
    """The inverse of `tails`, with SciPy's name for it."""

    name: str
    tails: Tails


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


def incomplete_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def t_tail(n, t):
    half = incomplete_beta(n / 2, 0.5, n / (n + t * t)) / 2
    return half if t > 0 else 1 - half


def voigt(x, sigma, gamma):
    return mp.re(wofz((x + 1j * gamma) / sigma / mp.sqrt(2))) / sigma / mp.sqrt(2 * mp.pi)


def wofz(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def spherical(bessel):
    return lambda n, x: bessel(n + mp.mpf(0.5), x) * mp.sqrt(mp.pi / 2 / x)


def spherical_slope(bessel, sign):
    return lambda n, x: spherical(bessel)(n, x) * n / x + sign * spherical(bessel)(n + 1, x)


def amplitude(u, m):
    """The angle of cn + i sn, on the turn that is nearest to its mean growth."""
    angle = mp.atan2(mp.ellipfun("sn", u, m), mp.ellipfun("cn", u, m))
    return angle + 2 * mp.pi * mp.nint((u / mp.ellipk(m) * mp.pi / 2 - angle) / 2 / mp.pi)


def owens_t_by_slope(h, a):
    return mp.exp(-h * h * (1 + a * a) / 2) / (1 + a * a) / 2 / mp.pi


def each_result(name, functions, *spans):
    return {f"{name}[{k}]": (function, *spans) for k, function in enumerate(functions)}


def distribution(names, tails, shapes, point):
    """A distribution function, its complement, and the inverse of each; "-" skips one."""
    forms = [(tails, point), (-tails, point)]
    keys = names.split(", ")
    forms += [(Quantile(key, each), CHANCE) for key, each in zip(keys[2:], (tails, -tails))]
    return {key: (form, *shapes, at) for key, (form, at) in zip(keys, forms) if key != "-"}


GAMMA = Tails(
    lambda a, x: mp.gammainc(a, 0, x, regularized=True),
    lambda a, x: mp.gammainc(a, x, regularized=True),
    lambda a, x: x < a + 30,
    gamma_density,
)
BETA = Tails(
    incomplete_beta,
    lambda a, b, x: incomplete_beta(b, a, 1 - x),
    lambda a, b, x: x < a / (a + b),
    beta_density,
)
STUDENT = Tails(lambda n, t: t_tail(n, -t), t_tail, lambda n, t: t < 0, t_density)
CHI_SQUARED = GAMMA.at(lambda n, x: (n / 2, x / 2), lambda n, x: 0.5)
RATED = GAMMA.at(lambda rate, a, x: (a, rate * x), lambda rate, a, x: rate)
FISHER = BETA.at(
    lambda m, n, f: (m / 2, n / 2, m * f / (m * f + n)), lambda m, n, f: m * n / (m * f + n) ** 2
)
USUAL, SIZE = positive(1e-2, 1e3), positive(1e-8, 1e8)
CHANCE = Either([positive(1e-20, 1), Range(1e-6, 1, (-1,), 1)])
PARAMETER, DEGREE, MODULUS = (
    positive(0.1, 10),
    range(1, 20),
    Either([*UNIT, Range(None, 1e8, (-1,))]),
)
INVERSES = {"erf": "erfinv", "erfc": "erfcinv", "ndtr": "ndtri", "log_ndtr": "ndtri_exp"}
GAMMA_AT = Either([positive(1e-200, 1e9), Near(gamma_moments)])
BETA_AT = Either([*UNIT, Near(beta_moments)])
POLES = Either([PLUS, Range(None, 170, (-1,))])

#: By SciPy's name, which may be followed by the index of a result or by a remark.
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
    **distribution(
        "gammainc by shape, gammaincc by shape, gammaincinv, gammainccinv",
        GAMMA,
        [positive(1e-6, 1e4)],
        Either([positive(1e-100, 1e3), Near(gamma_moments)]),
    ),
    **distribution("chdtr by shape, chdtrc by shape, -, chdtri", CHI_SQUARED, [USUAL], USUAL),
    **distribution("gdtr, gdtrc, gdtrix", RATED, [PARAMETER, USUAL], USUAL),
    **distribution(
        "betainc by shape, betaincc by shape, betaincinv, betainccinv",
        BETA,
        [USUAL, USUAL],
        Either([*CHANCE, Near(beta_moments)]),
    ),
    **distribution("fdtr, fdtrc, fdtri", FISHER, [positive(0.5, 1e3)] * 2, USUAL),
    **distribution("stdtr by shape, -, stdtrit", STUDENT, [positive(0.3, 1e3)], Range(1e-8, 1e8)),
    "pdtr": (Slope(lambda k, x: -gamma_density(k + 1, x)), range(200), USUAL),
    "pdtrc": (Slope(lambda k, x: gamma_density(k + 1, x)), range(200), USUAL),
    **{
        name: (Slope(slope), range(30), range(30, 200), UNIT)
        for name, slope in {
            "bdtr": lambda k, n, p: -beta_density(k + 1, n - k, p),
            "bdtrc": lambda k, n, p: beta_density(k + 1, n - k, p),
            "nbdtr": lambda k, n, p: beta_density(n, k + 1, p),
            "nbdtrc": lambda k, n, p: -beta_density(n, k + 1, p),
        }.items()
    },
    "_riemann_zeta": (mp.zeta, Either([Range(1e-8, 100), Range(1e-6, 1, centre=1)])),
    "zetac": (mp.zeta, Range(1e-3, 30)),
    "poch": (mp.rf, Either([SIZE, Range(1e-3, 30)]), Range(1e-8, 30)),
    "binom": (mp.binomial, positive(1e-3, 1e3), Range(1e-3, 100)),
    "inv_boxcox": (lambda y, p: mp.exp(mp.log1p(p * y) / p), Range(1e-8, 100), Range(1e-8, 3)),
    "inv_boxcox1p": (lambda y, p: mp.expm1(mp.log1p(p * y) / p), Range(1e-8, 100), Range(1e-8, 3)),
    "owens_t": (Slope(owens_t_by_slope), Range(1e-8, 30), Range(1e-8, 1e8)),
    "wofz": (wofz, Range(1e-30, 1e8)),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), Range(1e-30, 1e8)),
    "voigt_profile": (voigt, Range(1e-3, 1e5), positive(1e-4, 100), positive(1e-8, 100)),
    "_lambertw": (mp.lambertw, Range(1e-30, 1e30), range(-1, 2)),
    "wrightomega": (lambda x: mp.lambertw(mp.exp(x)), Range(None, 700)),
    "expn": (mp.expint, DEGREE, positive(1e-10, 750)),
    "spence": (lambda x: mp.re(mp.polylog(2, 1 - x)), Either([SIZE, Range(1e-6, 1, centre=1)])),
    **each_result("sici", (mp.si, mp.ci), WAVE),
    **each_result("shichi", (mp.shi, mp.chi), positive(1e-30, 700)),
    **each_result("fresnel", (mp.fresnels, mp.fresnelc), Range(1e-30, 1e3)),
    **each_result(
        "airy",
        [partial(f, derivative=n) for f in (mp.airyai, mp.airybi) for n in (0, 1)],
        Range(1e-30, 100),
    ),
    "ellipk": (mp.ellipk, MODULUS),
    "ellipkm1": (lambda p: mp.ellipk(1 - p), PLUS),
    "ellipe": (mp.ellipe, MODULUS),
    "ellipkinc": (mp.ellipf, Range(1e-8, 100), MODULUS),
    "ellipeinc": (mp.ellipe, Range(1e-8, 100), MODULUS),
    **each_result(
        "ellipj",
        [*(partial(mp.ellipfun, kind) for kind in ("sn", "cn", "dn")), amplitude],
        Range(1e-3, 30),
        Either([positive(1e-6, 1), Range(1e-3, 1, (-1,), 1)]),
    ),
    "elliprc": (mp.elliprc, SIZE, Range(1e-8, 1e8)),
    **{f"ellipr{k}": (getattr(mp, f"ellipr{k}"), SIZE, SIZE, SIZE) for k in "dfg"},
    "elliprj": (mp.elliprj, SIZE, SIZE, SIZE, SIZE),
    "hyp0f1": (mp.hyp0f1, PARAMETER, Range(None, 1e3)),
    "hyp2f1": (mp.hyp2f1, *[positive(0.1, 3)] * 3, Either([positive(1e-8, 0.9), MODULUS[2]])),
    "hyperu": (mp.hyperu, PARAMETER, PARAMETER, positive(1e-3, 1e3)),
    **{
        f"eval_{name}": (function, DEGREE, *[PARAMETER] * count, Range(1e-3, 100))
        for name, (function, count) in {
            "legendre": (mp.legendre, 0),
            "sh_legendre": (lambda n, x: mp.legendre(n, 2 * x - 1), 0),
            "chebyt": (mp.chebyt, 0),
            "chebyu": (mp.chebyu, 0),
            "hermite": (mp.hermite, 0),
            "hermitenorm": (lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n, 0),
            "laguerre": (lambda n, x: mp.laguerre(n, 0, x), 0),
            "genlaguerre": (mp.laguerre, 1),
            "gegenbauer": (mp.gegenbauer, 1),
            "jacobi": (mp.jacobi, 2),
        }.items()
    },
    **{
        f"_spherical_{kind}n{end}": (function, DEGREE, positive(1e-4, 700))
        for kind, bessel in zip("jyik", (mp.besselj, mp.bessely, mp.besseli, mp.besselk))
        for end, function in {
            "": spherical(bessel),
            "_d": spherical_slope(bessel, 1 if kind == "i" else -1),
        }.items()
    },
    "hankel1": (mp.hankel1, DEGREE, USUAL),
    "hankel2": (mp.hankel2, DEGREE, USUAL),
    "yn": (mp.bessely, DEGREE, WAVE),
    "kn": (mp.besselk, DEGREE, positive(1e-30, 700)),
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
_NEVER_REAL = "wofz", "_lambertw", "hankel1", "hankel2"
SPECIAL_COMPLEX = *_NEVER_REAL, "dawsn"
SPECIAL_REAL = [name for name in SPECIAL if name not in _NEVER_REAL]
