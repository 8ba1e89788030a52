"""Steps per second of the classic rule, beside loops that people write by hand."""

import importlib
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

import gpu_anneal as ga
from gpu_anneal.backends import usable_cores

from .options import Options
from .peers.classic_rule import STEPS_PER_BLOCK
from .processes import in_parallel
from .tables import Table, ratio
from .workloads import WORKLOADS

# Runs so many steps, and returns the seconds that they took and each chain's last value.
TimedRun = Callable[[int], tuple[float, np.ndarray]]

_EQUAL_STEPS = 4 * STEPS_PER_BLOCK
_OURS, _OURS_ON_ONE_CORE = "gpu_anneal", "gpu_anneal on 1 core"
# Each peer's module, which is imported late as its library may be missing, and its keywords.
_CPU_PEERS = {"NumPy": ("numpy_loop", {}), "Numba": ("numba_loop", {})}
_GPU_PEERS = {
    "textbook": ("textbook", {}),
    "fast math": ("textbook", {"fast_math": True}),
    "JAX": ("jax_loop", {}),
}


class Cell(NamedTuple):
    workload: str
    dtype: str
    chains: int


class Measurement(NamedTuple):
    millions_per_second: float
    last_values: str


def run(options: Options) -> None:
    cells, peers = _cells(options), _GPU_PEERS if options.gpu else _CPU_PEERS
    if options.gpu:
        in_parallel(_compile_ours, {cell: (cell, options) for cell in cells.values()})
    with ThreadPoolExecutor(usable_cores()) as pool:
        compiled = {
            (cell, who): pool.submit(_compile_peer, cell, *peer)
            # Larger populations come later, to reuse what was compiled for the small ones.
            for cell in sorted(cells.values(), key=lambda cell: cell.chains)
            for who, peer in peers.items()
        }
    others = [*peers] if options.gpu else [*peers, _OURS_ON_ONE_CORE]
    heading = ("Objective", "Type", "Chains", _OURS)
    title = "Classic rule, millions of steps per second"
    last_values = []
    with options.table(title, *heading, *others, *(f"Over {who}" for who in others)) as table:
        for name, cell in options.in_time(cells, table):
            runs = {_OURS: _ours(cell, options)} | {
                who: _timed(compiled.pop((cell, who))) for who in peers
            }
            if not options.gpu:
                runs[_OURS_ON_ONE_CORE] = _on_one_core(runs[_OURS])
            found = [
                table.attempt(f"{who} on {name}", measure, timed, cell.chains, _duration(options))
                for who, timed in runs.items()
            ]
            ours, *theirs = (each and each.millions_per_second for each in found)
            table.add(*cell, ours, *theirs, *(ratio(ours, rate) for rate in theirs))
            last_values.append((*cell, *(each and each.last_values for each in found)))
        _sum_up(table, others)
    title = f"The same work: mean (median) last value after {_EQUAL_STEPS} steps"
    with options.table(title, *heading, *others) as table:
        for row in last_values:
            table.add(*row)
        table.note("A few overlapping atoms decide a cluster's mean, so compare its median.")


def measure(timed: TimedRun, chains: int, duration: float) -> Measurement:
    """The better of two runs that last at least `duration`, which hides the cost of starting."""
    steps = _EQUAL_STEPS
    seconds, values = timed(steps)
    while seconds < duration:
        steps = STEPS_PER_BLOCK * math.ceil(steps / STEPS_PER_BLOCK * 1.3 * duration / seconds)
        seconds, _ = timed(steps)
    again, _ = timed(steps)
    # If a slow first call passed for a long run, the run was too short.
    if again < duration / 2:
        return measure(timed, chains, duration)
    summary = f"{np.mean(values, dtype=float):.4g} ({np.median(values):.4g})"
    return Measurement(chains * steps / min(seconds, again) / 1e6, summary)


def _duration(options: Options) -> float:
    return 0.01 if options.quick else 0.15 if options.gpu else 0.5


def _cells(options: Options) -> dict[str, Cell]:
    names = list(options.chosen(WORKLOADS))
    dtypes = ("float64", "float32") if options.gpu else ("float64",)
    populations = (4_096, 262_144) if options.gpu else (1_024,)
    if options.quick:
        names, populations = names if options.only else names[:1], (128,)
    cells = (Cell(name, dtype, n) for dtype in dtypes for name in names for n in populations)
    return {" ".join(map(str, cell)): cell for cell in cells}


def _ours(cell: Cell, options: Options) -> TimedRun:
    def timed(steps: int) -> tuple[float, np.ndarray]:
        workload = WORKLOADS[cell.workload]
        result = options.minimize(
            workload.fun,
            workload.bounds,
            workload.args,
            method=ga.Classic(steps=steps),
            chains=cell.chains,
            dtype=cell.dtype,
            fuse=True,
            rng=0,
        )
        return result.seconds, result.chains.last_fun

    return timed


def _compile_ours(cell: Cell, options: Options) -> None:
    _ours(cell, options)(1)


def _compile_peer(cell: Cell, module: str, keywords: dict[str, Any]) -> Any:
    peer = importlib.import_module(f".peers.{module}", __package__)
    return peer.prepare(WORKLOADS[cell.workload], cell.chains, cell.dtype, **keywords)


def _timed(compiled: Future) -> TimedRun:
    def timed(steps: int) -> tuple[float, np.ndarray]:
        anneal, began = compiled.result(), time.perf_counter()
        values = anneal(steps)
        return time.perf_counter() - began, values

    return timed


def _on_one_core(timed: TimedRun) -> TimedRun:
    def confined(steps: int) -> tuple[float, np.ndarray]:
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        try:
            return timed(steps)
        finally:
            os.sched_setaffinity(0, cores)

    return confined


def _sum_up(table: Table, others: list[str]) -> None:
    groups = [
        (dtype, "Rastrigin" if name.startswith("rastrigin") else "other objectives")
        for name, dtype, *_ in table.rows
    ]
    for who in others:
        ratios = table.column(f"Over {who}")
        table.note_ratios(f"Over {who}, all rows", ratios)
        for group in dict.fromkeys(groups):
            within = (value for value, own in zip(ratios, groups, strict=True) if own == group)
            table.note_ratios(f"Over {who}, {', '.join(group)}", within)
