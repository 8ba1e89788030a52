"""Black boxes: COCO's 24 BBOB functions, beside IPOP-CMA and `dual_annealing`, at three budgets."""

import itertools
import warnings
from contextlib import suppress

import numpy as np

import gpu_anneal as ga

from .options import Options
from .peers.cpu_optimizers import OPTIMIZERS
from .processes import in_parallel
from .tables import ratio

# COCO's distances from the minimum.
_TARGETS = np.logspace(2, -8, 51)
_FUNCTIONS, _SIZES = range(1, 25), (5, 10, 20)
# In evaluations for each variable.
_BUDGETS = (30, 200, 2000)
_OURS, _PEERS = "gpu_anneal", ("IPOP-CMA", "dual_annealing")


class _Spent(Exception):
    pass


class _Recorded:
    """One instance of a function, which keeps its distances from the minimum within a budget."""

    def __init__(self, number: int, size: int, instance: int, budget: int):
        import cocoex

        self.function = cocoex.BareProblem("bbob", number, size, instance)
        self.bounds, self.budget = [(-5.0, 5.0)] * size, budget
        self.values: list[float] = []

    def __call__(self, x: np.ndarray) -> float:
        if len(self.values) == self.budget:
            raise _Spent
        self.values.append(self.function(x))
        return self.values[-1]

    def targets_within(self, evaluations: int) -> int:
        distance = min(self.values[:evaluations]) - self.function.best_value()
        return np.count_nonzero(distance <= _TARGETS)


def _ours(number: int, size: int, instance: int, budgets: tuple[int, ...]) -> list[int]:
    reached = []
    for budget in size * np.array(budgets):
        function = _Recorded(number, size, instance, budget)
        settings = {"trace": False, "device": "cpu", "disp": False}
        ga.minimize(function, function.bounds, maxfun=budget, rng=instance, **settings)
        reached.append(function.targets_within(budget))
    return reached


def _peer(who: str, number: int, size: int, instance: int, budgets: tuple[int, ...]) -> list[int]:
    """The peers make no use of their budget, so one run serves for all."""
    function = _Recorded(number, size, instance, size * max(budgets))
    restarts = np.random.default_rng(instance)
    with suppress(_Spent), warnings.catch_warnings(action="ignore"):
        while True:
            OPTIMIZERS[who](function, function.bounds, int(restarts.integers(1, 2**31)))
    return [function.targets_within(size * budget) for budget in budgets]


def _targets(who: str, *problem: object) -> list[int]:
    return _ours(*problem) if who == _OURS else _peer(who, *problem)


def run(options: Options) -> None:
    functions, sizes, budgets = _FUNCTIONS, _SIZES, _BUDGETS
    if options.quick:
        functions, sizes, budgets = (1, 15), sizes[:1], budgets[:1]
    # The search was tuned on the first four instances.
    instances = range(5, 5 + options.seeds)
    everyone = _OURS, *_PEERS
    keys = itertools.product(everyone, functions, sizes, instances)
    jobs = in_parallel(_targets, {key: (*key, budgets) for key in keys})

    def mean_targets(who: str, size: int) -> np.ndarray:
        found = [jobs[who, f, size, i].result() for f in functions for i in instances]
        return np.sum(found, axis=0) / len(instances)

    title = f"BBOB as black boxes: targets reached, of {len(_TARGETS) * len(functions):,}"
    columns = "Variables", "Evaluations for each", *everyone, "Over the better peer"
    with options.table(title, *columns) as table:
        for size in sizes:
            found = [table.attempt(f"{who} in {size}", mean_targets, who, size) for who in everyone]
            for k, budget in enumerate(budgets):
                ours, *theirs = (None if each is None else float(each[k]) for each in found)
                best = max(filter(None, theirs), default=None)
                table.add(size, budget, ours, *theirs, ratio(ours, best))
        table.note(
            f"Means over {len(instances)} instances, with only `maxfun` set. The peers restart. "
            f"Each function has {len(_TARGETS)} targets, from 1e2 to 1e-8 above its minimum."
        )
