"""More workloads for `compare.py --workloads`, each of which leans on one kind of operation."""

import numpy as np

f32 = np.float32


def gelu(xp, guarded, rng):
    def loss(x, w):
        h = x * w
        return xp.mean(0.5 * h * (1 + xp.tanh(0.7978 * (h + 0.044715 * h**3))))

    return loss, [rng.standard_normal((1024, 2048), f32), rng.standard_normal(2048, f32)], []


def embedding(xp, guarded, rng):
    def loss(table, ids, target):
        return xp.sum((table[ids] - target) ** 2)

    table, target = (rng.standard_normal((n, 64), f32) for n in (20_000, 50_000))
    return loss, [table], [rng.integers(0, len(table), len(target)), target]


def phase_retrieval(xp, guarded, rng):
    def loss(phase, amplitude, seen):
        return xp.sum((xp.abs(xp.fft.fft2(amplitude * xp.exp(1j * phase))) - seen) ** 2)

    phase, amplitude, seen = rng.random((3, 512, 512))
    return loss, [phase], [amplitude, 100 * seen]


def running_sum(xp, guarded, rng):
    def loss(x, y):
        return xp.sum((xp.cumsum(xp.exp(x), 1) - y) ** 2)

    x, y = rng.standard_normal((2, 2000, 1000))
    return loss, [x], [y]


def attention(xp, guarded, rng):
    def loss(q, k, v):
        scores = q @ xp.swapaxes(k, -1, -2) / 8
        weights = xp.exp(scores - xp.amax(scores, axis=-1, keepdims=True))
        return xp.sum(((weights / xp.sum(weights, axis=-1, keepdims=True)) @ v) ** 2)

    return loss, list(rng.standard_normal((3, 16, 256, 64), f32)), []


def lennard_jones(xp, guarded, rng):
    def loss(x, identity):
        squared = xp.sum((x[:, None] - x[None]) ** 2, axis=-1) + identity
        return xp.sum(squared**-6 - squared**-3)

    return loss, [rng.random((600, 3)) * 100], [np.eye(600)]


def medium_fit(xp, guarded, rng):
    def loss(p, t, y):
        return xp.mean((p[0] * xp.exp(-p[1] * t) * xp.cos(p[2] * t) + p[3] - y) ** 2)

    return loss, [rng.random(4)], list(rng.random((2, 20_000)))


def recurrent(xp, guarded, rng):
    def loss(w, u, inputs, h):
        for step in range(30):
            h = xp.tanh(h @ w + inputs[step] @ u)
        return xp.sum(h**2)

    shapes = [(32, 32), (16, 32), (30, 8, 16), (8, 32)]
    arrays = [rng.standard_normal(shape, f32) * f32(0.1) for shape in shapes]
    return loss, arrays[:2], arrays[2:]


def leapfrog(xp, guarded, rng):
    def loss(q, p, precision):
        for _ in range(20):
            p = p - 0.01 * (precision @ q + q**3)
            q = q + 0.02 * p
            p = p - 0.01 * (precision @ q + q**3)
        return xp.sum(q**2) + xp.sum(p**2)

    return loss, list(rng.random((2, 100))), [rng.random((100, 100)) / 50]


def scalar_loop(xp, guarded, rng):
    def loss(p, x):
        state = total = 0.0
        for i in range(200):
            state = p[0] * state + p[1] * x[i]
            if state > 1:
                state = state - p[2] * xp.sqrt(state)
            total = total + (state - 0.5) ** 2
        return total

    return loss, [rng.random(3) + 0.2], [rng.random(200)]


WORKLOADS = [
    gelu, embedding, phase_retrieval, running_sum, attention, lennard_jones, medium_fit, recurrent,
    leapfrog, scalar_loop,
]  # fmt: skip
