"""Tells the user how a run is going, through the progress bar and the callback."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from gpu_anneal.methods.state import Chain
from gpu_anneal.objective import OpenStep
from gpu_anneal.problem.discrete import as_points
from gpu_anneal.results.result import Result
from gpu_anneal.status import Status

from . import recording, stopping
from .batch import Batch
from .plan import Plan

# A search that ends sooner than this shows no bar unless asked to.
_QUIET_SECONDS = 0.25
_REDRAW_SECONDS = 0.1


class ProgressReporter:
    """Tracks each cell's best point and counters, for the progress bar and the callback.

    Cells that have not started hold NaN.

    `best` is in the sign that is minimised.
    """

    def __init__(self, plan: Plan, earlier: Result | None):
        self.plan = plan
        problem, cells = plan.problem, plan.problem.sweep.cells
        self.x = np.full((cells, problem.size), np.nan)
        self.best, self.temperature, self.acceptance = np.full((3, cells), np.nan)
        self.evaluations, self.steps = np.zeros((2, cells), np.int64)
        self.is_done = np.zeros(cells, bool)
        if earlier is not None:
            self.x[:] = np.reshape(earlier.x, self.x.shape)
            self.best[:] = problem.sign * np.ravel(earlier.fun)
            self.evaluations[:] = np.ravel(earlier.nfev)
            self.is_done[:] = ~stopping.resumes(plan.options, np.ravel(earlier.status))
        self._told_evaluations = 0
        self._bar: Any = None
        self._shows_bar = plan.options.disp is not False
        self._redraw_at = perf_counter() + (0 if plan.options.disp else _QUIET_SECONDS)

    def note(self, batch: Batch) -> None:
        """Copy a batch's current best values and counters into this reporter."""
        own, by_cell = slice(batch.cells.start, batch.cells.stop), batch.driver.by_cell
        self.best[own], self.evaluations[own] = by_cell.best, by_cell.nfev
        self.steps[own], self.is_done[own] = by_cell.step, by_cell.status != Status.RUNNING
        if self.plan.options.callback and batch.driver.has_points:
            self.x[own] = batch.driver.best_points()
            recent = recording.temperature_and_acceptance(by_cell.recent_samples)
            self.temperature[own], self.acceptance[own] = recent
        if (step := batch.driver.open_step) and step.has_values:
            self._note_open(step, counts=batch.driver.step >= 0)

    def _note_open(self, step: OpenStep, counts: bool) -> None:
        """Add what a step has found so far. Its points count unless it only prepares the search."""
        np.add.at(self.evaluations, step.known()[:, 0].astype(int), 1)
        for cell, x, value in zip(*step.feasible(), strict=True) if counts else ():
            if value < self.best[cell]:
                self.x[cell], self.best[cell] = x, value

    def intermediate_result(self, batch: Batch, was_sampled: bool) -> OptimizeResult | None:
        """The argument of the callback. `None` without a point, or with no news between samples."""
        self.note(batch)
        has_point = batch.driver.has_points or (self.best[batch.cells] < np.inf).any()
        if not has_point or not (was_sampled or self.evaluations.sum() > self._told_evaluations):
            return None
        self._told_evaluations = self.evaluations.sum()
        shape = self.plan.problem.sweep.shape
        found = OptimizeResult(
            x=as_points(self.x.reshape(*shape, -1).copy(), self.plan.problem.discrete),
            fun=(self.plan.problem.sign * self.best).reshape(shape)[()],
            nit=max(int(batch.driver.by_cell.step.max()) - 1, 0),
            nfev=self.evaluations.copy().reshape(shape)[()],
            temperature=self.temperature.copy().reshape(shape)[()],
            acceptance=self.acceptance.copy().reshape(shape)[()],
        )
        if self.plan.options.is_drop_in:
            found.read_chains = partial(_current_points, batch)
        return found

    def draw(self, active: Sequence[Batch], seconds: float) -> None:
        """Redraw the progress bar, if it is enabled and enough time has passed."""
        # The end of a batch may be the end of the run, which an open bar should show.
        is_due = perf_counter() >= self._redraw_at or (self._bar is not None and not active)
        if not self._shows_bar or not is_due:
            return
        self._redraw_at = perf_counter() + _REDRAW_SECONDS
        self._bar = self._bar or _open_bar(self.plan.options.disp)
        if self._bar is None:
            self._shows_bar = False
            return
        for batch in active:
            self.note(batch)
        share = self._share_done(seconds)
        self._bar.update(
            self._bar.task_ids[0],
            description=self._summary(),
            total=None if share is None else 1,
            completed=share,
            refresh=True,
        )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    def _summary(self) -> str:
        if len(self.is_done) > 1:
            text = f"{self.is_done.sum():,} of {len(self.is_done):,} cells done"
        else:
            text = f"best {self.plan.problem.sign * self.best[0]:.10g}"
        return f"{text}, {self.evaluations.sum():.3g} evaluations"

    def _share_done(self, seconds: float) -> float | None:
        """The fraction of the run that is done, from 0 to 1, or `None` if that is unknown."""
        counts = (
            (self.steps, self.plan.algorithm.last_step),
            (self.evaluations, self.plan.options.maxfun),
            (np.full(1, seconds), self.plan.options.maxtime),
        )
        shares = [
            np.maximum(count / limit, self.is_done).mean() for count, limit in counts if limit
        ]
        if not shares and len(self.is_done) == 1:
            return 1.0 if self.is_done[0] else None
        return float(max(self.is_done.mean(), *shares, 0))


def _current_points(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The point and the value of each chain of the first cell."""
    chains = batch.driver.view(np.arange(1))
    return chains.read(Chain.x)[0], chains.read(Chain.fun)[0]


def _open_bar(disp: bool | None) -> Any:
    """Start a progress bar if `disp` is true or this is a terminal or notebook; else `None`."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if not (disp or console.is_terminal or console.is_jupyter):
        return None
    bar = Progress(
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
        console=console,
        auto_refresh=False,
        transient=not disp,
        redirect_stdout=False,
    )
    bar.add_task("", total=None)
    bar.start()
    return bar
