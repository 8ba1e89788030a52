"""Polishing: a descent from each chain's best point, as far as rounding lets it go."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from gpu_anneal.graph.node import Node, constant
from gpu_anneal.graph.operations import Kind
from gpu_anneal.methods.local.descent import Descent
from gpu_anneal.methods.penalty import Penalty
from gpu_anneal.methods.state import Chain, Component, Field

# A polish is cut off after this many evaluations, and so many more for each variable.
_STEPS, _STEPS_PER_VARIABLE = 1000, 100


def most_steps(variables: int) -> int:
    return _STEPS + _STEPS_PER_VARIABLE * variables


class Polishing(Component):
    """What a chain knows about the last polish of its best point."""

    # The best energy after that polish, and the steepest slope that was left.
    energy = Field(initial=math.nan)
    slope = Field()
    # 1 if the best energy was computed in a lower precision, so that it must be replaced.
    is_outdated = Field()

    def __init__(self, chain: Chain, descent: Descent):
        super().__init__(chain)
        self.descent = descent
        self.penalty = Penalty(chain)

    def is_needed(self) -> Node:
        """Whether the chain has never polished, or has found a better point since."""
        return ~(self.chain.best_energy >= self.energy)

    def end_descent(self) -> None:
        finished = constant(True, Kind.BOOL)
        if self.task.problem.constraints:
            # A descent that slid off a constraint goes again, with a greater weight.
            finished = ~self.penalty.reweigh(self.descent.violations, strictly=True)
            self.descent.begin(self.chain.best_x)
        with self.when(finished):
            self.energy, self.slope = self.chain.best_energy, abs(self.descent.gradient).max()


def state_in_higher_precision(fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The fields of some chains, changed so that every chain polishes again."""
    kept = {name: values for name, values in fields.items() if name != Polishing.energy}
    return kept | {Polishing.is_outdated: np.ones_like(fields[Polishing.is_outdated])}
