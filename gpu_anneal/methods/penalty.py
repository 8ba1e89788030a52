"""An exact penalty for constraints, whose weights each chain finds for itself.

Chains minimise `fun + weights @ violations`. Once each weight exceeds its constraint's Lagrange
multiplier, the minimum of that lies exactly on the constraints, in a kink that the local search can
follow: Han and Mangasarian, "Exact penalty functions in nonlinear programming" (1979). A weight
that is far too large makes the kink hard to follow, so weights also decay.
"""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import STEP
from gpu_anneal.problem.constraints import Constraints

from .base import Stage
from .state import PHASE_START, Chain, Component, Field

# Random points, before step 0, from which a chain learns the scales of the functions.
PROBES = 8
# The factors of a weight after a descent that violates its constraint, and after one that meets it.
_RAISE, _DECAY = 3.0, 0.95
# Weights stay within this factor of where they began, even if nothing is feasible.
_RANGE = 1e12
# A rough local search ends a little off the kink, by less than this share of a constraint's scale.
_NEARLY = 1e-3


class WeightedViolations(Component):
    """A penalty that is a weighted sum of the violations. A subclass sets the weights."""

    weights: Field

    def energy(self, fun: Node, values: Node) -> Node:
        return fun + self.weights @ self.constraints.violations(values)

    @property
    def constraints(self) -> Constraints:
        assert self.task.problem.constraints is not None
        return self.task.problem.constraints


class Penalty(WeightedViolations):
    """The exact penalty, whose weights start from random probes and adapt after each descent."""

    weights = Field("constraint")
    # For the objective and for each constraint: its value at the last probe, and a typical change.
    last_fun, fun_scale = Field(), Field()
    last_values, scales = Field("constraint"), Field("constraint")

    def probe(self, fun: Node, values: Node) -> None:
        """Update the typical changes of the objective and constraints from a random point.

        After the last such point, each weight starts at the objective's scale over its
        constraint's.
        """
        self.fun_scale = _least_change(self.fun_scale, fun - self.last_fun)
        self.scales = _least_change(self.scales, values - self.last_values)
        self.last_fun, self.last_values = fun, values
        with self.when(STEP >= -1):
            self.fun_scale = where(self.fun_scale < math.inf, self.fun_scale, 1.0)
            self.scales = where(self.scales < math.inf, self.scales, 1.0)
            self.weights = self.fun_scale / self.scales

    def reweigh(self, values: Node, strictly: bool) -> Node:
        """Raise the weights of violated constraints, and lower the others. Returns if any rose."""
        violations = self.constraints.violations(values)
        violated = violations > (self.constraints.tolerance if strictly else _NEARLY * self.scales)
        first_weights = self.fun_scale / self.scales
        raised = violated & (self.weights < _RANGE * first_weights)
        any_raised = self.hold(where(raised, 1.0, 0.0).sum() > 0.0)
        decayed = where(violated, 1.0, _DECAY) * self.weights
        decayed = apply(Op.LARGER, decayed, first_weights / _RANGE)
        self.weights = where(raised, _RAISE * self.weights, decayed)
        return any_raised


def _least_change(so_far: Node, change: Node) -> Node:
    """The running minimum of the nonzero changes between probes.

    Unlike a mean, it is not thrown off by one huge value near a pole.
    """
    least = apply(Op.SMALLER, where(abs(change) > 0.0, abs(change), math.inf), so_far)
    return where(STEP > PHASE_START, least, math.inf)


class PenalisedStage(Stage):
    """A stage that minimises the objective plus the `Penalty`."""

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.penalty = Penalty(chain)

    def energy(self, fun: Node, values: Node) -> Node:
        return self.penalty.energy(fun, values)
