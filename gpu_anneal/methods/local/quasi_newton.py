"""Descent to a local minimum of any smooth function, by line searches along BFGS steps."""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, apply, equal, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.methods.state import Chain, Evaluation, Field

from .bfgs import inverse_hessian
from .descent import Descent
from .line_search import LineSearch, decreases_enough, flattens_enough

# In widths of the window: the first trial along the gradient, and the longest of any direction.
_FIRST_STEP = 0.01
_LONGEST_STEP = 0.1
# Where evaluations are scarce, both are this many times as long, at the risk of leaving the basin.
_BOLDNESS = 10.0
# A descent ends after so many steps in a row that gain next to nothing.
_MOST_STALLS = 3


class QuasiNewton(Descent):
    """A descent that learns the curvature from the gradients along its way."""

    # The derivative of the energy along `direction`.
    derivative = Field()
    stalls = Field()

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.inverse_hessian, self.line = inverse_hessian(chain), LineSearch(chain)
        boldness = _BOLDNESS if self.task.is_frugal else 1.0
        self.first_step, self.longest_step = boldness * _FIRST_STEP, boldness * _LONGEST_STEP

    def begin(self, point: Node, coordinates: Node, shift: Node | float) -> None:
        super().begin(point, coordinates, shift)
        self.line.length = 1.0

    def shift(self) -> Node:
        return self.line.length * self.direction

    def tell(self, found: Evaluation, negligible_gain: Node) -> Node:
        is_start = self.evaluations < 1.0
        self.evaluations += 1.0
        coordinates = self.window.coordinates(found.point)
        with self.when(is_start):
            self.coordinates, self.energy, self.gradient = coordinates, found.energy, 0.0
            self.inverse_hessian.updates, self.stalls = 0.0, 0.0
        self.inverse_hessian.begin_step()

        gradient = self._usable_gradient(found)
        step = self.window.shift_between(self.coordinates, coordinates)
        change = where(equal(step, 0.0), 0.0, gradient - self.gradient)
        products = step @ step, -(self.gradient @ step), step @ change, change @ change
        gradient, step, change, step_squared, predicted, curvature, change_squared = (
            self.program.hold(gradient, step, change, *products)
        )
        gain = self.energy - found.energy
        is_finite = abs(found.energy) < math.inf
        decreased = is_finite & decreases_enough(gain, predicted)
        flattened = flattens_enough(curvature, predicted) & (change_squared < math.inf)
        far_enough = self.line.has_tried_enough | (step_squared >= self.longest_step**2)
        taken = decreased & (flattened | far_enough)
        rounding = self._resolution
        line_failed = ~is_start & ~taken & self._is_exhausted(step_squared, rounding)
        # A failed quasi-Newton step gets a second chance along the gradient.
        failed = (is_start & ~is_finite) | (line_failed & (self.inverse_hessian.updates < 1.0))

        with self.when(taken | is_start):
            self._move_to(found, coordinates, gradient)
        with self.when(taken & flattened):
            self.inverse_hessian.update(step, change, curvature)
        stalled = line_failed | (taken & (gain <= apply(Op.LARGER, negligible_gain, rounding)))
        self.stalls = where(stalled, self.stalls + 1.0, where(taken, 0.0, self.stalls))
        self.inverse_hessian.updates = where(line_failed, 0.0, self.inverse_hessian.updates)
        self.line.narrow(decreased, gain, predicted)
        with self.when((taken | is_start | line_failed) & ~failed):
            self._choose_direction()
        return failed | (self.stalls >= _MOST_STALLS) | ~(self.derivative < 0.0)

    def _is_exhausted(self, step_squared: Node, rounding: Node) -> Node:
        """Whether a shorter step along this line could no longer change anything."""
        no_gain = abs(self.line.length * self.derivative) <= rounding
        return no_gain | (step_squared <= self.space.epsilon**2) | self.line.has_failed

    def _choose_direction(self) -> None:
        """Begin a line search: along the quasi-Newton step if there is one that leads down."""
        inverse_hessian, space = self.inverse_hessian, self.space
        downhill = self.hold(where(space.is_blocked(self.x, -self.gradient), 0.0, -self.gradient))
        with self.when(inverse_hessian.updates > 0.0):
            newton = self.hold(inverse_hessian.times(downhill))
            blocked = space.is_blocked(self.x, newton) | space.is_blocked(self.x, -self.gradient)
            self.direction = where(blocked, 0.0, newton)
            derivative, longest = self.program.hold(
                self.gradient @ self.direction, abs(self.direction).max()
            )
            self.derivative = derivative
            self.line.begin(apply(Op.SMALLER, self.longest_step / longest, 1.0))
            leads_down = (derivative < 0.0) & (longest < math.inf)
            inverse_hessian.updates = where(leads_down, inverse_hessian.updates, 0.0)
        with self.when(inverse_hessian.updates < 1.0):
            longest = self.hold(abs(downhill).max())
            self.direction = downhill * where(longest > 0.0, self.first_step / longest, 0.0)
            self.derivative = self.gradient @ self.direction
            self.line.begin(1.0)
