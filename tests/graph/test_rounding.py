"""The bound on a graph's rounding error, against the error that single precision really makes."""

import numpy as np
import pytest

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.loops import scan, subroutine, while_loop
from gpu_anneal.graph.node import constant, data, differentiated_as, in_order, reduce, symbol
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.rounding import rounding_error
from gpu_anneal.graph.shapes import concatenate, scatter
from tests.support import BACKENDS, evaluate_on

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
TIMES = np.arange(1.0, 9)


def cancelled(p, t):
    return 1e4 * (1 - np.exp(-1e-4 * p[0] * t))


def accumulated(p, t):
    def step(totals, rows):
        return [totals[0] + cancelled(p, t * rows[0])], []

    return scan(step, [0.0 * t], [data(TIMES / 9)], len(TIMES))[0][0]


def horner(p, t):
    def step(totals, rows):
        return [totals[0] * p[1] + rows[0]], [totals[0]]

    return scan(step, [p[0]], [cancelled(p, t)], len(TIMES))[1][0]


MODELS = {
    "products": lambda p, t: p[0] * t * p[1] / (p[0] * p[0]),
    "cancelled": cancelled,
    "fast wave": lambda p, t: np.sin(1e3 * p[0] * t + p[1]),
    "numerator": lambda p, t: cancelled(p, t) / p[1],
    "denominator": lambda p, t: p[1] / cancelled(p, t),
    "power": lambda p, t: cancelled(p, t) ** p[1],
    "logarithm": lambda p, t: -np.log(cancelled(p, t)),
    "branch": lambda p, t: np.where(t > 4.0, cancelled(p, t), p[1]),
    "view": lambda p, t: cancelled(p, t)[::-2],
    "joined": lambda p, t: concatenate([p, cancelled(p, t)]),
    "scattered": lambda p, t: scatter((8,), [(data(TIMES // 3, Kind.INT), cancelled(p, t))]),
    "sum": lambda p, t: cancelled(p, t).sum(),
    "product": lambda p, t: reduce(Op.MULTIPLY, cancelled(p, t)),
    "maximum": lambda p, t: cancelled(p, t).max(),
    "sum in a loop": accumulated,
    "product in a loop": horner,
    "subroutine": lambda p, t: subroutine(lambda u: [u * cancelled(p, 9.0)], t)[0],
}


def misfit(model):
    p = symbol((2,))
    return p, ((model(p, data(TIMES)) - 0.5) ** 2).sum()


@pytest.mark.parametrize("name", MODELS)
def test_the_bound_covers_the_true_error_and_is_not_far_above_it(name):
    p, value = misfit(MODELS[name])
    points = np.random.default_rng(0).uniform(1, 2, (2, 300)).astype(SINGLE).astype(DOUBLE)
    exact, bound = evaluate([value, rounding_error(value, p, SINGLE)], {p: points})
    (rough,) = evaluate_on(BACKENDS[0], [value], {p: points}, "float32")
    assert 0.05 < (abs(rough - exact) / bound).max() < 3


def bound_at(model, point):
    p, value = misfit(model)
    found = evaluate([value, rounding_error(value, p, DOUBLE)], {p: np.array(point)[:, None]})
    return [each.item() for each in found]


def test_a_difference_of_exact_numbers_loses_nothing():
    value, bound = bound_at(lambda p, t: np.exp(-(((t + 1.7e9 - p[0]) / p[1]) ** 2)), [1.7e9, 6])
    assert bound < 1e-14 * value


def test_a_perfect_fit_by_rounding_is_not_trusted():
    value, bound = bound_at(lambda p, t: p[1] * (1 - np.exp(-p[0] * t)) + 0.5, [1e-20, 1e20])
    assert value == 0
    assert bound > 1


def test_an_overflow_without_effect_hides_no_other_error():
    def model(p, t):
        return 1 / (1 + np.exp(1e3 * p[1] * t)) + cancelled(p, t)

    assert bound_at(model, [1, 1])[1] == pytest.approx(bound_at(cancelled, [1, 1])[1], rel=0.01)


@pytest.mark.parametrize(
    "function",
    [lambda u: u**0.1, lambda u: np.log(u + 1e-300), lambda u: np.arccos(1 - u)],
    ids=["root", "guarded logarithm", "arccos"],
)
def test_an_exact_zero_at_a_pole_of_a_slope_has_no_error(function):
    value, bound = bound_at(lambda p, t: function(1 - np.exp(-p[0] * (t - 1))), [1, 1])
    assert bound < 1e-14 * value


def oscillation(p, t):
    def step(state, _):
        speed = state[1] - p[0] * state[0]
        return [state[0] + speed, speed], []

    return t * scan(step, [p[1], constant(0.0)], [], 200)[0][0]


def newton(p, t):
    def step(roots):
        return [0.5 * (roots[0] + p[0] / roots[0])]

    (root,) = while_loop(lambda roots: abs(roots[0] ** 2 - p[0]) > 1e-12, step, [p[1]], 50)
    return t * differentiated_as(root, p[0] / (2 * root))


@pytest.mark.parametrize("solver", [oscillation, newton])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_solver_is_neither_repeated_nor_distrusted(solver, is_nested):
    def model(p, t):
        return subroutine(lambda q: [solver(q, t)], p)[0] if is_nested else solver(p, t)

    p, value = misfit(model)
    assert sum(n.op is Op.LOOP for n in in_order([value, rounding_error(value, p, DOUBLE)])) == 1
    value, bound = bound_at(model, [0.5, 1])
    assert 0 < bound < 1e-14 * value
