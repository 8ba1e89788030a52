"""Polishing: a local search that refines each chain's best point to full precision."""

from __future__ import annotations

import math

import numpy as np

from gpu_anneal.graph.node import Node, where
from gpu_anneal.methods.base import ChainView
from gpu_anneal.methods.lagrangian import AugmentedLagrangian
from gpu_anneal.methods.local.descent import Descent
from gpu_anneal.methods.penalty import Penalty
from gpu_anneal.methods.state import Chain, Component, Field

# A polish is cut off after this many evaluations, and so many more for each variable.
_STEPS, _STEPS_PER_VARIABLE = 1000, 100
# With constraints, a first descent of this length is followed by so many on the Lagrangian.
_FIRST_STEPS, _FIRST_STEPS_PER_VARIABLE, _SMOOTH_DESCENTS = 100, 5, 8


def most_steps(variables: int) -> int:
    return _STEPS + _STEPS_PER_VARIABLE * variables


class Polishing(Component):
    """The local search that refines a chain's best point to full precision.

    With constraints it is a series of descents: one on the exact penalty, several on the augmented
    Lagrangian, and then the exact penalty again.
    """

    # The best energy after that polish, and the steepest slope that was left.
    energy = Field(initial=math.nan)
    slope = Field()
    # The best energy after the first round in which the chain had one. The host sets it.
    first_energy = Field(initial=math.inf)
    # 1 if the best energy was computed in a lower precision, so that it must be replaced.
    is_outdated = Field()
    # With constraints, the descents that this polish has made.
    descents = Field()

    def __init__(self, chain: Chain, descent: Descent):
        super().__init__(chain)
        self.descent = descent
        self.penalty, self.lagrangian = Penalty(chain), AugmentedLagrangian(chain)

    def is_needed(self) -> Node:
        """Whether the chain has never polished, or has found a better point since."""
        return ~(self.chain.best_energy >= self.energy)

    def begin(self) -> None:
        if self.task.problem.constraints:
            self.descents = 0.0
            self.lagrangian.begin()

    @property
    def uses_lagrangian(self) -> Node:
        """Whether the current descent minimises the augmented Lagrangian, not the exact penalty.

        That holds for the `_SMOOTH_DESCENTS` descents after the first one of a constrained polish.
        """
        return (self.descents > 0.0) & (self.descents <= _SMOOTH_DESCENTS)

    def is_taking_long(self) -> Node:
        """Whether the first descent of a constrained polish has used up its evaluations."""
        most = _FIRST_STEPS + _FIRST_STEPS_PER_VARIABLE * self.task.size
        return (self.descents < 1.0) & (self.descent.evaluations > most)

    def after_step(self, descent_is_over: Node) -> None:
        if not self.task.problem.constraints:
            with self.when(descent_is_over):
                self._finish()
            return
        descent = self.descent
        with self.when(descent_is_over | self.is_taking_long()):
            is_smooth, goes_on = self.uses_lagrangian, self.descents <= _SMOOTH_DESCENTS
            with self.when(is_smooth):
                self.lagrangian.update(descent.constraint_values)
            self.descents += 1.0
            descent.begin_at(self.hold(where(goes_on, descent.x, self.chain.best_x)))
            with self.when(~goes_on):
                # A descent that slid off a constraint goes again, with a greater weight.
                has_slid = self.penalty.reweigh(descent.constraint_values, strictly=True)
                with self.when(~has_slid):
                    self._finish()

    def _finish(self) -> None:
        self.energy, self.slope = self.chain.best_energy, abs(self.descent.gradient).max()


def note_first_energies(chains: ChainView) -> dict[str, np.ndarray]:
    """State changes after a round, that give a first energy to the chains that had none."""
    first, best = chains.read(Polishing.first_energy), chains.read(Chain.best_energy)
    return {Polishing.first_energy: np.where(first < math.inf, first, best)}


def every_chain_again(chains: ChainView) -> dict[str, np.ndarray]:
    """State changes that make every chain polish again, after a switch to higher precision."""
    energies = chains.read(Polishing.energy)
    return {
        Polishing.energy: np.full_like(energies, math.nan),
        Polishing.is_outdated: np.ones_like(energies),
    }


def only_the_leader(chains: ChainView) -> dict[str, np.ndarray]:
    """State changes that mark every chain but the best of each cell as already polished."""
    energies, cells = chains.read(Chain.best_energy), np.arange(len(chains.cells))
    leaders = energies.argmin(axis=1)
    energies[cells, leaders] = chains.read(Polishing.energy)[cells, leaders]
    return {Polishing.energy: energies}
