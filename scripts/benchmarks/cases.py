"""Loads problems with known minima, and runs gpu_anneal on them."""

import importlib
import math
import statistics
import sys
import types
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any

import gpu_anneal as ga

from ..problems.case import Case
from .options import Options
from .processes import in_parallel

_QUICK_CASES = 2
_QUICK_SECONDS = 0.3
# A `maxtime` that ends a search as soon as its kernels are compiled.
AT_ONCE = 1e-3


def load_cases(path: Path) -> dict[str, Case]:
    return load_module(path).CASES


@cache
def load_module(path: Path) -> types.ModuleType:
    """The module at `path`, which may import its neighbours."""
    package = types.ModuleType(f"cases_in_{abs(hash(path.parent))}")
    package.__path__ = [str(path.parent)]
    sys.modules.setdefault(package.__name__, package)
    return importlib.import_module(f"{package.__name__}.{path.stem}")


def chosen_cases(options: Options, cases: dict[str, Case]) -> dict[str, Case]:
    if options.quick and not options.only:
        return dict(list(cases.items())[:_QUICK_CASES])
    return options.chosen(cases)


def search(case: Case, options: Options, seed: int, **keywords: Any) -> ga.Result:
    if options.quick:
        keywords["maxtime"] = min(_QUICK_SECONDS, keywords.get("maxtime", math.inf))
    return options.minimize(case.fun, case.bounds, case.args, rng=seed, **keywords)


def compile_cases(options: Options, names: Iterable[str]) -> dict[str, Future]:
    """Fill the cache of kernels, and give the seconds that each case took to trace and compile."""
    # Workers load the cases themselves, since a closure cannot be sent to them.
    return in_parallel(_compile_seconds, {name: (options, name) for name in names})


def _compile_seconds(options: Options, name: str) -> float:
    return search(load_cases(options.cases)[name], options, 0, maxtime=AT_ONCE).compile_seconds


def seconds_to_target(result: ga.Result, case: Case) -> float:
    return float(result.seconds) if result.fun <= case.target else math.inf


def median_of_seeds(seconds: Callable[[int], float], seeds: int) -> float:
    """The median time to a target. Once half of the seeds have missed it, the rest cannot help."""
    times: list[float] = []
    for seed in range(seeds):
        times.append(seconds(seed))
        if 2 * times.count(math.inf) >= seeds:
            return math.inf
    return statistics.median(times)
