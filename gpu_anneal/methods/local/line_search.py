"""The search for a step length along one direction, by Wolfe's weak conditions.

Unlike the strong conditions, these accept a step that has crossed a kink, which lets BFGS minimise
functions with `abs` and `max`: Lewis and Overton, "Nonsmooth optimization via quasi-Newton methods"
(2013).
"""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, clamp, where
from gpu_anneal.methods.state import Component, Field
from gpu_anneal.methods.task import Calling

# Wolfe's constants: the share of the predicted fall that a step must gain, and the share of the
# slope that it must lose.
_SUFFICIENT_DECREASE = 1e-4
_FLATTENING = 0.1
# Until a step has been too long, each is this many times the last.
_EXPANSION = 4.0
# An interpolated step is between these shares of one that was too long.
_SHORTEST_SHARE, _LONGEST_SHARE = 0.1, 0.5
# After this many trials any decrease will do, and after this many the search fails.
_ENOUGH_TRIALS, _MOST_TRIALS = 6, 48
# Finite differences are too coarse to repay so many, and each trial costs a call for each variable.
_MOST_TRIALS_BY_POINT = 12


class LineSearch(Component):
    """A bracketing line search: the next step length, and the limits found for it so far."""

    length = Field()
    too_short = Field()
    too_long = Field()
    trials = Field()

    def begin(self, length: Node | float) -> None:
        self.length, self.trials, self.too_short, self.too_long = length, 0.0, 0.0, math.inf

    @property
    def has_tried_enough(self) -> Node:
        return self.trials >= _ENOUGH_TRIALS

    @property
    def has_failed(self) -> Node:
        is_by_point = self.task.calling is Calling.BY_POINT
        return self.trials >= (_MOST_TRIALS_BY_POINT if is_by_point else _MOST_TRIALS)

    def narrow(self, decreased: Node, gain: Node, predicted: Node) -> None:
        """Choose the next length after a trial that was not taken."""
        self.trials += 1.0
        self.too_short = where(decreased, self.length, self.too_short)
        self.too_long = where(decreased, self.too_long, self.length)
        vertex_of_parabola = 0.5 * predicted / (predicted - gain)
        interpolated = clamp(vertex_of_parabola, _SHORTEST_SHARE, _LONGEST_SHARE)
        share = where(self.too_short > 0.0, 0.5, interpolated)
        between = self.too_short + share * (self.too_long - self.too_short)
        self.length = where(self.too_long < math.inf, between, _EXPANSION * self.length)


def decreases_enough(gain: Node, predicted: Node) -> Node:
    """Wolfe's first condition. `predicted` is the gain that the slope at the start promised."""
    return (gain > 0.0) & (gain >= _SUFFICIENT_DECREASE * predicted)


def flattens_enough(curvature: Node, predicted: Node) -> Node:
    """Wolfe's second condition. `curvature` is the step times the change of the gradient."""
    return (curvature > 0.0) & (curvature >= _FLATTENING * predicted)
