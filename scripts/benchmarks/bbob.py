"""Black boxes: COCO's 24 BBOB functions, beside `dual_annealing` with the same `maxfun`."""

import itertools
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import dual_annealing

import gpu_anneal as ga

from .options import Options
from .tables import Table, ratio

# COCO's distances from the minimum.
_TARGETS = np.logspace(2, -8, 51)
_MEASURES = ("targets", "evaluations", "seconds")


class _Watched:
    """Keeps the best value within the budget, which `dual_annealing` may overrun."""

    def __init__(self, function: Callable[[np.ndarray], float], budget: int):
        self.function, self.budget = function, budget
        self.best, self.evaluations = math.inf, 0

    def __call__(self, x: np.ndarray) -> float:
        value = self.function(x)
        self.evaluations += 1
        if value < self.best and self.evaluations <= self.budget:
            self.best = value
        return value


def _ours(function: _Watched, bounds: list, seed: int) -> None:
    ga.minimize(
        function, bounds, maxfun=function.budget, trace=False, device="cpu", rng=seed, disp=False
    )


def _theirs(function: _Watched, bounds: list, seed: int) -> None:
    dual_annealing(function, bounds, maxfun=function.budget, seed=seed)


_CONTESTANTS = {"gpu_anneal": _ours, "dual_annealing": _theirs}


def run(options: Options) -> None:
    functions, per_variable = ((1, 15), 200) if options.quick else (range(1, 25), 10_000)
    rows = {f"f{f}_d{size}": (f, size) for size, f in itertools.product((5, 10), functions)}
    columns = [f"{who} {measure}" for measure in _MEASURES for who in _CONTESTANTS]
    title = f"BBOB as black boxes on the CPU, {per_variable:,} evaluations per variable"
    with options.table(title, "Function", *columns) as table:
        if table.attempt("Warming up", _measure, _ours, 1, 5, 100, 0) is None:
            return
        for name, (number, size) in options.in_time(options.chosen(rows), table):
            means = [
                table.attempt(f"{who} on {name}", _mean, solve, number, size, per_variable, options)
                for who, solve in _CONTESTANTS.items()
            ]
            if None not in means:
                table.add(name, *itertools.chain(*zip(*means, strict=True)))
        table.note(
            f"Means over {options.seeds} instances, one call each with only `maxfun` set; "
            "times include any compiling. "
            f"There are {len(_TARGETS)} targets, from 1e2 to 1e-8 above the minimum."
        )
        _sum_up(table)


def _mean(solve: Any, number: int, size: int, per_variable: int, options: Options) -> list[float]:
    runs = [_measure(solve, number, size, per_variable, seed) for seed in range(options.seeds)]
    return np.mean(runs, axis=0).tolist()


def _measure(
    solve: Any, number: int, size: int, per_variable: int, seed: int
) -> tuple[int, int, float]:
    import cocoex

    problem = cocoex.BareProblem("bbob", number, size, seed + 1)
    watched = _Watched(problem, per_variable * size)
    began = time.perf_counter()
    solve(watched, [(-5.0, 5.0)] * size, seed)
    seconds = time.perf_counter() - began
    reached = np.count_nonzero(watched.best - problem.best_value() <= _TARGETS)
    return reached, watched.evaluations, seconds


def _sum_up(table: Table) -> None:
    for who in _CONTESTANTS:
        targets, _, seconds = (sum(table.column(f"{who} {measure}")) for measure in _MEASURES)
        table.note(
            f"{who}: {targets:,.1f} of {len(_TARGETS) * len(table.rows):,} targets "
            f"in {seconds:.1f} s."
        )
    ours, theirs = (np.array(table.column(f"{who} targets")) for who in _CONTESTANTS)
    table.note(f"More targets on {sum(ours > theirs)} functions, fewer on {sum(ours < theirs)}.")
    ours, theirs = (table.column(f"{who} seconds") for who in _CONTESTANTS)
    table.note_ratios("Speed-up", map(ratio, theirs, ours))
