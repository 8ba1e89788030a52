"""What all descents to a local minimum share. Their steps are projected on the box.

Variables that press against a bound are left out of the step, as in Bertsekas, "Projected Newton
methods for optimization problems with simple constraints" (1982). Steps and gradients are in the
units of the chain's window, so those of the variables do not matter.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

from gpu_anneal.graph.node import Node, where
from gpu_anneal.methods.state import Chain, Component, Evaluation, Field
from gpu_anneal.methods.window import ChainWindow


class Descent(Component, ABC):
    """A local search that takes one evaluation at a time.

    Call `begin`, then evaluate `trial()` and pass the result to `tell` until that returns true.
    """

    # The lowest point so far, and what is known of it.
    x = Field("variable")
    coordinates = Field("variable")
    fun = Field()
    energy = Field(alias="fun")
    gradient = Field("variable")
    constraint_values = Field("constraint")
    # The way from there to the next trial, or its direction.
    direction = Field("variable")
    evaluations = Field()

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.window = ChainWindow(chain)

    def begin(self, point: Node, coordinates: Node, shift: Node | float) -> None:
        """Start a new local search at `point` moved by `shift`, in widths of the window.

        `coordinates` are the window coordinates of `point`.
        """
        self.x, self.coordinates, self.direction = point, coordinates, shift
        self.evaluations = 0.0

    def begin_at(self, point: Node) -> None:
        self.begin(point, self.coordinates, 0.0)

    def shift(self) -> Node:
        """The way from the lowest point to the next trial."""
        return self.direction

    def trial(self) -> Node:
        """The next point to evaluate: at first the start itself."""
        ahead = self.coordinates + self.shift() * self.window.width
        return self.window.point_after(self.x, self.coordinates, ahead)

    @abstractmethod
    def tell(self, found: Evaluation, negligible_gain: Node) -> Node:
        """Take in the evaluation of the trial, and return whether the descent is over."""

    @property
    def _resolution(self) -> Node:
        """The least gain that the energy has the digits to show."""
        return 2 * self.space.epsilon * abs(self.energy)

    def _usable_gradient(self, found: Evaluation) -> Node:
        """The gradient in units of the window, with entries that are not finite set to 0."""
        assert found.gradient is not None
        gradient = self.window.slope(found.point, found.gradient)
        return where(abs(gradient) < math.inf, gradient, 0.0)

    def _move_to(self, found: Evaluation, coordinates: Node, gradient: Node) -> None:
        self.x, self.coordinates = found.point, coordinates
        self.fun, self.gradient = found.fun, gradient
        if found.constraints is not None:
            self.energy, self.constraint_values = found.energy, found.constraints.values
