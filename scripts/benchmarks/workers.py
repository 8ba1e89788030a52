"""What a black box gains from workers, and what the search itself costs for each evaluation."""

import itertools
import time
from typing import Any

import numpy as np

import gpu_anneal as ga

from .options import Options
from .tables import ratio

_SLOW_SECONDS = 0.05
_LIMITS = [{"maxtime": 8}, {"maxfun": 200}]
# Many short runs, of which the fastest is the least disturbed by other programs.
_QUICK_EVALUATIONS, _QUICK_RUNS = 6000, 30
_SIZES = (2, 10)


def run(options: Options) -> None:
    _speed_up(options)
    _own_cost(options)


def _speed_up(options: Options) -> None:
    seconds = 0.0 if options.quick else _SLOW_SECONDS
    limits = [{"maxfun": 20}] if options.quick else _LIMITS

    def slow(x: np.ndarray) -> float:
        time.sleep(seconds)
        return _quick(x)

    title = f"Evaluations per second of a function that sleeps for {1000 * seconds:g} ms"
    columns = "Variables", "Limit", "Chains", "1 worker", "2 workers", "Gain"
    with options.table(title, *columns) as table:
        for size, limit in itertools.product(_SIZES, limits):
            results = [_search(slow, size, workers=workers, **limit) for workers in (1, 2)]
            alone, shared = (float(result.nfev / result.seconds) for result in results)
            named = ", ".join(f"{name}={value}" for name, value in limit.items())
            table.add(
                size, named, results[0].settings["chains"], alone, shared, ratio(shared, alone)
            )
        table.note("Starting the workers does not count.")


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
