"""The forms that a function and its data come in."""

import dataclasses
import functools
import importlib
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.node import data, in_order, symbol
from gpu_anneal.graph.operations import Kind
from gpu_anneal.tracing import Untraceable, trace, trace_call
from tests.tracing.support import assert_faithful, box, defined_by, graph_size


def logged(func):
    @functools.wraps(func)
    def wrapper(*args, **kwargs):
        return func(*args, **kwargs) + 1

    return wrapper


@logged
def decorated(x, scale=2.0, *, shift=1):
    from math import exp

    import numpy

    return numpy.array([exp(x[0]) * scale, shift]).sum()


def recursive(x, depth=3):
    return math.cos(recursive(x, depth - 1)) * x[1] if depth else x[0]


@dataclasses.dataclass
class Vector:
    a: float
    b: float

    def __post_init__(self):
        self.b = math.fabs(self.b)

    def __add__(self, other):
        return Vector(max(self.a, other.a), self.b + other.b)

    @property
    def length(self):
        return math.hypot(self.a, self.b)


class Base:
    def __init__(self, scale):
        self.scale = float(scale)

    def cost(self, x):
        return self.scale * (Vector(x[0], x[1]) + Vector(0.0, 1.0)).length


class Model(Base):
    def __call__(self, x):
        self.rate = x[0]
        return self.decay() + super().cost(x)

    def decay(self):
        return math.exp(-self.rate) if self.rate > 0 else Base(self.rate).scale


@pytest.mark.parametrize(
    "func",
    [decorated, recursive, functools.partial(decorated, shift=3.0), Base(2).cost, Model(3)],
    ids=["decorated", "recursive", "partial", "method", "object"],
)
def test_callables(func):
    assert assert_faithful(func, *box(2)).notes == ()


PROGRAM = """
import math
import numpy as np
from math import exp
from numpy import sum, cos

def helper(v):
    return exp(v) if v > 0 else float(v)

def f(x):
    from math import sin
    out = np.zeros(len(x), dtype=float)
    for i in range(len(x)):
        out[i] = helper(x[i]) + max(math.pi * x[i], sin(x[0]))
    return sum(cos(np.asarray(out))) + isinstance(x[0], float)
"""


def test_a_function_in_a_notebook_merges_its_branches():
    assert_faithful(defined_by(PROGRAM, "<cell 1>", as_cell=True), *box(20))


def test_without_source_a_few_branches_are_replayed():
    assert_faithful(defined_by(PROGRAM), *box(6), count=200)
    with pytest.raises(Untraceable, match="more than 64 paths"):
        trace(defined_by(PROGRAM), *box(7))


def test_a_file_that_was_edited_after_import_is_not_believed(tmp_path, monkeypatch):
    text = "def f(x):\n    return x[0] if x[0] < 1.999 else {}\n"
    (tmp_path / "edited_model.py").write_text(text.format(5))
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("edited_model")
    (tmp_path / "edited_model.py").write_text(text.format(-50))
    traced = trace(lambda x: module.f(x), *box(1))
    assert evaluate([traced.value], {traced.point: np.array([[2.0]])})[0] == 5


def structure(traced):
    order = in_order([traced.value])
    return [(node.op, node.shape, node.arg if node.op == "constant" else None) for node in order]


def with_settings(rate, weights):
    model = Base(rate + 1)

    def func(x, options, offset):
        scale = math.sqrt(2 * rate) * float(options["gain"]) + offset
        return sum(w * x[0] ** 2 for w in weights) * scale + model.cost(x)

    return trace(func, *box(2), ({"gain": rate * 3}, rate - 1))


def test_other_settings_give_the_same_structure():
    first, second = with_settings(1.0, [0.0, 1.0]), with_settings(0.3, [0.7, 0.2])
    assert structure(first) == structure(second)
    assert "power" not in [op for op, _, _ in structure(first)]


def test_an_array_is_read_anew_when_it_has_changed():
    def func(x):
        weights = np.ones(2)
        first = x @ weights
        weights[0] = 3
        return first + x @ weights

    assert_faithful(func, *box(2))


def test_the_graph_does_not_grow_with_the_data():
    def func(x, t, y):
        return np.mean((y[1:] - np.diff(x[0] * np.exp(-np.outer(t, x)).sum(axis=1))) ** 2)

    traces = [trace(func, *box(2), (np.linspace(0, 1, n), np.ones(n))) for n in (10, 50_000)]
    assert graph_size(traces[0].value) == graph_size(traces[1].value)
    assert all(n.kind is not Kind.INT for n in in_order([traces[1].value]) if n.op == "data")


def test_swept_data_are_stand_ins():
    table = np.array([[1.0, 2.0], [np.nan, np.nan], [3.0, 5.0]])
    swept = data(table, rows=np.array([2, 1, 0]))
    traced = trace(lambda x, y: sum(math.fabs(v - x[0]) for v in y), *box(1), (swept,))
    (values,) = evaluate([traced.value], {traced.point: np.zeros((1, 3))}, np.arange(3))
    np.testing.assert_array_equal(values, [8, np.nan, 3])


def test_threads_trace_one_object_at_once():
    model = Model(2)
    with ThreadPoolExecutor(4) as pool:
        traces = list(pool.map(lambda _: trace(model, *box(2)), range(8)))
    assert all(structure(traced) == structure(traces[0]) for traced in traces)
    assert isinstance(model.rate, float)


def test_trace_call_gives_stand_ins_for_nodes_and_for_what_objects_return():
    point, step, noise = symbol((2,)), symbol((), Kind.INT), symbol((2,))

    class Draws:
        def normal(self, size):
            return noise[:size]

    def move(x, k, rng, scale):
        return x + scale * rng.normal(size=len(x)) / math.log(k + 2)

    node = trace_call(move, point, step, Draws(), 3.0)
    inputs = {point: np.ones((2, 1)), step: np.array([1]), noise: np.array([[1.0], [2.0]])}
    np.testing.assert_allclose(evaluate([node], inputs)[0][:, 0], 1 + np.array([3, 6]) / np.log(3))
