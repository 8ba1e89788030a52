"""How many chains the default method runs, and for how long.

All of it is counted and nothing is timed, so that a seed gives the same result on a busy machine.
The numbers were tuned on test problems; see docs/performance.md.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gpu_anneal.methods.task import BLACK_BOX_CHAINS, Calling, Task

from .exchange import GROUP_SIZE

# With `maxfun`, there are only as many chains as can have so many evaluations for each variable.
_AFFORDABLE_STEPS = 200

# Traced objectives. Work is in units of `graph.cost.work`; two CPU cores do about 5e10 a second.
_MOST_WORK, _LEAST_WORK, _WORK_BETWEEN_SAMPLES = 1.3e12, 1.6e9, 1e7
# A step costs the objective and its gradient, and the method's own work.
_WORK_PER_STEP, _WORK_PER_VARIABLE = 400, 200
# A large card does about this many times as much as two cores.
_GPU_SPEED = 40
_CHAINS_ON_CPU, _CHAINS_ON_ARRAYS = 32, 128
# By the most variables, as few long chains beat many short ones on large problems.
_CHAINS_ON_GPU = {32: 4096, 256: 1024, float("inf"): 256}
# Steps of each chain, for each variable: the least before a verdict, and the least budget.
_LEAST_STEPS, _LEAST_BUDGET_STEPS = 150, 500
# More variables hide more minima, so the least steps also grow with their square.
_LEAST_STEPS_PER_SQUARE = 60
# The least evaluations for each of the first few variables, where the evidence is unclear.
_LEAST_IF_UNCLEAR, _MOST_UNCLEAR_VARIABLES = 30_000, 8
# The share of those for which half of the chains search magnitudes in any case.
_SHARE_FOR_MAGNITUDES = 1 / 4
# The least work leaves room for two more rounds within the budget.
_LEAST_SHARE_OF_BUDGET = 1 / 4
# On arrays, a step takes about a millisecond however little it does.
_MOST_STEPS_ON_ARRAYS = 30_000
_LEAST_STEPS_BETWEEN_SAMPLES = 8
# Steps of the first round. Hopping grows with the variables only up to so many.
_ANNEALING_STEPS_PER_VARIABLE = 12
_HOPPING_STEPS, _HOPPING_STEPS_PER_VARIABLE, _MOST_HOPPING_VARIABLES = 40, 4, 128

# Black boxes. A gradient costs an evaluation for each variable, so they anneal more and hop less.
_VECTORIZED_CHAINS_ON_CPU, _VECTORIZED_CHAINS_ON_GPU = 128, 2048
_BLACK_BOX_ANNEALING_STEPS_PER_VARIABLE, _BLACK_BOX_HOPPING_STEPS = 40, 20
_BLACK_BOX_STEPS_BETWEEN_SAMPLES = 64
# They have at least so many chains, or groups, for each that must agree.
_CHAINS_PER_WITNESS = 1.5
# The budget of each chain, for each variable; larger if vectorized, or with constraints.
_BLACK_BOX_EVALUATIONS, _LARGER_BLACK_BOX_EVALUATIONS = 1000, 4000
# As shares of that budget: the least, the least where the evidence is unclear, and the most then.
_BLACK_BOX_LEAST_SHARE, _BLACK_BOX_LEAST_IF_UNCLEAR, _BLACK_BOX_MOST_IF_UNCLEAR = 1 / 8, 1 / 2, 8


@dataclass(frozen=True)
class Budget:
    """The sizes of a search. Round r has `2**r` times these steps; evaluations are by cell."""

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
    # The evaluations for which half of the chains search magnitudes, whatever they find.
    for_magnitudes: float

    def least(self, is_unclear: np.ndarray) -> np.ndarray:
        return np.where(is_unclear, self.least_if_unclear, self.least_evaluations)

    def most(self, is_unclear: np.ndarray) -> np.ndarray:
        return np.where(is_unclear, self.most_if_unclear, self.most_evaluations)


def budget_for(task: Task, chains: int | None, maxfun: int | None) -> Budget:
    chains = chains or task.default_chains(
        _usual_chains(task), maxfun, _AFFORDABLE_STEPS * task.size
    )
    return _for_graph(task, chains) if task.calling is Calling.TRACED else _for_python(task, chains)


def _usual_chains(task: Task) -> int:
    """The number of chains that keeps the device busy."""
    if task.calling is Calling.BY_POINT:
        witnesses = math.ceil(_CHAINS_PER_WITNESS * task.setting_by_cell("agree").max())
        return max(BLACK_BOX_CHAINS, witnesses) * (GROUP_SIZE if task.settings["exchange"] else 1)
    if task.calling is Calling.VECTORIZED:
        return _VECTORIZED_CHAINS_ON_GPU if task.gpu else _VECTORIZED_CHAINS_ON_CPU
    if task.gpu:
        return next(chains for size, chains in _CHAINS_ON_GPU.items() if task.size <= size)
    return _CHAINS_ON_CPU if task.compiled else _CHAINS_ON_ARRAYS


def _for_graph(task: Task, chains: int) -> Budget:
    size, cells = task.size, task.problem.sweep.cells
    # Fewer chains leave the device partly idle, and should not have to run longer for it.
    busy = min(1, chains * cells / _usual_chains(task))
    speed = busy * (_GPU_SPEED if task.gpu else 1)
    own_work = _WORK_PER_STEP + _WORK_PER_VARIABLE * size
    evaluations_per_work = speed / (2 * task.work + own_work)

    # The budget of a whole sweep grows with the root of its cells.
    most = _MOST_WORK * evaluations_per_work / math.sqrt(cells)
    most = max(most, _LEAST_BUDGET_STEPS * size * chains)
    least: float = _LEAST_STEPS * size * chains
    if task.compiled:
        by_square = _LEAST_STEPS_PER_SQUARE * size**2 * min(chains, _CHAINS_ON_CPU)
        least = max(least, by_square, _LEAST_WORK * evaluations_per_work / cells)
    else:
        most = min(most, _MOST_STEPS_ON_ARRAYS * chains)

    if_unclear = _LEAST_IF_UNCLEAR * min(size, _MOST_UNCLEAR_VARIABLES) if task.compiled else 0
    sample_every = int(_WORK_BETWEEN_SAMPLES * evaluations_per_work / chains)
    hopping_variables = min(size, _MOST_HOPPING_VARIABLES)
    return Budget(
        chains,
        annealing_steps=_ANNEALING_STEPS_PER_VARIABLE * size,
        hopping_steps=_HOPPING_STEPS + _HOPPING_STEPS_PER_VARIABLE * hopping_variables,
        sample_every=max(sample_every, _LEAST_STEPS_BETWEEN_SAMPLES),
        least_evaluations=min(least, _LEAST_SHARE_OF_BUDGET * most),
        most_evaluations=most,
        least_if_unclear=min(max(least, if_unclear), _LEAST_SHARE_OF_BUDGET * most),
        most_if_unclear=most,
        for_magnitudes=_SHARE_FOR_MAGNITUDES * if_unclear,
    )


def _for_python(task: Task, chains: int) -> Budget:
    is_larger = task.calling is Calling.VECTORIZED or task.problem.constraints
    each = _LARGER_BLACK_BOX_EVALUATIONS if is_larger else _BLACK_BOX_EVALUATIONS
    most = each * task.size * chains
    return Budget(
        chains,
        annealing_steps=_BLACK_BOX_ANNEALING_STEPS_PER_VARIABLE * task.size,
        hopping_steps=_BLACK_BOX_HOPPING_STEPS,
        sample_every=_BLACK_BOX_STEPS_BETWEEN_SAMPLES,
        least_evaluations=_BLACK_BOX_LEAST_SHARE * most,
        least_if_unclear=_BLACK_BOX_LEAST_IF_UNCLEAR * most,
        most_if_unclear=_BLACK_BOX_MOST_IF_UNCLEAR * most,
        for_magnitudes=_BLACK_BOX_LEAST_IF_UNCLEAR * most,
        most_evaluations=most,
    )
