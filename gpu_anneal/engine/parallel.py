"""The driver of chains that rest on the host, and go to workers for a few seconds at a time.

A task takes a snapshot and returns a new one. It changes nothing else, so it may be abandoned, or
run twice.
"""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np

from gpu_anneal.methods.state import Chain
from gpu_anneal.status import Status

from . import stopping
from .driver import Driver
from .local import LocalDriver
from .plan import Plan
from .recording import Sample
from .state import Snapshot

# A task lasts this share of the search so far, within limits. Long ones save transfers, but an
# interruption loses the last.
_SHARE_OF_SEARCH, _SHORTEST_TASK_SECONDS, _LONGEST_TASK_SECONDS = 0.5, 1.0, 8.0
# A task that ends after the deadline is lost, so it is given only this share of the time left.
_SHARE_OF_TIME_LEFT = 0.7

# What a task returns: the new snapshot, any samples by step, and the seconds that it took.
TaskResult = tuple[Snapshot, dict[int, Sample], float]


def advance_cells(
    plan: Plan, snapshot: Snapshot, seconds: float, is_abandoned: Callable[[], bool]
) -> TaskResult:
    """The task for whole cells: run them for a time, with their stop rules."""
    driver, began = LocalDriver(plan, snapshot), perf_counter()
    while driver.is_running and not is_abandoned():
        driver.advance(math.inf)
        if perf_counter() - began >= seconds and driver.has_points and not driver.open_step:
            break
    return driver.snapshot(), {}, perf_counter() - began


def advance_piece(
    plan: Plan, snapshot: Snapshot, until: int, is_abandoned: Callable[[], bool]
) -> TaskResult:
    """The task for some of the cells' chains: run them up to a step, and sample them on the way."""
    driver, began, samples = LocalDriver(plan, snapshot), perf_counter(), {}
    while driver.step < until and not is_abandoned():
        goal = min(until, driver.next_sample())
        driver.launch(goal)
        if driver.step == goal:
            samples[goal] = Sample(*(array.copy() for array in driver.state.sample()))
    return driver.snapshot(), samples, perf_counter() - began


def _never() -> bool:
    return False


class ParallelDriver(Driver):
    """A driver that cuts the chains into pieces, and sends those to so many `workers`."""

    def __init__(self, plan: Plan, snapshot: Snapshot, workers: int):
        super().__init__(plan, snapshot)
        self.resting = snapshot
        unit = plan.backend.layout.width if plan.objective.is_parallel else 1
        units = math.ceil(len(snapshot.chains) / unit)
        count = min(plan.pieces(len(snapshot.cells), workers), units)
        edges = [unit * (units * k // count) for k in range(count + 1)]
        self.pieces = [snapshot.chains[start:end] for start, end in itertools.pairwise(edges)]
        self._pieces_per_worker = math.ceil(count / workers)
        self._began = perf_counter()
        self._tasks: list[Future[TaskResult]] = []
        self._abandoned = threading.Event()

    def pending(self) -> list[Future[TaskResult]]:
        return [task for task in self._tasks if not task.done()]

    def advance(self, deadline: float) -> bool:
        """Take in the tasks if they have all ended, and send out the next."""
        if self.pending():
            return False
        results, self._tasks = [task.result() for task in self._tasks], []
        if len(results) == 1:
            self.resting = results[0][0]
            self.by_cell = self.resting.by_cell
            self._choose_active_cells()
        elif results:
            self._join(results)
        if self.is_running:
            now = perf_counter()
            seconds = max(_SHARE_OF_SEARCH * (now - self._began), _SHORTEST_TASK_SECONDS)
            seconds = min(seconds, _LONGEST_TASK_SECONDS, _SHARE_OF_TIME_LEFT * (deadline - now))
            executor = self.plan.executor
            # An event cannot reach another process, whose tasks therefore run to their end.
            is_abandoned = self._abandoned.is_set if executor.is_local else _never
            tasks = (partial(task, is_abandoned=is_abandoned) for task in self._next_tasks(seconds))
            self._tasks = [executor.submit(self.plan, task) for task in tasks]
        return bool(results)

    def _next_tasks(self, seconds: float) -> list[Callable[..., TaskResult]]:
        if len(self.pieces) == 1:
            return [partial(advance_cells, snapshot=self.snapshot(), seconds=seconds)]
        furthest = self._furthest_step()
        if furthest is None:
            return []
        if self.phase.may_idle or stopping.may_stop_at_sample(
            self.plan, self.by_cell.best[self.active]
        ):
            furthest = min(furthest, self.next_sample())
        until = min(furthest, self.step + self._steps_within(seconds, self._chains_per_worker))
        # A piece is to advance the active cells alone, so it sees the others as stopped.
        by_cell = replace(self.by_cell, samples=[], rankings=[]).copy()
        by_cell.status[:] = Status.INTERRUPTED
        by_cell.status[self.active] = Status.RUNNING
        whole = self.snapshot()
        snapshots = (whole.piece(chains, by_cell) for chains in self.pieces)
        return [partial(advance_piece, snapshot=piece, until=until) for piece in snapshots]

    @property
    def _chains_per_worker(self) -> int:
        return len(self.active) * len(self.pieces[-1]) * self._pieces_per_worker

    def _join(self, results: list[TaskResult]) -> None:
        snapshots, samples, seconds = zip(*results, strict=True)
        # The old fields go first, to make room for the new.
        self.resting = replace(self.resting, fields={})
        self.resting = self.resting.joined(snapshots)
        steps = max(samples[0]) - self.step
        self._note_timing(self._pieces_per_worker * max(seconds), steps, self._chains_per_worker)
        for step in samples[0]:
            is_sample_point, self.step = step == self.next_sample(), step
            sample = Sample.joined([by_step[step] for by_step in samples])
            # The chains have already gone on, so only the task's last sample can stop them.
            self._record(sample, is_sample_point, may_stop=step == max(samples[0]))

    def stop(self, status: Status) -> None:
        self._abandoned.set()
        for task in self._tasks:
            task.cancel()
        self._tasks = []
        super().stop(status)

    def read(self, name: str, cells: np.ndarray) -> np.ndarray:
        variable = self.plan.algorithm.variables[name]
        values = self.resting.fields.get(variable.name)
        if values is None or values.shape[1] < len(self.resting.chains):
            shape = (len(cells), len(self.resting.chains), *variable.shape)
            dtype = variable.kind.dtype(self.plan.algorithm.task.real)
            return np.full(shape, variable.initial, dtype)
        return values if len(cells) == len(values) else values[cells]

    def write(self, name: str, values: np.ndarray, cells: np.ndarray) -> None:
        whole = self.read(name, np.arange(len(self.cells))).copy()
        whole[cells] = values
        name = self.plan.algorithm.variables[name].name
        self.resting = replace(self.resting, fields=self.resting.fields | {name: whole})

    def best_points(self) -> np.ndarray:
        every = np.arange(len(self.cells))
        leaders = self.read(Chain.best_fun, every).argmin(axis=1)
        return self.read(Chain.best_x, every)[every, leaders]

    def snapshot(self, with_fields: bool = True) -> Snapshot:
        return replace(
            self.resting,
            by_cell=self.by_cell.copy(),
            is_final=self.is_final,
            polishes_every_chain=self.polishes_every_chain,
        )
