"""The augmented Lagrangian, with which a chain polishes a minimum that lies on many constraints.

Unlike the exact penalty it has no kinks, so a descent converges quickly. After each descent the
multipliers are updated, and the next one ends closer to the constraints: Nocedal and Wright,
"Numerical Optimization" (2006), sections 17.3 and 17.4.
"""

from __future__ import annotations

from gpu_anneal.graph.node import Node, clamp, data

from .penalty import Penalty
from .state import Chain, Component, Field

# The first descent may end outside a constraint by about this share of its scale.
_FIRST_VIOLATION = 0.03
# The stiffness grows by this factor after each descent.
_STIFFENING = 4.0


class AugmentedLagrangian(Component):
    """The objective plus a smooth quadratic penalty, shifted by Lagrange multipliers.

    Each constraint has a multiplier estimate and a penalty parameter, its `stiffness`.
    """

    multipliers = Field("constraint")
    stiffness = Field("constraint", initial=1.0)

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.penalty = Penalty(chain)

    def begin(self) -> None:
        self.multipliers = 0.0
        self.stiffness = self.penalty.weights / (_FIRST_VIOLATION * self.penalty.scales)

    def energy(self, fun: Node, values: Node) -> Node:
        """The value of the augmented Lagrangian, without the terms that are constant in x."""
        stretch = self._stretch(values)
        return fun + 0.5 * (self.stiffness @ (stretch * stretch))

    def update(self, values: Node) -> None:
        """Update the multipliers and stiffen the penalty, from the constraints after a descent."""
        self.multipliers = self.hold(self.stiffness * self._stretch(values))
        self.stiffness *= _STIFFENING

    def _stretch(self, values: Node) -> Node:
        """The signed violation of each constraint, shifted by multiplier / stiffness."""
        constraints = self.penalty.constraints
        shifted = values + self.multipliers / self.stiffness
        return shifted - clamp(shifted, data(constraints.lower), data(constraints.upper))
