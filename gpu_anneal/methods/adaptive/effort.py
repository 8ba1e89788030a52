"""Shares a round's effort between evolution and the other stages, by which of them is paying.

Evolution gets nothing while the chains agree without it, a little while they disagree, and most
once it has found the best point. Each of its runs has a larger population than the last, as in
Auger and Hansen, "A restart CMA evolution strategy with increasing population size" (2005).

Where each point costs a call, one run at a time gets furthest, and the other chains may rest.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gpu_anneal.methods.base import Phase
from gpu_anneal.methods.state import Chain
from gpu_anneal.methods.task import Calling, brood_size

from .evidence import Evidence
from .evolution import Evolution
from .polish import Polishing
from .rest import Rest

# The share of its phase that evolution gets on trial: in lockstep, by point, and in wide bounds.
_TRIAL, _TRIAL_BY_POINT, _TRIAL_IF_WIDE = 1 / 12, 1, 1 / 32
# The first samples of a run spread over this share of the box.
_FIRST_SPREAD = 0.2
# A run takes about so many generations, and so many more for each variable.
_GENERATIONS, _GENERATIONS_PER_VARIABLE = 100, 10
# Its population is at least this many times that of the last.
_GROWTH = 3

Changes = dict[str, np.ndarray]


class Effort:
    """The host's decisions about evolution, as changes to the chains' state."""

    def __init__(self, evidence: Evidence):
        self.evidence, self.chains = evidence, evidence.chains
        self.task = evidence.algorithm.task
        self.is_by_point = self.task.calling is Calling.BY_POINT

    @cached_property
    def is_running(self) -> np.ndarray:
        """A mask (cell, chain) of the chains that are in a run of evolution."""
        return self.chains.read(Evolution.is_running) > 0

    @cached_property
    def broods(self) -> np.ndarray:
        """By cell, the most broods that a generation has had; 0 before the first run."""
        return self.chains.read(Evolution.broods).max(axis=1)

    @cached_property
    def is_paying(self) -> np.ndarray:
        """By cell, whether evolution has found the best point, and nothing else has come near."""
        values, leads = self.evidence.values, self.chains.read(Evolution.leads) > 0
        is_first = self.evidence.of_leader(leads)
        if not is_first.any():
            return is_first
        return is_first & ~(self.evidence.is_near & ~leads & (values < np.inf)).any(axis=1)

    def _is_confirmed(self) -> np.ndarray:
        """By cell, whether a second chain has found the best point."""
        evidence = self.evidence
        # Until a chain has annealed, there is no scale to compare values by.
        is_same = evidence.has_best_value | (evidence.energy_scale == 0)[:, None]
        return (evidence.is_near & is_same & (evidence.values < np.inf)).sum(axis=1) > 1

    def before_evolution(self, phase: Phase, agree: np.ndarray) -> Changes:
        """Set the chains' allowance of the steps of a phase, and begin new runs."""
        evidence, brood = self.evidence, brood_size(self.task.size)
        trial = _TRIAL_BY_POINT if self.is_by_point else _TRIAL
        is_needless = (evidence.witnesses >= agree) | (self.is_by_point and self._is_confirmed())
        shares = np.select(
            [self.is_paying, is_needless, evidence.has_wide_bounds], [1, 0, _TRIAL_IF_WIDE], trial
        )
        allowances = (shares * (phase.end - phase.start)).astype(int) // brood * brood
        begins = ~self.is_running & (allowances > 0)[:, None]
        if self.is_by_point:
            # The chain that is worst off has the least to lose.
            is_worst = np.arange(begins.shape[1]) == evidence.values.argmax(axis=1)[:, None]
            begins &= is_worst & ~self.is_running.any(axis=1, keepdims=True)
        changes = {
            Evolution.allowance: np.broadcast_to(allowances[:, None], begins.shape),
            Evolution.to_beat: np.broadcast_to(evidence.best[:, None], begins.shape),
        }
        if not begins.any():
            return changes
        for name, new in self._new_runs(phase.start, allowances).items():
            old = self.chains.read(name)
            changes[name] = np.where(np.expand_dims(begins, tuple(range(2, old.ndim))), new, old)
        return changes

    def after_evolution(self) -> Changes:
        """Note the best values, and choose the chains that rest for the remainder of the round."""
        values = self.evidence.values
        changes = {Evolution.own_best: values}
        if self.is_by_point:
            is_first_run = (self.broods == 1) & ~self.evidence.has_wide_bounds
            has_run = self.chains.read(Evolution.allowance)[:, 0] > 0
            goes_on = has_run & self.is_running.any(axis=1) & (self.is_paying | is_first_run)
            # Where evaluations are scarce, chains begin one by one until a verdict is in sight.
            begun = (self.chains.read(Chain.accepted) > 0).sum(axis=1)
            begun = np.where(self._is_confirmed(), values.shape[1], begun)
            has_gained = self.evidence.best < self.chains.read(Evolution.to_beat)[:, 0]
            awake = np.select([goes_on, self.is_paying & has_gained], [0, 1], begun + 1)
            changes[Rest.is_resting] = 1.0 * (np.arange(values.shape[1]) >= awake[:, None])
        return changes

    def after_hopping(self) -> Changes:
        """Take the lead from evolution where it was beaten, and wake the chains that keep it."""
        values = self.evidence.values
        is_unbeaten = values >= self.chains.read(Evolution.own_best)
        leads = self.chains.read(Evolution.leads) * is_unbeaten
        changes = {Evolution.leads: leads}
        if self.is_by_point:
            changes[Rest.is_resting] = self.chains.read(Rest.is_resting) * (1 - leads)
            # Evolution polishes its own points, more finely than finite differences can.
            changes[Polishing.energy] = np.where(leads, values, self.chains.read(Polishing.energy))
        return changes

    def _new_runs(self, start: int, allowances: np.ndarray) -> dict[str, np.ndarray | float]:
        """The state with which each chain would begin a run."""
        evidence, task, cells = self.evidence, self.task, self.chains.cells
        # Once a second chain has confirmed a point, what is lacking is more runs like that one.
        broods = np.maximum(np.where(self._is_confirmed(), 1, _GROWTH) * self.broods, 1)
        if not self.is_by_point:
            generations = _GENERATIONS + _GENERATIONS_PER_VARIABLE * task.size
            broods = np.maximum(broods, allowances // (brood_size(task.size) * generations))

        low, high = (wall[cells, None] for wall in task.space.walls)
        anywhere = np.random.default_rng([task.seed, start, 1]).random(evidence.points.shape[1:])
        # Wide bounds say nothing of where to look, or how far. The chain's best point does.
        is_wide, best = evidence.has_wide_bounds[:, None, None], evidence.points
        is_from_best = is_wide | (self.broods == 0)[:, None, None]
        is_from_best = is_from_best & (evidence.values < np.inf)[..., None]
        sizes = np.maximum(abs(best), task.problem.box.near_zero[cells, None])
        spreads = np.minimum(_FIRST_SPREAD * (high - low), np.where(is_wide, sizes, np.inf))
        return dict.fromkeys((Evolution.path, Evolution.stalls, Evolution.settled), 0.0) | {
            Evolution.mean: np.where(is_from_best, best, low + (high - low) * anywhere),
            Evolution.matrix: spreads[..., None] * np.eye(task.size),
            Evolution.broods: broods[:, None],
            Evolution.lowest_level: np.inf,
            Evolution.is_running: 1.0,
        }
