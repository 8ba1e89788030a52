"""The temperature of a chain in the default method, which follows the objective's changes."""

from __future__ import annotations

import math

import numpy as np

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.methods.metropolis import count_rejection, set_temperature
from gpu_anneal.methods.state import Component, Field

REJECTIONS_PER_COOLING = 5
# The estimate of the energy scale shrinks and grows by these factors, and so settles where about
# a quarter of the rises lie below it. This is the stochastic approximation of Robbins and Monro
# (1951).
_SHRINK, _GROW = 0.55, 1.2
# A rise below this share of the estimate takes it halfway there, on a log scale.
_FAR_BELOW = 1e-6
# Rounding may change a value by so many units in its last place.
_ROUNDING_ULPS = 256
# It is judged in double precision, as single precision has no digits to spare for it.
_EPSILON = float(np.finfo(np.float64).eps)


class Thermostat(Component):
    """A chain's temperature control: it estimates a typical uphill move, and does the cooling."""

    # A low quantile of the rises that moves across the whole box cause.
    energy_scale = Field()
    cooling = Field()

    def measure(self, rise: Node) -> None:
        """Update `energy_scale`, a running quantile, with the energy increase of one wide move."""
        with self.when((rise > 0.0) & (rise < math.inf)):
            nudged = self.energy_scale * where(rise < self.energy_scale, _SHRINK, _GROW)
            # A first rise can be too large by many decades, which nudges would take ages to undo.
            halfway = apply(Op.SQRT, self.energy_scale) * apply(Op.SQRT, rise)
            nudged = where(rise < _FAR_BELOW * self.energy_scale, halfway, nudged)
            self.energy_scale = where(self.energy_scale > 0.0, nudged, rise)

    def count_rejection(self) -> None:
        count_rejection(self.chain, REJECTIONS_PER_COOLING, self.cool)

    def cool(self) -> None:
        set_temperature(self.chain, self.chain.temperature * self.cooling)

    def rounding(self, energy: Node) -> Node:
        """The largest change of `energy` that could be mere rounding error.

        Chasing gains that small would herd the chains into one of several equal minima.
        """
        size = where(abs(energy) < math.inf, abs(energy), 0.0)
        return _ROUNDING_ULPS * _EPSILON * size + _EPSILON**1.5 * self.energy_scale
