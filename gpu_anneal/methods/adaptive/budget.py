"""How many chains the default method runs and for how long, and that budget for a black box.

All of it is counted and nothing is timed, so that a seed gives the same result on a busy machine.
The numbers were tuned on test problems; see docs/performance.md.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from gpu_anneal.backends import StepCost
from gpu_anneal.methods.task import BLACK_BOX_CHAINS, Calling, Task

from .exchange import GROUP_SIZE

# With `maxfun`, there are only as many chains as can have so many evaluations for each variable.
_AFFORDABLE_STEPS = 200

# Black boxes. A gradient costs an evaluation for each variable, so they anneal more and hop less.
_VECTORIZED_CHAINS_ON_CPU, _VECTORIZED_CHAINS_ON_GPU = 128, 2048
_BLACK_BOX_ANNEALING_STEPS_PER_VARIABLE, _BLACK_BOX_HOPPING_STEPS = 40, 20
_BLACK_BOX_STEPS_BETWEEN_SAMPLES = 64
# Evolution's steps for each variable, up to so many variables. By point, one chain takes them all.
_VECTORIZED_EVOLUTION_STEPS, _BY_POINT_EVOLUTION_STEPS = 180, 300
_MOST_EVOLVED_VARIABLES = 100
# The budget is then this many times as large, so that the other stages keep their time.
_BUDGET_WITH_EVOLUTION = 3
# With a `maxfun` of so many for each variable, all chains begin at once.
_AMPLE_EVALUATIONS = 4000
# They have at least so many chains, or groups, for each that must agree.
_CHAINS_PER_WITNESS = 1.5
# The budget of each chain, for each variable; larger if vectorized, or with constraints.
_BLACK_BOX_EVALUATIONS, _LARGER_BLACK_BOX_EVALUATIONS = 1000, 4000
# As shares of that budget: the least, the least where the evidence is unclear, and the most then.
_BLACK_BOX_LEAST_SHARE, _BLACK_BOX_LEAST_IF_UNCLEAR, _BLACK_BOX_MOST_IF_UNCLEAR = 1 / 8, 1 / 2, 8
# A function that is called point by point has few chains, and so few starts in each round. It makes
# up for that with more rounds, which grow slowly and do not linger over the polish of a poor start.
_FEW_CHAINS_GROWTH, _FEW_CHAINS_FIRST_POLISH = 2 ** (1 / 3), 0.1
# In wide bounds, most starts are lost in a poor window however long they last, so it needs more.
_FEW_CHAINS_GROWTH_IF_WIDE = 2 ** (1 / 8)
# Few chains also meet at a false minimum more easily. As multiples of the budget, the least where
# the evidence is dubious, and where the minimum is shallow.
_FEW_CHAINS_LEAST_IF_DUBIOUS, _FEW_CHAINS_LEAST_IF_SHALLOW = 4, 10
# A problem is easy if its chains agree within this share of the budget: as soon as they may.
_FEW_CHAINS_MOST_IF_EASY = 3 / 4


@dataclass(frozen=True)
class Budget:
    """The sizes of a search. A round has `length` times these steps; evaluations are by cell."""

    chains: int
    annealing_steps: int
    hopping_steps: int
    # The fewest steps between two samples of the chains.
    sample_every: int
    # The evaluations before the search may end, and at which it ends without evidence.
    least_evaluations: float
    most_evaluations: float
    # The same where `Evidence.is_unclear`.
    least_if_unclear: float
    most_if_unclear: float
    # The evaluations for which half of the chains search wide bounds by magnitude in any case.
    for_magnitudes: float
    # The chains over the number that a CPU would run. More than that add nothing to the least work.
    crowding: float = 1.0
    step_cost: StepCost | None = None
    # The time that an easy problem should take, if the cost of an evaluation is known.
    seconds_to_verdict: float = 0.0
    # A cell that searches in single precision makes this many times the evaluations in its time.
    gain_if_rough: float = 1.0
    # The least evaluations where `Evidence.is_dubious`, if that takes more than the others.
    least_if_dubious: float = 0.0
    # The same where `Evidence.is_shallow`, unless the chains agree within `most_if_easy`.
    least_if_shallow: float = 0.0
    most_if_easy: float = 0.0
    # The share of the least evaluations that is enough where `Evidence.is_unanimous`.
    share_if_unanimous: float = 1.0
    # The most that evolution may take of a round; 0 if it has no part in the search.
    evolution_steps: int = 0
    # The steps that half of the chains take before the others begin. They may reach a target.
    vanguard_steps: int = 0
    # The share of the hopping steps that all chains take in the first round.
    first_hopping: float = 1.0
    # The chains that take part in a first round of `design.py`; 0 for the usual first round.
    scouts: int = 0
    # From the second round on, each is this many times as long as the last.
    growth: float = 2.0
    # The share of a full polish that the first round gets. It grows with the rounds.
    first_polish: float = 1.0

    def length(self, number: int) -> float:
        """The length of a round, as a multiple of that of the first, whose number is 0."""
        return 2 * self.growth ** (number - 1) if number else 1.0

    def least(self, is_unclear: np.ndarray) -> np.ndarray:
        return np.where(is_unclear, self.least_if_unclear, self.least_evaluations)

    def most(self, is_unclear: np.ndarray) -> np.ndarray:
        return np.where(is_unclear, self.most_if_unclear, self.most_evaluations)


def default_chains(task: Task, usual: int, maxfun: int | None) -> int:
    """The chains of each cell, from their `usual` number without a limit."""
    return task.affordable_chains(usual, maxfun, _AFFORDABLE_STEPS * task.size)


def _usual_chains(task: Task) -> int:
    if task.calling is Calling.VECTORIZED:
        return _VECTORIZED_CHAINS_ON_GPU if task.gpu else _VECTORIZED_CHAINS_ON_CPU
    witnesses = math.ceil(_CHAINS_PER_WITNESS * task.setting_by_cell("agree").max())
    return max(BLACK_BOX_CHAINS, witnesses) * (GROUP_SIZE if task.settings["exchange"] else 1)


def _evolution_steps(task: Task) -> int:
    is_vectorized = task.calling is Calling.VECTORIZED
    each = _VECTORIZED_EVOLUTION_STEPS if is_vectorized else _BY_POINT_EVOLUTION_STEPS
    return each * task.size if task.size <= _MOST_EVOLVED_VARIABLES else 0


def _scouts(task: Task, chains: int, maxfun: int | None) -> int:
    """All chains, or one if evaluations are scarce. In wide bounds, a design would find nothing."""
    if task.problem.box.is_wide.any() or not _evolution_steps(task):
        return 0
    return 1 if maxfun and maxfun < _AMPLE_EVALUATIONS * task.size else chains


def black_box_budget(task: Task, chains: int | None, maxfun: int | None) -> Budget:
    chains = chains or default_chains(task, task.share_of_chains(_usual_chains(task)), maxfun)
    is_larger = task.calling is Calling.VECTORIZED or task.problem.constraints
    each = _LARGER_BLACK_BOX_EVALUATIONS if is_larger else _BLACK_BOX_EVALUATIONS
    most = each * task.size * chains
    # More chains than a CPU's must not demand more work before a verdict.
    crowding = max(chains / _VECTORIZED_CHAINS_ON_CPU, 1)
    usual = most / crowding
    budget = Budget(
        chains,
        annealing_steps=_BLACK_BOX_ANNEALING_STEPS_PER_VARIABLE * task.size,
        hopping_steps=_BLACK_BOX_HOPPING_STEPS,
        sample_every=_BLACK_BOX_STEPS_BETWEEN_SAMPLES,
        least_evaluations=_BLACK_BOX_LEAST_SHARE * usual,
        least_if_unclear=_BLACK_BOX_LEAST_IF_UNCLEAR * usual,
        most_if_unclear=_BLACK_BOX_MOST_IF_UNCLEAR * most,
        for_magnitudes=_BLACK_BOX_LEAST_IF_UNCLEAR * usual,
        most_evaluations=_BUDGET_WITH_EVOLUTION * most if _evolution_steps(task) else most,
        crowding=crowding,
        evolution_steps=_evolution_steps(task),
    )
    if task.calling is Calling.VECTORIZED:
        return budget
    return replace(
        budget,
        least_if_dubious=_FEW_CHAINS_LEAST_IF_DUBIOUS * usual,
        least_if_shallow=_FEW_CHAINS_LEAST_IF_SHALLOW * usual,
        most_if_easy=_FEW_CHAINS_MOST_IF_EASY * usual,
        scouts=_scouts(task, chains, maxfun),
        growth=_FEW_CHAINS_GROWTH_IF_WIDE if task.problem.box.is_wide.any() else _FEW_CHAINS_GROWTH,
        # A polish with constraints is a series of descents, and only the last is feasible.
        first_polish=1.0 if task.problem.constraints else _FEW_CHAINS_FIRST_POLISH,
    )
