"""Measuring the derivatives of linear algebra against mpmath, over condition numbers.

An error is counted in units of ε times the condition number, relative to the derivative: the error
that the value itself may have.
"""

import mpmath as mp
import numpy as np

import duckgrad as dg

la = np.linalg
CONDITIONS = {"f": (10, 1e3, 1e5), "d": (10, 1e4, 1e8, 1e12)}


def pinv(a):
    return mp.inverse(a.T * a) * a.T if a.rows >= a.cols else pinv(a.T).T


def qr(a):
    """The factors for which R has a positive diagonal."""
    r = mp.cholesky(a.T * a).T
    return a * mp.inverse(r), r


def positive_qr(a):
    q, r = la.qr(a)
    signs = np.sign(np.diag(r))
    return q * signs, signs[:, None] * r


def through_eigh(a, f):
    w, v = mp.eigsy((a + a.T) / 2)
    return v * mp.diag([f(x) for x in w]) * v.T


def matrix_log(a):
    w, v = la.eigh((a + a.T) / 2)
    return (v * np.log(w)) @ v.T


def polar(a):
    u, _, vh = la.svd(a, full_matrices=False)
    return u @ vh


def number(x):
    return mp.matrix([x])


#: By name: the shape, whether it is positive definite, and the function of a matrix `a` and a
#: vector `b` in NumPy and in mpmath.
FUNCTIONS = {
    "solve": ((5, 5), False, la.solve, mp.lu_solve),
    "inv": ((5, 5), False, lambda a, b: la.inv(a), lambda a, b: mp.inverse(a)),
    "det": ((5, 5), False, lambda a, b: la.det(a), lambda a, b: number(mp.det(a))),
    "slogdet": (
        (5, 5),
        False,
        lambda a, b: la.slogdet(a)[1],
        lambda a, b: number(mp.log(abs(mp.det(a)))),
    ),
    "cholesky": (
        (5, 5),
        True,
        lambda a, b: la.cholesky((a + a.T) / 2),
        lambda a, b: mp.cholesky((a + a.T) / 2),
    ),
    "qr's Q": ((7, 4), False, lambda a, b: positive_qr(a)[0], lambda a, b: qr(a)[0]),
    "qr's R": ((7, 4), False, lambda a, b: positive_qr(a)[1], lambda a, b: qr(a)[1]),
    "eigh": ((5, 5), True, lambda a, b: matrix_log(a), lambda a, b: through_eigh(a, mp.log)),
    "eigvals": (
        (5, 5),
        True,
        lambda a, b: np.sum(np.log(la.eigvals(a)).real),
        lambda a, b: number(mp.log(mp.det(a))),
    ),
    "svd": (
        (7, 4),
        False,
        lambda a, b: polar(a),
        lambda a, b: a * through_eigh(a.T * a, lambda x: 1 / mp.sqrt(x)),
    ),
    "svdvals": (
        (7, 4),
        False,
        lambda a, b: np.log(la.svdvals(a)),
        lambda a, b: mp.svd_r(a, compute_uv=False).apply(mp.log),
    ),
}
for _name, _shape in (("tall", (7, 4)), ("square", (5, 5)), ("wide", (4, 7))):
    FUNCTIONS[f"{_name} pinv"] = _shape, False, lambda a, b: la.pinv(a), lambda a, b: pinv(a)
    FUNCTIONS[f"{_name} lstsq"] = (
        _shape,
        False,
        lambda a, b: la.lstsq(a, b)[0],
        lambda a, b: pinv(a) * b,
    )


def problem(name, condition, rng, is_smooth):
    """A matrix, a vector and weights for the result.

    Smooth ones lie along the large singular values, as a fit's data do. The derivative is then far
    smaller than the terms that a careless rule would add up.
    """
    (m, n), is_definite, ours, _ = FUNCTIONS[name]
    u, v = (la.qr(rng.normal(size=(k, min(m, n))))[0] for k in (m, n))
    a = (u * np.geomspace(1, 1 / condition, min(m, n))) @ (u if is_definite else v).T
    b = rng.normal(size=m)
    weights = rng.normal(size=np.shape(ours(a, b)))
    if is_smooth and name.endswith(("lstsq", "solve")):
        return a, a @ rng.normal(size=n), a.T @ rng.normal(size=m)
    if is_smooth and name == "tall pinv":
        return a, b, np.outer(a.T @ rng.normal(size=m), b)
    return a, b, weights


def worst_of(name, condition, dtype, count):
    """The worst error, in either mode, of the slopes of `count` problems."""
    *_, ours, reference = FUNCTIONS[name]
    rng, errors = np.random.default_rng(0), []
    for k in range(count):
        a, b, weights = (np.asarray(x, dtype) for x in problem(name, condition, rng, k % 2))
        directions = rng.normal(size=(3, *a.shape)).astype(dtype)

        def loss(a, b=b, weights=weights):
            return np.sum(ours(a, b) * weights)

        with mp.workprec(400):
            step, exact = mp.ldexp(1, -150), []
            for e in directions:
                up, down = (
                    reference(
                        mp.matrix(a.tolist()) + h * mp.matrix(e.tolist()), mp.matrix(b.tolist())
                    )
                    for h in (step, -step)
                )
                exact.append(float(mp.fdot(up - down, weights.ravel().tolist()) / (2 * step)))
        reverse = np.sum(dg.grad(loss)(a) * directions, (1, 2))
        forward = [dg.jvp(loss, (a,), (e,))[1] for e in directions]
        errors += [
            la.norm(np.subtract(found, exact)) / la.norm(exact) for found in (reverse, forward)
        ]
    return np.max(errors) / (condition * np.finfo(dtype).eps)
