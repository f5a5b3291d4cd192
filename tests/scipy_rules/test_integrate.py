"""Derivatives of differential equations and integrals, against closed forms and differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg, optimize, sparse

import duckgrad as dg
from duckgrad.scipy_rules.integrate import flows
from tests.oracles import numeric_gradient

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TIGHT = {"rtol": 1e-9, "atol": 1e-12}


@pytest.fixture(params=["eager", "jit"])
def run(request):
    return dg.jit if request.param == "jit" else lambda f: f


@pytest.fixture(params=["sensitivities", "adjoint"])
def way(request, monkeypatch):
    if request.param == "adjoint":
        monkeypatch.setattr(flows, "MOST_SENSITIVITIES", 0)


@pytest.mark.parametrize("method", ["RK45", "BDF"])
@pytest.mark.parametrize("size", [1, 1e-12])
def test_at_an_equilibrium_the_derivative_is_controlled_too(run, way, method, size):
    def f(a):
        found = integrate.solve_ivp(
            lambda t, y: [y[1], a * np.sin(9 * t) - y[0]], (0, 20), [0.0, 0.0], method, rtol=1e-6
        )
        return size * found.y[0, -1]

    exact = (9 * np.sin(20) - np.sin(180)) / 80
    assert_allclose(run(dg.grad(f))(0.0), size * exact, 1e-3)
    assert_allclose(run(lambda a: dg.jvp(f, (a,), (size,))[1])(0.0), size**2 * exact, 1e-3)


def robertson(t, y, k):
    flows = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [flows[2] - flows[0], flows[0] - flows[1] - flows[2], flows[1]]


def test_a_stiff_system_with_gaps_in_its_data(run, way):
    times, data = np.logspace(-2, 3, 4), np.array([1, np.nan, 0.8, 0.3])

    def loss(logs, method="Radau"):
        options = {"t_eval": times, "args": (np.exp(logs),), "rtol": 1e-6, "atol": 1e-12}
        options |= {"rtol": 1e-12, "atol": 1e-18} if method == "LSODA" else {}
        found = integrate.solve_ivp(robertson, (0, 1e3), [1, 0, 0], method, **options)
        return np.nansum((found.y[0] - data) ** 2 + 1e4 * found.y[1])

    logs = np.log([0.04, 3e7, 1e4])
    expected = numeric_gradient(lambda logs: loss(logs, "LSODA"), logs, 1e-3)
    assert_allclose(run(dg.grad(loss))(logs), expected, 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "BDF"},
        {
            "method": "Radau",
            "jac_sparsity": sparse.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(120, 120)),
        },
    ],
)
def test_a_large_system_by_the_adjoint(options):
    x = np.linspace(0, 1, 120)

    def loss(rates):
        def heat(t, u):
            return 30 * np.diff(u, 2, prepend=0, append=0) - rates * u

        return integrate.solve_ivp(
            heat, (0, 1), x, t_eval=[0.5, 1], rtol=1e-6, atol=1e-9, **options
        ).y.sum()

    def exact(rates):
        step = linalg.expm((30 * (np.eye(120, k=1) + np.eye(120, k=-1)) - np.diag(60 + rates)) / 2)
        return np.sum(step @ (x + step @ x))

    v, expected = (
        np.cos(9 * x),
        (exact(x + 1e-5 * np.cos(9 * x)) - exact(x - 1e-5 * np.cos(9 * x))) / 2e-5,
    )
    assert_allclose(dg.grad(loss)(x) @ v, expected, 1e-4)
    assert_allclose(dg.jvp(loss, (x,), (v,))[1], expected, 1e-4)


def test_what_only_a_later_branch_closes_over(run, way):
    def f(p):
        rate = p[0]

        def decay(t, y):
            if t < 1:
                return -rate * y
            return -p[1] * np.interp(t, [1, 2], [0, 2]) * y

        found = integrate.solve_ivp(decay, (0, 2), [1.0], t_eval=[2], **TIGHT)
        rate = 0.0
        return np.log(found.y[0, 0])

    assert_allclose(run(dg.grad(f))(np.array([0.3, 0.7])), [-1, -1], 1e-6)


def decay(a, rate=None, **options):
    return integrate.solve_ivp(rate or (lambda t, y: -a * y), (0, 1), [1.0], **TIGHT | options)


def test_eager_results_are_scipys_own():
    def f(a):
        found = decay(a, method="Radau", jac=lambda t, y: [[-a]], dense_output=True)
        seen.append(
            (type(found), found.nfev, found.njev, found.message, found.t.shape, found.sol.t_max)
        )
        return integrate.simpson(found.y[0], x=found.t)

    seen = []
    assert_allclose(dg.value_and_grad(f)(1.0), (f(1.0), 2 / np.e - 1), 1e-6)
    assert seen[0] == seen[1]
    with pytest.warns(dg.JitWarning, match="t_eval"):
        assert dg.jit(lambda a: np.sum(decay(a).y))(1.0) == np.sum(decay(1.0).y)


def test_a_function_that_counts_its_calls():
    def f(a):
        def rate(t, y):
            times.append(t)
            return -a * y

        found = decay(a, rate, method="BDF")
        counts.append(found.nfev)
        return found.y[0, -1] + integrate.quad(rate, 0, 2, (1.0,))[0]

    times, counts = [], []
    f(1.0)
    plain = len(times)
    assert_allclose(dg.grad(f)(1.0), -1 / np.e - 2, 1e-6)
    assert len(times) == 2 * plain


def test_a_function_that_depends_on_its_earlier_calls_is_refused():
    def f(a):
        times = []
        return decay(a, lambda t, y: times.append(t) or -a * y / min(len(times), 3)).y[0, -1]

    with pytest.raises(dg.UnsupportedError, match="earlier calls"):
        dg.grad(f)(1.0)


def test_a_function_that_cannot_be_traced_has_its_steps_differentiated():
    def f(a):
        return integrate.odeint(lambda y, t: -a * y * {0: 1, 1: 1}[int(t)], 1.0, [0, 1])[1, 0]

    with pytest.warns(dg.GradientLostWarning, match="steps"):
        assert_allclose(dg.grad(f)(1.0), -1 / np.e, 1e-6)


def test_a_switch_warns_only_if_it_is_a_jump_that_moves(run):
    def slope(rate):
        return run(dg.grad(lambda a: decay(a, lambda t, y: rate(t, y, a)).y[0, -1]))(0.5)

    for rate in (lambda t, y, a: [1.0 if t < a else 0.0], lambda t, y, a: np.where(y > 0.8, -a, 0)):
        with pytest.warns(dg.GradientLostWarning, match="jumps"):
            slope(rate)
    with pytest.warns(dg.GradientLostWarning, match="jumps"):
        run(dg.grad(lambda a: integrate.quad(lambda x: x if x < a else 0.0, 0, 1)[0]))(0.3)
    assert_allclose(slope(lambda t, y, a: [a - t if t < a else 0.0]), 0.5, 1e-6)
    assert_allclose(slope(lambda t, y, a: [a if t < 0.3 and y[0] < 9 else 0.0]), 0.3, 1e-6)


def test_a_ball_that_bounces(run):
    def ground(t, y):
        return y[0]

    ground.terminal, ground.direction = True, -1

    def third_landing(p):
        t, y = 0.0, [p[0], 0.0]
        for _ in range(3):
            found = integrate.solve_ivp(lambda t, y: [y[1], -2], (t, t + 9), y, events=[ground])
            t, y = found.t_events[0][0], [1e-12, -p[1] * found.y_events[0][0, 1]]
        return t

    expected = dg.grad(lambda p: p[0] ** 0.5 * (1 + 2 * p[1] + 2 * p[1] ** 2))
    gradient = run(dg.grad(third_landing))
    for p in np.array([[1.0, 0.5], [2.0, 0.7]]):
        assert_allclose(gradient(p), expected(p), 1e-5)


def test_bad_times_raise_as_in_scipy(run):
    for times, words in (([0.5, 2], "within"), ([0.5, 0.2], "sorted")):
        with pytest.raises(ValueError, match=words):
            run(dg.grad(lambda a, t: decay(a, t_eval=t).y.sum()))(1.0, np.array(times))


def test_an_integral_by_many_parameters(run):
    def f(c):
        return integrate.quad(lambda x: np.polyval(c, x) ** 2, 0, 1)[0]

    c = np.cos(np.arange(12.0))
    assert_allclose(run(dg.grad(f))(c), 2 * linalg.hilbert(12)[::-1, ::-1] @ c, 1e-8)


def looked_up(t, y):
    return -{0: 1, 1: 1}[int(t)] * y


CONSTANTS = {
    "solve_ivp": lambda: decay(1.0, looked_up, method="LSODA").y[0, -1],
    "odeint": lambda: integrate.odeint(looked_up, 1.0, [0, 0.5], tfirst=True)[1, 0],
    "quad": lambda: integrate.quad(looked_up, 0, 1, (1.0,))[0],
    "brentq": lambda: optimize.brentq(lambda t: looked_up(t, t - 0.3), 0, 1),
}


@pytest.mark.parametrize("solve", CONSTANTS.values(), ids=CONSTANTS)
def test_a_constant_needs_no_graph(run, solve):
    assert run(dg.grad(lambda a: a * solve()))(1.0) == solve()


def test_a_gradient_in_one_part_of_an_integrand_with_no_graph_is_not_dropped():
    with pytest.raises(dg.UnsupportedError, match="cannot be traced"):
        dg.grad(lambda a: integrate.quad(lambda x: {0: 1, 1: 1, 2: a}[int(x)], 0, 3)[0])(1.0)


def test_an_event_before_the_first_time_of_t_eval_has_its_gradient(run):
    def half(t, y):
        return y[0] - 0.5

    half.terminal = True

    def f(k):
        found = integrate.solve_ivp(
            lambda t, y: -k * y, (0, 9), [1.0], t_eval=[8.0], events=half, **TIGHT
        )
        return found.t_events[0][0]

    assert_allclose(run(dg.grad(f))(2.0), -np.log(2) / 4, 1e-6)


def test_a_sawtooth_jumps_with_its_period(run):
    def area(period, shape):
        return integrate.quad(lambda t: shape(t % period / period), 0, 3.5, limit=200)[0]

    with pytest.warns(dg.GradientLostWarning, match="jumps"):
        run(dg.grad(lambda period: area(period, np.exp)))(1.3)

    def smooth(period):
        return area(period, lambda x: np.cos(2 * np.pi * x))

    angle = 7 * np.pi / 1.3
    assert_allclose(run(dg.grad(smooth))(1.3), (np.sin(angle) - angle * np.cos(angle)) / 2 / np.pi)


def pulse(t, y, dose):
    return dose * np.exp(-(((t - 5) / 0.02) ** 2)) + 0 * y


def test_the_derivative_heeds_tcrit(run):
    def f(dose):
        return integrate.odeint(pulse, 0.0, [0, 5, 10], (dose,), tcrit=[5.0], tfirst=True)[-1, 0]

    assert_allclose(run(dg.grad(f))(2.0), 0.02 * np.sqrt(np.pi), 1e-4)
    assert_allclose(run(lambda x: dg.jvp(f, (x,), (1.0,))[1])(2.0), 0.02 * np.sqrt(np.pi), 1e-4)


def absorbed(dose, time, width):
    def rate(t, y):
        return dose * np.exp(-(((t - time) / width) ** 2)) + 0 * y

    return integrate.solve_ivp(rate, (0, 40), [0.0], **TIGHT).y[0, -1]


def test_the_derivative_finds_a_pulse_after_a_long_rest(run, way):
    found = run(dg.value_and_grad(absorbed))(1.0, 5, 0.2)
    assert_allclose(found, 0.2 * np.sqrt(np.pi), 1e-6)


@pytest.mark.parametrize("slope", [dg.grad, lambda f: lambda x: dg.jvp(f, (x,), (1.0,))])
def test_a_pulse_that_only_one_solver_finds_warns(slope):
    assert absorbed(2.0, 9, 0.3) < 1e-9  # SciPy steps over it
    with pytest.warns(dg.ConvergenceWarning, match="pulse"):
        slope(lambda dose: absorbed(dose, 9, 0.3))(2.0)


def test_a_solution_that_blows_up_is_no_success():
    def f(a):
        return integrate.solve_ivp(lambda t, y: a * y**2, (0, 5), [0.7], t_eval=[0.1, 4.0]).y

    with pytest.raises(RuntimeError, match="could not be solved"):
        dg.vmap(f)(np.array([1.3]))


def test_quad_is_as_accurate_by_a_large_parameter(run):
    def f(k):
        return integrate.quad(lambda x: np.exp(-x * k / 1e12) * np.cos(9 * x), 0, np.inf)[0]

    assert_allclose(run(dg.grad(f))(1e12), 80 / 82**2 / 1e12, 1e-5)
    assert_allclose(run(lambda k: dg.jvp(f, (k,), (1.0,))[1])(1e12), 80 / 82**2 / 1e12, 1e-5)


@pytest.mark.parametrize("method", ["RK23", "RK45"])
@pytest.mark.parametrize("span", [(0, 9), (9, 0)])
@pytest.mark.parametrize("options", [{}, {"t_eval": [4.5]}, {"max_step": 0.3, "first_step": 0.1}])
def test_a_compiled_explicit_method_takes_scipys_steps(method, span, options):
    def f(a):
        def rates(t, y):
            return [y[1], np.cos(t) - a * y[0] ** 3]

        return integrate.solve_ivp(rates, span, [1.0, 0], method, **options).y[:, -1]

    assert_allclose(dg.jit(f)(2.0), f(2.0), 1e-9)
