"""A penalty for constraints, whose weights keep a chain near the edge of the feasible points.

A weight rises while its constraint is violated, and falls otherwise: compare Morris, "The breakout
method for escaping from local minima" (1993).
"""

from __future__ import annotations

from gpu_anneal.graph.node import Node, clamp, data, where
from gpu_anneal.methods.penalty import WeightedViolations
from gpu_anneal.methods.state import Field

# Weights stay within this factor of 1, even if nothing is feasible.
_RANGE = 1e30
# A chain is trapped if a weight has grown by this factor in vain. It then drops to this share of
# where it began, which lets the chain wander off.
_MOST_GROWTH, _RELEASE = 1e6, 0.1
# A weight falls at this share of the rate at which it rises. While some constraint is violated, all
# weights divide the second share among them.
_DECAY_IF_FEASIBLE, _SHARED_DECAY = 1 / 2, 1 / 4
# After this share of a round no weight falls, so that the round ends on a feasible point.
_LENIENT_SHARE = 0.85


class Weights(WeightedViolations):
    """The weight of each constraint, and its violation at the point where the chain stands."""

    weights = Field("constraint", initial=1.0)
    violations = Field("constraint")
    # Each weight when its constraint last held, or 0.
    last_enough = Field("constraint")

    @property
    def penalty(self) -> Node:
        return self.weights @ self.violations

    def adapt(self, rate: float, progress: Node) -> None:
        """Raise the weights of violated constraints by the share `rate`, and lower the others."""
        constraints = self.constraints
        is_violated = self.violations > data(constraints.tolerance)
        is_feasible = self.hold(where(is_violated, 1.0, 0.0).sum() < 1.0)
        decay = where(
            is_feasible, rate * _DECAY_IF_FEASIBLE, rate * _SHARED_DECAY / constraints.count
        )
        is_lenient, enough = progress < _LENIENT_SHARE, self.last_enough
        factors = where(is_violated, 1.0 + rate, 1.0 - where(is_lenient, decay, 0.0))
        is_trapped = is_lenient & (enough > 0.0) & (self.weights > _MOST_GROWTH * enough)
        adapted = where(is_trapped & is_violated, _RELEASE * enough, self.weights * factors)
        self.weights = clamp(adapted, 1 / _RANGE, _RANGE)
        self.last_enough = where(is_lenient & ~is_violated, self.weights, enough)

    def restart(self) -> None:
        """Take back what the weights gained at the end of the last round."""
        self.weights = where(self.last_enough > 0.0, self.last_enough, self.weights)
