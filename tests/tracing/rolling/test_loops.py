"""Long Python loops give small graphs with the same values."""

import math

import numpy as np

from tests.tracing.support import assert_faithful, box, each, graph_size

RNG = np.random.default_rng(0)
T, Y = np.linspace(0, 3, 150), RNG.normal(size=150)
REPEATED = [float(v) for v in RNG.integers(0, 40, 150)]


def robust_fit(x):
    total = 0.0
    for t, y in zip(T, Y, strict=True):
        r = y - x[0] * math.exp(-x[1] * t)
        if abs(r) < 1:
            total += r * r / 2
        else:
            total += abs(r) - 0.5
    return total


def repeated_data_and_known_branches(x):
    terms = []
    for k, v in enumerate(REPEATED):
        terms.append(math.cos(x[0] * v) if Y[k] > 0 else math.sin(x[1] + v) * x[2])
    return np.prod(1 + np.array(terms) / 9)


def closest_pair(x):
    points = [(x[0] * math.cos(k * x[1]), k * x[2]) for k in range(16)]
    best = math.inf
    for k, p in enumerate(points):
        for q in points[:k]:
            if (gap := math.dist(p, q)) < best:
                best = gap
    return best


def ragged_rows(x):
    points = np.outer(T[:30], x) ** 2 + Y[:90].reshape(30, 3)
    return sum(np.sum(1 / np.linalg.norm(points[:k] - points[k], axis=1)) for k in range(1, 30))


def sum_of_arrays(x):
    total = np.zeros(8)
    for k in range(60):
        total += np.sin(k * x[0] + T[:8]) * Y[k]
    return total


def runge_kutta(x):
    def rate(u):
        return np.array([u[1], -x[0] * math.sin(u[0]) - x[1] * u[1]])

    u, dt, seen = np.array([1.0, 0.0]), 0.05, []
    for step in range(60):
        k1 = rate(u)
        k2 = rate(u + dt / 2 * k1)
        k3 = rate(u + dt / 2 * k2)
        u = u + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rate(u + dt * k3))
        if step % 5 == 0:
            seen.append(u)
    return np.array(seen)


def garch(x):
    variance = np.empty(len(Y))
    variance[0] = np.var(Y)
    for t in range(1, len(Y)):
        variance[t] = x[0] + x[1] * Y[t - 1] ** 2 + x[2] * variance[t - 1]
    return np.sum(np.log(variance) + Y**2 / variance)


def two_lags(x):
    levels, misfit = [0.0, x[2]], 0.0
    for y in Y:
        levels.append(x[0] * levels[-1] - x[1] * levels[-2] + y)
        misfit -= math.log(1 + levels[-1] ** 2)
    return misfit


def epidemic(x):
    s, i, r = np.zeros((3, 100))
    s[0], i[0] = 0.99, 0.01
    for day in range(99):
        new = min(x[0] * s[day] * i[day], s[day])
        s[day + 1] = s[day] - new
        i[day + 1] = i[day] + new - x[1] * i[day] / 5
        r[day + 1] = r[day] + x[1] * i[day] / 5
    return np.sum((i - Y[:100]) ** 2) + r[-1]


def flight_until_landing(x):
    height, speed, distance = 1.0, x[0], 0.0
    for _ in range(100):
        speed -= 0.02 * (1 + x[1] * speed)
        height += 0.03 * speed
        if height < 0:
            break
        distance += x[2]
    return distance + height


def gives_up_on_divergence(x):
    u = 0.5
    for y in Y[:100]:
        u = u * (0.6 + x[0] / 2) + x[1] * y
        if abs(u) > 8:
            return 100 + u
    return u


def doses_and_substeps(x):
    gut = blood = misfit = 0.0
    for y in Y[:20]:
        gut += 1
        for _ in range(30):
            gut, blood = gut - 0.05 * x[0] * gut, blood + 0.05 * (x[0] * gut - x[1] * blood)
        misfit += (blood - y) ** 2
    return misfit


def every_third_step_differs(x):
    u = x[2]
    for step in range(150):
        u = math.tanh(x[0] * u + 0.1)
        if step % 3 == 0:
            u += x[1]
    return u


def diffusion(x):
    u = np.sin(T[:20]) * x[1]
    for _ in range(80):
        u[1:-1] += 0.4 * x[0] * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[-1] = u[-2]
    return u


@each(
    robust_fit,
    repeated_data_and_known_branches,
    closest_pair,
    ragged_rows,
    sum_of_arrays,
    runge_kutta,
    garch,
    two_lags,
    epidemic,
    flight_until_landing,
    gives_up_on_divergence,
    doses_and_substeps,
    every_third_step_differs,
    diffusion,
)
def test_loops_are_rolled(func):
    traced = assert_faithful(func, *box(3, 0.05, 0.95), count=8)
    assert graph_size(traced.value) < 300


def test_terms_of_one_form_before_and_after_a_recurrence():
    def func(x):
        u = sum(math.sin(x[0] * k) for k in range(2, 12))
        for y in Y[:20]:
            u = math.cos(u * y)
        before = [math.sin(x[0] * k) for k in range(2, 12)]
        return [*before, *(math.sin(u * k) for k in range(2, 12))]

    assert graph_size(assert_faithful(func, *box(1)).value) < 100
