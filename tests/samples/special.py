import numpy as np
import scipy.special

import duckgrad as dg
from duckgrad.primitives.special import scipy_ufunc
from tests.samples.sample import Fixed, Sample, between, complexes, positive, signed


def ufuncs(names):
    return map(scipy_ufunc, names.split())


def like_scipy(name, *args, **kwargs):
    return Sample(getattr(dg.special, name), *args, **kwargs).against(getattr(scipy.special, name))


ANYWHERE = """expit log_expit erf erfc erfi erfcx ndtr log_ndtr expm1 exp2 exp10 cbrt cosm1 exprel
    expi gamma gammaln gammasgn rgamma psi i0 i1 i0e i1e j0 j1
    dawsn wofz wrightomega airy fresnel"""
ON_POSITIVES = "entr log1p exp1 loggamma y0 y1 k0 k1 k0e k1e ellipkm1 spence sici shichi"
PAIRS = """xlogy xlog1py rel_entr kl_div betaln beta boxcox boxcox1p inv_boxcox inv_boxcox1p poch
    gammainc gammaincc chdtr chdtrc owens_t elliprc"""
BESSEL = "jv yv iv kv ive kve"
TRIPLES = "gdtr gdtrc fdtr fdtrc voigt_profile elliprd elliprf elliprg"
BY_PROBABILITY = "betainc betaincc betaincinv betainccinv fdtri gdtrix"
POLYNOMIALS = """eval_legendre eval_sh_legendre eval_chebyt eval_chebyu eval_laguerre eval_hermite
    eval_hermitenorm"""
DEGREES, SHAPES, CHANCES = np.array([0, 1, 4]), between(0.8, 4, 3), between(0.1, 0.9, 3)
EDGES = np.array([-np.inf, -800, -1, -0.0, 0, 1e-310, 0.4, 0.5, 1, 1.5, 800, 1e300, np.inf, np.nan])

SAMPLES = [
    *(Sample(f, signed(2, 3)) for f in ufuncs(ANYWHERE)),
    *(Sample(f, positive(5)) for f in ufuncs(ON_POSITIVES)),
    *(Sample(f, between(0.05, 0.95, 5)) for f in ufuncs("logit erfinv erfcinv ndtri")),
    *(Sample(f, -positive(5)) for f in ufuncs("ndtri_exp")),
    *(Sample(f, positive(2, 3), positive(3, seed=1)) for f in ufuncs(PAIRS)),
    *(Sample(f, positive(2, 3), signed(3)) for f in ufuncs("huber pseudo_huber")),
    # With a Python float, the loop that SciPy picks for float32 depends on the calls before.
    *(Sample(f, np.float64(2.5), positive(5)) for f in ufuncs("hyp0f1 hankel1 hankel2")),
    *(Sample(f, 2.5, 1.5, between(0.1, 0.9, 5)) for f in ufuncs("hyp1f1 hyperu")),
    *(Sample(f, 0.5, 1.5, 2.5, between(-3, 0.7, 5)) for f in ufuncs("hyp2f1")),
    *(Sample(f, between(-2, 3, 4), between(0.8, 6, 4)) for f in ufuncs(BESSEL)),
    *(Sample(f, DEGREES, SHAPES) for f in ufuncs("yn kn expn")),
    *(Sample(f, SHAPES + 0.5, positive(3)) for f in ufuncs("_zeta binom")),
    *(Sample(f, np.array([-3.3, -0.4, 0.1, 2.5])) for f in ufuncs("_riemann_zeta zetac")),
    *(Sample(f, SHAPES, between(-4, 4, 2, 3)) for f in ufuncs("stdtr")),
    *(Sample(f, SHAPES, CHANCES) for f in ufuncs("gammaincinv gammainccinv chdtri stdtrit")),
    *(Sample(f, SHAPES, positive(3), CHANCES) for f in ufuncs(BY_PROBABILITY)),
    *(Sample(f, SHAPES, positive(3), positive(3, seed=1)) for f in ufuncs(TRIPLES)),
    *(Sample(f, np.array([0.5, 1.4, 4.6]), SHAPES) for f in ufuncs("pdtr pdtrc")),
    *(Sample(f, DEGREES, 4, CHANCES) for f in ufuncs("bdtr bdtrc nbdtr nbdtrc")),
    *(Sample(f, between(-2, 0.9, 5)) for f in ufuncs("ellipk ellipe")),
    *(Sample(f, between(-6, 6, 3), CHANCES) for f in ufuncs("ellipkinc ellipeinc ellipj")),
    *(Sample(f, SHAPES, positive(3), CHANCES, signed(3)) for f in ufuncs("elliprj")),
    *(Sample(f, DEGREES, signed(2, 3)) for f in ufuncs(POLYNOMIALS)),
    *(Sample(f, DEGREES, 0.7, signed(3)) for f in ufuncs("eval_gegenbauer eval_genlaguerre")),
    *(Sample(f, DEGREES, 0.7, 1.2, signed(3)) for f in ufuncs("eval_jacobi")),
    *(Sample(f, complexes(4)) for f in ufuncs("erf erfcx log_ndtr log1p wofz dawsn airy sici")),
    *(Sample(f, complexes(2), 2, 3) for f in ufuncs("elliprf")),
    *(Sample(f, between(8, 90, 5) + 0.1j) for f in ufuncs("wofz dawsn")),
    *(Sample(f, between(9, 90, 5)) for f in ufuncs("erfcx i0e i1e k0e k1e")),
    *(Sample(f, -between(9, 90, 5)) for f in ufuncs("log_ndtr i0e i1e")),
    *(Sample(f, between(60, 160, 5), positive(5)) for f in ufuncs("betaln")),
    *(Sample(f, Fixed(np.array([0.0, 2.0])), positive(2)) for f in ufuncs("xlogy rel_entr")),
    *(Sample(f, np.array([2, 3])) for f in ufuncs("expit gammaln _riemann_zeta")),
    *(Sample(f, EDGES).kinked() for f in ufuncs("expit logit log_expit entr")),
    *(Sample(f, EDGES[:, None], EDGES).kinked() for f in ufuncs("xlogy xlog1py rel_entr")),
    like_scipy("lambertw", signed(4), -1),
    *(Sample(f, complexes(3), 0, 1e-8) for f in ufuncs("_lambertw")),
    like_scipy("digamma", positive(4)),
    like_scipy("zeta", 3, positive(4)),
    *(like_scipy("polygamma", n, positive(4)).only_as_given() for n in (0, 1, 2)),
    like_scipy("multigammaln", between(1.5, 4, 4), 3).only_as_given(),
    like_scipy("softplus", signed(4)),
    like_scipy("sinc", signed(4)),
    *(like_scipy(name, signed(2, 3)).only_as_given() for name in ("softmax", "log_softmax")),
    like_scipy("logsumexp", signed(2, 3), axis=1, keepdims=True).only_as_given(),
    like_scipy("logsumexp", signed(2, 3), axis=0, b=positive(3)).only_as_given(),
    like_scipy("logsumexp", signed(2, 3), b=signed(3), return_sign=True).only_as_given(),
]
