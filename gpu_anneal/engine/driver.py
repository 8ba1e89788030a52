"""The driver, which takes the cells of a batch through the method's phases until each stops.

The steps at which a cell is sampled and assessed depend on the settings alone. The clock only cuts
the steps in between into launches, so neither it, nor the other cells, nor the place where the
chains run changes a bit of the result.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial
from typing import Any

import numpy as np

from gpu_anneal.methods.base import ChainView, Phase
from gpu_anneal.objective import OpenStep
from gpu_anneal.status import Status

from . import recording, stopping
from .plan import Plan
from .recording import Sample
from .state import Snapshot

# Kernels count steps in 32 bits.
_LAST_STEP = 2**31 - 1
# Until a launch has been timed, a step is taken to last this many times its estimate.
_CAUTION = 20
# No step counts as quicker than this, even if the clock has not moved.
_SHORTEST_STEP_SECONDS = 1e-9
# A view of more chains keeps no copies of their fields, to save memory.
_MOST_REMEMBERED_CHAINS = 2**18


class Driver(ABC):
    """The base class that steps a batch through its phases, on this device or on workers.

    Cells are numbered within the batch.

    The `active` cells are those that advance next: all from `step`, in `phase`.
    """

    phase: Phase
    step: int

    def __init__(self, plan: Plan, snapshot: Snapshot):
        self.plan = plan
        self.cells = snapshot.cells
        self.is_final, self.polishes_every_chain = snapshot.is_final, snapshot.polishes_every_chain
        self.by_cell = snapshot.by_cell.copy()
        self.active = np.empty(0, np.intp)
        self._evaluations_for_polish = stopping.evaluations_for_polish(plan)
        # By kind of phase: the seconds that a step last took, and for how many chains.
        self._timings: dict[object, tuple[float, int]] = {}
        self._choose_active_cells()

    @abstractmethod
    def advance(self, deadline: float) -> bool:
        """Run a short slice of the search. Returns whether the chains reached a sample point."""

    @abstractmethod
    def read(self, name: str, cells: np.ndarray) -> np.ndarray:
        """One state field of the given cells, as a NumPy array (cell, chain, ...). Read only."""

    @abstractmethod
    def write(self, name: str, values: np.ndarray, cells: np.ndarray) -> None:
        """Set a field of the chains of some cells, from (cell, chain, ...)."""

    @abstractmethod
    def best_points(self) -> np.ndarray:
        """The best point of each cell."""

    @abstractmethod
    def snapshot(self, with_fields: bool = True) -> Snapshot:
        """A copy of the current state, which later steps do not modify."""

    def pending(self) -> list[Future[Any]]:
        """The futures of worker tasks in progress. `advance` can do nothing until one is done."""
        return []

    @property
    def open_step(self) -> OpenStep | None:
        """The step of a black box that the active cells are in the middle of, if any."""
        return None

    def cut_step_short(self) -> None:
        """Finish the `open_step` with the values that it has."""
        raise NotImplementedError

    @property
    def is_running(self) -> bool:
        return len(self.active) > 0

    @property
    def has_points(self) -> bool:
        """Whether every chain has evaluated its first point, so there is a result to report."""
        return bool(self.by_cell.step.min() > 0)

    def stop(self, status: Status) -> None:
        """Stop all running cells."""
        self.by_cell.status[self.by_cell.status == Status.RUNNING] = status
        self._choose_active_cells()

    def begin_final_polish(self, cells: np.ndarray, every_chain: bool) -> None:
        """Restart the given stopped cells in the final polish, a last local search."""
        self.is_final, self.polishes_every_chain = True, every_chain
        fields = self.plan.algorithm.before_final_polish(self.view(cells), every_chain)
        for name, values in fields.items():
            self.write(name, values, cells)
        self.by_cell.status[cells] = Status.RUNNING
        self.by_cell.phase_start[cells] = self.by_cell.step[cells]
        self._choose_active_cells()

    def view(self, cells: np.ndarray) -> ChainView:
        """A `ChainView` for the method to read the chains of some cells, as they are now."""
        read: Callable[[str], np.ndarray] = partial(self.read, cells=cells)
        # A method reads many fields more than once, and each read from a GPU has to wait for it.
        if len(cells) * self.plan.algorithm.chains <= _MOST_REMEMBERED_CHAINS:
            read = cache(read)
        return ChainView(
            cells=cells + self.cells.start,
            evaluations=self.by_cell.evaluations[cells],
            step=self.by_cell.step[cells],
            read=lambda name: _copy_in_64_bits(read(name)),
            evaluations_to_reach=partial(self._evaluations_to_reach, cells=cells),
        )

    def next_sample(self) -> int:
        """The step number at which the active cells next pause to be sampled."""
        return self.phase.next_sample(self.step)

    def _furthest_step(self) -> int | None:
        """The step that the active cells may run to: the phase's end, or sooner under `maxfun`.

        If some cells cannot afford another step, this stops them and returns `None`.
        """
        plan, maxfun = self.plan, self.plan.options.maxfun
        if maxfun is None:
            return self.phase.end
        if self.step > 0 and not self.is_final:
            maxfun -= self._evaluations_for_polish
        chains = self.phase.active_chains or plan.algorithm.chains
        stages = filter(None, (self.phase.stage, self.phase.before_samples))
        per_step = (
            chains * self.phase.evaluations * sum(map(plan.objective.evaluations_per_step, stages))
        )
        steps = stopping.steps_within_maxfun(maxfun, self.by_cell.nfev[self.active], per_step)
        if (fewest := int(steps.min())) > 0:
            return min(self.phase.end, self.step + fewest)
        self.by_cell.status[self.active[steps <= 0]] = Status.MAXFUN
        self._choose_active_cells()
        return None

    def _record(self, sample: Sample, is_sample_point: bool, may_stop: bool = True) -> None:
        """Store the active cells' progress. At a sample point, also apply the stop rules."""
        by_cell, active, phase = self.by_cell, self.active, self.phase
        sample = sample._replace(evaluations=self.plan.algorithm.evaluations(sample.evaluations))
        by_cell.step[active], by_cell.best[active] = self.step, sample.best
        by_cell.evaluations[active] = sample.evaluations
        if not is_sample_point:
            return
        is_idle = phase.may_idle & (sample.evaluations == by_cell.sampled_evaluations[active])
        self._keep(sample)
        if not may_stop:
            return
        status = by_cell.status[active] = stopping.after_sample(
            self.plan, sample, by_cell.status[active], self.is_final
        )
        at_end = active[(status == Status.RUNNING.value) & (is_idle | (self.step == phase.end))]
        if len(at_end):
            self._end_phase(at_end)
        self._choose_active_cells()

    def _keep(self, sample: Sample) -> None:
        """Add a sample of the active cells to the records of the run."""
        by_cell, active, step = self.by_cell, self.active, self.step - 1
        table, before = sample.table(active, step), by_cell.sampled_evaluations[active]
        by_cell.samples.append(table)
        by_cell.sampled_evaluations[active] = sample.evaluations
        is_news = sample.evaluations > before
        cells, recent = active[is_news], by_cell.recent_samples
        recent[:, cells] = recent[1, cells], table[is_news]
        ranking = self.plan.ranking
        if step >= 0 and (is_due := ranking.is_due(sample.evaluations, before)).any():
            cells, values = active[is_due], sample.ranked[is_due]
            by_cell.rankings.append(ranking.table(cells, step, by_cell.nfev[cells], values))

    def _end_phase(self, cells: np.ndarray) -> None:
        algorithm, by_cell, chains = self.plan.algorithm, self.by_cell, self.view(cells)
        by_cell.step[cells] = by_cell.phase_start[cells] = self.phase.end
        if self.is_final:
            by_cell.status[cells] = Status.STEPS_DONE
            return
        assessment = algorithm.assess(self.phase, chains)
        by_cell.status[cells] = stopping.after_phase(
            self.plan.options, assessment, by_cell.nfev[cells]
        )
        goes_on = stopping.is_unfinished(by_cell.status[cells])
        if goes_on.any():
            chains = chains if goes_on.all() else self.view(cells[goes_on])
            for name, values in algorithm.between_phases(self.phase, chains).items():
                self.write(name, values, cells[goes_on])

    def _choose_active_cells(self) -> None:
        """Choose the cells to run next, and stop those that have no phase left.

        `active` becomes the running cells with the lowest step that are in the same phase, and
        `phase` that phase. If there is no such phase, or it would end beyond the last possible
        step, they get the status `BUDGET_SPENT` and the choice is made again.
        """
        by_cell, algorithm = self.by_cell, self.plan.algorithm
        (cells,) = np.nonzero(by_cell.status == Status.RUNNING.value)
        if len(cells):
            steps = by_cell.step[cells]
            first = cells[steps.argmin()]
            self.step, start = int(by_cell.step[first]), int(by_cell.phase_start[first])
            if len(cells) > 1:
                cells = cells[(steps == self.step) & (by_cell.phase_start[cells] == start)]
            phase = (
                algorithm.final_polish(start, self.polishes_every_chain)
                if self.is_final
                else algorithm.phase_at(start)
            )
            if phase is None or phase.end > _LAST_STEP:
                by_cell.status[cells] = Status.BUDGET_SPENT
                self._choose_active_cells()
                return
            self.phase = phase
        # The same array tells the device that it can keep its table of blocks.
        if cells.tobytes() != self.active.tobytes():
            self.active = cells

    def _evaluations_to_reach(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        for_all = np.full(len(self.cells), -np.inf)
        for_all[cells] = values
        samples = recording.one_table(self.by_cell.samples)
        return recording.evaluations_to_reach(samples, for_all)[cells]

    def _steps_within(self, seconds: float, chains: int) -> int:
        """Estimate how many steps of the current phase `chains` chains can take in `seconds`."""
        plan = self.plan
        if timing := self._timings.get(self._kind_of_phase):
            seconds_per_step, timed_chains = timing
        elif plan.objective.is_traced:
            seconds_per_step = (
                _CAUTION * self.phase.evaluations * plan.estimated_step_seconds(chains)
            )
            timed_chains = chains
        else:
            return 1
        # Fewer chains need not be faster, as they may leave the device idle.
        return max(1, int(seconds / (seconds_per_step * max(1, chains / timed_chains))))

    def _note_timing(self, seconds: float, steps: int, chains: int) -> None:
        self._timings[self._kind_of_phase] = max(seconds / steps, _SHORTEST_STEP_SECONDS), chains

    @property
    def _kind_of_phase(self) -> object:
        """The key under which the current phase's time per step is stored.

        Phases of one stage share a key, except those whose timings do not carry over: where chains
        finish early, and where a substitute may run in another precision.
        """
        phase = self.phase
        return (
            phase.stage,
            phase.evaluations,
            phase.start if phase.may_idle or phase.substitute else None,
        )


def _copy_in_64_bits(values: np.ndarray) -> np.ndarray:
    return values.astype(f"{values.dtype.kind}8", order="C")
