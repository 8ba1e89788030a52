"""What the engine adds to the kernels: workers, sweeps, recording, checkpoints and sheer size."""

import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gpu_anneal as ga
from gpu_anneal.problem.builtins import BUILTINS

from .options import Options
from .processes import process_pool

# What is measured, its value, and the target if it has one.
Rows = Iterator[tuple[str, float, str]]

_RASTRIGIN = BUILTINS["rastrigin"]


def run(options: Options) -> None:
    measurements: dict[str, Callable[[Options], Rows]] = {
        "grid": _grid,
        "recording": _recording,
        "cells": _cells,
        "size": _size,
        "checkpoints": _checkpoints,
        "workers": _workers,
    }
    with options.table("Scaling", "Measurement", "Value", "Target") as table:
        for name, measure in options.in_time(options.chosen(measurements), table):
            for row in table.attempt(name, list, measure(options)) or ():
                table.add(*row)


def _classic(options: Options, steps: Any, cooling: Any = 0.9, **keywords: Any) -> ga.Result:
    method = ga.Classic(steps=steps, cooling=cooling)
    return options.minimize(
        _RASTRIGIN.function, _RASTRIGIN.bounds(2), method=method, rng=1, **keywords
    )


def _fastest(options: Options, *runs: Callable[[], ga.Result]) -> np.ndarray:
    """The least seconds of each run. They take turns, so that a busy moment hits all alike."""
    return np.min([[run().seconds for run in runs] for _ in range(options.seeds)], axis=0)


def _steps_for(options: Options, seconds: float, **keywords: Any) -> int:
    return max(1, int(_classic(options, 10**9, maxtime=0.5, **keywords).nit * seconds / 0.5))


def _grid(options: Options) -> Rows:
    chains = 16 if options.quick else 4096
    steps, cooling = np.geomspace(30, 3000, 10).astype(int), np.linspace(0.8, 0.99, 10)
    swept, plain = _fastest(
        options,
        lambda: _classic(options, ga.Each(steps), ga.Each(cooling), chains=chains),
        lambda: _classic(options, int(steps.mean()), chains=100 * chains),
    )
    yield "10 x 10 grid of cooling and steps, over a plain run", swept / plain, "at most 1.5"


def _recording(options: Options) -> Rows:
    steps = _steps_for(options, 0.01 if options.quick else 0.5)
    four, none = _fastest(
        options, lambda: _classic(options, steps), lambda: _classic(options, steps, record=0)
    )
    yield "4 recorded chains, over none", four / none, "at most 1.05"


def _cells(options: Options) -> Rows:
    cells = 10 if options.quick else 10_000
    began = time.perf_counter()
    result = _classic(options, 1, ga.Each(np.linspace(0.5, 1, cells)), chains=16)
    seconds = time.perf_counter() - began - result.compile_seconds
    yield f"{cells:,} cells of one step, seconds with the report", seconds, "below 1"


def _size(options: Options) -> Rows:
    for chains in (1000, 10_000) if options.quick else (10**6, 10**7):
        for cells in (1, 1000):
            with process_pool(1) as fresh:
                seconds, peak = fresh.submit(_footprint, options, cells, chains // cells).result()
            what = f"{chains:,} chains of 30 steps in {cells:,} cell{'s' * (cells > 1)}"
            yield f"{what}, seconds", seconds, "linear"
            yield f"{what}, peak GB", peak, "linear"


def _footprint(options: Options, cells: int, chains: int) -> tuple[float, float]:
    began = time.perf_counter()
    result = _classic(options, 30, ga.Each(np.full(cells, 0.9)), chains=chains)
    seconds = time.perf_counter() - began - result.compile_seconds
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _checkpoints(options: Options) -> Rows:
    from unittest import mock

    from gpu_anneal.engine.run import Run

    costs, checkpoint = [], Run._checkpoint

    def timed(run: Run, writer: object) -> None:
        began = time.perf_counter()
        checkpoint(run, writer)
        costs.append(time.perf_counter() - began)

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Run, "_checkpoint", timed):
        seconds = 0.1 if options.quick else 10
        result = _classic(
            options, 10**9, chains=65_536, maxtime=seconds, out=Path(folder, "run.h5")
        )
    yield "Checkpoints of 65,536 chains, share of 10 s", sum(costs) / result.seconds, "at most 0.02"


def _workers(options: Options) -> Rows:
    from distributed import Client, LocalCluster

    options = replace(options, gpu=False)
    steps, seconds = None, []
    for workers in (1, 2):
        cluster = LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )
        with cluster, Client(cluster) as client:
            shared = {"client": client, "chains": 4096}
            trial = _classic(options, 10 if options.quick else 20_000, **shared)
            steps = steps or (10 if options.quick else int(trial.nit * 20 / trial.seconds))
            seconds.append(_classic(options, steps, **shared).seconds)
    what = f"Two Dask workers over one, on the CPU, speed on a run of {seconds[0]:.0f} s"
    yield what, seconds[0] / seconds[1], "at least 1.7"
