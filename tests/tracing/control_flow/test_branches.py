"""Branches and jumps on values, and the errors that Python's arithmetic raises."""

import math

import numpy as np
import pytest

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.tracing import trace
from tests.tracing.support import assert_faithful, box, each


def chain_of_arms(x):
    if x[0] > 1:
        y, z = x[1], 1
    elif -1 < x[0] <= x[1] and not x[2] > 0:
        y, z = x[2] ** 2, 2
    else:
        y = z = x[3] if x[4] > 0 or x[5] > 0 else -x[3]
    return y * z + ((x[0] > 0) and x[1]) + (max(x[2], 0) or 5)


def early_returns(x):
    if x[0] > 1:
        return np.inf
    for v in x[1:]:
        if v > 1.5:
            return 10 + v
    if x[0] < 0:
        return x[1]
    else:  # noqa: RET505
        return math.sqrt(x[0])


def _ramp(v):
    if v < 0:
        return 0.0, "flat"
    return v * v, "flat"


def helper_returns_early(x):
    return sum(_ramp(v)[0] for v in np.tile(x, 20) * np.arange(120))


def jumps_in_loops(x):
    total = 0
    for i in range(6):
        for j in range(i):
            if x[j] > 1:
                continue
            if x[i] * x[j] < -1:
                break
            total += x[i] * x[j]
        else:
            total -= 1
            if total < -4:
                break
    return total + i


def bounded_while(x):
    root, steps = 3.0, 0
    while steps < 30:
        root, last = (root + (3 + x[0]) / root) / 2, root
        steps += 1
        if abs(root - last) < 1e-3:
            break
    return root


def arms_fill_containers(x):
    values, table, out = [], {"low": 0.0}, np.ones(len(x) * 20)
    for k, v in enumerate(np.tile(x, 20) + np.linspace(0, 1, 120)):
        if v < -1:
            values.append(v)
            table["low"] += v
        elif v < 1:
            pair = []
            pair.append(2 * v)
            values.append(pair[0])
            out[k] = 0
        else:
            values.append(0)
            out[: k % 3] *= 0.9
    return np.dot(values, out) + table["low"]


def arms_without_an_else(x):
    total = 0
    for k in range(100):
        if x[k % 6] < k / 100:
            term = 1
        elif x[k % 6] >= k / 100:
            term = x[0]
        total += term
    return total


def filtered_sum(x):
    return sum(v * v for v in np.outer(x, x).ravel() if v > 0 if v < 2)


def arms_differ_in_kind(x):
    kept = [v for v in x[:3] if v > 0]
    name = "sin" if x[3] > 0 else "cos"
    if x[4] > 0:
        kept.append(1.0)
    return len(kept) + getattr(math, name)(x[5])


def alias_is_chosen(x):
    a, b = x[:2] * 2, np.ones(2)
    chosen = a if x[2] > 0 else b
    chosen[0] = 9
    b += 1
    return np.r_[a, b, chosen]


def outer_variable_in_an_arm(x):
    total = 0.0

    def add(v):
        nonlocal total
        total += v

    for v in x[:3]:
        if v > 0:
            add(v)
    return total


def arms_draw_from_an_iterator(x):
    weights = iter([1.0, 2.0, 3.0])
    first = next(weights) if x[0] > 0 else 0.0
    return first + next(weights) * x[1]


def arms_share_a_generator(x):
    terms = (v * v for v in x)
    return sum(terms) if x[0] < 1.8 else -sum(terms)


def generator_with_a_branch(x):
    def magnitudes():
        for v in x[:3]:
            if v < 0:
                yield -v
            else:
                yield 2 * v

    return sum(magnitudes())


def handler_replaces_the_value(x):
    try:
        value = math.log(x[0])
        if x[1] > 1:
            raise ValueError("out of range")
    except ValueError:
        return 1e3 + x[2]
    return value


@each(
    chain_of_arms,
    early_returns,
    helper_returns_early,
    jumps_in_loops,
    bounded_while,
    arms_fill_containers,
    arms_without_an_else,
    filtered_sum,
    arms_differ_in_kind,
    alias_is_chosen,
    outer_variable_in_an_arm,
    arms_draw_from_an_iterator,
    arms_share_a_generator,
    generator_with_a_branch,
    handler_replaces_the_value,
)
def test_control_flow(func):
    assert_faithful(func, *box(6), count=100)


def test_an_arm_that_is_not_taken_cannot_raise():
    def func(x):
        return math.log(x[0]) if x[0] > 0 else math.sqrt(-x[0])

    traced = assert_faithful(func, *box(1))
    (values,) = evaluate([traced.value], {traced.point: np.array([[-4.0, 0.0, 1.0]])})
    assert values.tolist() == [[2.0, 0.0, 0.0]]


@pytest.mark.parametrize(
    ("func", "point"),
    [
        (lambda x: math.log(x[0]), 0.0),
        (lambda x: -math.exp(x[0]), 1000.0),
        (lambda x: 1 / (1 + math.exp(x[0])), 1000.0),
        (lambda x: max(0.0, math.sqrt(x[0])), -1.0),
        (lambda x: -1 / float(x[0]), 0.0),
        (lambda x: -(math.fabs(x[0]) ** -2), 0.0),
        (lambda x: [math.acos(x[0] / 2), 1.0][1], 3.0),
        (lambda x: [1.0, 2.0][int(x[0])], 2.0),
        (lambda x: np.linalg.solve([[x[0]]], [-1.0]), 0.0),
    ],
)
def test_a_point_where_python_raises_is_nan(func, point):
    traced = trace(func, *box(1, 0.5, 1.5))
    (values,) = evaluate([traced.value], {traced.point: np.array([[1.0, point]])})
    assert np.isnan(values).tolist() == [False, True]


def test_numpy_arithmetic_follows_ieee():
    traced = trace(lambda x: 1 / (1 + np.exp(x[0])) + 1 / (1 / x[1]), *box(2))
    assert evaluate([traced.value], {traced.point: np.array([[1000.0], [0.0]])})[0] == 0
