"""The plan of a run: everything that is settled before the search begins."""

from __future__ import annotations

import math
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from gpu_anneal.backends import Backend
from gpu_anneal.methods.base import Algorithm, Method
from gpu_anneal.methods.task import Task
from gpu_anneal.objective import Objective, Stepper
from gpu_anneal.problem.problem import Problem

from . import hardware, recording
from .executors import Executor, LocalExecutor
from .options import Options

# The most state in one batch: enough to fill the device, and little enough to save often.
BATCH_BYTES_ON_CPU, BATCH_BYTES_ON_GPU = 2**26, 2**28
# With several CPU workers each gets about so many batches, as some end sooner than others.
_BATCHES_PER_WORKER = 4
# In the result: a cell's message and samples, and a chain's numbers apart from its two points.
_BYTES_PER_CELL, _NUMBERS_PER_CHAIN = 4000, 6


@dataclass(frozen=True, eq=False)
class Plan:
    """What to run, how and where.

    `device` is the name of the hardware. `capacity` is the bytes of state allowed on it at once: a
    fixed amount on a CPU, and a share of the free memory on a GPU.
    """

    objective: Objective
    method: Method
    options: Options
    algorithm: Algorithm
    backend: Backend
    executor: Executor
    seed: int
    device: str
    capacity: int
    cells_per_batch: int

    @property
    def problem(self) -> Problem:
        return self.objective.problem

    @property
    def batches(self) -> list[range]:
        """The cells of each batch."""
        cells = range(self.problem.sweep.cells)
        return [
            cells[first : first + self.cells_per_batch] for first in cells[:: self.cells_per_batch]
        ]

    @cached_property
    def stepper(self) -> Stepper:
        """The compiled kernels. They have scratch space, so each thread needs its own plan."""
        return self.objective.stepper(self.algorithm, self.backend, self.seed)

    @cached_property
    def in_double(self) -> Plan | None:
        """The plan that polishes in double precision what this one finds in single, if any does."""
        task, double = self.algorithm.task, np.dtype(np.float64)
        if task.real == double or self.algorithm.final_polish(0, every_chain=True) is None:
            return None
        algorithm = self.method.algorithm(replace(task, real=double), self.algorithm.chains, None)
        backend = replace(self.backend, layout=replace(self.backend.layout, real=double))
        return replace(self, algorithm=algorithm, backend=backend)

    def on_card(self, card: int | None) -> Plan:
        return replace(self, backend=replace(self.backend, gpu=card))

    def for_workers(self) -> Plan:
        """A copy that can be pickled, for a worker of a cluster. Dask gives a task one thread."""
        objective = self.objective.for_workers()
        task = replace(self.algorithm.task, problem=objective.problem)
        return replace(
            self,
            objective=objective,
            options=replace(self.options, callback=None, client=None),
            algorithm=self.method.algorithm(task, self.algorithm.chains, None),
            backend=replace(self.backend, gpu=None, threads=1),
            executor=LocalExecutor([None]),
        )

    def path_shape(self, cells: int, chains: range) -> tuple[int, int, int, int]:
        """The shape of the recorded paths of some chains: (cell, chain, row, column)."""
        recorded = min(self.options.record, self.algorithm.chains)
        rows, columns = recording.path_size(self.problem.sweep.cells * recorded, self.problem.size)
        return cells, len(range(recorded)[chains.start : chains.stop]), rows, columns

    @property
    def bytes_per_cell(self) -> int:
        """The size of one cell's state."""
        chains, slots = self.algorithm.chains, sum(each.size for each in self.algorithm.state)
        numbers = chains * slots + math.prod(self.path_shape(1, range(chains)))
        return numbers * self.algorithm.task.real.itemsize

    def pieces(self, cells: int, workers: int) -> int:
        """Into how many pieces the chains of a batch are cut, to fit so many devices in turns."""
        return workers * math.ceil(cells * self.bytes_per_cell / (self.capacity * workers))

    @property
    def stays_on_device(self) -> bool:
        """Whether a batch fits on the caller's own device, and so needs no workers."""
        is_alone = self.executor.is_local and self.executor.workers(self) == 1
        return is_alone and self.backend.is_current and self.pieces(self.cells_per_batch, 1) == 1

    def true_values(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The user's function at some points. It is called where the search would call it."""
        call = partial(self.objective.values, points, cells, self.backend)
        return call() if self.objective.is_traced else self.executor.call(call)

    def choices(self) -> dict[str, Any]:
        """What a resumed run keeps. Its method stays tuned for the device that it began on."""
        task = self.algorithm.task
        return {
            "seed": self.seed,
            "chains": self.algorithm.chains,
            "gpu": task.gpu,
            "compiled": task.compiled,
            "cells_per_batch": self.cells_per_batch,
        }

    def settings(self) -> dict[str, Any]:
        """The settings that the result reports."""
        options, layout = self.options, self.backend.layout
        return {
            **self.method.described(),
            **{name: getattr(options, name) for name in ("target", "maxtime", "maxfun")},
            "chains": self.algorithm.chains,
            "group": self.algorithm.group_size,
            "record": options.record,
            "dtype": options.real.name,
            "lanes": layout.lanes,
            "block_width": layout.width,
        }


def make_algorithm(
    objective: Objective, method: Method, options: Options, gpu: bool, compiled: bool
) -> Algorithm:
    real = objective.precision(options.real)
    task = Task(
        objective.problem,
        vars(method),
        real,
        objective.calling,
        objective.work,
        gpu,
        compiled,
        options.seed or 0,
    )
    return method.algorithm(task, options.chains, options.maxfun)


def make_plan(
    objective: Objective,
    method: Method,
    options: Options,
    executor: Executor,
    earlier: Mapping[str, Any],
) -> Plan:
    """Settle a run. `earlier` has any of the `Plan.choices` that it must keep."""
    gpu = hardware.uses_gpu(objective, options, executor)
    compiled = hardware.compiles(objective.roots, gpu, options, executor)
    seed = secrets.randbits(63) if options.seed is None else options.seed
    choices = {"seed": seed, "chains": options.chains, "gpu": gpu, "compiled": compiled, **earlier}
    algorithm = make_algorithm(
        objective,
        method,
        replace(options, chains=choices["chains"], seed=choices["seed"]),
        choices["gpu"],
        choices["compiled"],
    )
    backend = hardware.choose_backend(algorithm, objective.roots, gpu, compiled, options)
    if gpu:
        device, capacity = hardware.describe_cards(backend, options, executor)
    else:
        device, capacity = backend.device, BATCH_BYTES_ON_CPU
    plan = Plan(
        objective,
        method,
        options,
        algorithm,
        backend,
        executor,
        choices["seed"],
        device,
        capacity,
        1,
    )
    largest = plan.in_double or plan
    cells_per_batch = choices.get("cells_per_batch") or _cells_per_batch(largest)
    _require_memory(largest, cells_per_batch)
    return replace(plan, cells_per_batch=cells_per_batch)


def _cells_per_batch(plan: Plan) -> int:
    """As many as fit, in batches of equal size, and few enough to give all workers some."""
    cells, workers = plan.problem.sweep.cells, plan.executor.workers(plan)
    fitting = max(1, min(plan.capacity, BATCH_BYTES_ON_GPU) // plan.bytes_per_cell)
    has_cpu_workers = workers > 1 and not plan.backend.layout.cuda
    for_workers = workers * _BATCHES_PER_WORKER if has_cpu_workers else workers
    return math.ceil(cells / max(math.ceil(cells / fitting), for_workers))


def _require_memory(plan: Plan, cells_per_batch: int) -> None:
    """Refuse a run whose result could not be held, before any work is done."""
    options, cells = plan.options, plan.problem.sweep.cells
    chains, size = plan.algorithm.chains, plan.problem.size
    paths = math.prod(plan.path_shape(1, range(chains)))
    result = cells * (8 * (chains * (2 * size + _NUMBERS_PER_CHAIN) + paths) + _BYTES_PER_CELL)
    # A batch that a limit has stopped keeps its state, if anything can continue it.
    keeps_all = options.maxtime is not None or (options.has_limit and options.out is not None)
    with_state = cells if keeps_all else min(cells, cells_per_batch * plan.executor.workers(plan))
    # Results and states are each held twice for a moment, while their parts are joined.
    needed = 2 * (result + with_state * plan.bytes_per_cell)
    if needed > host_memory():
        raise MemoryError(
            f"{cells * chains:,} chains in {size:,} variables give a result of "
            f"{result / 1e9:,.1f} GB and need {needed / 1e9:,.1f} GB of memory, but this machine "
            f"has {host_memory() / 1e9:,.1f} GB: use fewer chains or cells"
        )


@cache
def host_memory() -> float:
    """The machine's memory in bytes, or the container's limit if that is less."""
    memory = math.inf
    if "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ()):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory
