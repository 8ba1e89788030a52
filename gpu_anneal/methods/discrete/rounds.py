"""The rounds of a discrete search: how long they are, how many chains take them, and when to stop.

In a round each chain anneals from a new random point. Each round is longer than the last by a
factor, so no length has to be chosen. All of it is counted and nothing is timed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gpu_anneal.backends import StepCost
from gpu_anneal.methods.base import Algorithm, Assessment, ChainView, Phase
from gpu_anneal.methods.state import Chain
from gpu_anneal.methods.task import BLACK_BOX_CHAINS, Calling, Task
from gpu_anneal.problem.discrete import Permutation

from .annealing import Annealing, RoundStage, Start
from .assignments import Swaps
from .changes import Changes, is_sequence
from .evidence import hits_by_round, rounding
from .flips import Flips
from .stretch import BATCH, MOST_MOVES, Stretch
from .thermostat import Thermostat
from .tours import Tour

_CHAINS_ON_CPU, _CHAINS_ON_ARRAYS, _CHAINS_ON_GPU = 16, 128, 4096
# The points of a GPU's chains hold no more numbers than this.
_MOST_NUMBERS = 2**23
# With `maxfun`, there are only as many chains as can make so many moves for each variable.
_AFFORDABLE_MOVES = 200
# The first round has so many moves for each variable.
_FIRST_MOVES = 32
# A verdict needs many anneals, and a hard problem long ones. So the rounds grow slowly, until one
# takes this share of the default budget. Those of a function called by point always do.
_SLOW_GROWTH, _GROWTH, _LONGEST_SLOW_SHARE = 2 ** (1 / 3), 2.0, 1 / 32
# In stretches, that round has so many steps of so many sweeps. Both numbers then grow
# alike, until a step takes so many estimated seconds.
_FIRST_STEPS, _FIRST_SWEEPS, _LONGEST_STEP_SECONDS = 4, 8, 0.01
# Kernels count steps in 32 bits.
_LAST_STEP = 2**31 - 1

# The default budget: in estimated seconds if traced, and else in evaluations for each variable.
_SECONDS_IN_KERNELS, _SECONDS_ON_ARRAYS = 20.0, 60.0
_EVALUATIONS_BY_POINT, _EVALUATIONS_IF_VECTORIZED = 20_000, 200_000
# No verdict comes before this share of it, unless that would try each point so many times.
_LEAST_SHARE, _TRIALS_OF_EACH_POINT = 1 / 64, 50
# Larger spaces count as having e to this power of points, so that the number does not overflow.
_MOST_LOG_COUNT = 100.0
# A better minimum may attract only one anneal in thirty, however long they are. So a verdict needs
# so many hits for each chain that must agree, or so many where evaluations are expensive...
_HITS, _HITS_BY_POINT = 32, 8
# ...and this many times as many, unless this share of the chains had one in the last round...
_MORE_IF_RARE, _USUAL_SHARE = 4, 0.5
# ...and the search must have grown by this factor since the first.
_STANDING = 4
# A search gives up after so many times its least work with no usable point, or no second value.
_PATIENCE = 8
# Rounding in single precision must stay below this share of the coldest temperature.
_RESOLUTION = 0.1

# Samples are so many estimated seconds apart, or so many steps for a black box.
_LEAST_SAMPLE_SECONDS, _MOST_SAMPLE_SECONDS, _SAMPLE_STEPS = 1e-3, 0.05, 64
# Within those limits a round has so many samples, or for a black box at most so many.
_SAMPLES_PER_ROUND, _MOST_SAMPLES_OF_BLACK_BOX = 16, 256


class DiscreteRounds(Algorithm):
    """A run of the default method in a discrete space."""

    def __init__(self, task: Task, chains: int | None, maxfun: int | None):
        if task.settings["exchange"]:
            raise ValueError(f"The chains in {task.discrete} do not cooperate: leave out exchange")
        self.effort, self.agree = map(task.setting_by_cell, ("effort", "agree"))
        self.stage, cost = _cheapest_stage(task)
        self.diverges = issubclass(self.stage, Stretch) and self.stage.diverges
        usual = max(task.share_of_chains(_usual_chains(task)), int(self.agree.max()))
        each = _AFFORDABLE_MOVES * task.size
        super().__init__(task, chains or task.affordable_chains(usual, maxfun, each))
        self.stages = (self.stage, Start)
        # All estimates are of one move, even where a step makes many.
        self.step_cost = cost._replace(in_single=task.share_in_single)
        self.most_evaluations = self._default_budget()
        points = math.exp(min(task.discrete.log_count, _MOST_LOG_COUNT))
        self.covering = _TRIALS_OF_EACH_POINT * points
        self.least_evaluations = min(_LEAST_SHARE * self.most_evaluations, self.covering)

    def _default_budget(self) -> float:
        """The evaluations of one cell, after which it begins no further round."""
        task = self.task
        if task.calling is Calling.TRACED:
            seconds = _SECONDS_IN_KERNELS if task.compiled else _SECONDS_ON_ARRAYS
            # The budget of a sweep grows with the root of its cells.
            seconds /= math.sqrt(task.problem.sweep.cells)
            return seconds * self.chains / task.speed.seconds_per_step(self.step_cost, self.chains)
        is_by_point = task.calling is Calling.BY_POINT
        return task.size * (_EVALUATIONS_BY_POINT if is_by_point else _EVALUATIONS_IF_VECTORIZED)

    @property
    def expected_seconds(self) -> float:
        return self.least_evaluations / self.chains * self.seconds_per_step

    def phases(self) -> Iterator[Phase]:
        start, length = 0, 1.0
        while (annealing := self._annealing(start + 1, length)).end <= _LAST_STEP:
            yield Phase(Start, start, start + 1, sample_every=1)
            yield annealing
            is_short = self._cost(annealing) < _LONGEST_SLOW_SHARE * self.most_evaluations
            is_slow = is_short or self.task.calling is Calling.BY_POINT
            start, length = annealing.end, length * (_SLOW_GROWTH if is_slow else _GROWTH)

    def _cost(self, phase: Phase) -> int:
        """The evaluations of one cell in a phase."""
        return self.chains * (phase.end - phase.start) * phase.evaluations

    def _annealing(self, start: int, length: float) -> Phase:
        """The phase of a round that is `length` times as long as the first."""
        steps, sweeps, moves = round(_FIRST_MOVES * self.task.size * length), 0, 1
        if issubclass(self.stage, Stretch):
            sweep = BATCH * self.stage.batches(self.task)
            longest = min(_LONGEST_STEP_SECONDS / self.seconds_per_step, MOST_MOVES)
            sweeps = max(1, int(min(_FIRST_SWEEPS * length**0.5, longest / sweep)))
            steps, moves = round(_FIRST_STEPS * _FIRST_SWEEPS * length / sweeps), sweeps * sweep
        sample_every = self._sample_every(steps, moves)
        return Phase(self.stage, start, start + steps, sample_every, sweeps, evaluations=moves)

    @cached_property
    def _moves_by_step(self) -> tuple[np.ndarray, ...]:
        """For each phase: its start, the moves of a chain before it, and those in each step."""
        starts, ends, moves = np.array([(p.start, p.end, p.evaluations) for p in self.phases()]).T
        return starts, np.cumsum([0, *(ends - starts) * moves]), moves

    def evaluations(self, counted: np.ndarray) -> np.ndarray:
        if self.stage is Annealing:
            return counted
        (starts, before, moves), steps = self._moves_by_step, counted // self.chains
        phase = np.searchsorted(starts, steps, side="right") - 1
        return self.chains * (before[phase] + (steps - starts[phase]) * moves[phase])

    def _sample_every(self, steps: int, moves: int) -> int:
        if self.task.calling is not Calling.TRACED:
            return max(_SAMPLE_STEPS, steps // _MOST_SAMPLES_OF_BLACK_BOX)
        step = moves * self.seconds_per_step
        seconds = max(step * steps / _SAMPLES_PER_ROUND, _LEAST_SAMPLE_SECONDS)
        return math.ceil(min(seconds, _MOST_SAMPLE_SECONDS) / step)

    def assess(self, phase: Phase, chains: ChainView) -> Assessment:
        if phase.stage is Start:
            return Assessment()
        spent, agree = chains.evaluations / self.effort[chains.cells], self.agree[chains.cells]
        best, tolerance = chains.read(Chain.best_fun).min(axis=1), self.tolerance(chains)
        hits = hits_by_round(chains, tolerance)
        has_stood = chains.evaluations >= _STANDING * chains.evaluations_to_reach(best + tolerance)
        is_ripe = spent >= self.least_evaluations
        is_late = spent >= _PATIENCE * self.least_evaluations
        # On a plateau all chains agree, which shows nothing unless they have seen every point.
        has_varied = chains.read(Thermostat.scale).any(axis=1) | (spent >= self.covering)
        is_usual = hits[:, 0] >= _USUAL_SHARE * self.chains
        each = _HITS_BY_POINT if self.task.calling is Calling.BY_POINT else _HITS
        needed = agree * each * np.where(is_usual, 1, _MORE_IF_RARE)
        following = self._cost(self.phase_at(phase.end + 1) or phase)
        is_repeated = (hits.sum(axis=1) >= needed) & (hits[:, 0] >= agree)
        return Assessment(
            convinced=is_ripe & has_varied & has_stood & is_repeated,
            cannot_confirm=(is_ripe & (self.chains < agree)) | (is_late & ~has_varied),
            nothing_found=is_late & (best == np.inf),
            budget_spent=spent + following / self.effort[chains.cells] > self.most_evaluations,
            next_evaluations=following,
        )

    def value_scale(self, chains: ChainView) -> np.ndarray:
        return np.median(chains.read(Chain.initial_temperature), axis=1)

    def tolerance(self, chains: ChainView) -> np.ndarray:
        best = np.nan_to_num(chains.read(Chain.best_fun).min(axis=1), posinf=0, neginf=0)
        return rounding(self.task, abs(best) + chains.read(Thermostat.scale).min(axis=1))

    def doubts(self, chains: ChainView, hits: np.ndarray) -> Any:
        scale = np.median(chains.read(Thermostat.scale), axis=1)
        return (self.tolerance(chains) > _RESOLUTION * scale) & (scale > 0)


def _cheapest_stage(task: Task) -> tuple[type[RoundStage], StepCost]:
    """The stage whose moves suit the objective and take the least work, and that work."""
    costs: dict[type[RoundStage], StepCost] = {Annealing: Annealing.move_cost(task)}
    # On arrays, the loop over a move's terms would take longer than all terms at once.
    if task.compiled and (structure := task.structure) is not None:
        for stage in (Tour, Flips):
            if cost := stage.move_cost(task, structure):
                return stage, cost
        # In a sequence, swaps alone do much worse than insertions and reversals.
        is_ordered = isinstance(task.discrete, Permutation)
        if not (is_ordered and structure.sums and is_sequence(structure.sums, task.size)):
            costs |= {s: cost for s in (Swaps, Changes) if (cost := s.move_cost(task, structure))}
    return min(costs.items(), key=lambda item: task.speed.work_per_step(item[1]))


def _usual_chains(task: Task) -> int:
    if task.calling is Calling.BY_POINT:
        return BLACK_BOX_CHAINS
    if task.gpu:
        return min(_CHAINS_ON_GPU, _MOST_NUMBERS // task.size)
    if not task.compiled or task.calling is Calling.VECTORIZED:
        return _CHAINS_ON_ARRAYS
    return _CHAINS_ON_CPU
