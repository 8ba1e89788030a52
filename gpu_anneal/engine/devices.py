"""Chooses between the CPU and a GPU.

With `device="auto"` a run goes where it should end sooner. A GPU takes seconds to start, so a short
search stays on the CPU. If that search then proves long, it moves to the GPU.
"""

from __future__ import annotations

import math
import sys
import tracemalloc
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.backends import (
    REFERENCE_CORES,
    Backend,
    Card,
    Layout,
    compiles_quickly,
    gpu_status,
    has_wide_vectors,
    read_card,
    usable_cores,
)
from gpu_anneal.methods.base import Algorithm
from gpu_anneal.objective import Objective

from .executors import Executor
from .hardware import cards_asked_for, warn_once
from .options import Options

# Importing CuPy, starting CUDA and compiling take so much longer than compiling for the CPU.
GPU_START_SECONDS = 2.0
# A CPU with AVX-512 is about this many times as fast as the estimates assume.
_GAIN_OF_WIDE_VECTORS = 1.8
# A search moves once it has run this many times its forecast, to a GPU so many times as fast.
_PATIENCE, _LEAST_GAIN = 2.0, 2.0
# A vectorized function gains from a GPU if it allocates so many bytes for each point of a trial.
_LEAST_BYTES_PER_POINT, _TRIAL_POINTS = 8192, 8

_CPU = Backend(Layout(False, np.dtype(np.float64)), compiled=True)

# From a card, or `None` for the CPU, to the algorithm that a run would use there.
AlgorithmOn = Callable[[Card | None], Algorithm]


class Forecast(NamedTuple):
    """An easy search on one device: its time, with that of starting a GPU, and its speed."""

    seconds: float
    evaluations_per_second: float

    @classmethod
    def of(cls, algorithm: Algorithm, options: Options) -> Forecast:
        task, cells = algorithm.task, algorithm.task.problem.sweep.cells
        chains, gain = algorithm.chains * cells, 1.0
        if task.compiled and not task.gpu:
            blocks = max(chains / _CPU.layout.width, REFERENCE_CORES)
            gain = min(usable_cores(), blocks) / REFERENCE_CORES
            gain *= _GAIN_OF_WIDE_VECTORS if options.client is None and has_wide_vectors() else 1
        rate = gain * chains / algorithm.seconds_per_step
        limits = options.maxtime or math.inf, cells * (options.maxfun or math.inf) / rate
        start = GPU_START_SECONDS if task.gpu else 0.0
        return cls(start + min(algorithm.expected_seconds / gain, *limits), rate)


def choose_card(
    objective: Objective,
    options: Options,
    executor: Executor,
    algorithm_on: AlgorithmOn,
    earlier: Mapping[str, Any],
) -> Card | None:
    """The GPU that a run begins on, or `None` for the CPU. A run that goes on keeps its device."""
    if options.device != "auto":
        return None if options.device == "cpu" else working_card(options, executor)
    if not _may_use_gpu(objective, options) or earlier.get("card", True) is None:
        return None
    if not objective.is_traced:
        card = working_card(options, executor)
        suits = partial(_suits_gpu, objective.for_workers(), is_settled="card" in earlier)
        return card if card and executor.call(suits) else None
    # A cluster's cores are unknown, and its cards are there to be used.
    if "card" in earlier or options.client is not None:
        return working_card(options, executor)
    on_cpu = Forecast.of(algorithm_on(None), options).seconds
    # Even a look at the card takes much of the time of starting it.
    card = working_card(options, executor) if on_cpu > GPU_START_SECONDS else None
    return card if card and Forecast.of(algorithm_on(card), options).seconds < on_cpu else None


def evaluations_before_moving(
    objective: Objective, algorithm: Algorithm, options: Options
) -> float:
    """The evaluations after which a search on the CPU should look for a GPU; infinite for never."""
    is_free = options.device == "auto" and options.client is None and not algorithm.task.gpu
    # The forecast of a search of fixed length cannot have been too short.
    is_open_ended = objective.is_traced and algorithm.last_step is None
    if not (is_free and is_open_ended and _may_use_gpu(objective, options)):
        return math.inf
    forecast = Forecast.of(algorithm, options)
    seconds = max(_PATIENCE * forecast.seconds, GPU_START_SECONDS)
    evaluations = seconds * forecast.evaluations_per_second
    most = algorithm.task.problem.sweep.cells * (options.maxfun or math.inf)
    # Moving must leave as much to do as has been done.
    has_room = 2 * seconds <= (options.maxtime or math.inf) and 2 * evaluations <= most
    return evaluations if has_room else math.inf


def faster_card(options: Options, executor: Executor, algorithm_on: AlgorithmOn) -> Card | None:
    """A working GPU that is worth moving a long search to, if there is one."""
    if (card := working_card(options, executor)) is None:
        return None
    on_cpu, on_gpu = (Forecast.of(algorithm_on(device), options) for device in (None, card))
    is_faster = on_gpu.evaluations_per_second > _LEAST_GAIN * on_cpu.evaluations_per_second
    return card if is_faster else None


def working_card(options: Options, executor: Executor) -> Card | None:
    """The first of the GPUs to use, if all work. An error if one that was asked for does not."""
    numbers = cards_asked_for(options)
    for number in numbers:
        status = executor.call(partial(gpu_status, number))
        if status.works:
            continue
        if options.device != "auto":
            asked = options.device if number is None else list(options.device)
            raise RuntimeError(
                f"device={asked!r} needs a GPU, but {status.detail}. {status.remedy}"
            )
        if status.expected:
            warn_once(status, "Running on the CPU")
        return None
    return executor.call(partial(read_card, numbers[0]))


def _may_use_gpu(objective: Objective, options: Options) -> bool:
    """Whether a GPU could help: the objective runs for many chains at once, and compiles for it."""
    roots = objective.roots
    only_for_cpu = not compiles_quickly(roots, cuda=True) and compiles_quickly(roots, cuda=False)
    return objective.is_parallel and not (options.fuse is None and only_for_cpu)


def _suits_gpu(objective: Objective, is_settled: bool) -> bool:
    """Whether a vectorized function runs on CuPy's arrays, and should be faster on them."""
    return objective.runs_on_gpu(sys.modules["cupy"]) and (is_settled or _is_heavy(objective))


def _is_heavy(objective: Objective) -> bool:
    """Whether a vectorized function makes large arrays, or fails on NumPy's.

    On small arrays, CuPy spends its time on starting kernels. Unlike a time, a size is repeatable.
    """
    points, cells = objective.problem.box.samples(_TRIAL_POINTS), np.zeros(_TRIAL_POINTS, int)
    was_tracing = tracemalloc.is_tracing()
    try:
        # A first call may import or cache things.
        objective.values(points, cells, _CPU)
        tracemalloc.start()
        tracemalloc.reset_peak()
        objective.values(points, cells, _CPU)
        kept, peak = tracemalloc.get_traced_memory()
    except Exception:
        return True
    finally:
        if not was_tracing:
            tracemalloc.stop()
    return peak - kept > _LEAST_BYTES_PER_POINT * _TRIAL_POINTS
