"""The settings of the default method, and its rounds.

Each round starts afresh and is twice as long as the last, so no length has to be chosen, and the
rounds that were too short cost no more than the last one: compare Luby, Sinclair and Zuckerman,
"Optimal speedup of Las Vegas algorithms" (1993).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gpu_anneal.methods.base import Algorithm, Assessment, ChainView, Checks, Method, Phase
from gpu_anneal.methods.penalty import PROBES
from gpu_anneal.methods.state import Chain
from gpu_anneal.methods.task import Task
from gpu_anneal.problem import checks
from gpu_anneal.problem.sweep import Each

from . import evidence, exchange, polish
from .anneal import Annealing
from .budget import budget_for
from .quench import HOP, POLISH, Quenching
from .temperature import Thermostat

# One more round from here still fits a step counter of 32 bits.
_LAST_ROUND_START = 2**29
# The engine samples the chains each time that the run has grown by this share.
_GROWTH_BETWEEN_SAMPLES = 1 / 16
_SAMPLES_IN_POLISH = 8
# Feasible points can take this many times longer to find than a minimum.
_PATIENCE_FOR_FEASIBLE = 8
# Rounding in single precision must stay below this share of a typical change of the objective.
_RESOLUTION = 0.01


@dataclass(frozen=True)
class Adaptive(Method):
    """The default method: annealing, basin hopping and a local search, with nothing to tune.

    Any number may be an `Each`.

    Parameters
    ----------
    effort : float
        Scales the least work before a search may end, and its default budget.
    agree : int
        How many chains must have found the best point.
    exchange : {None, "resample"}
        With "resample", poor chains hop on from the best points of their group of four.
    """

    effort: float | Each = 1.0
    agree: int | Each = 4
    exchange: str | None = None

    name = "adaptive"
    checks: ClassVar[Checks] = {
        "effort": checks.positive,
        "agree": checks.count,
        "exchange": partial(checks.choice, choices=["resample"]),
    }

    def algorithm(self, task: Task, chains: int | None, maxfun: int | None) -> Algorithm:
        return Rounds(task, chains, maxfun)


class Rounds(Algorithm):
    """Rounds of annealing, hopping and polishing, until the evidence or the budget ends them."""

    stages = (Annealing, Quenching)

    def __init__(self, task: Task, chains: int | None, maxfun: int | None):
        self.budget = budget_for(task, chains, maxfun)
        super().__init__(task, self.budget.chains)
        self.effort = task.setting_by_cell("effort")
        self.agree = task.setting_by_cell("agree")
        self.group_size = exchange.GROUP_SIZE if task.settings["exchange"] else 1

    def phases(self) -> Iterator[Phase]:
        if self.task.problem.constraints:
            yield Phase(Annealing, -PROBES, 0, sample_every=PROBES)
        start = 0
        for number in itertools.count():
            # The first round only draws a start: many problems yield to a local search at once.
            annealing_steps = self.budget.annealing_steps * 2**number if number else 1
            hopping_steps = self.budget.hopping_steps * 2**number

            yield (annealing := self._phase(Annealing, start, annealing_steps))
            yield (hopping := self._phase(Quenching, annealing.end, hopping_steps))
            yield (polishing := self._polish(hopping.end))

            start = polishing.end
            if start > _LAST_ROUND_START:
                return

    def assess(self, phase: Phase, chains: ChainView) -> Assessment:
        if phase.variant != POLISH:
            return Assessment()
        spent, effort = chains.evaluations, self.effort[chains.cells]
        least = effort * self.budget.least_evaluations
        # The next round costs about as much as all so far.
        budget_spent = 2 * spent > effort * self.budget.most_evaluations
        if (spent < least).all():
            return Assessment(budget_spent=budget_spent, next_evaluations=spent)
        agree = self.agree[chains.cells]
        patience = _PATIENCE_FOR_FEASIBLE if self.task.problem.constraints else 1
        has_no_point = chains.read(Chain.best_fun).min(axis=1) == np.inf
        return Assessment(
            convinced=(spent >= least) & evidence.is_convincing(self, chains, agree),
            too_few_chains=(spent >= least) & (self.groups < agree),
            nothing_found=(spent >= patience * least) & has_no_point,
            budget_spent=budget_spent,
            next_evaluations=spent,
        )

    def between_phases(self, phase: Phase, chains: ChainView) -> dict[str, np.ndarray]:
        has_annealed = phase.stage is Annealing and phase.start > 0
        return {Chain.x: exchange.resampled(chains)} if self.group_size > 1 and has_annealed else {}

    def final_polish(self, start: int) -> Phase | None:
        return self._polish(start)

    def state_to_polish(self, fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return polish.state_in_higher_precision(fields)

    def value_scale(self, chains: ChainView) -> np.ndarray:
        return np.median(chains.read(Thermostat.energy_scale), axis=1)

    def tolerance(self, chains: ChainView) -> np.ndarray:
        return evidence.tolerance(self.task, chains)

    def doubts(self, chains: ChainView, hits: np.ndarray) -> Any:
        doubtful = hits < self.agree[chains.cells]
        if self.task.real != np.float64:
            rounding = self.task.space.epsilon * abs(chains.read(Chain.best_fun).min(axis=1))
            scale = self.value_scale(chains)
            doubtful |= (rounding > _RESOLUTION * scale) & (scale > 0)
        return doubtful

    def _phase(self, stage: type[Annealing | Quenching], start: int, steps: int) -> Phase:
        sample_every = max(int(start * _GROWTH_BETWEEN_SAMPLES), self.budget.sample_every)
        return Phase(stage, start, start + steps, sample_every, HOP)

    def _polish(self, start: int) -> Phase:
        steps = polish.most_steps(self.task.size)
        sample_every = steps // _SAMPLES_IN_POLISH
        return Phase(Quenching, start, start + steps, sample_every, POLISH, may_idle=True)
