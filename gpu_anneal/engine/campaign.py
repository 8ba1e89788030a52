"""Runs the waves to their ends, and attends to the world: clock, callback, screen and file."""

from __future__ import annotations

import itertools
import math
from collections import deque
from concurrent.futures import FIRST_COMPLETED, wait
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.optimize import OptimizeResult

from gpu_anneal.results.result import Result
from gpu_anneal.status import Status

from .display import Display
from .interrupts import Gate
from .ledger import Ledger
from .plan import Plan
from .report import with_status
from .shard import Shard
from .standing import Standing
from .wave import Wave

_POLL_SECONDS = 0.1
# Waves that ran out of their share of `maxtime` get another if this much of it is left.
_WORTH_ANOTHER_PASS = 0.2


class Campaign:
    def __init__(
        self, plan: Plan, ledger: Ledger, path: Path | None, gate: Gate, compile_seconds: float
    ):
        self.plan = plan
        self.options = plan.request.options
        self.ledger = ledger
        self.gate = gate
        self.compile_seconds = compile_seconds
        self.active: list[Wave] = []
        earlier = ledger.base.seconds if ledger.base else 0.0
        self.checkpoints = None
        if path is not None:
            from .checkpoints import Checkpoints

            self.checkpoints = Checkpoints(path, plan, ledger, earlier)
        self.standing = Standing(plan, ledger.base)
        self.seconds = earlier
        self.began = perf_counter() - earlier
        self.deadline = self.began + (self.options.maxtime or math.inf)

    def run(self) -> Status:
        """Returns the status of any cells whose turn has not come."""
        waves = [cells for cells in self.plan.waves if cells not in self.ledger.finished]
        with Display(self.options.disp, self.standing) as display:
            while waves:
                if not self._pass(deque(waves), display):
                    return Status.CALLBACK
                maxtime = self.options.maxtime
                if maxtime is None or self.seconds > (1 - _WORTH_ANOTHER_PASS) * maxtime:
                    break
                waves = [cells for cells in waves if self._ran_out_of_time(cells)]
        return Status.MAXTIME if self.options.maxtime else Status.MAXFUN

    def _ran_out_of_time(self, cells: range) -> bool:
        return (
            cells in self.ledger.shards and Status.MAXTIME in self.ledger.shards[cells].books.status
        )

    def _pass(self, waiting: deque[range], display: Display) -> bool:
        """Give each wave its turn. Returns False if the callback stops the run."""
        workers = self.plan.workers.count(self.plan.job)
        slots = min(workers, len(waiting))
        while waiting or self.active:
            while waiting and len(self.active) < slots:
                now = perf_counter()
                if now >= self.deadline and (self.active or self.ledger.base or self.ledger.parts):
                    waiting.clear()
                    break
                share = (self.deadline - now) / math.ceil(len(waiting) / slots)
                shard = self._shard(waiting.popleft())
                self.active.append(Wave(self.plan, shard, workers // slots, self.gate, now + share))
            self._wait_for_workers()
            for wave in self.active.copy():
                sampled = wave.advance()
                self.seconds = perf_counter() - self.began
                if sampled and self.options.callback and self._callback_stops(wave):
                    return False
                if not wave.search.is_running:
                    self._retire(wave)
            display.update(self.active, self.seconds)
            if (
                self.checkpoints
                and self.seconds >= self.checkpoints.due
                and (waiting or self.active)
            ):
                self._checkpoint()
            self.gate.let_through()
        return True

    def _shard(self, cells: range) -> Shard:
        rule = self.plan.job.rule
        kept = self.ledger.shards.get(cells)
        return kept or Shard.fresh(cells, rule.chains, next(rule.phases()).start)

    def _wait_for_workers(self) -> None:
        awaited = [wave.search.awaited() for wave in self.active]
        if awaited and all(awaited):
            wait(itertools.chain(*awaited), _POLL_SECONDS, FIRST_COMPLETED)

    def _retire(self, wave: Wave) -> None:
        self.active.remove(wave)
        self.standing.note(wave, with_points=self.options.callback is not None)
        self._enter(wave)

    def _enter(self, wave: Wave) -> None:
        if wave.search.books.evaluations.any():
            may_continue = self.checkpoints or self.options.maxtime is not None
            shard = wave.shard() if may_continue and not wave.is_finished else None
            self.ledger.enter(wave.cells, wave.result(), shard)

    def _callback_stops(self, wave: Wave) -> bool:
        if not wave.search.has_points:
            return False
        standing, problem, callback = self.standing, self.plan.job.problem, self.options.callback
        assert callback is not None
        standing.note(wave, with_points=True)
        shape = problem.sweep.shape
        intermediate = OptimizeResult(
            x=standing.x.reshape(*shape, -1).copy(),
            fun=(problem.sign * standing.best).reshape(shape)[()],
            nit=int(wave.search.books.tick.max()) - 1,
            nfev=standing.evaluations.copy().reshape(shape)[()],
        )
        try:
            with self.gate:
                answer = callback(intermediate)
            return isinstance(answer, bool | np.bool_) and bool(answer)
        except StopIteration:
            return True

    def _checkpoint(self) -> None:
        assert self.checkpoints is not None
        for wave in self.active:
            self._enter(wave)
        if not self.ledger.unsaved:
            return
        try:
            self.checkpoints.save_changes(self.seconds)
        except OSError as error:
            vars(error)["result"] = self._stopped(Status.FAILED)
            raise
        now = perf_counter() - self.began
        self.checkpoints.schedule(now, cost=now - self.seconds)

    def _stopped(self, status: Status) -> Result:
        for wave in self.active.copy():
            wave.search.stop(status)
            self._retire(wave)
        result = with_status(self.plan, self.ledger.result(self.plan), status)
        result.update(
            seconds=self.seconds,
            compile_seconds=self.compile_seconds,
            settings=self.plan.settings(),
            backend=self.plan.job.backend.name,
            device=self.plan.device,
        )
        return result

    def conclude(self, status: Status) -> Result:
        """Stop what is still running, and save the result."""
        result = self._stopped(status)
        self.ledger.parts.clear()
        if self.checkpoints is not None:
            try:
                self.checkpoints.save_all(result)
            except OSError as error:
                vars(error)["result"] = result
                raise
        return result

    def abandon(self) -> None:
        for wave in self.active:
            wave.search.stop(Status.FAILED)
