"""How long a user waits apart from the search: starting up, tracing and compiling."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from gpu_anneal.problem.builtins import rastrigin

from . import peaks
from .cases import AT_ONCE
from .options import Options
from .processes import cache_variables, environment

_CHECKOUT = Path(__file__).parents[2]
_SMALL_BOX = [(-5.12, 5.12)] * 2
_SMALL_PROBLEM = f"""
import sys
import gpu_anneal as ga
from gpu_anneal.problem.builtins import rastrigin
ga.minimize(rastrigin, {_SMALL_BOX}, rng=0, device=sys.argv[1])
"""


def run(options: Options) -> None:
    repeats, points = (1, 1_000) if options.quick else (3, 100_000)
    small_problem = ("-c", _SMALL_PROBLEM, options.device)
    with options.table("Latency", "Wait", "Seconds") as table:
        with tempfile.TemporaryDirectory() as cache, environment(cache_variables(cache)):
            table.add("Small problem, new process, empty cache", _process(1, *small_problem))
            table.add("The same, warm cache", _process(repeats, *small_problem))
        _beyond_search(options)
        later = statistics.median(_beyond_search(options) for _ in range(repeats))
        table.add("A second call in one process, beyond the search", later)

        t, (first, second), _ = peaks.simulate(2, points)
        table.add(
            f"Tracing and compiling a {points:,}-point fit", _compile_seconds(options, t, first)
        )
        kernels = _cached_files()
        table.add("The same with new data", _compile_seconds(options, t, second))
        table.note(f"Kernels compiled for the new data: {len(_cached_files() - kernels)}.")

        table.add("`gpu-anneal --help`", _process(repeats, "-m", "gpu_anneal", "--help"))
        table.note("The small problem is the default call on Rastrigin with 2 variables.")


def _process(repeats: int, *arguments: str) -> float:
    """The median lifetime of a Python process."""

    def lifetime() -> float:
        began = time.perf_counter()
        subprocess.check_call(
            [sys.executable, *arguments], cwd=_CHECKOUT, stdout=subprocess.DEVNULL
        )
        return time.perf_counter() - began

    return statistics.median(lifetime() for _ in range(repeats))


def _beyond_search(options: Options) -> float:
    began = time.perf_counter()
    result = options.minimize(rastrigin, _SMALL_BOX, rng=0)
    return time.perf_counter() - began - result.seconds


def _compile_seconds(options: Options, t: np.ndarray, y: np.ndarray) -> float:
    result = options.minimize(peaks.misfit, peaks.BOUNDS, (t, y), rng=0, maxtime=AT_ONCE)
    return result.compile_seconds


def _cached_files() -> set[Path]:
    folders = (Path(os.environ[name]) for name in ("XDG_CACHE_HOME", "CUPY_CACHE_DIR"))
    return {path for folder in folders for path in folder.rglob("*") if path.is_file()}
