"""General global optimisers on one core, timed to their first evaluation at or below a target."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution, dual_annealing

from ...problems.case import Case
from .stopwatch import Stopwatch, race

Objective = Callable[[np.ndarray], float]
Optimizer = Callable[[Objective, list[tuple[float, float]], int], Any]

# Stands for NaN and infinity, which derail these optimisers and their local searches.
_VERY_BAD = 1e100


def seconds_to_target(optimizer: Optimizer, case: Case, seed: int, limit: float) -> float:
    """Restart `optimizer` until it reaches the target; infinity if `limit` passes first."""

    def attempt(stopwatch: Stopwatch, seed: int) -> None:
        optimizer(partial(_watched, case, stopwatch), case.bounds, seed)

    return race(attempt, case.target, seed, limit)


def _watched(case: Case, stopwatch: Stopwatch, x: np.ndarray) -> float:
    stopwatch.start()
    try:
        value = float(case.fun(x, *case.args))
    except (ArithmeticError, ValueError):
        value = math.nan
    stopwatch.see(value)
    return value if value < _VERY_BAD else _VERY_BAD


def _ipop_cma(objective: Objective, bounds: list[tuple[float, float]], seed: int) -> None:
    import cma

    (low, high), rng = np.transpose(bounds), np.random.default_rng(seed)
    # In the unit cube, as its authors advise for variables of different scales.
    cma.fmin2(
        lambda unit: objective(low + (high - low) * unit),
        lambda: rng.random(len(bounds)),
        0.25,
        {"bounds": [0, 1], "seed": seed, "verbose": -9},
        restarts=9,
        incpopsize=2,
    )


OPTIMIZERS: dict[str, Optimizer] = {
    "dual_annealing": lambda f, bounds, seed: dual_annealing(f, bounds, seed=seed),
    "differential_evolution": lambda f, bounds, seed: differential_evolution(f, bounds, seed=seed),
    "IPOP-CMA": _ipop_cma,
}
