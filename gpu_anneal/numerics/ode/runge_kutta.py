"""Explicit Runge-Kutta pairs, with the tableaus and error norms of SciPy's classes.

See Hairer, Nørsett and Wanner, "Solving Ordinary Differential Equations I" (1993), II.4 to II.6.
"""

from __future__ import annotations

import itertools
import operator
from typing import Any

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.operations import Op

from .stages import Weighted, with_stages
from .system import Method, Step, System, Vector, combination

# The weight of the squared estimate of order 3 beside that of order 5, in DOP853.
_WEIGHT_OF_ORDER_THREE = 0.01
# By the number of stages: the longest stable step, in time constants of the fastest decay.
_LONGEST_STABLE = {3: 2.5, 6: 3.3, 12: 6.1}
# A step is stiff beyond this share of that.
_NEARLY_UNSTABLE = 0.7


def explicit_method(tableau: Any) -> Method:
    """The method of one of SciPy's classes `RK23`, `RK45` and `DOP853`."""
    if hasattr(tableau, "E5"):
        return _DormandPrince853(tableau, degree=3 + len(tableau.D))
    return _EmbeddedPair(tableau, degree=tableau.P.shape[1])


class _EmbeddedPair(Method):
    """A pair whose last stage is the first of the next step."""

    takes_scipys_steps, most_scalars = True, 5

    def __init__(self, tableau: Any, degree: int):
        self.tableau, self.degree, self.error_order = tableau, degree, tableau.error_estimator_order

    def step(self, system: System, time: Node, state: Vector, rates: Vector, size: Node) -> Step:
        tableau = self.tableau

        def slope(weighted: Weighted, weights: Any, share: Any) -> Vector:
            return system(time + size * share, combination([1, size], [state, weighted(weights)]))

        slopes = with_stages(
            system, [rates], slope, [*tableau.A[1:], tableau.B], [*tableau.C[1:], 1.0]
        )
        reached = combination([1, size], [state, combination(tableau.B, slopes)])
        new_state, new_rates = system.after_call(time + size, reached), slopes[-1]
        weights = system.weights(state, new_state)
        error = self._squared_error(system, slopes, weights)

        # In a stiff step the error points along the fastest decay, whose rate it thus reveals.
        shift = combination([size], [self._error_of_slope(slopes)])
        shifted = system(time + size, combination([1, 1], [new_state, shift]))
        response = system.mean_square(combination([size, -size], [shifted, new_rates]), weights)
        longest = _NEARLY_UNSTABLE * _LONGEST_STABLE[tableau.n_stages]
        is_stiff = response > longest**2 * system.mean_square(shift, weights)

        if columns := self._stages_for_dense_output():
            slopes = with_stages(system, slopes, slope, *columns)
        coefficients = [combination([size], [each]) for each in self._coefficients(slopes)]
        return Step(new_state, new_rates, size * size * error, coefficients, is_stiff)

    def _error_of_slope(self, slopes: list[Vector]) -> Vector:
        return combination(self.tableau.E, slopes)

    def _squared_error(self, system: System, slopes: list[Vector], weights: Vector) -> Node:
        return system.mean_square(self._error_of_slope(slopes), weights)

    def _stages_for_dense_output(self) -> list[Any]:
        """The weights and the times of any further stages."""
        return []

    def _coefficients(self, slopes: list[Vector]) -> list[Vector]:
        return [combination(column, slopes) for column in self.tableau.P.T]

    def basis(self, share: Node) -> list[Node]:
        return list(itertools.accumulate([share] * self.degree, operator.mul))


class _DormandPrince853(_EmbeddedPair):
    """The method of order 8, which has two error estimates and three stages for dense output."""

    def _error_of_slope(self, slopes: list[Vector]) -> Vector:
        return combination(self.tableau.E5, slopes)

    def _squared_error(self, system: System, slopes: list[Vector], weights: Vector) -> Node:
        fifth, third = (
            system.mean_square(combination(row, slopes), weights)
            for row in (self.tableau.E5, self.tableau.E3)
        )
        both = fifth + _WEIGHT_OF_ORDER_THREE * third
        return where(apply(Op.EQUAL, both, 0.0), 0.0, fifth * fifth / both)

    def _stages_for_dense_output(self) -> list[Any]:
        return [self.tableau.A_EXTRA, self.tableau.C_EXTRA]

    def _coefficients(self, slopes: list[Vector]) -> list[Vector]:
        ends = [combination(self.tableau.B, slopes), slopes[0], slopes[self.tableau.n_stages]]
        cubic = [combination(row, ends) for row in ([1], [-1, 1], [2, -1, -1])]
        return cubic + [combination(row, slopes) for row in self.tableau.D]

    def basis(self, share: Node) -> list[Node]:
        factors = itertools.islice(itertools.cycle([share, 1.0 - share]), self.degree)
        return list(itertools.accumulate(factors, operator.mul))
