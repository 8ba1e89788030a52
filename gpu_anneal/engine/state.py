"""The state of a batch as plain arrays on the host: what workers exchange and checkpoints hold.

Arrays go by cell, chain and name, never by a kernel's layout, so any backend can take over from
any other.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gpu_anneal.methods.state import Chain
from gpu_anneal.status import Status

from .recording import no_recent_samples, one_table


@dataclass
class CellStatus:
    """The status, step, best value and counters of a batch, in arrays with one item per cell."""

    status: np.ndarray
    # The next step to take, and the start of its phase.
    step: np.ndarray
    phase_start: np.ndarray
    best: np.ndarray
    # The evaluations of the chains: now, and at the last sample.
    evaluations: np.ndarray
    sampled_evaluations: np.ndarray
    # Those of an earlier search that this one took over from. They count toward `maxfun`.
    earlier_evaluations: np.ndarray
    # Tables of the samples so far, and each cell's last two rows of them; see `recording`.
    samples: list[np.ndarray]
    recent_samples: np.ndarray
    # Tables of the chains' ranked values; see `attainment`.
    rankings: list[np.ndarray]

    @classmethod
    def fresh(cls, first_step: int, earlier_evaluations: np.ndarray) -> CellStatus:
        count = len(earlier_evaluations)
        return cls(
            status=np.full(count, Status.RUNNING, np.int64),
            step=np.full(count, first_step, np.int64),
            phase_start=np.full(count, first_step, np.int64),
            best=np.full(count, np.inf),
            evaluations=np.zeros(count, np.int64),
            sampled_evaluations=np.zeros(count, np.int64),
            earlier_evaluations=earlier_evaluations,
            samples=[],
            recent_samples=no_recent_samples(count),
            rankings=[],
        )

    @property
    def nfev(self) -> np.ndarray:
        return self.earlier_evaluations + self.evaluations

    def copy(self) -> CellStatus:
        return CellStatus(**{name: value.copy() for name, value in vars(self).items()})


@dataclass
class Snapshot:
    """A copy of the state of a range of chains in a range of cells, as NumPy arrays.

    `fields` are (cell, chain, ...). One that is missing, or that stops short of the last chain, has
    its initial value there. `paths` and their `strides` are described in `recording`; chains that
    have not begun have no paths.
    """

    cells: range
    chains: range
    by_cell: CellStatus
    strides: np.ndarray
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    paths: np.ndarray | None = None
    # Whether the search has stopped and this is its final polish, and if that is of every chain.
    is_final: bool = False
    polishes_every_chain: bool = False
    # What a black box has already evaluated of the next step; see `OpenStep.known`.
    known: np.ndarray | None = None

    @classmethod
    def fresh(
        cls, cells: range, chains: int, by_cell: CellStatus, fields: dict[str, np.ndarray]
    ) -> Snapshot:
        """The snapshot of chains that have not started. `fields` holds any preset values."""
        return cls(cells, range(chains), by_cell, np.ones(len(cells), np.int64), fields)

    def piece(self, chains: range, by_cell: CellStatus) -> Snapshot:
        """The part of a full snapshot that covers `chains`, as views of its arrays."""
        own = slice(None), slice(chains.start, chains.stop)
        fields = {name: values[own] for name, values in self.fields.items()}
        paths = None if self.paths is None else self.paths[own]
        return replace(self, chains=chains, by_cell=by_cell, fields=fields, paths=paths)

    def joined(self, pieces: Sequence[Snapshot]) -> Snapshot:
        """Concatenate pieces back into a full snapshot. Their fields are emptied to save memory."""
        fields = {
            name: np.concatenate([piece.fields.pop(name) for piece in pieces], axis=1)
            for name in list(pieces[0].fields)
        }
        paths = np.concatenate([np.asarray(piece.paths) for piece in pieces], axis=1)
        return replace(self, strides=pieces[0].strides, fields=fields, paths=paths, known=None)

    def arrays(self) -> dict[str, np.ndarray]:
        """All arrays by name, for a checkpoint."""
        by_cell = vars(self.by_cell) | {
            "samples": one_table(self.by_cell.samples),
            "rankings": np.concatenate(self.by_cell.rankings or [np.empty(0)]),
        }
        return {
            **{f"by_cell.{name}": values for name, values in by_cell.items()},
            **{f"fields.{name}": values for name, values in self.fields.items()},
            "strides": self.strides,
            "paths": np.asarray(self.paths),
            **({} if self.known is None else {"known": self.known}),
        }

    @classmethod
    def from_arrays(cls, cells: range, arrays: Mapping[str, np.ndarray]) -> Snapshot:
        def under(prefix: str) -> dict[str, np.ndarray]:
            names = (name for name in arrays if name.startswith(prefix))
            return {name.removeprefix(prefix): arrays[name] for name in names}

        by_cell, fields = under("by_cell."), under("fields.")
        samples, rankings = by_cell.pop("samples"), by_cell.pop("rankings")
        status = CellStatus(
            samples=[samples], rankings=[rankings] if len(rankings) else [], **by_cell
        )
        chains = range(fields[Chain.fun].shape[1])
        strides, paths, known = arrays["strides"], arrays["paths"], arrays.get("known")
        return cls(cells, chains, status, strides, fields, paths, known=known)
