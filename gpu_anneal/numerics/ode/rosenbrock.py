"""The Rosenbrock method Rodas5P, for stiff systems. It needs no iteration, so chains keep in step.

Steinebach, "Construction of Rosenbrock-Wanner method Rodas5P and numerical benchmarks within the
Julia Differential Equations package" (2023). The coefficients are in the transformed form of Hairer
and Wanner, "Solving Ordinary Differential Equations II" (1996), equation IV.7.25.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_anneal.graph.jacobian import dense_jacobians, derivative, sparse_jacobians
from gpu_anneal.graph.node import (
    Node,
    apply,
    constant,
    data,
    gather,
    substitute,
    symbol,
    table,
    where,
)
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.shapes import full
from gpu_anneal.graph.sparsity import sparsity
from gpu_anneal.numerics.sparse_systems import banded_solver, narrowest_order, sparse_solver

from .stages import Weighted, with_stages
from .system import Method, Step, System, Vector, combination

_GAMMA = 0.21193756319429014
# fmt: off
_SIXTH = (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
          0.030198172008377946)
# For each stage but the first: the weights of the earlier stages in its state...
_A = (
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    _SIXTH,
    (*_SIXTH, 1.0),
    (*_SIXTH, 1.0, 1.0),
)
# ...and in the right side of its linear system, and its time as a share of the step.
_C = (
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627),
)
_TIMES = (0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1)
# The weight of the rates' derivative by time, in the same stages.
_DRIFTS = (-0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069,
           0, 0, 0)
_DENSE_OUTPUT = (
    (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
     0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
    (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
     20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372),
    (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
     -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722),
)
# fmt: on

# A stiff component is right at the ends of a step of any length, but not between them. So this
# share of the interpolant's last coefficient counts as an error too.
_ERROR_OF_INTERPOLATION = 0.002


class Rodas5P(Method):
    """An L-stable method of order 5, with the exact Jacobian of the system's graph."""

    error_order, degree, takes_scipys_steps = 4, 4, False
    # Scalars let it use the sparsity of the Jacobian in full.
    most_scalars = 10

    def step(self, system: System, time: Node, state: Vector, rates: Vector, size: Node) -> Step:
        inverse = 1.0 / size
        solve = _linear_solver(system, time, state, inverse * (1 / _GAMMA))
        drift = system.at([derivative(rate, system.t) for rate in system.rates], time, state)
        drift = [part if part is constant(0.0) else part * size for part in drift]

        def stage(
            weighted: Weighted, in_state: Any, in_side: Any, share: Any, of_drift: Any
        ) -> Vector:
            reached = combination([1, 1], [state, weighted(in_state)])
            terms = [system(time + size * share, reached), weighted(in_side), drift]
            return solve(combination([1, inverse, of_drift], terms))

        first = solve(combination([1, _GAMMA], [rates, drift]))
        stages = with_stages(system, [first], stage, _A, _C, _TIMES, _DRIFTS)
        reached = combination([1, 1], [state, combination(_A[-1], stages)])
        new_state = combination([1, 1], [reached, stages[-1]])
        change = combination([1, -1], [new_state, state])
        coefficients = [change, *(combination(row, stages) for row in _DENSE_OUTPUT)]
        weights = system.weights(state, new_state)
        between = _ERROR_OF_INTERPOLATION**2 * system.mean_square(coefficients[-1], weights)
        error = apply(Op.LARGER, between, system.mean_square(stages[-1], weights))
        new_rates = system(time + size, new_state)
        return Step(system.after_call(time + size, new_state), new_rates, error, coefficients)

    def basis(self, share: Node) -> list[Node]:
        bulge = share * (1.0 - share)
        return [share, bulge, bulge * share, bulge * share * share]


def _linear_solver(
    system: System, time: Node, state: Vector, shift: Node
) -> Callable[[Vector], Vector]:
    """A function that solves `(shift - J) x = b`, where J is the Jacobian at a time and state."""
    if not system.is_unrolled:
        return _banded_solver(system, time, state, shift)
    by_rate = sparse_jacobians(system.rates, system.y)
    slopes = {
        (row, column): slope
        for row, columns in enumerate(by_rate)
        for column, slope in enumerate(columns)
        if slope is not None
    }
    values = system.at(list(slopes.values()), time, state)
    entries = {place: -value for place, value in zip(slopes, values, strict=True)}
    entries |= {(k, k): shift + entries.get((k, k), 0.0) for k in range(len(state))}
    # A small pivot spoils the step, whose rejection makes the diagonal dominant again.
    return sparse_solver(entries)


def _banded_solver(
    system: System, time: Node, state: Vector, shift: Node
) -> Callable[[Vector], Vector]:
    """`_linear_solver` for a state that is one array.

    Its components are ordered for a narrow band. Columns that share no row of the band take one
    derivative together: Curtis, Powell and Reid, "On the estimation of sparse Jacobian matrices"
    (1974).
    """
    (rates,), size = system.rates, system.y.size
    order, half_width = narrowest_order(sparsity(rates, system.y))
    places, colours = np.argsort(order), min(2 * half_width + 1, size)
    weights = symbol((colours,))
    (moved,) = substitute([rates], {system.y: system.y + gather(weights, table(places % colours))})
    (slopes,) = substitute(dense_jacobians([moved], weights), {weights: full((colours,), 0.0)})
    (slopes,) = system.at([slopes], time, state)

    def entries(rows: np.ndarray, columns: np.ndarray) -> Node:
        slope = gather(slopes, table(order[rows] * colours + columns % colours))
        return where(data(rows == columns, Kind.BOOL), shift, 0.0) - slope

    solve = banded_solver(entries, size, half_width)
    return lambda vector: [solve(vector[0][order])[places]]
