"""A batch: the cells that are on a device together, from their start to their result."""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter

import numpy as np

from gpu_anneal.status import Status

from . import stopping
from .driver import Driver
from .interrupts import DeferredSignals
from .local import LocalDriver
from .parallel import ParallelDriver
from .plan import Plan
from .state import Snapshot

# The share of its time that a search leaves for a final polish: of one traced chain, or another.
_SHARE_FOR_QUICK_POLISH, _SHARE_FOR_POLISH = 0.02, 0.1


class Batch:
    """Runs the search of a group of cells until `deadline`, then their final polish if needed.

    The state before that polish is kept, as is that within a step that was cut short. So a resumed
    search goes on as if never stopped.
    """

    def __init__(
        self,
        plan: Plan,
        snapshot: Snapshot,
        workers: int,
        signals: DeferredSignals,
        deadline: float,
    ):
        self.plan = plan
        self.cells = snapshot.cells
        self._workers, self._signals = workers, signals
        self._last_deadline = self._deadline = deadline
        self._can_polish = plan.algorithm.final_polish(0, every_chain=False) is not None
        if self._can_polish:
            is_quick = plan.objective.is_traced and plan.in_double is None
            share, now = _SHARE_FOR_QUICK_POLISH if is_quick else _SHARE_FOR_POLISH, perf_counter()
            self._deadline = now + (1 - share) * (deadline - now)
        self._before_polish: Snapshot | None = None
        self._within_step: Snapshot | None = None
        by_cell = snapshot.by_cell.copy()
        by_cell.status[stopping.resumes(plan.options, by_cell.status)] = Status.RUNNING
        self.driver = self._make_driver(plan, replace(snapshot, by_cell=by_cell))

    def _make_driver(self, plan: Plan, snapshot: Snapshot) -> Driver:
        if plan.stays_on_device:
            return LocalDriver(plan, snapshot, self._signals)
        return ParallelDriver(plan, snapshot, self._workers)

    def advance(self) -> bool:
        """Run a short slice of the search. Returns whether the chains reached a sample point."""
        driver = self.driver
        was_sampled = driver.is_running and driver.advance(self._deadline)
        if driver.open_step and driver.open_step.is_cut_short:
            self._cut_step_short(Status.MAXTIME)
        if driver.has_points and not driver.open_step:
            if perf_counter() >= self._deadline:
                driver.stop(Status.MAXTIME)
            if self._can_polish and not driver.is_running and not driver.is_final:
                self._begin_final_polish()
        return was_sampled

    def stop(self, status: Status) -> None:
        """Stop all running cells, with every value that they have paid for."""
        if self.driver.open_step and self.driver.open_step.has_values:
            self._cut_step_short(status)
        self.driver.stop(status)

    def _cut_step_short(self, status: Status) -> None:
        if self._within_step is None and not self.driver.is_final:
            self._within_step = self.driver.snapshot()
            statuses = self._within_step.by_cell.status
            statuses[statuses == Status.RUNNING] = status
        self.driver.cut_step_short()

    def _begin_final_polish(self) -> None:
        """Start the final polish, if any cell needs one.

        After a search in single precision, all chains polish in double. Otherwise only the best
        chain does, in the cells that a target or a limit has stopped.
        """
        plan, by_cell = self.plan, self.driver.by_cell
        every_chain = plan.in_double is not None
        is_needed = np.isfinite(by_cell.best) & (
            every_chain | stopping.is_cut_short(by_cell.status)
        )
        # A slow function may have used up the time for the polish in one last call.
        is_too_late = not plan.objective.is_parallel and perf_counter() >= self._last_deadline
        if is_too_late or not is_needed.any():
            return
        self._before_polish = self.driver.snapshot()
        if every_chain or not plan.stays_on_device:
            self.driver = self._make_driver(plan.in_double or plan, self._before_polish)
        self.driver.begin_final_polish(np.flatnonzero(is_needed), every_chain)
        self._deadline = self._last_deadline

    @property
    def status(self) -> np.ndarray:
        """The status of each cell."""
        status = self.driver.by_cell.status
        if self._before_polish is None:
            return status
        return stopping.after_final_polish(self._before_polish.by_cell.status, status)

    def snapshot(self) -> Snapshot:
        """The state to save for resuming: the latest that an unbroken search would have too."""
        return self._within_step or self._before_polish or self.driver.snapshot()
