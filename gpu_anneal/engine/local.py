"""Chains that stay on one device of this process: their state there, and their driver."""

from __future__ import annotations

import math
from collections.abc import Iterator
from time import perf_counter

import numpy as np

from gpu_anneal.backends import Launch, Population, on_host
from gpu_anneal.graph.interpreter import Array
from gpu_anneal.methods.base import Phase
from gpu_anneal.methods.state import Chain
from gpu_anneal.objective import OpenStep

from . import recording
from .driver import Driver
from .interrupts import DeferredSignals
from .plan import Plan
from .recording import SAMPLED_CHAINS, SAMPLED_FIELDS, SAMPLED_REALS, Sample
from .state import CellStatus, Snapshot

# Ctrl-C, the progress bar and the watchdog of a card that drives a display all wait for a launch.
_LAUNCH_SECONDS = 0.1
# Up to this many chains, one copy to the host is faster than sums on the device.
_MOST_COPIED_CHAINS = 2**15
# A trial run has so many cells at most.
_TRIAL_CELLS = 2


class DeviceState:
    """A snapshot on a device, addressed by cell and by name rather than by block and slot.

    Each cell has whole blocks. Chains that only fill a block run too, but are never read.
    """

    def __init__(self, plan: Plan, snapshot: Snapshot):
        self.variables = plan.algorithm.variables
        self.cells, self.chains = snapshot.cells, snapshot.chains
        layout, xp = plan.backend.layout, plan.backend.xp
        self.width = layout.width
        self.blocks_per_cell = math.ceil(len(self.chains) / self.width)
        cells, recorded, rows, columns = shape = plan.path_shape(len(self.cells), self.chains)
        blocks, all_rows = cells * self.blocks_per_cell, cells * recorded * rows
        self.population = Population(plan.stepper.state, layout, xp, blocks, (all_rows, columns))
        self.paths = self.population.path.reshape(shape)
        self.strides = snapshot.strides.copy()
        self.selected: np.ndarray | None = None
        self._ranked_chains = max(0, plan.ranking.chains - self.chains.start)

        for variable in plan.algorithm.state:
            if variable.initial != 0:
                self.population.view(variable)[...] = variable.initial
        for name, values in snapshot.fields.items():
            self.write(name, values)
        if snapshot.paths is not None:
            self.write_paths(snapshot.paths)
        first_rows = 1 + rows * np.arange(cells * recorded).reshape(cells, recorded)
        self._write_first(Chain.path, first_rows)

    def select(self, cells: np.ndarray) -> None:
        """Make these the cells that `blocks`, the table for a `Launch`, and `sample` refer to."""
        if cells is self.selected:
            return
        self.selected = cells
        within = np.arange(self.blocks_per_cell)
        table = np.empty((len(cells), len(within), 3), np.int32)
        table[..., 0] = cells[:, None] * len(within) + within
        table[..., 1] = cells[:, None] + self.cells.start
        table[..., 2] = within * self.width + self.chains.start
        self.blocks = table.reshape(-1, 3)
        are_few = len(cells) * len(self.chains) <= _MOST_COPIED_CHAINS
        self._copied_chains = len(self.chains) if are_few else min(len(self.chains), SAMPLED_CHAINS)
        copied = table[:, : math.ceil(self._copied_chains / self.width), 0]
        self._copied_blocks = self.population.xp.asarray(copied.astype(np.intp))

    def sample(self) -> Sample:
        """A sample of the selected cells. Its fields lead the state, so one copy has them all."""
        assert self.selected is not None
        count = len(SAMPLED_FIELDS)
        head = on_host(self.population.state[self._copied_blocks, :count]).transpose(2, 0, 1, 3)
        fields = head.reshape(count, len(self.selected), -1)[..., : self._copied_chains]
        reals, counts = fields[:SAMPLED_REALS], fields[SAMPLED_REALS:].view(f"i{fields.itemsize}")
        sample = Sample.of(reals, counts, kept=max(0, SAMPLED_CHAINS - self.chains.start))
        if self._copied_chains == len(self.chains):
            return sample._replace(ranked=sample.ranked[:, : self._ranked_chains])
        best_values = self.field(Chain.best_fun, self.selected)
        return sample._replace(
            evaluations=on_host(self.field(Chain.evaluations, self.selected).sum(axis=1)),
            best=on_host(best_values.min(axis=1)),
            ranked=on_host(best_values[:, : self._ranked_chains]),
        )

    def make_room_in_paths(self, step: int) -> tuple[int, int]:
        """Thin the selected paths until a step fits. Returns `recording.stride_at` that step."""
        assert self.selected is not None
        stride, first_too_many = recording.stride_at(step, self.paths.shape[2])
        if stride > 1 and self.strides[self.selected].min() < stride:
            paths = on_host(self.paths)
            recording.thin_paths(paths, self.strides, self.selected, stride)
            self.write_paths(paths)
        return stride, first_too_many

    def write_paths(self, paths: np.ndarray) -> None:
        self.paths[...] = self.population.xp.asarray(paths, self.paths.dtype)

    def field(self, name: str, cells: np.ndarray) -> Array:
        """A field of some cells on the device, as (cell, chain, ...). Do not change it."""
        view = self._by_block(name)
        view = view if len(cells) == len(self.cells) else view[cells]
        shape = (len(cells), self.blocks_per_cell * self.width, *self.variables[name].shape)
        return view.reshape(shape)[:, : len(self.chains)]

    def write(self, name: str, values: np.ndarray, cells: np.ndarray | None = None) -> None:
        """Set a field of the first chains of some cells or of all, from (cell, chain, ...)."""
        if values.shape[1] == len(self.chains) and (missing := -len(self.chains) % self.width):
            # The chains that fill the last block copy the last real one, to be in a valid state.
            values = np.concatenate([values, values[:, -1:].repeat(missing, axis=1)], axis=1)
        self._write_first(name, values, cells)

    def _write_first(self, name: str, values: np.ndarray, cells: np.ndarray | None = None) -> None:
        if not values.size:
            return
        rows, count = values.shape[:2]
        view = self._by_block(name)[:, : math.ceil(count / self.width)]
        shape = (rows, view.shape[1] * self.width, view.shape[-1])
        padded = np.full(shape, self.variables[name].initial, view.dtype)
        padded[:, :count] = values.reshape(rows, count, -1)
        chosen = ... if rows == len(self.cells) else cells
        view[chosen] = self.population.xp.asarray(padded.reshape(rows, *view.shape[1:]))

    def _by_block(self, name: str) -> Array:
        """A view of a field as (cell, block, chain within the block, element)."""
        variable = self.variables[name]
        shape = (len(self.cells), self.blocks_per_cell, variable.size, self.width)
        return self.population.view(variable).reshape(shape).transpose(0, 1, 3, 2)


class LocalDriver(Driver):
    """A driver that launches the kernels itself."""

    def __init__(self, plan: Plan, snapshot: Snapshot, signals: DeferredSignals | None = None):
        super().__init__(plan, snapshot)
        self.signals = signals or DeferredSignals()
        plan.stepper.reset(snapshot.known)
        self.state = DeviceState(plan, snapshot)

    def advance(self, deadline: float) -> bool:
        furthest = self._furthest_step()
        if furthest is None:
            return False
        first, sample_point = self.step, self.next_sample()
        try:
            self.launch(min(furthest, sample_point), deadline)
        finally:
            # The steps that a black box completed before it raised are kept.
            is_sample_point = self.step == sample_point
            if self.step > first:
                self._record(self._sample(), is_sample_point)
        return is_sample_point

    def _sample(self) -> Sample:
        """A sample. A target is compared with the leader's value without its bound on rounding."""
        sample, cells = self.state.sample(), self.state.selected
        if self.plan.options.target is None or not self.plan.objective.is_fit:
            return sample
        assert cells is not None
        leaders = self.read(Chain.best_fun, cells).argmin(axis=1)
        plain = self.read(Chain.best_objective, cells)[np.arange(len(cells)), leaders]
        return sample._replace(best=np.where(sample.best < np.inf, plain, np.inf))

    @property
    def open_step(self) -> OpenStep | None:
        return self.plan.stepper.open_step

    def cut_step_short(self) -> None:
        assert self.open_step is not None
        sample_point = self.next_sample()
        self.step += self.open_step.length
        self.open_step.finish()
        # Such a step is no ground for a verdict, but the preparation must lead on to the search.
        self._record(self._sample(), self.step == sample_point, may_stop=self.step <= 0)

    def launch(self, until: int, deadline: float = math.inf) -> None:
        """Advance the active cells toward a step, for a short time. This only changes `step`."""
        state, phase, first, began = self.state, self.phase, self.step, perf_counter()
        state.select(self.active)
        stride, paths_full = state.make_room_in_paths(first)
        chains = len(self.active) * len(state.chains)
        steps = self._steps_within(min(_LAUNCH_SECONDS, deadline - began), chains)
        options = self.plan.options
        if options.is_drop_in and options.callback and not self.plan.objective.is_traced:
            steps = 1
        until = min(until, paths_full)
        last = min(until, first + steps)
        if not self.plan.objective.is_parallel:
            # Steps that workers could share are not split.
            size, elapsed = self.plan.problem.size, last - 1 - phase.start
            last = min(until, last - 1 + phase.stage.independent_steps(size, elapsed))
        parameters = phase.start, phase.end - phase.start, phase.variant, stride
        launch = Launch(state.blocks, first, last, parameters)
        for step in self.plan.stepper.run(
            phase, state.population, launch, state.chains, self.signals, deadline
        ):
            self.step = step
        self.plan.backend.wait()
        self._note_timing(perf_counter() - began, max(self.step - first, 1), chains)

    def read(self, name: str, cells: np.ndarray) -> np.ndarray:
        return on_host(self.state.field(name, cells))

    def write(self, name: str, values: np.ndarray, cells: np.ndarray) -> None:
        self.state.write(name, values, cells)

    def best_points(self) -> np.ndarray:
        every = np.arange(len(self.cells))
        leaders = self.state.field(Chain.best_fun, every).argmin(axis=1)
        points = self.state.field(Chain.best_x, every)
        return on_host(points[self.plan.backend.xp.asarray(every), leaders])

    def snapshot(self, with_fields: bool = True) -> Snapshot:
        state, every = self.state, np.arange(len(self.cells))
        # A chain's `path` is an address, which only holds on this device.
        names = [each.name for each in self.plan.algorithm.state if each.name != Chain.path]
        fields = {name: self.read(name, every).copy() for name in names} if with_fields else {}
        return Snapshot(
            self.cells,
            state.chains,
            self.by_cell.copy(),
            state.strides.copy(),
            fields,
            on_host(state.paths).copy(),
            self.is_final,
            self.polishes_every_chain,
            step.known() if (step := self.open_step) and step.has_values else None,
        )


def trial_cells(plan: Plan) -> range:
    return range(min(plan.cells_per_batch, _TRIAL_CELLS))


def trial_run(plan: Plan, points: np.ndarray | None) -> list[dict[str, np.ndarray]]:
    """Compile the kernels, and take one step of each stage from some points, on a scratch state.

    Returns the fields that show what each stage made of the points. On a GPU this also has CuPy
    compile the small kernels that move the state, which would otherwise count as searching.
    """
    _ = plan.stepper
    return [] if points is None else list(_first_steps(plan, points))


def _first_steps(plan: Plan, points: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
    cells, algorithm = trial_cells(plan), plan.algorithm
    # Every chain of a block gets a point, since the members of a block may be mixed up.
    checked = max(points.shape[1], plan.backend.layout.width)
    # CuPy compiles its own kernels anew for arrays of another form, so rehearse at full size.
    is_rehearsal = plan.backend.layout.cuda and plan.stays_on_device
    chains = max(checked, algorithm.chains) if is_rehearsal else checked
    starts = points[:, np.arange(chains) % points.shape[1]]
    first_phases: dict[object, Phase] = {}
    # A variant may keep no best point, or leave chains out.
    for phase in sorted(algorithm.phases(), key=lambda phase: phase.variant != 0):
        if phase.end > 0:
            first_phases.setdefault(phase.stage, phase)
    for phase in first_phases.values():
        by_cell = CellStatus.fresh(phase.start, np.zeros(len(cells), np.int64))
        by_cell.step[:] = max(phase.start, 0)
        fields = algorithm.initial_fields(np.array(cells), chains)
        fields |= {Chain.x: starts, Chain.best_x: starts}
        driver = LocalDriver(plan, Snapshot.fresh(cells, chains, by_cell, fields))
        driver.launch(until=driver.step + 1)
        if is_rehearsal:
            driver.state.sample()
            driver.best_points()
            driver.state.write_paths(np.asarray(driver.snapshot().paths))
        names = Chain.evaluations, Chain.best_x, Chain.best_objective, Chain.best_violation
        yield {name: driver.view(driver.active).read(name)[:, :checked] for name in names}
