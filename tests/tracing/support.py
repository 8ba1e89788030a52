"""Comparing a traced function with the function itself, away from the points that it checked."""

import linecache

import numpy as np
import pytest

from gpu_anneal.calling import call_vector
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.jacobian import jacobian
from gpu_anneal.graph.node import in_order
from gpu_anneal.tracing import trace

MOST_VARIABLES_IN_FORWARD_MODE = 8


def box(n, low=-2.0, high=2.0):
    return np.full(n, low), np.full(n, high)


def points_in(low, high, count):
    return np.random.default_rng(1).uniform(low, high, (count, len(low)))


def assert_faithful(func, low, high, args=(), *, count=24, rtol=1e-9, slopes=True):
    """Trace `func`, which may return an array, and check its values and a derivative."""
    traced = trace(func, low, high, args, scalar=False)
    points = points_in(low, high, count)
    expected = np.array(np.broadcast_arrays(*(call_vector(func, x, args) for x in points)))
    (found,) = evaluate([traced.value], {traced.point: points.T})
    np.testing.assert_allclose(found.T, expected, rtol=rtol, atol=1e-11)
    if slopes:
        _assert_slopes(func, args, traced, points[:4], high - low)
    return traced


def _assert_slopes(func, args, traced, points, widths):
    weights = np.linspace(1, 2, traced.value.size)
    total = (traced.value * weights).sum()
    values, slopes = evaluate([total, gradient(total, traced.point)], {traced.point: points.T})
    if traced.point.size <= MOST_VARIABLES_IN_FORWARD_MODE:
        columns = evaluate(jacobian(total, traced.point), {traced.point: points.T})
        forward, backward = (np.where(np.isfinite(values), each, 0) for each in (columns, slopes))
        atol = 1e-9 * abs(backward).max() + 1e-12
        np.testing.assert_allclose(forward, backward, rtol=1e-6, atol=atol)
    direction = widths * np.random.default_rng(2).normal(size=len(widths))

    def difference(x, step):
        ahead, behind = (call_vector(func, x + h * direction, args) for h in (step, -step))
        return np.sum(weights * (ahead - behind)) / (2 * step)

    for x, value, slope in zip(points, values, slopes.T, strict=True):
        if np.isfinite(value):
            error = min(abs(difference(x, step) - slope @ direction) for step in (1e-6, 1e-8))
            assert error <= 1e-4 * (abs(slope) @ abs(direction)) + 1e-7 * abs(value) + 1e-8


def graph_size(*roots):
    """The number of nodes, with those in the bodies of loops."""
    order = in_order(roots)
    bodies = (node.arg for node in order if node.op == "loop")
    return len(order) + sum(graph_size(*body.updated, *body.emitted) for body in bodies)


def defined_by(text, filename="<no source>", *, as_cell=False):
    """The function `f` that `text` defines. Notebooks register their cells with `linecache`."""
    if as_cell:
        linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    scope = {"__name__": "__main__"}
    exec(compile(text, filename, "exec"), scope)
    return scope["f"]


def each(*functions):
    """Run a test on each function, named by its name or its line."""
    names = [f.__name__.replace("<lambda>", f"line{f.__code__.co_firstlineno}") for f in functions]
    return pytest.mark.parametrize("func", functions, ids=names)
