"""A search whose chains stay on one device of this process."""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter

import numpy as np

from gpu_anneal.backends import Launch, on_host

from .ensemble import Ensemble
from .interrupts import Gate
from .job import Job
from .search import Search
from .shard import Shard

# Ctrl-C, the progress bar and the watchdog of a card that drives a display all wait for a launch.
_LAUNCH_SECONDS = 0.1


class ResidentSearch(Search):
    def __init__(self, job: Job, shard: Shard, gate: Gate):
        super().__init__(job, shard)
        self.gate = gate
        self.ensemble = Ensemble(job, shard)
        self.ensemble.select(self.group)

    def advance(self, deadline: float) -> bool:
        """Run one launch."""
        horizon = self._horizon()
        if horizon is None:
            return False
        ensemble, phase, group, first = self.ensemble, self.phase, self.group, self.tick
        if ensemble.selected is not group:
            ensemble.select(group)
        stride, full = self.job.paths.make_room(ensemble.paths, ensemble.strides, group, first)
        began, mark = perf_counter(), self._next_mark()
        chains = len(group) * len(ensemble.chains)
        paced = first + self.pace.ticks(phase, chains, min(_LAUNCH_SECONDS, deadline - began))
        parameters = phase.start, phase.end - phase.start, phase.option, stride
        launch = Launch(ensemble.blocks, first, min(horizon, mark, full, paced), parameters)
        try:
            for reached in self.job.stepper.run(phase, ensemble, launch, self.gate, deadline):
                self.tick = reached
        finally:
            last = self.tick
            if last > first:
                self.pace.note(phase, chains, last - first, perf_counter() - began)
                self._arrive(mark, ensemble.tally())
        return last == mark

    def field(self, name: str, cells: np.ndarray) -> np.ndarray:
        return on_host(self.ensemble.on_device(name, cells))

    def replace_field(self, name: str, values: np.ndarray) -> None:
        self.ensemble.write(name, values)

    def best_points(self) -> np.ndarray:
        every = np.arange(len(self.cells))
        leaders = self.ensemble.on_device("best_fun", every).argmin(axis=1)
        points = self.ensemble.on_device("best_x", every)
        return on_host(points[self.job.backend.xp.asarray(every), leaders])

    def shard(self, with_fields: bool = True) -> Shard:
        ensemble, every = self.ensemble, np.arange(len(self.cells))
        shard = Shard(self.cells, ensemble.chains, self.books.copy(), ensemble.strides.copy())
        # A chain's `path` is an address, which only holds in this ensemble.
        names = [name for name in self.job.rule.variables if with_fields and name != "path"]
        fields = {name: self.field(name, every).copy() for name in names}
        return replace(shard, fields=fields, paths=on_host(ensemble.paths).copy())
