"""The budget for a traced objective, which follows its cost and the speed of the device.

The least work before a verdict follows the problem, however many chains share it. Only a device
that is too slow for it does less. A faster one gets further within the same time.
"""

from __future__ import annotations

import math
from functools import cache, partial

import numpy as np

from gpu_anneal.backends import StepCost
from gpu_anneal.methods.local.bfgs import numbers_kept
from gpu_anneal.methods.task import Task

from .budget import Budget, default_chains

# A step costs the objective and its gradient, and the method's own work.
_WORK_PER_OBJECTIVE, _WORK_PER_STEP, _WORK_PER_VARIABLE = 2, 400, 200
# A chain keeps so many vectors, beside its inverse Hessian.
_VECTORS = 13
# With rough stages, this share of the steps after the first round is in single precision.
_ROUGH_SHARE = 0.85
# They must make a GPU this many times as fast, and save a CPU the time of compiling them.
_LEAST_GAIN_ON_GPU, _ROUGH_COMPILE_SECONDS = 1.5, 0.8

# No round begins that would end after so many seconds, so a search lasts at least half as long.
_SECONDS_ON_CPU, _SECONDS_ON_GPU, _SECONDS_ON_ARRAYS = 26.0, 18.0, 60.0
# The least budget, in steps of a CPU's chains for each variable: in kernels, and on arrays.
_LEAST_BUDGET_STEPS, _LEAST_BUDGET_STEPS_ON_ARRAYS = 500, 50

# Before a verdict: the least work, and the least steps of a CPU's chains for each variable.
_LEAST_WORK, _LEAST_STEPS = 1.6e9, 150
# More variables hide more minima, so the least steps also grow with their square.
_LEAST_STEPS_PER_SQUARE = 60
# The least evaluations for each of the first few variables, where the evidence is unclear.
_LEAST_IF_UNCLEAR, _MOST_UNCLEAR_VARIABLES = 30_000, 8
# The share of those for which half of the chains search magnitudes in any case.
_SHARE_FOR_MAGNITUDES = 1 / 4
# The least work leaves room for two more rounds within the budget.
_LEAST_SHARE_OF_BUDGET = 1 / 4
# Rounds double, so a search overshoots the least work by this factor on average.
_OVERSHOOT = 1.4

CHAINS_ON_CPU, _CHAINS_ON_ARRAYS, _MOST_CHAINS = 32, 128, 8192
# A GPU's chains double while that raises its speed by this factor...
_LEAST_GAIN_OF_DOUBLING = 1.3
# ...and delays an easy problem's verdict by no more than this share and these seconds.
_MOST_DELAY_SHARE, _MOST_DELAY_SECONDS = 0.25, 0.01
# The host's seconds for each variable of each chain, in a short search.
_HOST_SECONDS = 1e-6

# Steps of the first round. Hopping grows with the variables only up to so many.
_ANNEALING_STEPS_PER_VARIABLE = 12
_HOPPING_STEPS, _HOPPING_STEPS_PER_VARIABLE, _MOST_HOPPING_VARIABLES = 40, 4, 128
# Evolution may take this many times the steps of those two. Beyond so many variables, its matrix
# costs more than the rest of a step.
_EVOLUTION_OVER_REST, _MOST_EVOLVED_VARIABLES = 3, 40
# With its challenge and polish, that round takes about so many times its hopping.
_FIRST_ROUND_OVER_HOPPING = 4

# A fit that needs more than this share of a full polish has probably begun in the wrong valley.
_FIRST_POLISH_OF_FITS = 1 / 100
# Most fits of a large sweep end with the first round, for which this share of the hopping suffices.
_FIRST_HOPPING_OF_FITS = 2 / 3

# Descents find a fit's minimum early. So the fits of a sweep whose chains are unanimous share the
# least work of so many, but each does at least this share of it. A slow fit counts as several.
_THOROUGH_FITS, _LEAST_SHARE_IF_UNANIMOUS = 32, 1 / 24
# Wide bounds ask for evaluations whatever they cost. A unanimous fit cuts those down to this work.
_MOST_WORK_IF_WIDE = 4 * _LEAST_WORK

# Samples lie so many seconds apart, and more for each cell, so that they take little of the time.
_SAMPLE_SECONDS_ON_CPU, _SAMPLE_SECONDS_ON_GPU, _SAMPLE_SECONDS_PER_CELL = 2e-4, 1e-3, 1e-5
# They also lie so many steps apart, unless that stretches the time by more than this factor.
_LEAST_STEPS_BETWEEN_SAMPLES, _MOST_STRETCH = 8, 5


def traced_budget(task: Task, chains: int | None, maxfun: int | None) -> Budget:
    sizing = _Sizing(task)
    return sizing.budget(chains or default_chains(task, sizing.usual_chains(), maxfun))


class _Sizing:
    """Works out the chains, the precision and the budget of one task."""

    def __init__(self, task: Task):
        self.task, self.cells = task, task.problem.sweep.cells
        # From the cost of a step and the chains of each cell, to the time of that step.
        self._seconds = cache(partial(task.speed.seconds_per_step, cells=self.cells))
        size = task.size
        hopping_variables = min(size, _MOST_HOPPING_VARIABLES)
        self.hopping_steps = _HOPPING_STEPS + _HOPPING_STEPS_PER_VARIABLE * hopping_variables
        state = _VECTORS * size + numbers_kept(size)
        # Half of the steps anneal, which takes no derivatives.
        derivatives = task.normal_equations_cost or task.gradient_cost or 0
        objective = max(_WORK_PER_OBJECTIVE, (1 + derivatives) / 2)
        self.exact = StepCost(
            objective, _WORK_PER_STEP, _WORK_PER_VARIABLE, state, task.share_in_single
        )
        self.rough = self.exact._replace(in_single=_ROUGH_SHARE)
        usual = CHAINS_ON_CPU if task.compiled else _CHAINS_ON_ARRAYS
        self.chains_on_cpu = task.share_of_chains(usual)

    @property
    def evolution_steps(self) -> int:
        size = self.task.size
        if self.task.is_least_squares or size > _MOST_EVOLVED_VARIABLES:
            return 0
        return _EVOLUTION_OVER_REST * (_ANNEALING_STEPS_PER_VARIABLE * size + self.hopping_steps)

    @property
    def share_if_unanimous(self) -> float:
        if not self.task.is_least_squares:
            return 1.0
        least = self.least_evaluations(self.chains_on_cpu)
        work_per_step = self.task.speed.work_per_step(self.exact)
        share = _THOROUGH_FITS / max(self.cells, least * work_per_step / _LEAST_WORK)
        if self.task.problem.box.is_wide.any():
            work = max(least, self.least_if_unclear) * work_per_step
            share = min(share, _MOST_WORK_IF_WIDE / work)
        return min(max(share, _LEAST_SHARE_IF_UNANIMOUS), 1.0)

    @property
    def least_if_unclear(self) -> int:
        """The evaluations of each cell before a verdict on an unclear best point."""
        task = self.task
        return _LEAST_IF_UNCLEAR * min(task.size, _MOST_UNCLEAR_VARIABLES) if task.compiled else 0

    def usual_chains(self) -> int:
        """The chains of each cell: as many as the device runs without delaying an easy verdict."""
        chains = self.chains_on_cpu
        if not self.task.gpu:
            return chains
        soonest = self.seconds_to_verdict(chains)
        while chains < _MOST_CHAINS:
            more = 2 * chains
            soonest = min(soonest, seconds := self.seconds_to_verdict(more))
            gain = self.evaluations_per_second(more) / self.evaluations_per_second(chains)
            is_late = seconds > (1 + _MOST_DELAY_SHARE) * soonest + _MOST_DELAY_SECONDS
            if gain < _LEAST_GAIN_OF_DOUBLING or is_late:
                break
            chains = more
        return chains

    def step_cost(self, chains: int) -> StepCost:
        """The cost of a step after the first round: with rough stages, wherever those pay."""
        task = self.task
        needs_double = task.problem.constraints or task.has_solver
        if not task.compiled or needs_double or task.real != np.float64:
            return self.exact
        exact, rough = (self._seconds(cost, chains) for cost in (self.exact, self.rough))
        if task.gpu:
            pays = exact > _LEAST_GAIN_ON_GPU * rough
        else:
            steps = _OVERSHOOT * self.share_if_unanimous * self.least_evaluations(chains) / chains
            pays = steps * (exact - rough) > _ROUGH_COMPILE_SECONDS
        return self.rough if pays else self.exact

    def evaluations_per_second(self, chains: int) -> float:
        """The evaluations of each cell in a second."""
        return chains / self._seconds(self.step_cost(chains), chains)

    def least_evaluations(self, chains: int) -> float:
        """The evaluations of each cell before a verdict, if the budget allows."""
        size, counted = self.task.size, float(min(chains, self.chains_on_cpu))
        # Steps that solve normal equations get as much further as they cost more.
        counted *= _WORK_PER_OBJECTIVE / self.exact.objective
        least = _LEAST_STEPS * size * counted
        if not self.task.compiled:
            return least
        # Fewer chains than a CPU's should not have to run longer.
        share = min(1, chains * self.cells / CHAINS_ON_CPU) / self.cells
        by_work = _LEAST_WORK * share / self.task.speed.work_per_step(self.exact)
        return max(least, _LEAST_STEPS_PER_SQUARE * size**2 * counted, by_work)

    def most_evaluations(self, chains: int, cost: StepCost) -> float:
        """The budget of each cell. That of a whole sweep grows with the root of its cells."""
        task = self.task
        if task.compiled:
            seconds, steps = _SECONDS_ON_GPU if task.gpu else _SECONDS_ON_CPU, _LEAST_BUDGET_STEPS
        else:
            seconds, steps = _SECONDS_ON_ARRAYS, _LEAST_BUDGET_STEPS_ON_ARRAYS
        in_time = chains * seconds * math.sqrt(self.cells) / self._seconds(cost, chains)
        return max(in_time, steps * task.size * min(chains, self.chains_on_cpu))

    def seconds_to_verdict(self, chains: int) -> float:
        """The time that an easy problem takes."""
        cost, first_round = self.step_cost(chains), _FIRST_ROUND_OVER_HOPPING * self.hopping_steps
        most = _LEAST_SHARE_OF_BUDGET * self.most_evaluations(chains, self.exact)
        least = self.share_if_unanimous * min(self.least_evaluations(chains), most)
        steps = _OVERSHOOT * least / chains
        return (
            first_round * self._seconds(self.exact, chains)
            + max(steps - first_round, 0) * self._seconds(cost, chains)
            + _HOST_SECONDS * self.task.size * chains * self.cells
        )

    def budget(self, chains: int) -> Budget:
        task, cost = self.task, self.step_cost(chains)
        least, most = self.least_evaluations(chains), self.most_evaluations(chains, self.exact)
        if_unclear = self.least_if_unclear
        between_samples = _SAMPLE_SECONDS_ON_GPU if task.gpu else _SAMPLE_SECONDS_ON_CPU
        between_samples += _SAMPLE_SECONDS_PER_CELL * (self.cells - 1)
        sample_every = int(between_samples / self._seconds(cost, chains))
        within_patience = int(_MOST_STRETCH * between_samples / self._seconds(cost, chains))
        is_many_fits = task.is_least_squares and self.cells > _THOROUGH_FITS
        is_slow = within_patience < _LEAST_STEPS_BETWEEN_SAMPLES or task.has_solver
        has_vanguard = is_slow and task.compiled and not task.gpu and self.cells == 1
        return Budget(
            chains,
            annealing_steps=_ANNEALING_STEPS_PER_VARIABLE * task.size,
            hopping_steps=self.hopping_steps,
            sample_every=max(sample_every, min(_LEAST_STEPS_BETWEEN_SAMPLES, within_patience), 1),
            least_evaluations=min(least, _LEAST_SHARE_OF_BUDGET * most),
            most_evaluations=most,
            least_if_unclear=min(max(least, if_unclear), _LEAST_SHARE_OF_BUDGET * most),
            most_if_unclear=most,
            for_magnitudes=_SHARE_FOR_MAGNITUDES * if_unclear,
            first_polish=_FIRST_POLISH_OF_FITS if task.is_least_squares else 1.0,
            share_if_unanimous=self.share_if_unanimous,
            evolution_steps=self.evolution_steps,
            first_hopping=_FIRST_HOPPING_OF_FITS if is_many_fits else 1.0,
            vanguard_steps=self.hopping_steps // 2 if has_vanguard else 0,
            crowding=chains / self.chains_on_cpu,
            step_cost=cost,
            seconds_to_verdict=self.seconds_to_verdict(chains),
            gain_if_rough=self.most_evaluations(chains, cost) / most,
        )
