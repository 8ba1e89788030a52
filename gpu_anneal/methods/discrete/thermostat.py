"""A temperature that finds itself, by steering the share of the uphill moves that pass.

That share means much the same in every problem, while a temperature does not. Compare Lam and
Delosme, "An efficient simulated annealing schedule: derivation" (1988).
"""

from __future__ import annotations

import math
from typing import NamedTuple

from gpu_anneal.graph.node import Node, apply, data, equal, exp, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import CHAIN, STEP
from gpu_anneal.methods.state import PHASE_LENGTH, PHASE_START, Component, Field

# In this last share of a round the temperature just fades, by this power of e. So the round ends in
# a local minimum, and anneals any changes that are far smaller than the usual ones.
_FADING_SHARE, _FADING = 0.15, 10.0
# The scale changes by up to twice this share at a time, and by less after a few passes than many.
_GAIN, _FEW_PASSES = 0.3, 4.0


class Cooling(NamedTuple):
    """The shares of the uphill moves that should pass: when a round begins, and when it ends."""

    hot: float
    cold: float


def progress_after(part: Node | float = 1.0) -> Node:
    """The share of the round that is over after this part of the current step."""
    steps, length = (apply(Op.INT_TO_REAL, count) for count in (STEP - PHASE_START, PHASE_LENGTH))
    return (steps + part) / length


class Tally(NamedTuple):
    """Of some moves, those that raise the objective: how many, how many pass, and their total."""

    uphill: Node
    passed: Node
    rise: Node

    @classmethod
    def of(cls, rise: Node, allowed: Node, rounding: Node) -> Tally:
        """The tally of one move, which passes if its `rise` is `allowed`."""
        is_uphill = (rise > rounding) & (rise < math.inf)
        uphill = where(is_uphill, 1.0, 0.0)
        return cls(uphill, where(rise <= allowed, uphill, 0.0), where(is_uphill, rise, 0.0))


class Thermostat(Component):
    """Cools a chain through each round, so that the share of passes falls geometrically."""

    # The size of a rise that would pass at the wanted rate. It is 0 until there has been a rise.
    scale = Field()

    def learn(self, tally: Tally, cooling: Cooling, progress: Node) -> None:
        """Adjust the scale after some moves, and set the chain's temperature for the next."""
        chain, first, last = self.chain, *(data(-math.log(share)) for share in cooling)
        rarity = first + (last - first) * progress
        faded = apply(Op.LARGER, (progress - 1.0) / _FADING_SHARE + 1.0, 0.0)

        expected = exp(-rarity) * tally.uphill
        error = (expected - tally.passed) / (0.5 * (expected + tally.passed) + _FEW_PASSES)
        is_steered = (chain.temperature > 0.0) & equal(faded, 0.0)
        steered = self.scale * where(is_steered, 1.0 + _GAIN * error, 1.0)
        mean_rise = tally.rise / apply(Op.LARGER, tally.uphill, 1.0)
        self.scale = where(equal(self.scale, 0.0), mean_rise, steered)

        # A chain that was given its start first finds the minimum next to it.
        refines_start = (PHASE_START < 2) & (self.task.problem.starts.shape[1] > CHAIN)
        usual = self.scale * (exp(-_FADING * faded**3) / rarity)
        chain.temperature = where(refines_start, 0.0, usual)
        chain.initial_temperature = apply(Op.LARGER, chain.initial_temperature, chain.temperature)
