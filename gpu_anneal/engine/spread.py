"""A search whose chains rest on the host, and go to workers for one leg at a time."""

from __future__ import annotations

import itertools
import threading
import time
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from gpu_anneal.status import Status

from .job import Job
from .legs import Leg, Outcome
from .samples import Samples, Tally
from .search import Search
from .shard import Shard
from .workers import Workers

# Legs grow with the search. Long ones save transfers, but an interruption loses the last.
_SHORTEST_LEG_SECONDS, _LONGEST_LEG_SECONDS = 1.0, 8.0


class SpreadSearch(Search):
    """The chains are cut into about so many `pieces`, of which `at_once` find a worker."""

    def __init__(self, job: Job, shard: Shard, workers: Workers, pieces: int, at_once: int):
        super().__init__(job, shard)
        self.workers = workers
        self.resting = shard
        unit = 1 if job.by_points else job.backend.layout.width
        units = -(-len(shard.chains) // unit)
        count = min(pieces, units)
        edges = [unit * (units * k // count) for k in range(count + 1)]
        self.pieces = [shard.chains[start:end] for start, end in itertools.pairwise(edges)]
        self._turns = -(-count // at_once)
        self._began = time.perf_counter()
        self._legs: list[Future[Outcome]] = []
        self._abandoned = threading.Event()

    def awaited(self) -> list[Future[Outcome]]:
        return [leg for leg in self._legs if not leg.done()]

    def advance(self, deadline: float) -> bool:
        """Take in the legs if they have all ended, and send out the next."""
        if self.awaited():
            return False
        outcomes, self._legs = [leg.result() for leg in self._legs], []
        if len(outcomes) == 1:
            self.resting, self.books = outcomes[0].shard, outcomes[0].shard.books
            self._regroup()
        elif outcomes:
            self._join(outcomes)
        if self.is_running:
            now = time.perf_counter()
            grown = min(max((now - self._began) / 2, _SHORTEST_LEG_SECONDS), _LONGEST_LEG_SECONDS)
            # A leg that ends after the deadline is lost.
            legs = self._next_legs(min(grown, 0.7 * (deadline - now)))
            self._legs = [self.workers.submit(self.job, leg, self._abandoned) for leg in legs]
        return bool(outcomes)

    def _next_legs(self, seconds: float) -> list[Leg]:
        if len(self.pieces) == 1:
            return [Leg(self.shard(), seconds)]
        horizon = self._horizon()
        if horizon is None:
            return []
        # Pieces must not pass a mark at which a cell might stop.
        hopeless = self.books.best[self.group].max() == np.inf
        if self.job.target is not None or self.phase.may_idle or hopeless:
            horizon = min(horizon, self._next_mark())
        until = min(horizon, self.tick + self.pace.ticks(self.phase, self._load(), seconds))
        books = replace(self.books, samples=Samples()).copy()
        books.status[:] = Status.INTERRUPTED
        books.status[self.group] = Status.RUNNING
        return [Leg(self.resting.piece(chains, books), until=until) for chains in self.pieces]

    def _load(self) -> int:
        """The chains that one worker advances in a leg."""
        return len(self.group) * len(self.pieces[-1]) * self._turns

    def _join(self, outcomes: list[Outcome]) -> None:
        # The old fields go first, to make room for the new.
        self.resting = replace(self.resting, fields={})
        self.resting = self.resting.joined([outcome.shard for outcome in outcomes])
        seconds = self._turns * max(outcome.seconds for outcome in outcomes)
        self.pace.note(self.phase, self._load(), max(outcomes[0].tallies) - self.tick, seconds)
        for tick in outcomes[0].tallies:
            mark, self.tick = self._next_mark(), tick
            self._arrive(mark, Tally.joined([outcome.tallies[tick] for outcome in outcomes]))

    def stop(self, status: Status) -> None:
        self._abandoned.set()
        for leg in self._legs:
            leg.cancel()
        self._legs = []
        super().stop(status)

    def field(self, name: str, cells: np.ndarray) -> np.ndarray:
        values = self.resting.fields.get(name)
        if values is None:
            variable = self.job.rule.variables[name]
            shape = (len(cells), len(self.resting.chains), *variable.shape)
            return np.zeros(shape, variable.kind.dtype(self.job.rule.task.real))
        return values if len(cells) == len(values) else values[cells]

    def replace_field(self, name: str, values: np.ndarray) -> None:
        self.resting = replace(self.resting, fields=self.resting.fields | {name: values})

    def best_points(self) -> np.ndarray:
        fields = self.resting.fields
        return fields["best_x"][np.arange(len(self.cells)), fields["best_fun"].argmin(axis=1)]

    def shard(self, with_fields: bool = True) -> Shard:
        return replace(self.resting, books=self.books.copy())
