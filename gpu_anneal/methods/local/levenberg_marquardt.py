"""Descent to a minimum of a sum of squares, by damped Gauss-Newton steps.

Marquardt, "An algorithm for least-squares estimation of nonlinear parameters" (1963), with the
damping rule of Nielsen, "Damping parameter in Marquardt's method" (1999).
"""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, apply, clamp, constant, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import stack
from gpu_anneal.graph.squares import lower_triangle
from gpu_anneal.methods.state import Evaluation, Field

from .descent import Descent

# The damping is a share of the Hessian's diagonal. A step that gains changes it by a factor between
# these, and one that fails by a factor that starts from the last and doubles.
_FIRST_DAMPING = 1e-3
_LEAST_FACTOR, _GREATEST_FACTOR, _FIRST_RISE = 0.1, 2.0, 4.0
# Where a step promises nothing, the damping may be all that hides a long and flat valley.
_FACTOR_IF_STALLED = 1e-5
# The longest step, in widths of the window.
_LONGEST_STEP = 0.2

# The lower triangle of a symmetric matrix, by row and column.
_Triangle = dict[tuple[int, int], Node]


class LevenbergMarquardt(Descent):
    """A descent that solves the damped normal equations at every step."""

    # At the lowest point, in units of the window.
    hessian = Field("triangle")
    damping = Field()
    # The factor by which the next failure raises the damping.
    rise = Field()
    # The gain that the linear model of the residuals promises for the trial.
    predicted = Field()

    def tell(self, found: Evaluation, negligible_gain: Node) -> Node:
        is_start = self.evaluations < 1.0
        self.evaluations += 1.0
        gain = self.energy - found.energy
        is_finite = abs(found.energy) < math.inf
        has_failed = ~is_start & ~(is_finite & (gain > 0.0))
        self._adapt_damping(gain, is_start, has_failed)
        with self.when(~has_failed):
            self._move_to(found, self.window.coordinates(found.point), self._usable_gradient(found))
            self.hessian = self._usable_hessian(found)
        self._choose_step()

        is_stalled = ~(self.predicted > apply(Op.LARGER, negligible_gain, self._resolution))
        is_over = is_stalled & (has_failed | (self.damping <= self._least_damping))
        self.damping *= where(is_stalled, _FACTOR_IF_STALLED, 1.0)
        return is_over | (is_start & ~is_finite)

    @property
    def _least_damping(self) -> float:
        """Less than this would be lost in the rounding of the Hessian."""
        return self.task.size * self.space.epsilon

    def _adapt_damping(self, gain: Node, is_start: Node, has_failed: Node) -> None:
        agreement = 2.0 * gain / self.predicted - 1.0
        factor = clamp(1.0 - agreement**3, _LEAST_FACTOR, _GREATEST_FACTOR)
        damping = self.damping * where(has_failed, self.rise, factor)
        self.rise = where(has_failed, 2.0 * self.rise, _FIRST_RISE)
        self.damping = where(
            is_start, _FIRST_DAMPING, apply(Op.LARGER, damping, self._least_damping)
        )

    def _usable_hessian(self, found: Evaluation) -> Node:
        """The Hessian in units of the window, with entries that are not finite set to 0."""
        assert found.hessian is not None
        units = self.hold(self.window.slope(found.point, constant(1.0)))
        pairs = enumerate(lower_triangle(self.task.size))
        entries = [found.hessian[k] * units[row] * units[column] for k, (row, column) in pairs]
        return stack([where(abs(entry) < math.inf, entry, 0.0) for entry in entries])

    def _choose_step(self) -> None:
        size, hessian = self.task.size, self.hessian
        is_blocked = self.hold(where(self.space.is_blocked(self.x, -self.gradient), 1.0, 0.0))
        matrix = {pair: hessian[k] for k, pair in enumerate(lower_triangle(size))}
        downhill = [-self.gradient[k] for k in range(size)]
        # The second term reins in a variable without curvature, whose step would dwarf the others.
        added = [
            self.damping * matrix[k, k] + abs(downhill[k]) * (1 / _LONGEST_STEP)
            for k in range(size)
        ]
        for k in range(size):
            matrix[k, k] = where(is_blocked[k] > 0.0, math.inf, matrix[k, k] + added[k])
        step = _solved(matrix, downhill)
        gains = [step[k] * (downhill[k] + added[k] * step[k]) for k in range(size)]
        direction, predicted = self.program.hold(stack(step), 0.5 * sum(gains[1:], gains[0]))
        share = apply(Op.SMALLER, _LONGEST_STEP / abs(direction).max(), 1.0)
        self.direction, self.predicted = share * direction, share * predicted


def _solved(matrix: _Triangle, right: list[Node]) -> list[Node]:
    """Solve a symmetric system by LDL factors. A variable whose pivot is 0 or infinite gets 0."""
    size, matrix, right = len(right), dict(matrix), list(right)
    inverses, factors = [], {}
    for k in range(size):
        inverses.append(where(matrix[k, k] > 0.0, 1.0 / matrix[k, k], 0.0))
        for row in range(k + 1, size):
            factors[row, k] = matrix[row, k] * inverses[k]
            right[row] -= factors[row, k] * right[k]
            for column in range(k + 1, row + 1):
                matrix[row, column] -= factors[row, k] * matrix[column, k]
    solution = [value * inverse for value, inverse in zip(right, inverses, strict=True)]
    for k in reversed(range(size)):
        for row in range(k + 1, size):
            solution[k] -= factors[row, k] * solution[row]
    return solution
