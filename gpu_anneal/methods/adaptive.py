"""The default method: rounds of doubling length, in which each chain anneals, hops and polishes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from gpu_anneal.problem import checks
from gpu_anneal.problem.sweep import Each
from gpu_anneal.status import Status

from . import evidence
from .annealing import Annealing
from .chain import Chain
from .exchange import GROUP, resampled
from .hopping import FINISH, HOP, POLISH, Hopping, HoppingChain
from .pacing import pacing
from .penalty import PROBES
from .rule import Observer, Phase, Rule
from .settings import Checks, Method
from .task import Task

# One more round from here still fits a 32-bit tick.
_LAST_TICK = 2**29


@dataclass(frozen=True)
class Adaptive(Method):
    """Annealing, basin hopping and a quench, with nothing to tune. Any number may be an `Each`.

    effort: scales the least work before a search may end, and its default budget.
    agree: how many chains must have found the best point.
    exchange: "resample" lets poor chains hop on from the best points of their group of four.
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

    def rule(self, task: Task, chains: int | None) -> Rule:
        return AdaptiveRule(self, task, chains)


class AdaptiveRule(Rule):
    chain_type = HoppingChain
    radius = evidence.SAME_PLACE
    carried_over = (*Chain.declare({"variable": 0}), "spread")

    def __init__(self, settings: Adaptive, task: Task, chains: int | None):
        self.annealing, self.hopping = Annealing(task), Hopping(task)
        count = task.problem.constraint_count
        super().__init__(
            task,
            constraint=count,
            function=count + bool(count),
            **self.hopping.quench.curvature.sizes,
        )
        self.stages = (self.annealing, self.hopping)
        self.effort = task.problem.sweep.by_cell(settings.effort)
        self.agree = task.problem.sweep.by_cell(settings.agree)
        self.group = GROUP if settings.exchange else 1
        self.pacing = pacing(task, chains)
        self.chains = self.pacing.chains

    def phases(self) -> Iterator[Phase]:
        """The first round does not anneal: many problems yield to a quench from the start."""
        if self.task.problem.constraints:
            yield Phase(self.annealing, -PROBES, 0, PROBES)
        tick = 0
        for number in itertools.count():
            lengths = (
                (self.annealing, self.pacing.annealing_ticks << number if number else 1),
                (self.hopping, self.pacing.hopping_ticks << number),
            )
            for stage, length in lengths:
                yield Phase(stage, tick, tick + length, max(tick // 16, self.pacing.spacing), HOP)
                tick += length
            polish = self._polish(tick, POLISH)
            yield polish
            tick = polish.end

    def finishing_phase(self, tick: int) -> Phase:
        return self._polish(tick, FINISH)

    def _polish(self, tick: int, option: int) -> Phase:
        length = 1000 + 100 * self.task.size
        return Phase(self.hopping, tick, tick + length, length // 8, option, may_idle=True)

    def judge(self, phase: Phase, chains: Observer, has_target: bool) -> np.ndarray:
        status = np.full(len(chains.cells), Status.RUNNING)
        if phase.option != POLISH:
            return status
        effort = self.effort[chains.cells]
        # Stop now if the next round would overrun.
        spent = 2 * chains.effort() > effort * self.pacing.budget
        status[(spent & (not self.task.limited)) | (phase.end > _LAST_TICK)] = Status.BUDGET_SPENT
        if chains.maxfun is not None and not has_target:
            status[spent & (2 * chains.effort() > chains.maxfun)] = Status.MAXFUN
        least = effort * self.pacing.least_effort
        ripe = chains.effort() >= least
        if not has_target and not self.task.limited:
            status[ripe & (self.groups < self.agree[chains.cells])] = Status.UNCONFIRMED
        if ripe.any():
            # Feasible points can be much harder to find than a minimum.
            overdue = chains.effort() >= least * (8 if self.task.problem.constraints else 1)
            status[overdue & (chains.read("best_fun").min(axis=1) == np.inf)] = (
                Status.NO_FINITE_VALUE
            )
            if not has_target:
                met = evidence.is_convincing(self, chains, self.agree[chains.cells])
                status[ripe & met] = Status.EVIDENCE_MET
        return status

    def least_hits(self, cells: np.ndarray) -> np.ndarray:
        return self.agree[cells]

    def exchange(self, phase: Phase, chains: Observer) -> dict[str, np.ndarray]:
        after_annealing = phase.stage is self.annealing and phase.start > 0
        return {"x": resampled(chains)} if self.group > 1 and after_annealing else {}

    def tolerance(self, chains: Observer) -> np.ndarray:
        return evidence.tolerance(self.task, chains)
