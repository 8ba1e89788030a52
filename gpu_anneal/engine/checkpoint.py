"""Checkpoints: the state of a run that is kept in memory and written to its file for resuming.

A run of one batch replaces its file at each checkpoint. A run of several writes the file once, and
then a part for each batch that has changed; at its end they are merged into the file.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpu_anneal._version import __version__
from gpu_anneal.methods.state import Chain
from gpu_anneal.results.file_format import State
from gpu_anneal.results.parts import merged, part_file, part_files, parts_folder, remove_parts
from gpu_anneal.results.result import Result

from . import identity, stopping
from .hardware import warn_user
from .plan import Plan
from .report import blank
from .state import CellStatus, Snapshot

FIRST_SECONDS = 3.0
# Gaps are this many times the run so far, up to the longest. With a worker's task that is under
# way, a crash then loses about 30 seconds.
_GAP_GROWTH = 3
LONGEST_GAP_SECONDS = 22.0
# A gap is also at least this many times as long as the last checkpoint took.
GAP_PER_COST = 60


@dataclass
class SavedRun:
    """The results and chain states of a run so far, from which it can be resumed.

    `base` is the result that it began with, if any, and `parts` are newer ones, by batch.
    `snapshots` has the state of the batches that have begun and are not `finished`. A batch with
    neither starts from the best points of `base`.
    """

    base: Result | None = None
    parts: dict[range, Result] = field(default_factory=dict)
    snapshots: dict[range, Snapshot] = field(default_factory=dict)
    finished: set[range] = field(default_factory=set)
    # Those of `Plan.choices` that must stay, and the seconds of search so far.
    choices: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    # The attribute `meta` of the file that this was read from.
    meta: dict[str, Any] | None = None

    @classmethod
    def read(cls, path: Path) -> SavedRun:
        from gpu_anneal.results.reading import load_search, load_state

        result, state = load_search(path), load_state(path)
        if state is None:
            identity.refuse_saved_result(path)
        if "choices" not in state.meta:  # the joined result of a fit in groups
            identity.refuse_to_resume(path, ["the model or the data"])
        saved = cls(result, choices=state.meta["choices"], seconds=result.seconds, meta=state.meta)
        if saved.is_from_other_version:
            saved.choices = {name: saved.choices[name] for name in ("seed", "chains")}
            return saved
        saved._add_state(state)
        if not state.meta["over"]:
            for part in filter(None, map(load_state, part_files(path))):
                saved._add_state(part)
        return saved

    def _add_state(self, state: State) -> None:
        arrays: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for key, array in state.arrays.items():
            batch, name = key.split(".", 1)
            arrays[batch][name] = array
        for batch, named in arrays.items():
            cells = range(*map(int, batch.split("-")))
            self.snapshots[cells] = Snapshot.from_arrays(cells, named)
            self.finished.discard(cells)
        for cells in (range(*ends) for ends in state.meta["finished"]):
            self.snapshots.pop(cells, None)
            self.finished.add(cells)

    @property
    def is_from_other_version(self) -> bool:
        """Whether another version of the package wrote the file. Its chains cannot be resumed."""
        return self.meta is not None and self.meta["version"] != __version__

    def require_same_run(self, plan: Plan, path: Path) -> None:
        """Raise `ValueError`, listing the differences, if the file is from a different call."""
        assert self.meta is not None
        assert self.base is not None
        options, is_foreign = plan.options, self.is_from_other_version
        stored_choices = identity.choices_identity(self.choices["seed"], self.choices["chains"])
        found = identity.differences(
            self.meta["identity"] | stored_choices,
            identity.settings_identity(plan.problem, plan.method, options)
            | ({} if is_foreign else identity.function_identity(plan))
            | identity.choices_identity(options.seed, options.chains),
        )
        if not found and (is_foreign or not plan.objective.is_traced):
            # In the paths of older releases, the value included the penalty.
            with_starts = not (is_foreign and plan.problem.constraints)
            found = identity.value_differences(plan, self.base, with_starts)
        if found:
            identity.refuse_to_resume(path, found)
        if is_foreign and self.batches_to_run(plan):
            warn_user(
                f"gpu-anneal {self.meta['version']} began {path}, so this version cannot continue "
                "its chains. The search goes on from the best points in the file."
            )

    def batches_to_run(self, plan: Plan) -> list[range]:
        batches = [cells for cells in plan.batches if cells not in self.finished]
        if self.base is None:
            return batches
        resumes = stopping.resumes(plan.options, np.ravel(self.base.status))
        is_waiting = (cells in self.snapshots or resumes[cells].any() for cells in batches)
        return [cells for cells, waiting in zip(batches, is_waiting, strict=True) if waiting]

    def snapshot(self, plan: Plan, cells: range) -> Snapshot:
        """The saved state of a batch, or its initial state if it has not started."""
        if cells in self.snapshots:
            return self.snapshots[cells]
        own = slice(cells.start, cells.stop)
        starts, evaluations = plan.problem.starts[own], np.zeros(len(cells), np.int64)
        if self.base is not None and np.ravel(self.base.nfev)[own].any():
            best = np.reshape(self.base.x, (-1, 1, plan.problem.size))[own]
            starts = np.concatenate([best, starts], axis=1)[:, : plan.algorithm.chains]
            evaluations = np.ravel(self.base.nfev)[own]
        by_cell = CellStatus.fresh(plan.first_step, evaluations)
        fields = plan.algorithm.initial_fields(np.array(cells), plan.algorithm.chains)
        return Snapshot.fresh(cells, plan.algorithm.chains, by_cell, fields | {Chain.x: starts})

    def keep(self, cells: range, result: Result, snapshot: Snapshot | None) -> None:
        """Store a batch's latest result and state. A `snapshot` of `None` marks it as finished."""
        self.parts[cells] = result
        if snapshot is None:
            self.snapshots.pop(cells, None)
            self.finished.add(cells)
        else:
            self.snapshots[cells] = snapshot

    def result(self, plan: Plan) -> Result:
        """The result for all cells."""
        whole = self.parts.get(range(plan.problem.sweep.cells))
        return whole or merged(self.base or blank(plan), list(self.parts.values()))


class CheckpointWriter:
    """Writes checkpoints to the output file, and schedules the next one.

    Times are seconds since the run began, including the time before it was resumed.
    """

    def __init__(self, path: Path, plan: Plan, saved: SavedRun, settings: dict[str, str]):
        self.path, self.plan, self.saved = path, plan, saved
        self.unsaved: set[range] = set(saved.parts)
        self._began, self.due = saved.seconds, saved.seconds + FIRST_SECONDS
        self._settings, self._functions = settings, identity.function_identity(plan)
        self._has_file = saved.meta is not None and not saved.is_from_other_version

    def schedule(self, now: float, cost: float) -> None:
        """Set when the next checkpoint is `due`, after one that took `cost` seconds."""
        gap = min(_GAP_GROWTH * (now - self._began), LONGEST_GAP_SECONDS)
        self.due = now + max(gap, GAP_PER_COST * cost)

    def save_changes(self, seconds: float) -> None:
        batches = self.plan.batches
        self._forget_changing_arguments()
        if len(batches) > 1 and not self._has_file:
            self._write_whole(self.saved.base or blank(self.plan), [])
        for cells in sorted(self.unsaved, key=lambda cells: cells.start):
            part = self.saved.parts[cells]
            part["seconds"] = seconds
            if len(batches) == 1:
                self._write_whole(part, batches)
            else:
                parts_folder(self.path).mkdir(exist_ok=True)
                self._write(part_file(self.path, cells), part, [cells])
        self.unsaved.clear()

    def save_all(self, result: Result) -> None:
        self._forget_changing_arguments()
        self._write_whole(result, self.plan.batches)
        remove_parts(self.path)

    def _forget_changing_arguments(self) -> None:
        """Drop the hashes of `args` that changed during the run, such as a log or a cache.

        Otherwise resuming would mistake them for different input data.
        """
        now = self.plan.objective.argument_digests()
        self._functions = {
            name: old for name, old in self._functions.items() if now.get(name, old) == old
        }

    def _write_whole(self, result: Result, batches: Collection[range]) -> None:
        if self.saved.meta is None and not self._has_file:
            remove_parts(self.path)
        self._write(self.path, result, batches)
        if not self._has_file:
            remove_parts(self.path)
        self._has_file = True

    def _write(self, path: Path, result: Result, batches: Collection[range]) -> None:
        from gpu_anneal.results.writing import write_result

        saved = self.saved
        finished = [(cells.start, cells.stop) for cells in batches if cells in saved.finished]
        arrays = {
            f"{cells.start}-{cells.stop}.{name}": array
            for cells in batches
            if cells in saved.snapshots
            for name, array in saved.snapshots[cells].arrays().items()
        }
        meta = {
            "identity": self._settings | self._functions,
            "choices": self.plan.choices(),
            "version": __version__,
            "finished": finished,
            "over": len(finished) == len(self.plan.batches),
        }
        write_result(path, result, State(arrays, meta))
