"""Sums of squares are recognised in their usual spellings, and get the right normal equations."""

import numpy as np
import pytest

from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.squares import normal_equations
from gpu_anneal.tracing import trace

TIMES = np.linspace(0.1, 2, 12)
LEVELS = np.cos(3 * TIMES)
POINT = np.array([1.3, 0.7, -0.4])


def residuals(p):
    return p[0] * np.exp(-p[1] * TIMES) + p[2] - LEVELS


def jacobian(p):
    decay = np.exp(-p[1] * TIMES)
    return np.stack([decay, -p[0] * TIMES * decay, np.ones_like(TIMES)], axis=1)


def huber(p):
    z = residuals(p) ** 2
    return np.where(z <= 0.25, z, np.sqrt(z) - 0.25).sum()


def at_point(function):
    """The gradient by reverse mode, and the gradient and Hessian of the normal equations if any."""
    traced = trace(function, low=np.full(3, -2.0), high=np.full(3, 2.0))
    equations = normal_equations(traced.value, traced.point)
    if equations is None:
        return None
    roots = [gradient(traced.value, traced.point), equations.gradient, equations.hessian]
    return [values[:, 0] for values in evaluate(roots, {traced.point: POINT[:, None]})]


SQUARES = residuals(POINT) ** 2
# Each spelling, with the derivative of its value by each square.
FITS = {
    "power": (lambda p: np.sum(residuals(p) ** 2), 1),
    "product": (lambda p: residuals(p) @ residuals(p), 1),
    "loop": (lambda p: sum(r * r for r in residuals(p)), 1),
    "mean": (lambda p: 7 + np.mean(np.square(residuals(p))), 1 / len(TIMES)),
    "weights": (lambda p: np.sum(residuals(p) ** 2 / TIMES), 1 / TIMES),
    "norm": (lambda p: np.linalg.norm(residuals(p)), 0.5 / np.sqrt(SQUARES.sum())),
    "squared norm": (lambda p: np.linalg.norm(residuals(p)) ** 2, 1),
    "cauchy": (lambda p: np.log1p(residuals(p) ** 2).sum(), 1 / (1 + SQUARES)),
    "huber": (huber, np.where(SQUARES <= 0.25, 1, 0.5 / np.sqrt(SQUARES))),
    "complex": (lambda p: np.sum(abs(residuals(p) * (1 + 2j)) ** 2), 5),
    "masked": (lambda p: np.sum(np.where(TIMES < 1, residuals(p), 0) ** 2), TIMES < 1),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_gets_its_gradient_and_gauss_newton_matrix(name):
    function, weights = FITS[name]
    expected_gradient, found_gradient, hessian = at_point(function)
    np.testing.assert_allclose(found_gradient, expected_gradient, rtol=1e-12)
    matrix = 2 * (jacobian(POINT).T * weights) @ jacobian(POINT)
    np.testing.assert_allclose(hessian, matrix[np.tril_indices(3)], rtol=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        lambda p: np.sum(residuals(p) ** 2) + p[0],
        lambda p: -np.sum(residuals(p) ** 2),
        lambda p: np.sum(residuals(p) ** 2 * LEVELS),
        lambda p: np.sum(residuals(p) ** 2) / p[0] ** 2,
        lambda p: np.sum(np.sqrt(residuals(p) ** 2)),
        lambda p: 1e10 if p[0] < 0 else np.sum(residuals(p) ** 2),
        lambda p: np.max(residuals(p) ** 2),
        lambda p: np.sum((abs(p[0] - TIMES) - LEVELS) ** 2),
    ],
)
def test_other_functions_are_not_taken_for_fits(function):
    assert at_point(function) is None
