"""The interval of an expression holds every value that it takes in the box."""

import random

import numpy as np

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.node import apply, constant, reduce, symbol, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import stack
from gpu_anneal.tracing.ranges import Ranges

UNARY = [Op.NEGATIVE, Op.ABSOLUTE, Op.FLOOR, Op.TRUNC, Op.SQRT, Op.EXP, Op.SIN, Op.TANH, Op.COSH]
BINARY = [Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.POWER, Op.HYPOT, Op.COPYSIGN, Op.FMOD]
REDUCTIONS = [Op.ADD, Op.MULTIPLY, Op.MAXIMUM, Op.MINIMUM]
LOW, HIGH = np.array([-2.0, 0.0, 0.5, -7.0]), np.array([3.0, 2.0, 4.0, -1.0])


def random_expression(rng, point, depth):
    if depth == 0:
        return rng.choice([*(point[k] for k in range(4)), constant(rng.choice([-1.5, 0, 2]))])
    a, b = (random_expression(rng, point, rng.randrange(depth)) for _ in range(2))
    return rng.choice(
        [
            apply(rng.choice(UNARY), a),
            apply(rng.choice(BINARY), a, b),
            apply(rng.choice(BINARY + REDUCTIONS), a, a),
            where(rng.choice([a < b, a > b]), *rng.sample([a, b], 2)),
            reduce(rng.choice(REDUCTIONS), stack([a, b, a])),
        ]
    )


def test_intervals_hold_the_values_of_random_expressions():
    rng, point = random.Random(0), symbol((4,))
    shares = np.random.default_rng(0).uniform(-0.2, 1.2, (400, 4)).clip(0, 1)
    roots = [random_expression(rng, point, 4) for _ in range(1500)]
    results = evaluate(roots, {point: (LOW + shares * (HIGH - LOW)).T})
    with np.errstate(all="ignore"):
        intervals = list(map(Ranges(point, LOW, HIGH).of, roots))
    for values, (low, high) in zip(results, intervals, strict=True):
        finite = values[np.isfinite(values)]
        slack = 1e-12 * abs(finite)
        assert ((low <= finite + slack) & (finite - slack <= high)).all()
    assert sum(np.isfinite(interval).all() for interval in intervals) > len(roots) / 2
