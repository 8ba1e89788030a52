"""The settings of the default method, and its rounds.

Each round starts afresh and is longer than the last by a factor, so no length has to be chosen, and
the rounds that were too short cost about as much as the last: compare Luby, Sinclair and Zuckerman,
"Optimal speedup of Las Vegas algorithms" (1993).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gpu_anneal.methods.base import (
    Algorithm,
    Assessment,
    ChainView,
    Checks,
    Method,
    Phase,
    Remark,
    Stage,
)
from gpu_anneal.methods.penalty import PROBES
from gpu_anneal.methods.state import Chain
from gpu_anneal.methods.task import Calling, Task
from gpu_anneal.methods.window import ChainWindow
from gpu_anneal.problem import checks
from gpu_anneal.problem.sweep import Each

from . import exchange, polish, single_precision
from .anneal import Annealing
from .budget import black_box_budget
from .challenge import Challenge, Noise, challenge_steps
from .evidence import Evidence
from .magnitudes import FEW, HALF, MOST, Centres, Magnitudes
from .quench import POLISH, Quenching
from .temperature import Thermostat
from .traced_budget import traced_budget

# One more round from here still fits a step counter of 32 bits.
_LAST_ROUND_START = 2**29
# The engine samples the chains each time that the run has grown by this share.
_GROWTH_BETWEEN_SAMPLES = 1 / 16
_SAMPLES_IN_POLISH, _LEAST_STEPS_TO_SAMPLE_POLISH, _SOONER_IF_ALONE = 8, 8, 4
# The trials of each variable in a challenge grow with the rounds, up to so many.
_MOST_TRIALS = 64
_DOUBLE_OVER_SINGLE_ROUNDING = float(np.finfo(np.float64).eps / np.finfo(np.float32).eps)
# A search gives up after so many times its least work with no feasible point, or no second value.
_PATIENCE_FOR_FEASIBLE, _PATIENCE_FOR_CONSTANT = 8, 4
# A search that lacks nothing but time for its best value to stand may overrun by this factor.
_OVERRUN = 2
# Where unanimous chains may hurry, their best value need stand this many times less long.
_CREDIT_IF_UNANIMOUS = 2
# Rounding in single precision must stay below this share of a typical change of the objective.
_RESOLUTION = 0.01

_AT_INFINITY = Remark("grows without limit", "grow without limit")
_NO_EFFECT = Remark("has no effect at x", "have no effect at x")
_UNDETERMINED = Remark(
    "is not determined: other values are as good", "are not determined: other values are as good"
)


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
    """A run of the default method: ever longer rounds of anneal, hop, challenge and polish.

    It ends when enough chains agree on the best value, or the budget is spent.
    """

    def __init__(self, task: Task, chains: int | None, maxfun: int | None):
        budget_for = traced_budget if task.calling is Calling.TRACED else black_box_budget
        self.budget = budget_for(task, chains, maxfun)
        super().__init__(task, self.budget.chains)
        self.step_cost = self.budget.step_cost or self.step_cost
        self.is_rough = self.step_cost.in_single > task.share_in_single
        rough_stages = single_precision.STAGES if self.is_rough else ()
        self.stages = (Quenching, *rough_stages, Annealing, Challenge)
        self.effort = task.setting_by_cell("effort")
        self.agree = task.setting_by_cell("agree")
        self.group_size = exchange.GROUP_SIZE if task.settings["exchange"] else 1

    @property
    def expected_seconds(self) -> float:
        return self.budget.seconds_to_verdict

    def phases(self) -> Iterator[Phase]:
        if self.task.problem.constraints:
            yield Phase(Annealing, -PROBES, 0, sample_every=PROBES)
        start = 0
        for number in itertools.count():
            length = self.budget.length(number)
            # The first round only draws a start: many problems yield to a local search at once.
            annealing_steps = round(self.budget.annealing_steps * length) if number else 1
            hopping_steps = round(self.budget.hopping_steps * length)
            testing_steps = challenge_steps(self.task.size, min(round(length), _MOST_TRIALS))
            polish_share = min(self.budget.first_polish * length, 1.0)

            annealing = self._phase(Annealing, start, annealing_steps)
            hopping = self._phase(Quenching, annealing.end, hopping_steps)
            challenge = self._phase(Challenge, hopping.end, testing_steps)
            if self.is_rough:
                challenge = replace(challenge, before_samples=single_precision.PrecisionCheck)
            if self.is_rough and number:
                yield from single_precision.with_rough_stages(annealing, hopping)
            else:
                yield from (annealing, hopping)
            yield challenge
            yield (polishing := self._polish(challenge.end, polish_share))

            start = polishing.end
            if start > _LAST_ROUND_START:
                return

    def assess(self, phase: Phase, chains: ChainView) -> Assessment:
        spent = chains.evaluations / self.effort[chains.cells]
        share = self.budget.share_if_unanimous
        if not _ends_round(phase) or spent.max() < share * self.budget.least_evaluations:
            return Assessment()
        evidence, agree = Evidence(self, chains), self.agree[chains.cells]
        may_hurry = evidence.is_unanimous if share < 1 else False
        is_ripe = spent >= np.where(may_hurry, share, 1) * self.budget.least(evidence.is_unclear)
        credit = self.budget.crowding * np.where(may_hurry, _CREDIT_IF_UNANIMOUS, 1)
        if (is_early := spent < self.budget.least_if_degenerate).any():
            is_ripe &= ~(is_early & evidence.is_degenerate)
        after_next_round = self.budget.growth * spent
        if self.is_rough:
            is_passed = chains.read(single_precision.PrecisionCheck.is_passed)[:, 0] > 0
            after_next_round /= np.where(is_passed, self.budget.gain_if_rough, 1)
        most = self.budget.most(evidence.is_unclear | evidence.has_wide_bounds)
        most_if_promising = self.budget.most_if_unclear * np.where(
            evidence.witnesses >= agree, _OVERRUN, 1
        )
        return Assessment(
            convinced=is_ripe & evidence.is_convincing(agree, credit),
            unbounded=is_ripe & evidence.is_at_infinity.any(axis=1),
            cannot_confirm=(is_ripe & (self.groups < agree)) | self._is_constant(evidence, spent),
            nothing_found=self._has_found_nothing(evidence, spent),
            budget_spent=after_next_round > most,
            next_evaluations=(self.budget.growth - 1) * chains.evaluations,
            promising=(evidence.witnesses > 1) & (after_next_round <= most_if_promising),
        )

    def _is_constant(self, evidence: Evidence, spent: np.ndarray) -> np.ndarray:
        return ~evidence.has_varied & (
            spent >= _PATIENCE_FOR_CONSTANT * self.budget.least_if_unclear
        )

    def _has_found_nothing(self, evidence: Evidence, spent: np.ndarray) -> np.ndarray:
        patience = _PATIENCE_FOR_FEASIBLE if self.task.problem.constraints else 1
        return (evidence.best == np.inf) & (spent >= patience * self.budget.least_if_unclear)

    def initial_fields(self, cells: np.ndarray, chains: int) -> dict[str, np.ndarray]:
        starts, hints = self.task.problem.starts[cells], None
        if starts.size:
            points = np.nan_to_num(starts[:, np.arange(chains) % starts.shape[1]])
            hints = Centres(points, are_own=np.zeros(points.shape[:2], bool))
        shares = np.where(self.task.problem.box.is_wide[cells], HALF, MOST)
        return Magnitudes(self.task, cells).for_round(0, chains, shares, hints)

    def between_phases(self, phase: Phase, chains: ChainView) -> dict[str, np.ndarray]:
        """Resample chains after annealing if asked to, and set windows for a polish or a round."""
        if phase.stage is Annealing and phase.start > 0 and self.group_size > 1:
            return {Chain.x: exchange.resampled(chains)}
        if phase.stage is Challenge:
            # Within tight bounds, a value that an even search left near 0 says nothing of its
            # scale, and a window of its size would only slow the descent.
            is_tight = ~self.task.problem.box.is_wide[chains.cells, None]
            stay_even = is_tight & (chains.read(ChainWindow.is_whole) > 0)
            points = chains.read(Chain.best_x)
            return Magnitudes(self.task, chains.cells).for_polish(points, stay_even)
        if _ends_round(phase):
            repeats = self.repeat_a_start(chains, chains.read(Chain.best_energy) < np.inf)
            return self._new_windows(phase.end, chains, repeats) | self._begun_anew(chains, repeats)
        return {}

    def _new_windows(
        self, start: int, chains: ChainView, repeats: np.ndarray
    ) -> dict[str, np.ndarray]:
        evidence = Evidence(self, chains)
        shares, centres = self._even_shares(evidence), self._centres(evidence, repeats)
        fields = Magnitudes(self.task, chains.cells).for_round(start, self.chains, shares, centres)
        # The scale of the energy only holds for the window that it was measured in.
        is_same = chains.read(ChainWindow.is_whole) * fields[ChainWindow.is_whole]
        if self.is_rough:
            fields |= single_precision.permissions(evidence)
        return fields | {Thermostat.energy_scale: is_same * chains.read(Thermostat.energy_scale)}

    def _even_shares(self, evidence: Evidence) -> np.ndarray:
        """By cell, the share of the chains that are to search the whole box evenly."""
        is_too_coarse = evidence.needs_magnitudes & ~evidence.has_even_runner_up
        # Until the other windows have had a fair chance, an even search has proved nothing.
        is_early = evidence.chains.evaluations <= self.budget.for_magnitudes
        is_in_doubt = (
            evidence.needs_magnitudes
            | evidence.is_on_plateau
            | (evidence.has_wide_bounds & is_early)
        )
        return np.select([is_too_coarse, is_in_doubt], [FEW, HALF], MOST)

    def _centres(self, evidence: Evidence, repeats: np.ndarray) -> Centres:
        """The point for each chain to zoom in on, without the variables in which it is flat.

        That is the chain's own best. But where the bounds do not tell the sizes of the variables,
        the chains that lag behind take them from the best point, until it has enough witnesses.
        """
        chains, values = evidence.chains, evidence.values
        has_point = (values < np.inf) & ~repeats
        own = np.where(has_point[..., None], evidence.points, 0.0)
        own[chains.read(Challenge.is_flat) > 0] = 0.0
        needs_help = (evidence.has_wide_bounds | evidence.needs_magnitudes) & ~(
            evidence.has_many_witnesses(self.agree[chains.cells])
        )
        follows = needs_help[:, None] & ~evidence.has_best_value
        leaders = own[np.arange(len(own)), values.argmin(axis=1), None]
        return Centres(np.where(follows[..., None], leaders, own), are_own=~follows)

    def _begun_anew(self, chains: ChainView, repeats: np.ndarray) -> dict[str, np.ndarray]:
        """State changes that erase the best value of chains which duplicated another's start."""
        if not repeats.any():
            return {}
        names = Chain.best_energy, Chain.best_fun, Chain.best_violation, polish.Polishing.energy
        initial = {name: self.variables[name].initial for name in names}
        return {name: np.where(repeats, initial[name], chains.read(name)) for name in names}

    def is_at_start(self, chains: ChainView) -> np.ndarray:
        first_polish = next(phase for phase in self.phases() if _ends_round(phase))
        return (chains.step <= first_polish.end)[:, None]

    def final_polish(self, start: int, every_chain: bool) -> Phase | None:
        phase = self._polish(start)
        if every_chain:
            return phase
        # One chain is soon done, and every step after that is a wait for the next sample.
        return replace(phase, active_chains=1, sample_every=phase.sample_every // _SOONER_IF_ALONE)

    def before_final_polish(self, chains: ChainView, every_chain: bool) -> dict[str, np.ndarray]:
        windows = Magnitudes(self.task, chains.cells).for_polish(chains.read(Chain.best_x))
        if not every_chain:
            return windows | polish.only_the_leader(chains)
        finer_noise = {Noise.level: chains.read(Noise.level) * _DOUBLE_OVER_SINGLE_ROUNDING}
        return windows | polish.every_chain_again(chains) | finer_noise

    def remarks(self, chains: ChainView) -> dict[Remark, np.ndarray]:
        evidence = Evidence(self, chains)
        return {
            _AT_INFINITY: evidence.is_at_infinity,
            _NO_EFFECT: evidence.has_no_effect,
            _UNDETERMINED: evidence.is_undetermined & ~evidence.has_no_effect,
        }

    def value_scale(self, chains: ChainView) -> np.ndarray:
        return Evidence(self, chains).energy_scale

    def tolerance(self, chains: ChainView) -> np.ndarray:
        return Evidence(self, chains).tolerance

    def doubts(self, chains: ChainView, hits: np.ndarray) -> Any:
        doubtful = hits < self.agree[chains.cells]
        if self.task.real != np.float64:
            rounding = self.task.space.epsilon * abs(chains.read(Chain.best_fun).min(axis=1))
            scale = self.value_scale(chains)
            doubtful |= (rounding > _RESOLUTION * scale) & (scale > 0)
        return doubtful

    def _phase(self, stage: type[Stage], start: int, steps: int) -> Phase:
        sample_every = max(int(start * _GROWTH_BETWEEN_SAMPLES), self.budget.sample_every)
        return Phase(stage, start, start + steps, sample_every)

    def _polish(self, start: int, share: float = 1.0) -> Phase:
        steps = round(share * polish.most_steps(self.task.size))
        sample_every = max(steps // _SAMPLES_IN_POLISH, _LEAST_STEPS_TO_SAMPLE_POLISH)
        return Phase(Quenching, start, start + steps, sample_every, POLISH, may_idle=True)


def _ends_round(phase: Phase) -> bool:
    return phase.stage is Quenching and phase.variant == POLISH
