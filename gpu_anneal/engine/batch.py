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

# The share of its time that a search leaves for a final polish.
_SHARE_FOR_POLISH = 0.1


class Batch:
    """The search of some cells until a `deadline`, and then any final polish.

    That polish works on a copy, so a resumed search goes on as if it had never been stopped.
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
        if plan.for_final_polish is not None:
            now = perf_counter()
            self._deadline = now + (1 - _SHARE_FOR_POLISH) * (deadline - now)
        self._before_polish: Snapshot | None = None
        by_cell = snapshot.by_cell.copy()
        by_cell.status[stopping.resumes(plan.options, by_cell.status)] = Status.RUNNING
        self.driver = self._make_driver(plan, replace(snapshot, by_cell=by_cell))

    def _make_driver(self, plan: Plan, snapshot: Snapshot) -> Driver:
        if plan.stays_on_device:
            return LocalDriver(plan, snapshot, self._signals)
        return ParallelDriver(plan, snapshot, self._workers)

    def advance(self) -> bool:
        """Work for a moment. Returns whether the chains were sampled."""
        driver, polishing = self.driver, self.plan.for_final_polish
        was_sampled = driver.is_running and driver.advance(self._deadline)
        if driver.has_points:
            if perf_counter() >= self._deadline:
                driver.stop(Status.MAXTIME)
            if polishing and not driver.is_running and not driver.is_final:
                self._begin_final_polish(polishing)
        return was_sampled

    def _begin_final_polish(self, plan: Plan) -> None:
        self._before_polish = snapshot = self.driver.snapshot()
        by_cell = snapshot.by_cell.copy()
        by_cell.status[by_cell.best < np.inf] = Status.RUNNING
        by_cell.phase_start = by_cell.step.copy()
        fields = plan.algorithm.state_to_polish(snapshot.fields)
        copy = replace(snapshot, by_cell=by_cell, fields=fields, is_final=True)
        self.driver, self._deadline = self._make_driver(plan, copy), self._last_deadline

    @property
    def status(self) -> np.ndarray:
        """The status of each cell."""
        status = self.driver.by_cell.status
        if self._before_polish is None:
            return status
        return stopping.after_final_polish(self._before_polish.by_cell.status, status)

    def snapshot(self) -> Snapshot:
        """The state from which the search would go on."""
        return self._before_polish or self.driver.snapshot()
