"""Gradients where the value is finite but an intermediate is 0, infinite or close to overflow."""

import itertools
from functools import partial

import mpmath
import numpy as np
import pytest

from gpu_anneal.graph.cost import work
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.jacobian import jacobian
from gpu_anneal.graph.node import Node, apply, data, in_order, symbol
from gpu_anneal.graph.operations import OPERATIONS, Kind, Op
from tests.support import BACKENDS, evaluate_on

DOSES = np.array([0.0, 1e-3, 0.1, 1.0, 10.0, np.inf])


def hill(p, dose):
    return p[0] + (p[1] - p[0]) / (1 + (p[2] / dose) ** p[3])


MODELS = [
    hill,
    lambda p, t: p[0] * np.exp(-p[1] / t),
    lambda p, t: p[0] * np.exp(-p[1] * t),
    lambda p, t: p[0] / (1 + np.exp(1000 * p[1] * t)),
    lambda p, t: np.exp(-((t / p[0]) ** p[1])),
    lambda p, t: np.tanh(p[0] * np.log(p[1] * t)) + np.arctan(p[2] / t),
    lambda p, t: np.log(1 / (1 + np.exp(400 * p[0] * np.tanh(t)))),
]


@pytest.mark.parametrize("backend", BACKENDS)
def test_models_with_an_abscissa_of_zero_or_infinity(backend):
    p, point = symbol((4,)), np.array([[0.7], [2.0], [0.3], [1.3]])
    values = [model(p, data(DOSES)).sum() for model in MODELS]
    found = evaluate_on(backend, [gradient(value, p) for value in values], {p: point})
    above, below = (evaluate(values, {p: point + h * np.eye(4)}) for h in (1e-6, -1e-6))
    differences = (np.array(above) - below) / 2e-6
    assert np.isfinite(differences).all()
    np.testing.assert_allclose(np.array(found)[..., 0], differences, rtol=1e-6, atol=1e-6)


def test_jacobians_with_an_abscissa_of_zero_or_infinity():
    p, point = symbol((4,)), np.array([[0.7], [2.0], [0.3], [1.3]])
    for model in MODELS:
        values = model(p, data(DOSES))
        found = np.array(evaluate(jacobian(values, p), {p: point}))[..., 0]
        above, below = (evaluate([values], {p: point + h * np.eye(4)})[0] for h in (1e-6, -1e-6))
        np.testing.assert_allclose(found.T, (above - below) / 2e-6, rtol=1e-6, atol=1e-6)


def test_a_jacobian_costs_nothing_for_the_terms_that_a_variable_is_not_in():
    p, t = symbol((12,)), data(np.linspace(0, 1, 5000))
    q = np.exp(p)
    model = sum(q[k] * np.exp(-q[k + 1] * t) for k in range(0, 12, 2))
    assert work([model, *jacobian(model, p)]) < 1.5 * work([model])


def test_operations_that_saturate_are_marked():
    operands = [np.inf, -np.inf, 0.0, 0.5, 2.0]
    for row in OPERATIONS.values():
        if row.partials is None or row.name in (Op.WHERE, Op.SURROGATE):
            continue
        columns = np.array(list(itertools.product(operands, repeat=row.arity))).T
        with np.errstate(all="ignore"):
            finite = np.isfinite(row.numpy(*columns))
        slopes = row.partials(*(symbol() for _ in range(row.arity + 1)))
        hidden = tuple(
            position
            for position, slope in enumerate(slopes)
            if slope is not None and getattr(slope, "kind", None) is not Kind.BOOL
            if (finite & np.isinf(columns[position])).any()
        )
        assert hidden == row.saturates, row.name


def test_a_gradient_with_nothing_that_saturates_has_no_tests_for_zero():
    p, t = symbol((3,)), data(np.arange(50.0))
    value = ((p[0] * np.sin(p[1] * t) + p[2] - t) ** 2).sum()
    assert Op.WHERE not in {node.op for node in in_order([gradient(value, p)])}
    decay = ((p[0] * np.exp(-p[1] * t) + p[2] - t) ** 2).sum()
    assert work([decay, gradient(decay, p)]) < 1.5 * work([decay])


def flat_beyond(limit, function):
    """`function`, but as at infinity for huge arguments, on which mpmath would take for ever."""
    return lambda a: function(mpmath.inf * a if abs(a) > limit else a)


EXACT = {
    Op.ADD: lambda a, b: a + b,
    Op.MULTIPLY: lambda a, b: a * b,
    Op.DIVIDE: lambda a, b: a / b if b else a * mpmath.inf,
    Op.POWER: lambda a, b: flat_beyond(1e6, mpmath.exp)(b * mpmath.log(a)),
    Op.HYPOT: lambda a, b: mpmath.sqrt(a * a + b * b),
    Op.ARCTAN2: mpmath.atan2,
    Op.MINIMUM: min,
    Op.EXP: flat_beyond(1e6, mpmath.exp),
    Op.EXPM1: flat_beyond(1e6, mpmath.expm1),
    Op.COSH: flat_beyond(1e6, mpmath.cosh),
    Op.TANH: flat_beyond(1e6, mpmath.tanh),
    Op.ERF: flat_beyond(30, mpmath.erf),
    Op.NEGATIVE: lambda a: -a,
    Op.SQRT: mpmath.sqrt,
    Op.LOG: mpmath.log,
    Op.LOG1P: mpmath.log1p,
    Op.ARCTAN: mpmath.atan,
    Op.ARCSINH: mpmath.asinh,
}
FACTORS = [0.0, np.inf, 1.0, 0.3, 450.0, 1000.0, 1e200]


def random_expression(rng, x, depth):
    if depth == 0:
        return x[int(rng.integers(x.size))] * data(rng.choice(FACTORS))
    op = list(EXACT)[rng.integers(len(EXACT))]
    depths = rng.permutation([depth - 1, rng.integers(depth)][: OPERATIONS[op].arity])
    return apply(op, *(random_expression(rng, x, below) for below in depths))


def exact_value(node: Node, point):
    if node.op is Op.GATHER:
        return point[node.sources[1].arg]
    if node.op is Op.DATA:
        return mpmath.mpf(float(node.arg.values))
    value = EXACT[node.op](*(exact_value(source, point) for source in node.sources))
    return mpmath.nan if value.imag else value.real


def text(node: Node):
    if node.op not in EXACT:
        return str(exact_value(node, ["x0", "x1"]))
    return f"{node.op}({', '.join(map(text, node.sources))})"


def exact_slope(value, point, axis):
    step = mpmath.mpf(10) ** -40 * (np.arange(len(point)) == axis)
    above, below = (exact_value(value, point + sign * step) for sign in (1, -1))
    return float((above - below) / (2 * step[axis]))


def test_random_expressions_match_high_precision_differences():
    rng, x = np.random.default_rng(0), symbol((2,))
    checked = with_infinity = 0
    for _ in range(1500):
        value, point = random_expression(rng, x, rng.integers(1, 5)), rng.uniform(0.5, 1.5, 2)
        reals = [node for node in in_order([value]) if node.op in EXACT]
        slopes, *steps = evaluate([gradient(value, x), *reals], {x: point[:, None]})
        if np.isnan(steps).any() or not abs(steps[-1]) < 1e6:
            continue
        with mpmath.workdps(100):
            exact = exact_value(value, [mpmath.mpf(each) for each in point])
            # Where rounding or overflow has spoilt the value, no gradient is the right one.
            if not abs(exact - steps[-1].item()) < 1e-12 * (1 + abs(exact)):
                continue
            expected = list(map(partial(exact_slope, value, point), range(2)))
        np.testing.assert_allclose(
            slopes[:, 0], expected, rtol=1e-7, atol=1e-7, err_msg=text(value)
        )
        checked += 1
        with_infinity += np.isinf(steps).any()
    assert checked > 500
    assert with_infinity > 150
