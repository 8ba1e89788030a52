"""Takes the cells of a shard through the method's phases, and ends each by its own stop rules.

Where a cell is sampled and judged depends on the settings alone: not on the clock, which only cuts
the ticks in between into launches, nor on the other cells, nor on where its chains run.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_anneal.methods.rule import Phase
from gpu_anneal.status import Status

from .job import Job
from .pace import Pace
from .samples import Tally
from .shard import Shard

# Kernels count ticks in 32 bits.
_LAST_TICK = 2**31 - 1
# A cell fails after this many evaluations without a finite value; by whether Python calls each.
_PATIENCE_WITH_NAN = {False: 100_000, True: 5_000}


class Search(ABC):
    """Cells are numbered within the shard. The `group` is those that run next, all from `tick`."""

    phase: Phase
    tick: int

    def __init__(self, job: Job, shard: Shard):
        self.job = job
        self.cells = shard.cells
        self.books = shard.books.copy()
        self.pace = Pace(job)
        self.group = np.empty(0, np.intp)
        self._upcoming = job.rule.phases()
        self._phases: dict[int, Phase] = {}
        self._regroup()

    @abstractmethod
    def advance(self, deadline: float) -> bool:
        """Work for a moment. Returns whether the chains were sampled."""

    @abstractmethod
    def field(self, name: str, cells: np.ndarray) -> np.ndarray:
        """A field on the host, as (cell, chain, ...). Do not change it."""

    @abstractmethod
    def replace_field(self, name: str, values: np.ndarray) -> None:
        """Set a field of all chains, from (cell, chain, ...)."""

    @abstractmethod
    def shard(self, with_fields: bool = True) -> Shard:
        """The present state, which later work leaves alone."""

    @abstractmethod
    def best_points(self) -> np.ndarray:
        """As (cell, variable)."""

    def awaited(self) -> list[Future[Any]]:
        """Work elsewhere, before whose end `advance` has nothing to do."""
        return []

    def read(self, name: str, cells: np.ndarray) -> np.ndarray:
        """A copy of a field in 64 bits."""
        values = self.field(name, cells)
        return values.astype(f"{values.dtype.kind}8", order="C")

    @property
    def is_running(self) -> bool:
        return len(self.group) > 0

    @property
    def has_points(self) -> bool:
        """Chains have no point to report before tick 0."""
        return bool(self.books.tick.min() > 0)

    def stop(self, status: Status) -> None:
        self.books.status[self.books.status == Status.RUNNING] = status
        self._regroup()

    def _regroup(self) -> None:
        """The cells that lag behind go first, so that they catch up with the others."""
        books = self.books
        (cells,) = np.nonzero(books.status == Status.RUNNING.value)
        if len(cells):
            ticks = books.tick[cells]
            first = cells[ticks.argmin()]
            self.tick, start = int(books.tick[first]), int(books.phase_start[first])
            if len(cells) > 1:
                cells = cells[(ticks == self.tick) & (books.phase_start[cells] == start)]
            phase = self._phase_from(start)
            if phase is None or phase.end > _LAST_TICK:
                books.status[cells] = Status.BUDGET_SPENT
                self._regroup()
                return
            self.phase = phase
        if cells.tobytes() != self.group.tobytes():
            self.group = cells

    def _phase_from(self, start: int) -> Phase | None:
        if self.job.finishing:
            return self.job.rule.finishing_phase(start)
        while start not in self._phases and (phase := next(self._upcoming, None)):
            self._phases[phase.start] = phase
        return self._phases.get(start)

    def _next_mark(self) -> int:
        """The tick before which the group is next sampled."""
        phase = self.phase
        return min(phase.end, self.tick + phase.spacing - (self.tick - phase.start) % phase.spacing)

    def _horizon(self) -> int | None:
        """How far the group can go within `maxfun`; `None` if it had to change."""
        if self.job.maxfun is None:
            return self.phase.end
        left = self.job.maxfun - self.books.evaluations[self.group]
        ticks = left // self.job.evaluations_per_tick(self.phase.stage)
        if (least := int(ticks.min())) > 0:
            return min(self.phase.end, self.tick + least)
        self.books.status[self.group[ticks <= 0]] = Status.MAXFUN
        self._regroup()
        return None

    def _arrive(self, mark: int, tally: Tally) -> None:
        """Book that the group has come to `tick`, and if that is the mark, review it."""
        books, group = self.books, self.group
        books.tick[group], books.evaluations[group] = self.tick, tally.evaluations
        books.best[group] = tally.best
        if self.tick == mark:
            self._review(tally)

    def _review(self, tally: Tally) -> None:
        books, group, phase, job = self.books, self.group, self.phase, self.job
        books.samples.add(group, self.tick - 1, tally)
        over = group if self.tick == phase.end else group[:0]
        if phase.may_idle and self.tick < phase.end:
            over = group[tally.evaluations == books.sampled_evaluations[group]]
        books.sampled_evaluations[group] = tally.evaluations
        # With constraints, infinity also stands for a chain that has yet to find a feasible point.
        if tally.best.max() == np.inf and not job.problem.constraints:
            tried = tally.evaluations >= _PATIENCE_WITH_NAN[job.by_points]
            books.status[group[tried & (tally.best == np.inf)]] = Status.NO_FINITE_VALUE
        if tally.best.min() == -np.inf:
            books.status[group[tally.best == -np.inf]] = Status.UNBOUNDED
        if job.target is not None:
            reached = books.best[group] <= job.problem.sign * job.target
            books.status[group[reached]] = Status.TARGET_REACHED
        if len(over) and len(over := over[books.status[over] == Status.RUNNING.value]):
            books.status[over] = (
                Status.STEPS_DONE
                if job.finishing
                else job.rule.judge(phase, Cells(self, over), job.target is not None)
            )
            for name, values in job.rule.exchange(phase, Cells(self, over)).items():
                whole = self.field(name, np.arange(len(self.cells))).copy()
                whole[over] = values
                self.replace_field(name, whole)
            books.tick[over] = books.phase_start[over] = phase.end
        self._regroup()


@dataclass(frozen=True)
class Cells:
    """Some cells of a search, as a rule may look at them."""

    search: Search
    within: np.ndarray

    @property
    def cells(self) -> np.ndarray:
        return self.within + self.search.cells.start

    @property
    def maxfun(self) -> int | None:
        return self.search.job.maxfun

    def read(self, name: str) -> np.ndarray:
        return self.search.read(name, self.within)

    def effort(self, reaching: np.ndarray | None = None) -> np.ndarray:
        books = self.search.books
        if reaching is None:
            return books.evaluations[self.within]
        values = np.full(len(books.status), -np.inf)
        values[self.within] = reaching
        return books.samples.effort_to_reach(values)[self.within]
