"""Every routine against NumPy or SciPy, with its derivatives, on every backend.

Each module in `TABLES` has `ROUTINES`, a dict of `Routine`s by name.
"""

from functools import cache

import numpy as np
import pytest

from gpu_anneal.calling import call_vector
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.jacobian import jacobian
from gpu_anneal.graph.shapes import stack
from gpu_anneal.tracing import trace
from tests.support import BACKENDS, evaluate_on

from . import linear_algebra, solvers, special_functions

TABLES = [linear_algebra, solvers, special_functions]
ROUTINES = {name: row for table in TABLES for name, row in table.ROUTINES.items()}
# These are also checked in the form that ODEs with much code take.
COMPACT = ["DOP853", "BDF", "terminal_event"]
CHECKS = [(name, "plain") for name in ROUTINES] + [(name, "compact") for name in COMPACT]
POINTS, STEP = 3, 1e-5


@cache
def graphs_and_truth(name, form):
    """A routine's value, and the gradient of a weighted sum by both modes of differentiation."""
    row = ROUTINES[name]
    low, high = np.full(row.size, row.low), np.full(row.size, row.high)
    with pytest.MonkeyPatch.context() as patch:
        if form == "compact":
            patch.setattr("gpu_anneal.tracing.tracer.compiles_quickly", lambda *_, cuda: False)
        traced = trace(row.function, low, high, scalar=False)
    weights = np.linspace(1, 2, traced.value.size)
    total = (traced.value * weights).sum()
    roots = [traced.value, gradient(total, traced.point), stack(jacobian(total, traced.point))]

    points = np.random.default_rng(3).uniform(low, high, (POINTS, row.size))
    steps = np.diag(STEP * (high - low))

    def at(point):
        return call_vector(row.function, point, ())

    values = np.array([at(x) for x in points])
    slopes = [[weights @ (at(x + h) - at(x - h)) / (2 * h.sum()) for h in steps] for x in points]
    return roots, {traced.point: points.T}, values, np.array(slopes)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("name", "form"), CHECKS)
def test_values_and_derivatives_are_those_of_scipy(name, form, backend):
    row, (roots, inputs, values, slopes) = ROUTINES[name], graphs_and_truth(name, form)
    # One mode is enough to check a compiler, and takes half the time.
    found, *derivatives = evaluate_on(backend, roots if backend == "numpy" else roots[:2], inputs)
    for k in range(POINTS):
        np.testing.assert_allclose(found[:, k], values[k], 0, row.error * abs(values[k]).max())
        for derivative in derivatives:
            allowed = row.slope_error * abs(slopes[k]).max()
            np.testing.assert_allclose(derivative[:, k], slopes[k], 0, allowed)
