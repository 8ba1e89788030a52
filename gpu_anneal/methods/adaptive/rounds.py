"""The settings of the default method, and its rounds.

Each round starts afresh and is longer than the last by a factor, so no length has to be chosen, and
the rounds that were too short cost about as much as the last: compare Luby, Sinclair and Zuckerman,
"Optimal speedup of Las Vegas algorithms" (1993).
"""

from __future__ import annotations

import itertools
import math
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
from gpu_anneal.methods.discrete.rounds import DiscreteRounds
from gpu_anneal.methods.penalty import PROBES
from gpu_anneal.methods.state import Chain
from gpu_anneal.methods.task import BLACK_BOX_CHAINS, Calling, Task
from gpu_anneal.problem import checks
from gpu_anneal.problem.sweep import Each

from . import design, exchange, polish, single_precision, windows
from .anneal import Annealing
from .budget import black_box_budget
from .challenge import Challenge, Noise, challenge_steps
from .design import Design, Focusing
from .effort import Effort
from .evidence import Evidence
from .evolution import Evolution
from .incremental_anneal import IncrementalAnnealing, evaluations_in_step
from .leads import FollowLead, with_exact_end
from .magnitudes import Magnitudes
from .quench import JOINING, LOOSE_HOP, POLISH, VANGUARD, Quenching
from .rest import Rest
from .traced_budget import traced_budget
from .verdict import verdict

# One more round from here still fits a step counter of 32 bits.
_LAST_ROUND_START = 2**29
# The engine samples the chains each time that the run has grown by this share.
_GROWTH_BETWEEN_SAMPLES = 1 / 16
# A polish is sampled so many times, at least so many steps apart; sooner if one chain takes it.
_SAMPLES_IN_POLISH, _LEAST_STEPS_TO_SAMPLE_POLISH, _SOONER_IF_ALONE = 8, 8, 4
# Where annealing is cheap, the first round waits for this share of a full polish. Later ones wait
# for more, as they grow.
_BRIEF_POLISH = 0.005
# Such annealing also gets much further in this share of the usual time, and so does the search.
_SHARE_IF_INCREMENTAL = 0.5
# So many steps with loose solvers take as long as one with exact ones.
_LOOSE_STEPS_PER_STEP = 3
# The trials of each variable in a challenge grow with the rounds, up to so many.
_MOST_TRIALS = 64
_DOUBLE_OVER_SINGLE_ROUNDING = float(np.finfo(np.float64).eps / np.finfo(np.float32).eps)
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
        return (DiscreteRounds if task.problem.discrete else Rounds)(task, chains, maxfun)


class Rounds(Algorithm):
    """A run of the default method: ever longer rounds of evolve, anneal, hop, challenge, polish.

    It ends when enough chains agree on the best value, or the budget is spent.
    """

    def __init__(self, task: Task, chains: int | None, maxfun: int | None):
        budget_for = traced_budget if task.calling is Calling.TRACED else black_box_budget
        self.budget = budget_for(task, chains, maxfun)
        is_frugal = task.calling is Calling.BY_POINT and self.budget.chains < BLACK_BOX_CHAINS
        super().__init__(replace(task, is_frugal=is_frugal), self.budget.chains)
        # A lone chain's new descent would know less than the one that it interrupts.
        self.saves_for_polish = self.budget.scouts != 1
        self.step_cost = self.budget.step_cost or self.step_cost
        self.is_rough = self.step_cost.in_single > task.share_in_single
        self.incremental_cost = evaluations_in_step(task)
        if self.incremental_cost:
            least = _SHARE_IF_INCREMENTAL * self.budget.least_evaluations
            self.budget = replace(self.budget, least_evaluations=least)
        self.stages = self._stages()
        self.effort = task.setting_by_cell("effort")
        self.agree = task.setting_by_cell("agree")
        self.group_size = exchange.GROUP_SIZE if task.settings["exchange"] else 1

    def _stages(self) -> list[type[Stage]]:
        """The stages that the phases use. Each is compiled, so there are no others."""
        rough = single_precision.STAGES if self.is_rough else ()
        stages = [Quenching, *rough, Annealing, Challenge]
        if self.incremental_cost:
            stages = [stage for stage in stages if stage is not single_precision.RoughAnnealing]
            stages.append(IncrementalAnnealing)
        if self.budget.evolution_steps:
            stages.append(Evolution)
        if self.task.can_loosen:
            stages.append(FollowLead)
        if self.budget.scouts:
            stages += [Design, Focusing]
        return stages

    @property
    def expected_seconds(self) -> float:
        return self.budget.seconds_to_verdict

    def phases(self) -> Iterator[Phase]:
        if self.task.problem.constraints:
            yield Phase(Annealing, -PROBES, 0, sample_every=PROBES)
        start = 0
        for number in itertools.count():
            is_scouting = number == 0 and self.budget.scouts
            phases = self._scouting() if is_scouting else self._round(number, start)
            yield from phases
            if (start := phases[-1].end) > _LAST_ROUND_START:
                return

    def _round(self, number: int, start: int) -> list[Phase]:
        budget, length, phases = self.budget, self.budget.length(number), []
        if number and budget.evolution_steps:
            steps = round(budget.evolution_steps * length)
            phases.append(self._phase(Evolution, start, steps))
            start += steps
        # The first round only draws a start: many problems yield to a local search at once.
        annealing_steps = round(budget.annealing_steps * length) if number else 1
        testing_steps = challenge_steps(self.task.size, min(round(length), _MOST_TRIALS))

        annealing = self._phase(Annealing, start, annealing_steps)
        if number and self.incremental_cost:
            phases.append(self._phase(Annealing, start, 1))
            annealing = _made_incremental(annealing, self.incremental_cost)
        hopping_steps = round(budget.hopping_steps * (length if number else budget.first_hopping))
        hopping_steps += 0 if number else budget.vanguard_steps
        hopping = self._phase(Quenching, annealing.end, hopping_steps)
        challenge = self._phase(Challenge, hopping.end, testing_steps)
        first_polish = _BRIEF_POLISH if self.incremental_cost else budget.first_polish
        polishing = self._polish(challenge.end, min(first_polish * length, 1.0))
        if self.is_rough:
            challenge = replace(challenge, before_samples=single_precision.PrecisionCheck)
        if self.is_rough and number:
            phases += single_precision.with_rough_stages(annealing, hopping)
        else:
            phases += [annealing, *self._hopping(hopping, number)]
        return [*phases, challenge, polishing]

    def _hopping(self, phase: Phase, number: int) -> list[Phase]:
        """The phases of a round's hopping. Where steps are slow, the first are made cheaper."""
        phases = [phase]
        if self.task.can_loosen:
            loose, exact = with_exact_end(phase)
            sample_every = _LOOSE_STEPS_PER_STEP * phase.sample_every
            loose = replace(loose, sample_every=sample_every, before_samples=FollowLead)
            phases = [replace(loose, variant=LOOSE_HOP), exact]
        if number == 0 and self.budget.vanguard_steps:
            change = phase.start + self.budget.vanguard_steps
            vanguard = replace(phases[0], end=change, variant=VANGUARD)
            phases[:1] = vanguard, replace(phases[0], start=change, variant=JOINING)
        return phases

    def _scouting(self) -> list[Phase]:
        """The first round of a black box."""
        filling = self._phase(Design, 0, design.steps(self.task.size))
        focusing = self._phase(Focusing, filling.end, design.FOCUSING_STEPS)
        return [filling, focusing, self._polish(focusing.end, self.budget.first_polish)]

    def assess(self, phase: Phase, chains: ChainView) -> Assessment:
        spent = chains.evaluations / self.effort[chains.cells]
        earliest = self.budget.share_if_unanimous * self.budget.least_evaluations
        if not _ends_round(phase) or spent.max() < earliest:
            return Assessment()
        pace = single_precision.pace(chains, self.budget) if self.is_rough else 1.0
        return verdict(Evidence(self, chains), self.budget, spent, self.agree[chains.cells], pace)

    def initial_fields(self, cells: np.ndarray, chains: int) -> dict[str, np.ndarray]:
        fields = windows.for_first_round(self.task, cells, chains)
        if self.budget.scouts:
            fields |= design.before_design(self.task, cells, chains, self.budget.scouts)
        return fields

    def between_phases(self, phase: Phase, chains: ChainView) -> dict[str, np.ndarray]:
        following = self.phase_at(phase.end)
        if following is None:
            return {}
        if _ends_round(phase):
            return self._before_round(following, chains)
        if phase.stage is Design:
            return design.after_design(chains)
        if phase.stage is Focusing:
            return design.after_focusing(chains)
        if phase.stage is Evolution:
            return Effort(Evidence(self, chains)).after_evolution()
        has_annealed = issubclass(phase.stage, Annealing) and following.stage is Quenching
        if has_annealed and phase.start > 0 and self.group_size > 1:
            return {Chain.x: exchange.resampled(chains)}
        if following.stage is Challenge and self.budget.evolution_steps:
            return Effort(Evidence(self, chains)).after_hopping()
        if phase.stage is Challenge:
            return windows.for_polish(self.task, chains)
        return {}

    def _before_round(self, first: Phase, chains: ChainView) -> dict[str, np.ndarray]:
        evidence, agree = Evidence(self, chains), self.agree[chains.cells]
        repeats = self.repeat_a_start(chains, evidence.values < np.inf)
        fields = windows.for_round(evidence, self.budget, first.start, agree, repeats)
        if self.budget.least_if_shallow:
            fields |= polish.note_first_energies(chains)
        if first.stage is Evolution:
            fields |= Effort(evidence).before_evolution(first, agree)
        if self.is_rough:
            fields |= single_precision.permissions(evidence)
        return fields | self._erased(chains, repeats)

    def _erased(self, chains: ChainView, chosen: np.ndarray) -> dict[str, np.ndarray]:
        """State changes that erase the best value of some chains."""
        if not chosen.any():
            return {}
        values = Chain.best_energy, Chain.best_fun, Chain.best_objective, Chain.best_violation
        names = *values, polish.Polishing.energy
        return {name: np.where(chosen, np.inf, chains.read(name)) for name in names}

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
        points = chains.read(Chain.best_x)
        fields = Magnitudes(self.task, chains.cells).for_polish(points)
        fields[Rest.is_resting] = np.zeros(points.shape[:2])
        if not every_chain:
            return fields | polish.only_the_leader(chains)
        finer_noise = {Noise.level: chains.read(Noise.level) * _DOUBLE_OVER_SINGLE_ROUNDING}
        return fields | polish.every_chain_again(chains) | finer_noise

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

    def passed_over(self, chains: ChainView) -> Any:
        """Of a fit's equal minima, report the one most like a given start."""
        has_start = self.task.problem.starts.size > 0
        return self.task.is_least_squares and has_start and Evidence(self, chains).is_far_twin

    def doubts(self, chains: ChainView, hits: np.ndarray) -> Any:
        doubtful = hits < self.agree[chains.cells]
        if self.task.real != np.float64:
            rounding = self.task.space.epsilon * abs(chains.read(Chain.best_fun).min(axis=1))
            scale = self.value_scale(chains)
            doubtful |= (rounding > _RESOLUTION * scale) & (scale > 0)
        return doubtful

    def _phase(self, stage: type[Stage], start: int, steps: int) -> Phase:
        sample_every = max(int(start * _GROWTH_BETWEEN_SAMPLES), self.budget.sample_every)
        # All chains of a black box may rest. Those of a design only pause.
        may_rest = self.task.calling is Calling.BY_POINT and stage is not Design
        may_idle = may_rest or stage is Evolution
        return Phase(stage, start, start + steps, sample_every, may_idle=may_idle)

    def _polish(self, start: int, share: float = 1.0) -> Phase:
        steps = round(share * polish.most_steps(self.task.size))
        sample_every = max(steps // _SAMPLES_IN_POLISH, _LEAST_STEPS_TO_SAMPLE_POLISH)
        return Phase(Quenching, start, start + steps, sample_every, POLISH, may_idle=True)


def _made_incremental(annealing: Phase, cost: int) -> Phase:
    """The phase that follows its first step instead, in steps of `cost` evaluations each."""
    start, length = annealing.start + 1, annealing.end - annealing.start
    steps = math.ceil(_SHARE_IF_INCREMENTAL * length / cost)
    sample_every = math.ceil(annealing.sample_every / cost)
    return Phase(IncrementalAnnealing, start, start + steps, sample_every, evaluations=cost)


def _ends_round(phase: Phase) -> bool:
    return phase.stage is Quenching and phase.variant == POLISH
