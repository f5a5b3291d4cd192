"""Models that are written as loops, each with a port to `scan` and with its inputs.

The gradient is by the first argument.
"""

import math

import numpy as np


def with_gaps(rng, values):
    return np.where(rng.random(len(values)) < 0.1, np.nan, values)


def snowpack(p, weather, depths):
    """A degree-day model of snow over 20,000 days: scalars, and branches on them."""
    snow, error = 0.0, 0.0
    for day in range(len(depths)):
        temperature, fall = weather[day, 0], weather[day, 1]
        if temperature < p[0]:
            snow += p[1] * fall
        else:
            snow -= min(snow, p[2] * (temperature - p[0]))
        if not math.isnan(depths[day]):
            error += (snow - depths[day]) ** 2
    return error / len(depths)


def snowpack_port(xp, scan):
    def loss(p, weather, depths):
        def step(snow, day):
            (temperature, fall), depth = day
            melt = xp.minimum(snow, p[2] * (temperature - p[0]))
            snow = xp.where(temperature < p[0], snow + p[1] * fall, snow - melt)
            return snow, xp.where(xp.isnan(depth), 0, snow - depth) ** 2

        return scan(step, 0.0, (weather, depths))[1].mean()

    return loss


def snowpack_inputs(rng):
    season = np.cos(np.arange(20_000) * 2 * np.pi / 365)
    weather = np.stack([4 - 10 * season + rng.normal(0, 3, 20_000), rng.exponential(3, 20_000)], 1)
    return np.array([0.5, 1.1, 2.5]), weather, with_gaps(rng, 100 * np.maximum(season, 0))


def kalman(p, seen):
    """The likelihood of 3,000 positions in a plane: small matrices, with `solve` and `det`."""
    move, look = np.eye(4) + p[0] * np.eye(4, 4, 2), np.eye(2, 4)
    mean, spread, total = np.zeros(4), np.eye(4), 0.0
    for row in seen:
        mean, spread = move @ mean, move @ spread @ move.T + p[1] * np.eye(4)
        if np.isnan(row[0]):
            continue
        surprise, doubt = row - look @ mean, look @ spread @ look.T + p[2] * np.eye(2)
        gain = np.linalg.solve(doubt, look @ spread).T
        mean, spread = mean + gain @ surprise, spread - gain @ look @ spread
        total += surprise @ np.linalg.solve(doubt, surprise) + np.log(np.linalg.det(doubt))
    return total


def kalman_port(xp, scan):
    def loss(p, seen):
        move, look = xp.eye(4) + p[0] * xp.eye(4, 4, 2), xp.eye(2, 4)

        def step(state, row):
            mean, spread = move @ state[0], move @ state[1] @ move.T + p[1] * xp.eye(4)
            surprise = xp.nan_to_num(row) - look @ mean
            doubt = look @ spread @ look.T + p[2] * xp.eye(2)
            is_seen = ~xp.isnan(row[0])
            gain = is_seen * xp.linalg.solve(doubt, look @ spread).T
            cost = surprise @ xp.linalg.solve(doubt, surprise) + xp.log(xp.linalg.det(doubt))
            return (mean + gain @ surprise, spread - gain @ look @ spread), is_seen * cost

        return scan(step, (xp.zeros(4), xp.eye(4)), seen)[1].sum()

    return loss


def kalman_inputs(rng):
    path = np.cumsum(rng.normal(size=(3000, 2)), 0)
    path[:, 0] = with_gaps(rng, path[:, 0])
    return np.array([0.1, 0.5, 0.3]), path


def kepler(p, times, speeds):
    """Radial velocities at 5,000 times: a `while` loop inside a `for`."""
    error = 0.0
    for t, speed in zip(times, speeds):
        mean = p[0] * t
        angle, change = mean, 1.0
        while abs(change) > 1e-12:
            change = (angle - p[1] * math.sin(angle) - mean) / (1 - p[1] * math.cos(angle))
            angle -= change
        error += (p[2] * math.cos(angle) / (1 - p[1] * math.cos(angle)) - speed) ** 2
    return error


def kepler_port(xp, scan):
    """JAX has no reverse mode through `while`, so all times take 6 steps, as one array."""

    def loss(p, times, speeds):
        def step(angle, _):
            change = (angle - p[1] * xp.sin(angle) - p[0] * times) / (1 - p[1] * xp.cos(angle))
            return angle - change, None

        angle = scan(step, p[0] * times, length=6)[0]
        return xp.sum((p[2] * xp.cos(angle) / (1 - p[1] * xp.cos(angle)) - speeds) ** 2)

    return loss


def kepler_inputs(rng):
    return np.array([0.7, 0.4, 3.0]), rng.uniform(0, 50, 5000), rng.normal(size=5000)


def implicit(rates, start):
    """Diffusion on 200 cells over 200 steps, by Thomas's algorithm: nested loops and indices."""
    n, u = len(start), start.copy()
    upper, right = np.zeros(n), np.zeros(n)
    for _ in range(200):
        upper[0], right[0] = -rates[0] / (1 + 2 * rates[0]), u[0] / (1 + 2 * rates[0])
        for i in range(1, n):
            pivot = 1 + 2 * rates[i] + rates[i] * upper[i - 1]
            upper[i], right[i] = -rates[i] / pivot, (u[i] + rates[i] * right[i - 1]) / pivot
        u[-1] = right[-1]
        for i in range(n - 2, -1, -1):
            u[i] = right[i] - upper[i] * u[i + 1]
    return np.sum(u**2)


def implicit_port(xp, scan):
    def loss(rates, start):
        def down(last, cell):
            pivot = 1 + 2 * cell[0] + cell[0] * last[0]
            return ((-cell[0] / pivot, (cell[1] + cell[0] * last[1]) / pivot),) * 2

        def up(after, cell):
            return (cell[1] - cell[0] * after,) * 2

        def step(u, _):
            return scan(up, 0.0, scan(down, (0.0, 0.0), (rates, u))[1], reverse=True)[1], None

        return xp.sum(scan(step, start, length=200)[0] ** 2)

    return loss


def implicit_inputs(rng):
    return rng.uniform(0.5, 2, 200), rng.random(200)


def markov(logits, likelihoods):
    """The forward algorithm, on 16 hidden states over 10,000 steps: short vectors."""
    moves = np.exp(logits) / np.exp(logits).sum(1).reshape(-1, 1)
    belief, total = np.ones(len(moves)) / len(moves), 0.0
    for likelihood in likelihoods:
        belief = (belief @ moves) * likelihood
        scale = belief.sum()
        belief /= scale
        total += np.log(scale)
    return total


def markov_port(xp, scan):
    def loss(logits, likelihoods):
        moves = xp.exp(logits) / xp.exp(logits).sum(1).reshape(-1, 1)

        def step(belief, likelihood):
            belief = (belief @ moves) * likelihood
            return belief / belief.sum(), xp.log(belief.sum())

        return scan(step, xp.ones(len(moves)) / len(moves), likelihoods)[1].sum()

    return loss


def markov_inputs(rng):
    return rng.normal(size=(16, 16)), rng.random((10_000, 16))


def waves(speeds, start):
    """The wave equation on 200 × 200 cells over 300 steps: large arrays, written and swapped."""
    old, u = start.copy(), start.copy()
    for _ in range(300):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        old[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - old[1:-1, 1:-1] + speeds * around
        old, u = u, old
    return np.sum(u**2)


def waves_port(xp, scan):
    def loss(speeds, start):
        def step(state, _):
            old, u = state
            around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
            new = 2 * u[1:-1, 1:-1] - old[1:-1, 1:-1] + speeds * around
            return (u, old.at[1:-1, 1:-1].set(new)), None

        return xp.sum(scan(step, (start, start), length=300)[0][1] ** 2)

    return loss


def waves_inputs(rng):
    x = np.linspace(-10, 10, 200)
    return rng.uniform(0.1, 0.3, (198, 198)), np.exp(-(x**2) - x[:, None] ** 2)


WORKLOADS = {
    "snowpack": (snowpack, snowpack_port, snowpack_inputs),
    "kalman": (kalman, kalman_port, kalman_inputs),
    "kepler": (kepler, kepler_port, kepler_inputs),
    "implicit": (implicit, implicit_port, implicit_inputs),
    "markov": (markov, markov_port, markov_inputs),
    "waves": (waves, waves_port, waves_inputs),
}
