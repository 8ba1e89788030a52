"""The budget for a traced objective, which follows its cost and the speed of the device."""

from __future__ import annotations

import math

from gpu_anneal.methods.task import Task

from .budget import Budget, default_chains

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


def traced_budget(task: Task, chains: int | None, maxfun: int | None) -> Budget:
    return _for_graph(task, chains or default_chains(task, _usual_chains(task), maxfun))


def _usual_chains(task: Task) -> int:
    """The number of chains that keeps the device busy."""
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
