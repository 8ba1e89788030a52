"""The plan of a run: the algorithm, backend, seed and batch size, chosen before the search."""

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

from gpu_anneal.backends import Backend, Card, Speed
from gpu_anneal.methods.base import Algorithm, Method
from gpu_anneal.methods.task import Calling, Task
from gpu_anneal.objective import Objective, Stepper
from gpu_anneal.problem.problem import Problem

from . import devices, hardware, recording
from .attainment import Ranking
from .description import function_name, plain_arguments
from .executors import DaskExecutor, Executor, LocalExecutor
from .options import Options

# The most state in one batch: enough to fill the device, and little enough to save often.
BATCH_BYTES_ON_CPU, BATCH_BYTES_ON_GPU = 2**26, 2**28
# With several CPU workers each gets about so many batches, as some end sooner than others.
_BATCHES_PER_WORKER = 4
# In the result: a cell's message and samples, and a chain's numbers apart from its two points.
_BYTES_PER_CELL, _NUMBERS_PER_CHAIN = 4000, 6
_BYTES_PER_NUMBER = 8
# The usual number of times that a run doubles in length.
_DOUBLINGS = 8


@dataclass(frozen=True, eq=False)
class Plan:
    """The fixed choices of one run: its objective, algorithm, backend, seed and batch size.

    `device` is the name of the hardware, and `speed` its estimated speed. `capacity` is the bytes
    of state allowed on it at once: a fixed amount on a CPU, and a share of a GPU's free memory.
    """

    objective: Objective
    method: Method
    options: Options
    algorithm: Algorithm
    backend: Backend
    speed: Speed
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

    @property
    def first_step(self) -> int:
        """The step to begin at. SciPy's smallest limits leave no evaluations for a preparation."""
        first, options = self.algorithm.first_step, self.options
        is_too_expensive = -first * self.algorithm.chains > (options.maxfun or math.inf) / 2
        return 0 if options.is_drop_in and is_too_expensive else first

    @cached_property
    def stepper(self) -> Stepper:
        """The compiled kernels. They have scratch space, so each thread needs its own plan."""
        return self.objective.stepper(self.algorithm, self.backend, self.seed)

    @cached_property
    def in_double(self) -> Plan | None:
        """A float64 copy of this plan, for the final polish of a float32 search.

        `None` if the search is already in float64, or if the method has no final polish.
        """
        task, double = self.algorithm.task, np.dtype(np.float64)
        if task.real == double or self.algorithm.final_polish(0, every_chain=True) is None:
            return None
        algorithm = self.method.algorithm(replace(task, real=double), self.algorithm.chains, None)
        backend = replace(self.backend, layout=replace(self.backend.layout, real=double))
        return replace(self, algorithm=algorithm, backend=backend)

    @cached_property
    def ranking(self) -> Ranking:
        algorithm = self.algorithm
        return Ranking.of(self.problem.sweep.cells, algorithm.chains, algorithm.group_size)

    @cached_property
    def objective_name(self) -> str:
        return function_name(self.problem.func)

    def on_card(self, card: int | None) -> Plan:
        return replace(self, backend=replace(self.backend, gpu=card))

    def for_workers(self) -> Plan:
        """A copy that can be pickled, for a worker of a cluster. Dask gives a task one thread."""
        objective = self.objective.for_workers()
        task = replace(self.algorithm.task, problem=objective.problem)
        return replace(
            self,
            objective=objective,
            options=replace(self.options, callback=None, client=None, workers=1),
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

    def estimated_step_seconds(self, chains: int) -> float:
        """The time of a step of so many chains in double precision, on the backend in use."""
        return self.speed.seconds_per_step(self.algorithm.step_cost._replace(in_single=0), chains)

    def pieces(self, cells: int, workers: int) -> int:
        """The number of pieces to split a batch's chains into, so that each fits on a device.

        It is a multiple of `workers`.
        """
        return workers * math.ceil(cells * self.bytes_per_cell / (self.capacity * workers))

    @property
    def stays_on_device(self) -> bool:
        """Whether a batch fits on the caller's own device, and so needs no workers."""
        is_alone = self.executor.is_local and self.executor.workers(self) == 1
        return is_alone and self.backend.is_current and self.pieces(self.cells_per_batch, 1) == 1

    def true_values(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Evaluate the user's own function at `points`, each in its cell.

        With a cluster, an untraced function is called on a worker, as it is during the search.
        """
        call = partial(self.objective.values, points, cells, self.backend)
        return call() if self.objective.is_traced else self.executor.call(call)

    def choices(self) -> dict[str, Any]:
        """The choices that are saved in a checkpoint, for a resumed run to reuse.

        They include the card, so the method keeps its sizes if the run resumes on another device.
        """
        task = self.algorithm.task
        return {
            "seed": self.seed,
            "chains": self.algorithm.chains,
            "card": task.speed.card,
            "compiled": task.compiled,
            "cells_per_batch": self.cells_per_batch,
            "limit_raises": self.objective.limit_raises,
        }

    def settings(self) -> dict[str, Any]:
        """The settings that the result reports."""
        options, layout = self.options, self.backend.layout
        swept = self.problem.sweep.axes_of(vars(self.method))
        descends = any(stage.wants_gradient for stage in self.algorithm.stages)
        return {
            **self.method.described(),
            **({"space": space.described()} if (space := self.problem.discrete) else {}),
            **({"swept": swept} if swept else {}),
            **({"starts": starts} if (starts := self.problem.starts.shape[1]) else {}),
            **plain_arguments(self.problem.args),
            **{name: getattr(options, name) for name in ("target", "maxtime", "maxfun")},
            "chains": self.algorithm.chains,
            "group": self.algorithm.group_size,
            "record": options.record,
            "dtype": options.real.name,
            "lanes": layout.lanes,
            "least_squares": self.algorithm.task.is_least_squares and descends,
            "mixed_precision": any(stage.is_rough for stage in self.algorithm.stages),
            "block_width": layout.width,
        }


def make_algorithm(
    objective: Objective, method: Method, options: Options, card: Card | None, compiled: bool
) -> Algorithm:
    problem, real = objective.problem, objective.precision(options.real)
    speed = Speed.of(objective.roots, problem.size, card, compiled)
    task = Task(
        problem,
        vars(method),
        real,
        objective.calling,
        speed,
        options.seed or 0,
        normal_equations_cost=objective.normal_equations_cost,
        gradient_cost=objective.gradient_cost,
        explains_data=objective.explains_data,
        structure=objective.structure,
        can_loosen=objective.can_loosen,
        has_solver=objective.has_solver,
        solver_error=objective.solver_error,
    )
    return method.algorithm(task, options.chains, options.maxfun)


def algorithm_on(
    objective: Objective, method: Method, options: Options, executor: Executor, card: Card | None
) -> Algorithm:
    """The algorithm that a new run would use on a card, or on the CPU for `None`."""
    compiled = hardware.would_compile(objective.roots, card is not None, options, executor)
    return make_algorithm(objective, method, options, card, compiled)


def make_plan(
    objective: Objective,
    method: Method,
    options: Options,
    executor: Executor,
    earlier: Mapping[str, Any],
) -> Plan:
    """Choose the device, algorithm, backend, seed and batch size of a run.

    `earlier` holds any `Plan.choices` of a resumed or retried run, which take precedence.
    """
    if not objective.is_traced:
        options = options.for_black_box()
    if objective.calling is Calling.BY_POINT and isinstance(executor, DaskExecutor):
        # Its chains stay here, and only their points travel. Any GPUs are the function's own.
        options, executor = replace(options, client=None, device="cpu"), executor.local
    on_device = partial(algorithm_on, objective, method, options, executor)
    card = devices.choose_card(objective, options, executor, on_device, earlier)
    gpu = card is not None
    compiled = hardware.compiles(objective.roots, gpu, options, executor)
    seed = secrets.randbits(63) if options.seed is None else options.seed
    choices = {
        "seed": seed,
        "chains": options.chains,
        "card": card,
        "compiled": compiled,
        **earlier,
    }
    algorithm = make_algorithm(
        objective,
        method,
        replace(options, chains=choices["chains"], seed=choices["seed"]),
        Card(*choices["card"]) if choices["card"] else None,
        choices["compiled"],
    )
    # On any card, the lanes are those of the first, as they decide the order of sums.
    tuned_for = algorithm.task.speed
    speed = replace(tuned_for, card=(tuned_for.card or card) if gpu else None, compiled=compiled)
    backend = hardware.choose_backend(algorithm, speed, options)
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
        speed,
        executor,
        choices["seed"],
        device,
        capacity,
        cells_per_batch=1,
    )
    largest = plan.in_double or plan
    cells_per_batch = choices.get("cells_per_batch") or _cells_per_batch(largest)
    _require_memory(largest, cells_per_batch)
    return replace(plan, cells_per_batch=cells_per_batch)


def _cells_per_batch(plan: Plan) -> int:
    """Choose the batch size: as large as fits in memory, but leaving no worker without work."""
    cells, workers = plan.problem.sweep.cells, plan.executor.workers(plan)
    fitting = max(1, min(plan.capacity, BATCH_BYTES_ON_GPU) // plan.bytes_per_cell)
    has_cpu_workers = workers > 1 and not plan.backend.layout.cuda
    for_workers = workers * _BATCHES_PER_WORKER if has_cpu_workers else workers
    return math.ceil(cells / max(math.ceil(cells / fitting), for_workers))


def _require_memory(plan: Plan, cells_per_batch: int) -> None:
    """Raise `MemoryError` before the search if its results and state would not fit in RAM."""
    options, cells = plan.options, plan.problem.sweep.cells
    chains, size = plan.algorithm.chains, plan.problem.size
    paths = math.prod(plan.path_shape(1, range(chains)))
    ranked = _DOUBLINGS * plan.ranking.samples_per_doubling * len(plan.ranking.ranks)
    numbers = chains * (2 * size + _NUMBERS_PER_CHAIN) + paths + ranked
    result = cells * (_BYTES_PER_NUMBER * numbers + _BYTES_PER_CELL)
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
