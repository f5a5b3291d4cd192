"""Special functions with SciPy's names and values, and with derivatives of every order.

SciPy's own ufuncs of these names work on tensors too. The hypergeometric functions, the orthogonal
polynomials and the Hankel functions are differentiable in their last argument alone.

>>> dg.grad(dg.special.log_ndtr)(-1e6).round(3)
np.float64(1000000.0)
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckgrad.array_api.forwarding import forward, tensors
from duckgrad.core.elementwise import times
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import assigned, inexact, promote
from duckgrad.functions import extras
from duckgrad.functions.arguments import Axis
from duckgrad.primitives import special

__all__ = [
    "airy", "bdtr", "bdtrc", "beta", "betainc", "betaincc", "betainccinv", "betaincinv", "betaln",
    "binom", "boxcox", "boxcox1p", "cbrt", "chdtr", "chdtrc", "chdtri", "cosm1", "dawsn", "digamma",
    "ellipe", "ellipeinc", "ellipj", "ellipk", "ellipkinc", "ellipkm1", "elliprc", "elliprd",
    "elliprf", "elliprg", "elliprj", "entr", "erf", "erfc", "erfcinv", "erfcx", "erfi", "erfinv",
    "eval_chebyt", "eval_chebyu", "eval_gegenbauer", "eval_genlaguerre", "eval_hermite",
    "eval_hermitenorm", "eval_jacobi", "eval_laguerre", "eval_legendre", "eval_sh_legendre", "exp1",
    "exp2", "exp10", "expi", "expit", "expm1", "expn", "exprel", "fdtr", "fdtrc", "fdtri",
    "fresnel", "gamma", "gammainc", "gammaincc", "gammainccinv", "gammaincinv", "gammaln",
    "gammasgn", "gdtr", "gdtrc", "gdtrix", "hankel1", "hankel2", "huber", "hyp0f1", "hyp1f1",
    "hyp2f1", "hyperu", "i0", "i0e", "i1", "i1e", "inv_boxcox", "inv_boxcox1p", "iv", "ive", "j0",
    "j1", "jn", "jv", "k0", "k0e", "k1", "k1e", "kl_div", "kn", "kv", "kve", "lambertw", "log1p",
    "log_expit", "log_ndtr", "log_softmax", "loggamma", "logit", "logsumexp", "multigammaln",
    "nbdtr", "nbdtrc", "ndtr", "ndtri", "ndtri_exp", "owens_t", "pdtr", "pdtrc", "poch",
    "polygamma", "pseudo_huber", "psi", "rel_entr", "rgamma", "shichi", "sici", "sinc", "softmax",
    "softplus", "spence", "stdtr", "stdtrit", "voigt_profile", "wofz", "wrightomega", "xlog1py",
    "xlogy", "y0", "y1", "yn", "yv", "zeta", "zetac",
]  # fmt: skip


def _ufunc(name: str) -> Callable[..., Tensor]:
    def function(*args: Array, **keywords: Any) -> Any:
        ufunc = special.scipy_ufunc(name)
        return ufunc(*tensors(*args[: ufunc.nin]), *args[ufunc.nin :], **keywords)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`scipy.special.{name}`, as a tensor."
    return function


airy = _ufunc("airy")
bdtr = _ufunc("bdtr")
bdtrc = _ufunc("bdtrc")
beta = _ufunc("beta")
betainc = _ufunc("betainc")
betaincc = _ufunc("betaincc")
betainccinv = _ufunc("betainccinv")
betaincinv = _ufunc("betaincinv")
betaln = _ufunc("betaln")
binom = _ufunc("binom")
boxcox = _ufunc("boxcox")
boxcox1p = _ufunc("boxcox1p")
cbrt = _ufunc("cbrt")
chdtr = _ufunc("chdtr")
chdtrc = _ufunc("chdtrc")
chdtri = _ufunc("chdtri")
cosm1 = _ufunc("cosm1")
dawsn = _ufunc("dawsn")
ellipe = _ufunc("ellipe")
ellipeinc = _ufunc("ellipeinc")
ellipj = _ufunc("ellipj")
ellipk = _ufunc("ellipk")
ellipkinc = _ufunc("ellipkinc")
ellipkm1 = _ufunc("ellipkm1")
elliprc = _ufunc("elliprc")
elliprd = _ufunc("elliprd")
elliprf = _ufunc("elliprf")
elliprg = _ufunc("elliprg")
elliprj = _ufunc("elliprj")
entr = _ufunc("entr")
erf = _ufunc("erf")
erfc = _ufunc("erfc")
erfcinv = _ufunc("erfcinv")
erfcx = _ufunc("erfcx")
erfi = _ufunc("erfi")
erfinv = _ufunc("erfinv")
eval_chebyt = _ufunc("eval_chebyt")
eval_chebyu = _ufunc("eval_chebyu")
eval_gegenbauer = _ufunc("eval_gegenbauer")
eval_genlaguerre = _ufunc("eval_genlaguerre")
eval_hermite = _ufunc("eval_hermite")
eval_hermitenorm = _ufunc("eval_hermitenorm")
eval_jacobi = _ufunc("eval_jacobi")
eval_laguerre = _ufunc("eval_laguerre")
eval_legendre = _ufunc("eval_legendre")
eval_sh_legendre = _ufunc("eval_sh_legendre")
exp1 = _ufunc("exp1")
exp10 = _ufunc("exp10")
exp2 = _ufunc("exp2")
expi = _ufunc("expi")
expit = _ufunc("expit")
expm1 = _ufunc("expm1")
expn = _ufunc("expn")
exprel = _ufunc("exprel")
fdtr = _ufunc("fdtr")
fdtrc = _ufunc("fdtrc")
fdtri = _ufunc("fdtri")
fresnel = _ufunc("fresnel")
gamma = _ufunc("gamma")
gammainc = _ufunc("gammainc")
gammaincc = _ufunc("gammaincc")
gammainccinv = _ufunc("gammainccinv")
gammaincinv = _ufunc("gammaincinv")
gammaln = _ufunc("gammaln")
gammasgn = _ufunc("gammasgn")
gdtr = _ufunc("gdtr")
gdtrc = _ufunc("gdtrc")
gdtrix = _ufunc("gdtrix")
hankel1 = _ufunc("hankel1")
hankel2 = _ufunc("hankel2")
huber = _ufunc("huber")
hyp0f1 = _ufunc("hyp0f1")
hyp1f1 = _ufunc("hyp1f1")
hyp2f1 = _ufunc("hyp2f1")
hyperu = _ufunc("hyperu")
i0 = _ufunc("i0")
i0e = _ufunc("i0e")
i1 = _ufunc("i1")
i1e = _ufunc("i1e")
inv_boxcox = _ufunc("inv_boxcox")
inv_boxcox1p = _ufunc("inv_boxcox1p")
iv = _ufunc("iv")
ive = _ufunc("ive")
j0 = _ufunc("j0")
j1 = _ufunc("j1")
jv = _ufunc("jv")
k0 = _ufunc("k0")
k0e = _ufunc("k0e")
k1 = _ufunc("k1")
k1e = _ufunc("k1e")
kl_div = _ufunc("kl_div")
kn = _ufunc("kn")
kv = _ufunc("kv")
kve = _ufunc("kve")
log1p = _ufunc("log1p")
log_expit = _ufunc("log_expit")
log_ndtr = _ufunc("log_ndtr")
loggamma = _ufunc("loggamma")
logit = _ufunc("logit")
nbdtr = _ufunc("nbdtr")
nbdtrc = _ufunc("nbdtrc")
ndtr = _ufunc("ndtr")
ndtri = _ufunc("ndtri")
ndtri_exp = _ufunc("ndtri_exp")
owens_t = _ufunc("owens_t")
pdtr = _ufunc("pdtr")
pdtrc = _ufunc("pdtrc")
poch = _ufunc("poch")
pseudo_huber = _ufunc("pseudo_huber")
psi = _ufunc("psi")
rel_entr = _ufunc("rel_entr")
rgamma = _ufunc("rgamma")
shichi = _ufunc("shichi")
sici = _ufunc("sici")
spence = _ufunc("spence")
stdtr = _ufunc("stdtr")
stdtrit = _ufunc("stdtrit")
voigt_profile = _ufunc("voigt_profile")
wofz = _ufunc("wofz")
wrightomega = _ufunc("wrightomega")
xlog1py = _ufunc("xlog1py")
xlogy = _ufunc("xlogy")
y0 = _ufunc("y0")
y1 = _ufunc("y1")
yn = _ufunc("yn")
yv = _ufunc("yv")
zetac = _ufunc("zetac")
digamma = psi
jn = jv


def zeta(x: Array, q: Array = None) -> Tensor:
    """The Hurwitz zeta function; without `q`, Riemann's."""
    return forward(special.riemann_zeta, x) if q is None else forward(special.zeta, x, q)


def polygamma(n: Array, x: Array) -> Tensor:
    """The `n`-th derivative of `digamma`.

    >>> dg.special.polygamma(1, 1.0) * 6 / np.pi**2
    Tensor(1.)
    """
    x = inexact(x)
    n = assigned(n, x)
    order = np.where(n == 0, 1, n) + 1
    higher = (-1.0) ** order * gamma(order) * zeta(order, x)
    return forward(np.where, n == 0, psi(x), higher)


def multigammaln(a: Array, d: int) -> Tensor:
    """The logarithm of the gamma function of dimension `d`."""
    return forward(special.multigammaln, a, d=d)


def lambertw(z: Array, k: Array = 0, tol: float = 1e-8) -> Tensor:
    """The `w` on branch `k` for which ``w * exp(w)`` is `z`. It is always complex."""
    return forward(special.lambertw, z, np.asarray(k, "long"), tol)


def softplus(x: Array) -> Tensor:
    """``log(1 + exp(x))``, which does not overflow."""
    return forward(np.logaddexp, 0, x)


def sinc(x: Array) -> Tensor:
    """``sin(π x) / (π x)``, which is 1 at 0."""
    return forward(np.sinc, x)


def softmax(x: Array, axis: Axis = None) -> Tensor:
    """`duckgrad.softmax`, over all axes by default as SciPy's is."""
    return forward(extras.softmax, x, axis=axis)


def log_softmax(x: Array, axis: Axis = None) -> Tensor:
    """`duckgrad.log_softmax`, over all axes by default as SciPy's is."""
    return forward(extras.log_softmax, x, axis=axis)


def logsumexp(
    a: Array, axis: Axis = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """``log(sum(b * exp(a)))`` without overflow; with `return_sign`, of its size, and its sign.

    >>> dg.special.logsumexp([1000.0, 1000.0], b=[0.5, 0.5])
    Tensor(1000.)
    """
    if b is None and not return_sign:
        return forward(extras.logsumexp, a, axis=axis, keepdims=keepdims)
    a, b = np.broadcast_arrays(*map(inexact, promote(a, 1 if b is None else b)))
    peak = np.where(b == 0, -np.inf, np.real(a)).max(axis, keepdims=True).detach()
    peak = np.where(np.isfinite(peak), peak, 0)
    with np.errstate(over="ignore", invalid="ignore"):  # a term of weight 0 may be anything
        terms = times(b, np.exp(a - peak))
    top = np.real(a) == peak
    most, rest = (np.sum(np.where(at, terms, 0), axis, keepdims=keepdims) for at in (top, ~top))
    total, peak = most + rest, np.reshape(peak, most.shape)
    leads = (abs(rest) < abs(most) / 2) & (total.dtype.kind != "c")  # then the rest must not round
    base = np.where(leads, most, total)
    small = np.log1p(np.real(np.where(leads, rest, 0) / np.where(leads, most, 1)))
    found = np.log(abs(base) if return_sign else base) + peak + small
    return (found, np.sign(total)) if return_sign else found
