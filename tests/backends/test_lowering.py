"""Compiled kernels agree with the interpreter, for every kind of node and every loop shape."""

import numpy as np
import pytest

from gpu_anneal.graph.cost import walk
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.jacobian import dense_jacobians, sparse_jacobians
from gpu_anneal.graph.loops import scan, subroutine, while_loop, with_subroutines_inlined
from gpu_anneal.graph.node import (
    apply,
    constant,
    data,
    differentiated_as,
    frozen,
    rearrange,
    reduce,
    reshape,
    symbol,
)
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import concatenate, stack
from tests.support import BACKENDS, evaluate_on

SIZE = 21  # divides by no lane count
TIMES = np.linspace(0.1, 2.0, 37)
MATRIX = np.random.default_rng(0).normal(size=(SIZE, SIZE))


def pairs(x):
    atoms = reshape(x, (7, 3))
    i, j = np.triu_indices(7, 1)
    gaps = atoms[i] - atoms[j]
    return ((gaps * gaps).sum(1) ** -0.5).sum()


def fit(x):
    decays = np.exp(-data(TIMES)[:, None] * x[3:6]) @ x[:3]
    wide = np.cos(data(TIMES)[:, None] * x[6:]).sum(1)
    return ((decays + wide - TIMES) ** 2).sum()


def rotated(x):
    z = data(MATRIX) @ (x - 0.5)
    return (z * z - np.cos(z)).sum()


def stencil(x):
    for _ in range(3):
        x = concatenate([x[:1], x[1:-1] + 0.1 * np.sin(x[2:] - x[:-2]), x[-1:]])
    return (x[::2] ** 2).sum() + x[3]


def two_passes(x):
    weights = np.exp(x) / np.exp(x).sum()
    return (weights * np.log(weights)).sum() * reduce(Op.MULTIPLY, x + 0.5)


def extremes(x):
    gaps = x[:, None] - x[None, ::-1] * 0.7
    turned = rearrange(reshape(x, (3, 7)), np.transpose)
    return gaps.max(0).sum() + np.where(gaps > 0, np.sqrt(gaps), 0.0).sum() + turned[1:].max()


def recurrence(x):
    def step(carries, rows):
        position, total = carries
        moved = position * np.sin(x[2] * rows[0]) + rows[1]
        return [moved, total + position.sum()], [position[0] * x[1]]

    finals, emitted = scan(step, [x[:6], constant(0.0)], [data(TIMES[:9]), x[8:17]], 9)
    return finals[1] + (emitted[0] ** 2).sum() + finals[0].max()


def nested_loops(x):
    def inner(carries, rows):
        return [np.tanh(carries[0] + rows[0])], []

    def outer(carries, rows):
        return scan(inner, carries, [rows[0] * x[0]], 7)[0], carries

    return scan(outer, [x[1]], [reshape(x, (3, 7))], 3)[1][0].sum()


def until_converged(x):
    def newton(carries):
        root, _ = carries
        change = (root**3 - x[:7] - x[9]) / (3.0 * root**2)
        return root - change, abs(change).max()

    start = [x[7:14] + 30.0 * x[0], constant(1.0)]
    root, _ = while_loop(lambda carries: carries[1] > 1e-14, newton, start, 100)
    return (root * x[14:]).sum()


def until_large_in_each_row(x):
    def row(carries, rows):
        (grown,) = while_loop(lambda c: c[0] < 9.0, lambda c: [c[0] * (1.0 + rows[0])], carries, 99)
        return [np.sqrt(grown)], [grown * x[2]]

    finals, emitted = scan(row, [x[1]], [x[5:11]], 6)
    return finals[0] + np.sin(emitted[0]).sum()


def few_doublings(x):
    """A loop whose cap is low enough for a tape. Some chains never enter it."""
    size, total = while_loop(
        lambda c: c[0] < 0.6,
        lambda c: [c[0] * (1.5 + x[1]), np.sin(c[1] + c[0])],
        [x[0], x[2:9]],
        9,
    )
    return size * total.sum()


def in_subroutines(x):
    def wave(phases):
        return [scan(lambda c, rows: ([np.sin(c[0] + rows[0])], []), [x[0]], [phases], 5)[0][0]]

    def row(carries, rows):
        return subroutine(wave, rows[0] * carries[0]), []

    value = scan(row, subroutine(wave, x[1:6]), [reshape(x[6:], (3, 5))], 3)[0][0]
    (inlined,) = with_subroutines_inlined([value])
    assert [node.arg.length for node, _ in walk([inlined]) if node.op is Op.LOOP] == [5, 3, 5]
    return inlined - 0.5 * value


def implicit_derivative(x):
    (root,) = while_loop(
        lambda c: abs(c[0] ** 2 - x[3]) > 1e-15, lambda c: [(c[0] + x[3] / c[0]) / 2.0], [x[0]], 99
    )
    return differentiated_as(root, x[3] / (2.0 * frozen(root))) * x[4]


def chosen_elements(x):
    one = apply(Op.REAL_TO_INT, x[0] * 20.0)
    several = apply(Op.REAL_TO_INT, x[:9] * 20.0)
    return x[one] ** 2 + (x[several] * x[9:18]).sum() + data(TIMES)[one] * stack([x[1], x[2]]).sum()


FUNCTIONS = [
    pairs,
    fit,
    rotated,
    stencil,
    two_passes,
    extremes,
    recurrence,
    nested_loops,
    until_converged,
    until_large_in_each_row,
    few_doublings,
    in_subroutines,
    implicit_derivative,
    chosen_elements,
]
POINTS = np.random.default_rng(1).uniform(0.05, 0.95, (SIZE, 11))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_gradient_matches_finite_differences(function):
    x = symbol((SIZE,))
    value = function(x)
    (slope,) = evaluate([gradient(value, x)], {x: POINTS[:, :1]})
    above, below = (
        evaluate([value], {x: POINTS[:, :1] + h * np.eye(SIZE)})[0] for h in (1e-6, -1e-6)
    )
    np.testing.assert_allclose(slope[:, 0], (above - below) / 2e-6, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_tangents_on_one_axis_match_the_gradient(function):
    x = symbol((SIZE,))
    value = function(x)
    forward, backward = evaluate([*dense_jacobians([value], x), gradient(value, x)], {x: POINTS})
    np.testing.assert_allclose(forward, backward, rtol=1e-9, atol=1e-11)


def test_no_tangent_passes_a_frozen_value():
    x = symbol((3,))
    assert sparse_jacobians([frozen(x)[::-1].sum()], x) == [[None] * 3]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loop_that_passes_its_cap_gives_nan_in_that_chain_alone(backend):
    x = symbol()
    (end,) = while_loop(lambda carries: carries[0] < 10.0, lambda c: [c[0] + 1.0], [x], cap=5)
    (found,) = evaluate_on(backend, [end], {x: np.array([11.0, 9.5, 5.0, 4.5, -np.inf])})
    np.testing.assert_array_equal(found, [11, 10.5, 10, np.nan, np.nan])


@pytest.mark.parametrize(
    ("backend", "lanes"),
    [
        ("native", 1),
        ("cupy-host", 1),
        *(("cuda-host", lanes) for lanes in (1, 4, 32)),
        *(pytest.param("cuda", lanes, marks=pytest.mark.gpu) for lanes in (1, 2, 8, 32)),
        pytest.param("cupy", 1, marks=pytest.mark.gpu),
    ],
)
def test_backends_agree_with_the_interpreter(backend, lanes):
    x = symbol((SIZE,))
    values = [function(x) for function in FUNCTIONS]
    roots = [*values, *(gradient(value, x) for value in values)]
    found = evaluate_on(backend, roots, {x: POINTS}, lanes=lanes)
    for function, actual, expected in zip(
        FUNCTIONS * 2, found, evaluate(roots, {x: POINTS}), strict=True
    ):
        np.testing.assert_allclose(
            actual, expected, rtol=1e-11, atol=1e-12, err_msg=function.__name__
        )


@pytest.mark.parametrize(("backend", "lanes"), [("native", 1), ("cuda-host", 1), ("cuda-host", 8)])
def test_arrays_too_large_for_fast_memory(backend, lanes):
    x = symbol((700,))
    value = stencil(x) + (x[np.random.default_rng(2).integers(0, 700, 900)] ** 3).sum()
    roots, inputs = [value, gradient(value, x)], {x: np.random.default_rng(3).random((700, 5))}
    found = evaluate_on(backend, roots, inputs, lanes=lanes)
    for actual, expected in zip(found, evaluate(roots, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-11)
