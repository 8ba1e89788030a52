"""The built-in functions against values worked out from their definitions."""

import math

import numpy as np
import pytest
from scipy.optimize import rosen

from gpu_anneal.problem.builtins import BUILTINS

# The corners of a regular tetrahedron whose edges have the length of least pair energy.
TETRAHEDRON = np.array([1, 1, 1, 1, -1, -1, -1, 1, -1, -1, -1, 1]) * 2 ** (1 / 6) / math.sqrt(8)


@pytest.mark.parametrize(
    ("name", "x", "value"),
    [
        ("sphere", [3, 4], 25),
        ("rastrigin", [0, 0, 0], 0),
        ("rastrigin", [0.5, 2], 24.25),
        ("rosenbrock", [1, 1, 1], 0),
        ("rosenbrock", [0.3, -2, 4], rosen([0.3, -2, 4])),
        ("ackley", [0, 0, 0], 0),
        ("ackley", [2, -2], 20 - 20 * math.exp(-0.4)),
        ("griewank", [0, 0, 0], 0),
        ("griewank", [0, math.pi * math.sqrt(2)], 2 + math.pi**2 / 2000),
        ("schwefel", [420.968746] * 3, 0),
        ("schwefel", [-420.968746], 2 * 418.9828872724338),
        ("lennard-jones", TETRAHEDRON, -6),
    ],
)
def test_value_inside_the_default_box(name, x, value):
    builtin = BUILTINS[name]
    assert builtin.function(np.array(x, dtype=float)) == pytest.approx(value, abs=1e-9)
    assert all(low < at < high for at, (low, high) in zip(x, builtin.bounds(len(x)), strict=True))


@pytest.mark.parametrize(("name", "n"), [("sphere", 0), ("rosenbrock", 1), ("lennard-jones", 13)])
def test_impossible_dimension(name, n):
    with pytest.raises(ValueError, match=f"variables, not {n}"):
        BUILTINS[name].bounds(n)
