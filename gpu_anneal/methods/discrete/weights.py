"""A penalty for constraints, whose weights keep a chain near the edge of the feasible points.

A weight rises while its constraint is violated, and falls otherwise: compare Morris, "The breakout
method for escaping from local minima" (1993).
"""

from __future__ import annotations

from gpu_anneal.graph.node import Node, clamp, data, where
from gpu_anneal.methods.state import Component, Field

# Weights stay within this factor of 1, even if nothing is feasible.
_RANGE = 1e100
# After this share of a round no weight falls, so that the round ends on a feasible point.
_LENIENT_SHARE = 0.85


class Weights(Component):
    """The weight of each constraint, and its violation at the point where the chain stands."""

    weights = Field("constraint", initial=1.0)
    violations = Field("constraint")

    def energy(self, fun: Node, values: Node) -> Node:
        assert self.task.problem.constraints is not None
        return fun + self.weights @ self.task.problem.constraints.violations(values)

    @property
    def penalty(self) -> Node:
        return self.weights @ self.violations

    def adapt(self, rate: float, progress: Node) -> None:
        """Raise the weights of violated constraints by the share `rate`, and lower the others."""
        constraints = self.task.problem.constraints
        assert constraints is not None
        is_violated = self.violations > data(constraints.tolerance)
        is_feasible = self.hold(where(is_violated, 1.0, 0.0).sum() < 1.0)
        decay = where(is_feasible, rate / 2, rate / (4 * constraints.count))
        decay = where(progress < _LENIENT_SHARE, decay, 0.0)
        factors = where(is_violated, 1.0 + rate, 1.0 - decay)
        self.weights = clamp(self.weights * factors, 1 / _RANGE, _RANGE)
