"""What a black box gains from workers, and what the search itself costs for each evaluation."""

import time
from typing import Any

import numpy as np

import gpu_anneal as ga

from .options import Options
from .tables import ratio

_SLOW_SECONDS, _SLOW_EVALUATIONS = 0.05, 300
# Many short runs, of which the fastest is the least disturbed by other programs.
_QUICK_EVALUATIONS, _QUICK_RUNS = 6000, 30
_SIZES = (2, 10)


def run(options: Options) -> None:
    _speed_up(options)
    _own_cost(options)


def _speed_up(options: Options) -> None:
    seconds, count = (0.0, 20) if options.quick else (_SLOW_SECONDS, _SLOW_EVALUATIONS)

    def slow(x: np.ndarray) -> float:
        time.sleep(seconds)
        return _quick(x)

    def rate(size: int, **keywords: Any) -> float:
        result = _search(slow, size, maxfun=count, **keywords)
        return float(result.nfev / result.seconds)

    title = f"Evaluations per second of a function that sleeps for {1000 * seconds:g} ms"
    with options.table(title, "Variables", "Chains", "1 worker", "2 workers", "Gain") as table:
        for size, chains in ((size, chains) for size in _SIZES for chains in (None, 6)):
            alone, shared = (rate(size, chains=chains, workers=workers) for workers in (1, 2))
            table.add(size, chains or "Default", alone, shared, ratio(shared, alone))
        table.note(f"With maxfun={count}. Starting the workers does not count.")


def _own_cost(options: Options) -> None:
    count, runs = (100, 1) if options.quick else (_QUICK_EVALUATIONS, _QUICK_RUNS)
    with options.table("Cost of each evaluation", "Variables", "Microseconds") as table:
        for size in _SIZES:
            results = (_search(_quick, size, maxfun=count, chains=6) for _ in range(runs))
            table.add(size, 1e6 * min(result.seconds / result.nfev for result in results))
        table.note("With 6 chains and one worker, and a function that does almost nothing.")


def _quick(x: np.ndarray) -> float:
    return x[0] * x[0] + x[1] * x[1]


def _search(func: Any, size: int, **keywords: Any) -> Any:
    # No value reaches the target, so the search uses all its evaluations.
    bounds = [(-5, 5)] * size
    return ga.minimize(func, bounds, trace=False, rng=0, target=-1, disp=False, **keywords)
