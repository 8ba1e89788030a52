"""Random expressions that mix all kinds of numbers are refused, or give Python's values."""

import random

import numpy as np

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.tracing import Untraceable, call_objective, trace
from gpu_anneal.tracing.verification import Verifier
from tests.tracing.support import box, defined_by, points_in

HEADER = """
import math
import numpy as np
B, S, I = np.uint8([3, 200, 250]), np.float32([0.1, 0.7, 2]), np.int32([5, -7, 60000])
def f(x):
    return """
LEAVES = [
    *("x[0]", "x[1]", "float(x[2])", "int(x[1] * 3)", "int(x[2] * 1e5)", "np.int64(x[1] * 2)"),
    *("(x[0] > 0)", "(float(x[1]) > 0)", "True", "2", "0", "0.5", "0.0", "(-1.5)", "S[1]", "B[2]"),
    *("B[int(x[0])]", "S[int(x[1])]", "I[int(x[2])]", "[1, 0, 2.5][int(x[0])]"),
]
OPERATIONS = [
    *(f"{{}} {operator} {{}}" for operator in ("+", "-", "*", "/", "//", "%", "<", "and", "or")),
    *("{} ** 2", "{} ** 0.5", "{} ** 3", "-{}", "not {}", "abs({})", "float({})", "sum([{}, {}])"),
    *("max({}, {})", "np.maximum({}, {})", "math.exp(-abs({}))", "np.exp(-abs({}))"),
    *("{} if x[2] > 0.3 else {}", "{} if x[0] < x[1] else {}", "np.where(x[1] > 0, {}, {})[()]"),
    *("np.array([{}, {}]).sum()", "isinstance({}, int)", "isinstance({}, float)"),
]


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice(LEAVES)
    template = rng.choice(OPERATIONS)
    operands = (random_expression(rng, rng.randrange(depth)) for _ in range(template.count("{}")))
    return f"({template.format(*operands)})"


def is_translated(seed):
    """Whether the expression traces. If it does, its graph must agree with Python."""
    text, points = random_expression(random.Random(seed), 3), points_in(*box(3), 20)
    func = defined_by(HEADER + text + "\n", f"<expression {seed}>", as_cell=True)
    try:
        expected = [call_objective(func, x, ()) for x in points]
        traced = trace(func, *box(3))
    except (TypeError, Untraceable):
        return False
    (found,) = evaluate([traced.value], {traced.point: points.T})
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12, err_msg=text)
    return True


def test_mixed_types_need_no_verification(monkeypatch):
    monkeypatch.setattr(Verifier, "verify", lambda *_: None)
    assert sum(map(is_translated, range(600))) > 450


def test_an_integer_has_one_zero():
    traced = trace(lambda x: np.float64(1) / (int(x[0]) * 0.5) + 1 / -np.int64(x[0]), *box(1))
    assert evaluate([traced.value], {traced.point: np.array([[-0.3]])})[0] == np.inf
