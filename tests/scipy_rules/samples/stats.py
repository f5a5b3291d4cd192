import numpy as np
from scipy import stats

from tests.samples.sample import Fixed, Sample, between, positive, signed

#: Shape parameters for each continuous distribution. `test_stats` runs all their methods.
CONTINUOUS = {
    **dict.fromkeys(("norm", "expon", "cauchy", "halfcauchy", "halfnorm", "laplace"), ()),
    **dict.fromkeys(("logistic", "uniform", "gumbel_r", "rayleigh"), ()),
    **dict.fromkeys(("gamma", "invgamma", "chi2", "chi", "t", "weibull_min", "pareto"), (2.3,)),
    **dict.fromkeys(("lognorm", "skewnorm", "genextreme", "genpareto", "vonmises"), (0.6,)),
    "beta": (2.3, 0.8),
    "f": (4.2, 6.5),
    "truncnorm": (-0.4, 1.7),
    "triang": (0.3,),
    "invgauss": (0.6,),
    "rice": (0.8,),
}
#: For each discrete one: the shape parameters that are whole numbers, and then the others.
DISCRETE = {
    "poisson": ((), (2.3,)),
    "bernoulli": ((), (0.3,)),
    "geom": ((), (0.3,)),
    "binom": ((7,), (0.3,)),
    "nbinom": ((), (2.3, 0.4)),
    "betabinom": ((7,), (2.3, 1.4)),
    "skellam": ((), (2.3, 1.4)),
}
COVARIANCE = np.eye(3) + 0.1 * signed(3, 3)


class Of(Sample):
    """A sample of a distribution, which has no `__name__`."""

    @property
    def name(self):
        return type(self.function).__name__.removesuffix("_gen")


def method(name):
    return lambda dist, *args, **kwargs: getattr(dist, name)(*args, **kwargs)


def frozen(name):
    return lambda dist, x, *args, **kwargs: getattr(dist(*args, **kwargs), name)(x)


def continuous(name, shapes):
    dist = getattr(stats, name)
    x, shapes = dist.ppf(between(0.1, 0.9, 3), *shapes, 0.2, 1.3), map(np.array, shapes)
    return Of(dist, x, *shapes, loc=np.array(0.2), scale=np.array(1.3))


def discrete(name, counts, shapes):
    k = Fixed(np.array([1, 1, 0]) + (name == "geom"))
    return Of(getattr(stats, name), k, *counts, *map(np.array, shapes))


def of_rank_two(dist, weights, factor):
    return dist.logpdf(weights @ factor.T, cov=factor @ factor.T, allow_singular=True)


SAMPLES = [
    *(continuous(*row).through(method("logpdf")) for row in CONTINUOUS.items()),
    *(discrete(name, *row).through(method("logpmf")) for name, row in DISCRETE.items()),
    continuous("beta", (2.3, 0.8)).through(frozen("pdf")),
    continuous("skewnorm", (0.0,)).through(frozen("cdf")),
    continuous("vonmises", (2.0,)).through(method("logsf")),
    continuous("genextreme", (0.0,)).through(method("logpdf")),
    continuous("truncnorm", (1.0, 3.0)).through(method("logcdf")),
    discrete("binom", (7,), (0.3,)).through(frozen("pmf")),
    discrete("betabinom", (7,), (2.3, 1.4)).through(method("cdf")),
    Of(stats.gamma, between(0.1, 0.9, 3), positive(2, 1)).through(method("ppf")),
    Of(stats.skewnorm, between(0.1, 0.9, 3), signed(3)).through(frozen("isf")),
    Of(stats.multivariate_normal, signed(4, 3), signed(3), COVARIANCE).through(method("logpdf")),
    Of(stats.multivariate_normal, signed(3), cov=np.eye(3)).through(frozen("pdf")),
    Of(stats.multivariate_normal, signed(4, 2), signed(3, 2)).through(of_rank_two),
    Of(stats.multivariate_t, signed(4, 3), signed(3), COVARIANCE, 4).through(method("logpdf")),
    Of(stats.dirichlet, between(0.1, 0.4, 2, 4), positive(3)).through(method("logpdf")),
    Of(stats.dirichlet, between(0.1, 0.4, 2), positive(3)).through(frozen("pdf")),
]
