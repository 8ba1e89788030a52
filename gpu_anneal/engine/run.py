"""The main loop: runs the batches, and handles time limits, the callback and checkpoints."""

from __future__ import annotations

import itertools
import math
from collections import deque
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing, suppress
from functools import partial
from time import perf_counter

import numpy as np

from gpu_anneal.backends import Card
from gpu_anneal.results.result import Result
from gpu_anneal.status import Status

from . import devices, stopping
from .batch import Batch
from .checkpoint import CheckpointWriter, SavedRun
from .interrupts import DeferredSignals
from .plan import Plan, algorithm_on
from .progress import ProgressReporter
from .report import report, with_status

_POLL_SECONDS = 0.1
# Between two samples of a black box, the callback is called after so long, or after this many times
# as long as it took itself.
_CALLBACK_SECONDS, _GAP_PER_CALLBACK = 0.04, 4
# Batches that ran out of their share of `maxtime` get another turn if this much of it is left.
_WORTH_ANOTHER_TURN = 0.2


class Run:
    """Executes one plan. It starts from the state in `saved`, and updates it as it goes."""

    def __init__(
        self, plan: Plan, saved: SavedRun, writer: CheckpointWriter | None, compile_seconds: float
    ):
        self.plan, self.options = plan, plan.options
        self.saved, self.writer = saved, writer
        self.compile_seconds = compile_seconds
        self.signals = DeferredSignals()
        self.progress = ProgressReporter(plan, saved.result(plan) if saved.parts else saved.base)
        self.active: list[Batch] = []
        self._evaluations_before_moving = devices.evaluations_before_moving(
            plan.objective, plan.algorithm, plan.options
        )
        self.began = perf_counter() - saved.seconds
        self.deadline = self.began + (self.options.maxtime or math.inf)
        self._callback_due = self.began + saved.seconds + _CALLBACK_SECONDS
        # The GPU that the search stopped to move to, if it did.
        self.next_card: Card | None = None

    def execute(self) -> Result:
        """Search, and save the result. An exception carries the result so far as `.result`."""
        result = None
        with self.signals.installed():
            try:
                with closing(self.progress):
                    status = self._search()
                result = self._stop(status)
                if self.writer:
                    self.writer.save_all(result)
                self.signals.deliver()
            except (Exception, KeyboardInterrupt, SystemExit) as error:
                result = result or self._salvage(error)
                # An exception of the user's may have a `result` of its own.
                if isinstance(getattr(error, "result", None), Result | None):
                    vars(error)["result"] = result
                raise
            finally:
                for batch in self.active:
                    batch.driver.stop(Status.FAILED)
        return result

    def _search(self) -> Status:
        """Run all batches. Returns the status to give to cells that are left unfinished."""
        waiting, maxtime = self.saved.batches_to_run(self.plan), self.options.maxtime
        while waiting:
            if (early_end := self._give_turns(deque(waiting))) is not None:
                return early_end
            if maxtime is None or self.saved.seconds > (1 - _WORTH_ANOTHER_TURN) * maxtime:
                break
            snapshots = self.saved.snapshots
            stopped = (cells for cells in waiting if cells in snapshots)
            waiting = [
                cells for cells in stopped if Status.MAXTIME in snapshots[cells].by_cell.status
            ]
        return Status.MAXTIME if perf_counter() >= self.deadline else Status.MAXFUN

    def _give_turns(self, waiting: deque[range]) -> Status | None:
        """Run each waiting batch until it stops or has used its share of the time.

        Returns a status if the run ends early: by the callback, or still running, to move to a GPU.
        """
        workers = self.plan.executor.workers(self.plan)
        at_once = min(workers, len(waiting))
        while waiting or self.active:
            while waiting and len(self.active) < at_once:
                self._start_next(waiting, at_once, workers // at_once)
            pending = [batch.driver.pending() for batch in self.active]
            if pending and all(pending):
                wait(itertools.chain(*pending), _POLL_SECONDS, FIRST_COMPLETED)
            for batch in self.active.copy():
                was_sampled = batch.advance()
                self.saved.seconds = perf_counter() - self.began
                if self._callback_stops(batch, was_sampled):
                    return Status.CALLBACK
                if was_sampled and self._finds_faster_card(batch):
                    return Status.RUNNING
                if not batch.driver.is_running and (contradiction := self._retire(batch)):
                    raise contradiction
            self.progress.draw(self.active, self.saved.seconds)
            if self.writer and self.saved.seconds >= self.writer.due and (waiting or self.active):
                self._checkpoint(self.writer)
            self.signals.deliver()
        return None

    def _finds_faster_card(self, batch: Batch) -> bool:
        """Set `next_card` if a search of one batch has outlasted the CPU. This looks only once."""
        plan, driver = self.plan, batch.driver
        is_due = driver.by_cell.evaluations.sum() >= self._evaluations_before_moving
        if is_due and driver.is_running and not driver.is_final and len(plan.batches) == 1:
            self._evaluations_before_moving = math.inf
            on_device = partial(
                algorithm_on, plan.objective, plan.method, self.options, plan.executor
            )
            self.next_card = devices.faster_card(self.options, plan.executor, on_device)
        return self.next_card is not None

    def _start_next(self, waiting: deque[range], at_once: int, workers: int) -> None:
        """Start the next waiting batch, with an equal share of the remaining time.

        After the deadline the waiting batches are dropped, unless the run has no result at all yet.
        """
        now, saved = perf_counter(), self.saved
        if now >= self.deadline and (self.active or saved.base or saved.parts):
            waiting.clear()
            return
        share = (self.deadline - now) / math.ceil(len(waiting) / at_once)
        snapshot = saved.snapshot(self.plan, waiting.popleft())
        self.active.append(Batch(self.plan, snapshot, workers, self.signals, now + share))

    def _callback_stops(self, batch: Batch, was_sampled: bool) -> bool:
        """Call the callback after a sample, and also in between if a black box is slow."""
        began = perf_counter()
        is_overdue = not self.plan.objective.is_traced and (
            self.options.is_drop_in or began >= self._callback_due
        )
        if self.options.callback is None or not (was_sampled or is_overdue):
            return False
        if (intermediate := self.progress.intermediate_result(batch, was_sampled)) is None:
            return False
        try:
            with self.signals:
                answer = self.options.callback(intermediate)
        except StopIteration:
            return True
        now = perf_counter()
        self._callback_due = now + max(_CALLBACK_SECONDS, _GAP_PER_CALLBACK * (now - began))
        return isinstance(answer, bool | np.bool_) and bool(answer)

    def _retire(self, batch: Batch) -> Exception | None:
        self.active.remove(batch)
        self.progress.note(batch)
        return self._keep(batch)

    def _keep(self, batch: Batch) -> Exception | None:
        """Store a batch's result and state in `saved`. Returns the error from `report`, if any."""
        by_cell = batch.driver.by_cell
        # Until its chains have started, a batch has nothing better than an earlier search had.
        step = batch.driver.open_step
        has_values = by_cell.evaluations.any() or (step is not None and step.has_values)
        if not has_values or (self.saved.base and not batch.driver.has_points):
            return None
        result, contradiction = report(batch)
        can_go_on = self.writer or self.options.maxtime is not None or Status.FAILED in batch.status
        is_needed = can_go_on and (stopping.is_unfinished(batch.status).any() or contradiction)
        self.saved.keep(batch.cells, result, batch.snapshot() if is_needed else None)
        self.saved.choices = self.plan.choices()
        if self.writer:
            self.writer.unsaved.add(batch.cells)
        return contradiction

    def _checkpoint(self, writer: CheckpointWriter) -> None:
        for batch in self.active:
            self._keep(batch)
        if writer.unsaved:
            writer.save_changes(self.saved.seconds)
            now = perf_counter() - self.began
            writer.schedule(now, cost=now - self.saved.seconds)

    def _stop(self, status: Status) -> Result:
        """Stop all that is still running, and return the result."""
        for batch in self.active.copy():
            batch.stop(status)
            self._retire(batch)
        return self._result(status)

    def _result(self, status: Status) -> Result:
        result = with_status(self.plan, self.saved.result(self.plan), status)
        result.update(
            seconds=self.saved.seconds,
            compile_seconds=self.compile_seconds,
            settings=self.plan.settings(),
            backend=self.plan.backend.name,
            device=self.plan.device,
        )
        return result

    def _salvage(self, error: BaseException) -> Result:
        """Build the partial result after an error or interrupt, and save it if it has points."""
        status = Status.FAILED if isinstance(error, Exception) else Status.INTERRUPTED
        self.saved.seconds = perf_counter() - self.began
        # A device or a function that has failed may fail again, and must not hide the error.
        with suppress(Exception):
            self._stop(status)
        result = self._result(status)
        if self.writer and self.saved.parts:
            try:
                self.writer.save_all(result)
            except OSError as failure:
                error.add_note(f"The result so far could not be saved: {failure}")
        return result
