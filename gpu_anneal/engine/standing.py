"""Where every cell stands at the moment, for the callback and the progress bar."""

from __future__ import annotations

import numpy as np

from gpu_anneal.results.result import Result
from gpu_anneal.status import UNFINISHED, Status

from .plan import Plan
from .wave import Wave


class Standing:
    """`best` is in the sign that is minimised. Cells that have not begun have NaN."""

    def __init__(self, plan: Plan, earlier: Result | None):
        self.job, self.maxtime = plan.job, plan.request.options.maxtime
        cells = self.job.problem.sweep.cells
        self.x = np.full((cells, self.job.problem.size), np.nan)
        self.best = np.full(cells, np.nan)
        self.evaluations, self.ticks = np.zeros((2, cells), np.int64)
        self.done = np.zeros(cells, bool)
        if earlier is not None:
            self.x[:] = np.reshape(earlier.x, self.x.shape)
            self.best[:] = self.job.problem.sign * np.ravel(earlier.fun)
            self.evaluations[:] = np.ravel(earlier.nfev)
            self.done[:] = ~np.isin(np.ravel(earlier.status), UNFINISHED)

    def note(self, wave: Wave, with_points: bool = False) -> None:
        own, books = slice(wave.cells.start, wave.cells.stop), wave.search.books
        self.best[own], self.evaluations[own] = books.best, books.evaluations
        self.ticks[own], self.done[own] = books.tick, books.status != Status.RUNNING
        if with_points and wave.search.has_points:
            self.x[own] = wave.search.best_points()

    def summary(self) -> str:
        if len(self.done) > 1:
            text = f"{self.done.sum():,} of {len(self.done):,} cells done"
        else:
            text = f"best {self.job.problem.sign * self.best[0]:.10g}"
        return f"{text}, {self.evaluations.sum():.3g} evaluations"

    def share_done(self, seconds: float) -> float | None:
        """How far the run has come, if that can be known."""
        counts = (
            (self.ticks, self.job.rule.last_tick),
            (self.evaluations, self.job.maxfun),
            (np.full(1, seconds), self.maxtime),
        )
        shares = [np.maximum(count / limit, self.done).mean() for count, limit in counts if limit]
        if not shares and len(self.done) == 1:
            return 1.0 if self.done[0] else None
        return float(max(self.done.mean(), *shares, 0))
