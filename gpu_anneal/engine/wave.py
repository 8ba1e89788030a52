"""Some cells, from their start or their checkpoint to their result."""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter

import numpy as np

from gpu_anneal.results.result import Result
from gpu_anneal.status import UNFINISHED, Status

from .interrupts import Gate
from .job import Job
from .plan import Plan
from .report import report
from .resident import ResidentSearch
from .search import Search
from .shard import Shard
from .spread import SpreadSearch

# The share of its time that a search in single precision leaves for the finish in double.
_FINISHING_SHARE = 0.1
_IS_UNFINISHED = np.isin(list(Status), UNFINISHED)


class Wave:
    """The finish in double precision works on a copy, and a resumed run repeats it."""

    def __init__(self, plan: Plan, shard: Shard, workers: int, gate: Gate, deadline: float):
        self.plan = plan
        self.cells = shard.cells
        self.workers = workers
        self.gate = gate
        self.last_deadline = self.deadline = deadline
        if plan.finish is not None:
            now = perf_counter()
            self.deadline = now + (1 - _FINISHING_SHARE) * (deadline - now)
        self.rough: Shard | None = None
        books = shard.books.copy()
        books.status[_IS_UNFINISHED[books.status]] = Status.RUNNING
        self.search = self._open(plan.job, replace(shard, books=books))

    def _open(self, job: Job, shard: Shard) -> Search:
        if self.plan.is_resident(job, self.plan.choices.cells_per_wave):
            return ResidentSearch(job, shard, self.gate)
        pieces = self.plan.pieces(job, len(shard.cells), self.workers)
        return SpreadSearch(job, shard, self.plan.workers, pieces, self.workers)

    def advance(self) -> bool:
        """Work for a moment. Returns whether the chains were sampled."""
        search = self.search
        sampled = search.is_running and search.advance(self.deadline)
        if perf_counter() >= self.deadline and search.has_points:
            search.stop(Status.MAXTIME)
        if not search.is_running and self.plan.finish and not self.rough and search.has_points:
            self._begin_finish(self.plan.finish)
        return sampled

    def _begin_finish(self, job: Job) -> None:
        self.rough = rough = self.search.shard()
        books = rough.books.copy()
        books.status[books.best < np.inf] = Status.RUNNING
        books.phase_start = books.tick.copy()
        fields = {
            name: values for name, values in rough.fields.items() if name in job.rule.carried_over
        }
        self.search = self._open(job, replace(rough, books=books, fields=fields))
        self.deadline = self.last_deadline

    @property
    def status(self) -> np.ndarray:
        status = self.search.books.status
        if self.rough is None:
            return status
        # A limit that only cuts the finish short does not undo the verdict.
        stands = np.isin(status, (Status.STEPS_DONE, Status.MAXTIME, Status.MAXFUN))
        return np.where(stands, self.rough.books.status, status)

    @property
    def is_finished(self) -> bool:
        """Whether resuming has nothing to add."""
        return not _IS_UNFINISHED[self.status].any()

    def shard(self) -> Shard:
        return self.rough or self.search.shard()

    def result(self) -> Result:
        return report(self.plan, self.search, self.status, final=not self.search.is_running)
