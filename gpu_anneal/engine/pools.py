"""Pools that spread the points of a black box: over processes, a user's `map`, or a cluster.

The chains stay with the caller, and each value goes to its own place on the sheet. So the result
does not depend on the pool.
"""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from gpu_anneal.backends import usable_cores
from gpu_anneal.calling import PointFunction
from gpu_anneal.calling.worker import (
    Evaluated,
    Items,
    Numbered,
    Parcel,
    begin_process,
    evaluate,
    evaluate_in_process,
)
from gpu_anneal.objective import PointSheet, Pool

from .executors import DaskExecutor, Executor
from .hardware import warn_user
from .options import Options

# While it waits for workers, a pool lets the run attend to other things this often.
_POLL_SECONDS = 0.05
# No task counts as quicker than this, even if the clock has not moved.
_SHORTEST_TASK_SECONDS = 1e-9
# A point is taken to be the cause once so many workers have died on it.
_MOST_DEATHS = 3
_THREAD_LIMITS = tuple(
    f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")
)


def make_pool(options: Options, executor: Executor) -> Pool:
    """The pool that the options ask for. It starts nothing until a black box needs it."""
    if isinstance(executor, DaskExecutor):
        return DaskPool(executor)
    if callable(options.workers):
        return MapPool(options.workers)
    return Pool() if options.workers == 1 else ProcessPool(options.workers)


class MapPool(Pool):
    """A function like `map`, which gets all points of a step at once."""

    def __init__(self, mapper: Callable[..., Iterable[Any]]):
        self._map = mapper

    def start(self, function: PointFunction) -> None:
        super().start(function)
        self._parcel = Parcel(function)

    def fill(self, sheet: PointSheet) -> Iterator[None]:
        answers = self._map(self._parcel, [(k, sheet.item(k)) for k in sheet.left()])
        for answer in answers if isinstance(answers, Iterable) else ():
            if not isinstance(answer, Numbered):
                break
            sheet.values[answer.number] = answer.value
            # The answers in a list have all been paid for, and none must be left behind.
            if not isinstance(answers, list):
                yield
                if sheet.is_late:
                    return
        if not sheet.is_complete:
            raise TypeError(
                "workers(f, items) must give f(item) for each item, as map does. For Dask, pass "
                "client= instead"
            )


class _TaskPool(Pool, ABC):
    """Workers that each run one task at a time: a slow point, or as many quick ones as fit."""

    task_seconds: float

    def __init__(self, workers: int):
        self._workers = workers
        # By worker. A task may outlast the sheet that it was for.
        self._tasks: dict[int, Future[Evaluated]] = {}
        self._points_per_task = 1

    @abstractmethod
    def _submit(self, worker: int, items: Items) -> Future[Evaluated]: ...

    def fill(self, sheet: PointSheet) -> Iterator[None]:
        waiting, deaths = deque(sheet.left()), Counter[int]()
        sent: dict[Future[Evaluated], list[int]] = {}
        while True:
            # New tasks go out first, so that the workers are busy while the run attends to others.
            self._send(sheet, waiting, sent, deaths)
            if not sent and (not waiting or sheet.is_late):
                return
            yield
            wait(sent or self._tasks.values(), _POLL_SECONDS, FIRST_COMPLETED)
            for worker, task in list(self._tasks.items()):
                if task.done():
                    del self._tasks[worker]
                    if numbers := sent.pop(task, None):
                        waiting.extendleft(reversed(self._take_in(sheet, task, numbers, deaths)))

    def _send(
        self,
        sheet: PointSheet,
        waiting: deque[int],
        sent: dict[Future[Evaluated], list[int]],
        deaths: Counter[int],
    ) -> None:
        """Give each idle worker some of the waiting points."""
        idle = [worker for worker in range(self._workers) if worker not in self._tasks]
        share = math.ceil(len(waiting) / self._workers)
        for worker in idle:
            if not waiting or sheet.is_late:
                return
            # A point on which a worker may have died goes alone, to show whether it is the cause.
            count = 1 if deaths[waiting[0]] else min(self._points_per_task, share, len(waiting))
            numbers = [waiting.popleft() for _ in range(count)]
            self._tasks[worker] = self._submit(worker, [sheet.item(k) for k in numbers])
            sent[self._tasks[worker]] = numbers

    def _take_in(
        self, sheet: PointSheet, task: Future[Evaluated], numbers: list[int], deaths: Counter[int]
    ) -> list[int]:
        """Write the values of a finished task on the sheet. Returns the points that it left."""
        if isinstance(death := task.exception(), BrokenExecutor):
            deaths.update(numbers)
            if len(numbers) == 1 and deaths[numbers[0]] >= _MOST_DEATHS:
                raise RuntimeError(
                    f"{_MOST_DEATHS} workers in a row died while evaluating x = "
                    f"{sheet.points[numbers[0]].tolist()}: the function crashes there, or runs out "
                    "of memory"
                ) from death
            warn_user("A worker died. Another takes its place, and evaluates its points again.")
            return numbers
        values, seconds = task.result()
        for k, value in zip(numbers, values, strict=False):
            sheet.values[k] = value
        points_per_second = len(values) / max(seconds, _SHORTEST_TASK_SECONDS)
        self._points_per_task = max(1, int(self.task_seconds * points_per_second))
        return numbers[len(values) :]


class ProcessPool(_TaskPool):
    """New processes on this machine. Each has an executor of its own, so a death costs one task."""

    task_seconds = 0.03

    def __init__(self, workers: int):
        super().__init__(workers)
        self._executors: dict[int, Any] = {}

    def start(self, function: PointFunction) -> None:
        super().start(function)
        self._parcel = Parcel(function)
        # An empty task has each worker load the function.
        self._tasks = {worker: self._submit(worker, []) for worker in range(self._workers)}

    def wait_until_ready(self) -> None:
        for task in self._tasks.values():
            task.result()
        self._tasks.clear()

    def _submit(self, worker: int, items: Items) -> Future[Evaluated]:
        task = partial(evaluate_in_process, items, self.task_seconds)
        try:
            return self._executors[worker].submit(task)
        except (KeyError, BrokenExecutor):
            self._executors[worker] = self._new_executor()
            return self._executors[worker].submit(task)

    def _new_executor(self) -> Any:
        from loky import ProcessPoolExecutor

        # Libraries that each took every core would slow each other down many times over.
        threads = str(max(1, usable_cores() // self._workers))
        limits = {name: os.environ.get(name, threads) for name in _THREAD_LIMITS}
        setup = self._parcel, os.getpid()
        return ProcessPoolExecutor(1, initializer=begin_process, initargs=setup, env=limits)

    def close(self) -> None:
        # Idle workers end in good order, so that the function's files are closed.
        with ThreadPoolExecutor(self._workers) as threads:
            for worker, executor in self._executors.items():
                is_busy = worker in self._tasks and not self._tasks[worker].done()
                threads.submit(executor.shutdown, kill_workers=is_busy)
        self._executors.clear()


class DaskPool(_TaskPool):
    """The threads of a Dask cluster. Dask places the tasks, and repeats those of a lost worker."""

    # A task's way through the scheduler takes some hundredths of a second.
    task_seconds = 0.2

    def __init__(self, cluster: DaskExecutor):
        super().__init__(sum(cluster.threads))
        self._cluster = cluster

    def start(self, function: PointFunction) -> None:
        super().start(function)
        self._name = self._cluster.publish(function)

    def _submit(self, worker: int, items: Items) -> Future[Evaluated]:
        task = partial(evaluate, items=items, seconds=self.task_seconds)
        return self._cluster.submit_published(self._name, task)
