import numpy as np
from scipy import integrate

from tests.samples.sample import Sample, positive, signed

P, T, X = np.array([1.3, 0.6, 0.2]), np.array([0.5, 0.7, 1.0]), np.cumsum(positive(7))
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def pendulum(t, y, p):
    return [y[1], -p[0] * np.sin(y[0]) - p[1] * y[1] + np.cos(t)]


def swing(method, tolerances):
    def call(f, p):
        span, times = (p[2], 2 * p[0]), T * p[0]
        return f(pendulum, span, [p[1], 0], method, times, args=(p,), **tolerances).y

    return call


def last(f, p):
    found = f(lambda t, y: -1j * p[0] * y * abs(y[::-1]), (p[1], 0), [1 + 0j, p[2]], **TIGHT)
    return found.y[:, -1], found.t[-1], found.y[1][0]


def landing(f, p):
    def ground(t, y, p):
        return y[0] - p[2]

    ground.terminal = True
    found = f(
        pendulum, (0, 9), [2 * p[0], -1], events=ground, args=(p,), dense_output=True, **TIGHT
    )
    return found.t_events[0], found.y_events[0], found.t[-1], found.y[:, -1], found.sol(T * p[1])


def sample(function, call, tolerance=1e-8):
    return Sample(function, P).through(call).within(tolerance)


SAMPLES = [
    *(sample(integrate.solve_ivp, swing(method, TIGHT)) for method in ("RK45", "DOP853", "LSODA")),
    *(
        sample(integrate.solve_ivp, swing(method, {"rtol": 1e-8, "atol": 1e-9}), 1e-6)
        for method in ("RK23", "Radau", "BDF")
    ),
    sample(integrate.solve_ivp, last),
    sample(integrate.solve_ivp, landing),
    sample(
        integrate.odeint, lambda f, p: f(lambda y, t: pendulum(t, y, p), p[1:], T * p[0], **TIGHT)
    ),
    sample(integrate.quad, lambda f, p: f(lambda x, a: np.sin(a * x) / x, p[2], p[0], (p[1],))[0]),
    sample(integrate.quad, lambda f, p: f(lambda x: np.exp(-p[0] * x * x), p[1], np.inf)[0]),
    sample(integrate.quad, lambda f, p: f(lambda x: x ** p[0], 1, 2, weight="cos", wvar=9)[0]),
    sample(
        integrate.dblquad,
        lambda f, p: f(lambda y, x: np.exp(p[0] * x * y), 0, p[1], 0, lambda x: x * p[2])[0],
    ),
    *(
        Sample(rule, signed(2, 7), x=X)
        for rule in (
            integrate.trapezoid,
            integrate.simpson,
            integrate.cumulative_trapezoid,
        )
    ),
    Sample(integrate.cumulative_simpson, signed(2, 7), x=X).unbatchable(),
    Sample(integrate.romb, signed(9)),
    sample(integrate.fixed_quad, lambda f, p: f(lambda x: np.sin(p[0] * x), p[1], 2)[0]),
]
