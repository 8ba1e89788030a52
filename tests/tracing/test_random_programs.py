"""Random programs give the same values in Python, in the interpreter and in compiled code."""

import itertools
import math
import random

import numpy as np
import pytest

from gpu_anneal.calling import call_vector
from gpu_anneal.graph.node import symbol
from gpu_anneal.tracing import Untraceable, trace_call
from tests.support import ON_CARD, evaluate_on
from tests.tracing.support import defined_by

SPECIAL = [math.nan, math.inf, -math.inf, 0.0, 1.0, -1.0, 2.0, -3.0, 0.5, -2.5, 7.0]
SIZE = 6

UNARY = ["-{}", "abs({})", "np.sqrt({})", "np.exp({})", "np.log({})", "np.sin({})", "np.tanh({})"]
UNARY += ["np.floor({})", "np.sign({})", "{} ** 2", "{} ** 3", "{} ** -2", "np.arctan({})"]
BINARY = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} % {}", "{} // {}", "{} ** {}"]
BINARY += ["np.maximum({}, {})", "np.fmin({}, {})", "np.hypot({}, {})", "np.logaddexp({}, {})"]
ON_SCALARS = [
    "min({}, {})",
    "max({}, {})",
    "np.float64(math.exp({}))",
    "np.float64(math.log({} + x[0]))",
]
OF_ARRAYS = ["np.sum({})", "np.min({})", "np.mean({})", "max({})", "sum({})", "{}[2]", "{} @ {}"]
ON_ARRAYS = ["{}[::-1]", "np.roll({}, 2)", "np.cumsum({})", "np.sort({})", "np.tile({}[1:4], 2)"]
TESTS = ["{} < {}", "{} >= {}", "{} != {}", "not {} > {}", "{} < {} < {}", "{} > {} or {} < {}"]


class Writer:
    """Writes a function of the scalars `a`, `b` and `c` and the arrays `u` and `v`."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def fill(self, templates, write, depth):
        template = self.rng.choice(templates)
        return "(" + template.format(*(write(depth - 1) for _ in range(template.count("{}")))) + ")"

    def scalar(self, depth):
        if depth <= 0:
            return self.rng.choice(["a", "b", "c", f"x[{self.rng.randrange(SIZE)}]", "w[i % 6]"])
        match self.rng.randrange(8):
            case 0:
                return self.fill(OF_ARRAYS, self.array, depth)
            case 1:
                return f"({self.scalar(depth - 1)} if {self.test()} else {self.scalar(depth - 1)})"
            case 2:
                return self.fill(
                    ["{} * -1.5", "{} % -3", "{} // 2", "2.5 - {}"], self.scalar, depth
                )
        return self.fill(UNARY + 2 * BINARY + ON_SCALARS, self.scalar, depth)

    def array(self, depth):
        if depth <= 0:
            return self.rng.choice(["u", "v", "x", "w"])
        match self.rng.randrange(5):
            case 0:
                return f"({self.array(depth - 1)} * {self.scalar(depth - 1)})"
            case 1:
                return self.fill([*ON_ARRAYS, "np.where({} < {}, {}, 2.0)"], self.array, depth)
        return self.fill(UNARY + BINARY, self.array, depth)

    def test(self):
        return self.fill(TESTS, self.scalar, 1)

    def block(self, depth, in_loop=False):
        lines = (self.statement(depth, in_loop) for _ in range(self.rng.randint(1, 3)))
        return ["    " + line for statement in lines for line in statement]

    def statement(self, depth, in_loop):
        name, array = self.rng.choice("abc"), self.rng.choice("uv")
        match self.rng.randrange(10 if depth else 6):
            case 0 | 1:
                return [f"{name} {self.rng.choice(['=', '+=', '+=', '-='])} {self.scalar(2)}"]
            case 2:
                return [f"{array} {self.rng.choice(['= 0.5 *', '+=', '*='])} {self.array(2)}"]
            case 3:
                return [f"{array}[{self.rng.choice(['i % 6', '1:4', 'x < 0'])}] = {self.scalar(1)}"]
            case 4:
                return [f"{name} = np.tanh({name}) + {self.scalar(1)}"]
            case 5:
                jumps = ["break", "continue"] if in_loop else ["return np.r_[c, b, a, v, u]"]
                return [f"if {self.test()}:", "    " + self.rng.choice(jumps)]
            case 6 | 7 if not in_loop:
                return ["for i in range(12):", *self.block(depth - 1, in_loop=True)]
        arms = (self.block(depth - 1, in_loop) for _ in range(2))
        return [f"if {self.test()}:", *next(arms), "else:", *next(arms)]

    def function(self):
        lines = [
            "import math",
            "import numpy as np",
            "def f(x, w):",
            "    a, b, c, i, u, v = x[0], x[1], np.float64(0.5), 0, x * w, np.ones(6)",
            *self.block(2),
            *self.block(2),
            "    return np.r_[a, b, c, u, v]",
        ]
        return "\n".join(lines) + "\n"


class LoopWriter(Writer):
    """Writes functions with loops whose length depends on the variables, also inside each other."""

    def statement(self, depth, in_loop):
        if not depth or self.rng.random() < 0.4:
            # An array that is both replaced and changed in place would make the loop unroll.
            lines = super().statement(depth, in_loop)
            return [line.replace(" = 0.5 * ", "[:] = 0.5 * ") for line in lines]
        count, test = f"n{depth}", self.test()
        advance = [f"    {count} += 1", f"    i = {count}"]
        head = self.rng.choice(
            [
                [f"while {count} < 9 and {test}:", *advance],
                ["while True:", *advance, f"    if {count} > 8 or {test}:", "        break"],
                [f"for i in range(2 + 5 * int({test})):"],
            ]
        )
        return [f"{count} = 0", *head, *self.block(depth - 1, in_loop=True)]


def agree(found, expected, rtol):
    return np.isclose(found, expected, rtol=rtol, atol=1e-12, equal_nan=True)


def check_program(seed, backend, writer):
    text, rng = writer(seed).function(), np.random.default_rng(seed)
    func, weights = defined_by(text, f"<program {seed}>", as_cell=True), rng.normal(size=SIZE)
    points = rng.uniform(-3, 3, (32, SIZE))
    points = np.where(rng.random(points.shape) < 0.1, rng.choice(SPECIAL, points.shape), points)
    point = symbol((SIZE,))
    (values,) = evaluate_on(backend, [trace_call(func, point, weights)], {point: points.T})
    for x, found in zip(points, values.T, strict=True):
        expected = call_vector(func, x, (weights,))
        settled = agree(found, expected, 1e-7)
        # A difference counts unless Python's own result hangs on the last digits.
        for _ in range(0 if settled.all() else 30):
            near, near_weights = (v * (1 + rng.normal(0, 1e-14, SIZE)) for v in (x, weights))
            settled |= ~agree(call_vector(func, near, (near_weights,)), expected, 1e-8)
        assert settled.all(), f"{text}\nx = {x.tolist()}\n{found}\n{expected}"


@pytest.mark.parametrize(
    ("backend", "count"),
    [
        ("numpy", 40),
        ("native", 8),
        ("cuda-host", 2),
        pytest.param("cuda", 20, marks=pytest.mark.gpu),
    ],
)
def test_random_programs(backend, count):
    refused = 0
    for seed in range(count):
        try:
            check_program(seed, backend, Writer)
        except Untraceable:
            refused += 1
    assert refused <= count // 10


@pytest.mark.parametrize(("backend", "count"), [("numpy", 16), ("native", 3)])
def test_random_loops_on_values(backend, count):
    for seed in range(count):
        check_program(seed, backend, LoopWriter)


@pytest.mark.parametrize("backend", ["numpy", "native", "cuda-host", *ON_CARD])
def test_every_pair_of_special_values(backend):
    templates = UNARY + BINARY + ON_SCALARS[:2] + TESTS[:4]
    terms = [template.format("x[0]", "x[1]") for template in templates]
    text = f"import numpy as np\ndef f(x):\n    return [{', '.join(terms)}]\n"
    func, point = defined_by(text, "<special values>", as_cell=True), symbol((2,))
    points = np.array(list(itertools.product([*SPECIAL, 0.1], repeat=2)))
    (values,) = evaluate_on(backend, [trace_call(func, point)], {point: points.T})
    expected = np.array([call_vector(func, x, ()) for x in points])
    for term, found, wanted in zip(terms, values, expected.T, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-13, atol=1e-15, err_msg=term)
