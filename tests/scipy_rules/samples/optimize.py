import numpy as np
from scipy import optimize

from tests.samples.sample import Sample

P, T = np.array([1.3, 0.6]), np.linspace(0, 2, 7)
Y = np.exp(-T) + 0.1 * np.cos(5 * T)


def kepler(x, p):
    return x - p[1] * np.sin(x) - p[0]


def system(x, p):
    return [x[0] + p[1] * np.sin(x[1]) - p[0], x[1] ** 3 + x[1] - p[0] * x[0]]


def bowl(x, p):
    return np.cosh(x[0] - p[0]) + (x[1] - p[1] * x[0]) ** 2 * p[0] + x[1] ** 4 / 9


def misfit(x, p):
    return x[0] * np.exp(-x[1] * T * p[1]) - p[0] * Y - p[1] * T / 9


def sample(function, call, tolerance=1e-10):
    return Sample(function, P).through(call).within(tolerance)


def fields(result, *names):
    return [getattr(result, name) for name in names]


TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "jac": "3-point"}
SAMPLES = [
    *(
        sample(solver, lambda f, p: f(kepler, 0, 2 * p[0], args=(p,)))
        for solver in (
            optimize.brentq,
            optimize.brenth,
            optimize.bisect,
            optimize.ridder,
            optimize.toms748,
        )
    ),
    sample(optimize.newton, lambda f, p: f(lambda x: kepler(x, p), p[0], tol=1e-13)),
    sample(
        optimize.newton,
        lambda f, p: f(lambda x: kepler(x, p) - T, T, lambda x: 1 - p[1] * np.cos(x), tol=1e-13),
    ),
    sample(optimize.root_scalar, lambda f, p: f(kepler, (p,), bracket=[0, 3]).root),
    sample(
        optimize.fixed_point,
        lambda f, p: f(lambda x: np.cos(x[::-1] * p) / 2, P, xtol=1e-14, method="iteration"),
    ),
    sample(optimize.fsolve, lambda f, p: f(system, [1, 1], (p,), xtol=1e-12)),
    sample(optimize.root, lambda f, p: fields(f(system, p, (p,), tol=1e-12), "x", "success")),
    sample(
        optimize.root,
        lambda f, p: fields(f(misfit, [1, 1], (p,), "lm", tol=1e-15), "x", "fun"),
        1e-7,
    ),
    sample(
        optimize.minimize,
        lambda f, p: fields(f(bowl, [0, 0], (p,), jac="3-point", tol=1e-8), "x", "fun"),
        1e-7,
    ),
    sample(
        optimize.minimize,
        lambda f, p: (
            f(bowl, [0, 0], (p,), jac="3-point", bounds=[(None, p[1]), (-1, 1)], tol=1e-12).x
        ),
        1e-7,
    ),
    sample(optimize.minimize_scalar, lambda f, p: f(lambda x: bowl([x, x], p), tol=1e-10).x, 1e-7),
    sample(
        optimize.least_squares,
        lambda f, p: fields(f(misfit, [1, 1], args=(p,), **TIGHT), "x", "cost"),
        1e-7,
    ),
    sample(
        optimize.least_squares,
        lambda f, p: (
            f(
                misfit,
                [1, 1],
                bounds=(0, [p[0] * 0.9, 9]),
                loss="cauchy",
                f_scale=p[1],
                args=(p,),
                **TIGHT,
            ).x
        ),
        1e-7,
    ),
    sample(optimize.leastsq, lambda f, p: f(misfit, [1, 1], (p,), xtol=1e-14, ftol=1e-14)[0], 1e-7),
    sample(optimize.fmin_bfgs, lambda f, p: f(bowl, [0, 0], args=(p,), gtol=1e-7, disp=0), 1e-6),
    sample(optimize.brent, lambda f, p: f(lambda x: bowl([x, x], p), tol=1e-10), 1e-7),
    sample(optimize.broyden1, lambda f, p: f(lambda x: system(x, p), [1, 1], f_tol=1e-13)),
]
