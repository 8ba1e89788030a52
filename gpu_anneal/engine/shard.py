"""Some chains of some cells, as plain arrays: what workers exchange and checkpoints hold.

Arrays go by cell, chain and name, never by block, so any backend can take over from any other.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gpu_anneal.status import Status

from .samples import Samples


@dataclass
class Books:
    """What is known of each cell. `tick` is the next to run, in the phase from `phase_start`."""

    status: np.ndarray
    tick: np.ndarray
    phase_start: np.ndarray
    evaluations: np.ndarray
    sampled_evaluations: np.ndarray
    best: np.ndarray
    samples: Samples

    @classmethod
    def fresh(cls, cells: int, first_tick: int) -> Books:
        counts = np.array([Status.RUNNING, first_tick, first_tick, 0, 0], np.int64)
        status, tick, start, evaluations, sampled = counts[:, None].repeat(cells, axis=1)
        return cls(status, tick, start, evaluations, sampled, np.full(cells, np.inf), Samples())

    def copy(self) -> Books:
        return Books(**{name: value.copy() for name, value in vars(self).items()})


@dataclass
class Shard:
    """`fields` are (cell, chain, ...), and `paths` is described by `PathLayout`.

    Chains that have not begun have neither, and a field that is missing is zero.
    """

    cells: range
    chains: range
    books: Books
    strides: np.ndarray
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    paths: np.ndarray | None = None

    @classmethod
    def fresh(cls, cells: range, chains: int, first_tick: int) -> Shard:
        books = Books.fresh(len(cells), first_tick)
        return cls(cells, range(chains), books, np.ones(len(cells), np.int64))

    def piece(self, chains: range, books: Books) -> Shard:
        """Views of some chains of a shard that has them all."""
        own = slice(None), slice(chains.start, chains.stop)
        fields = {name: values[own] for name, values in self.fields.items()}
        paths = None if self.paths is None else self.paths[own]
        return Shard(self.cells, chains, books, self.strides, fields, paths)

    def joined(self, pieces: Sequence[Shard]) -> Shard:
        """These books, with the chains of consecutive pieces, which are emptied to save memory."""
        fields = {
            name: np.concatenate([piece.fields.pop(name) for piece in pieces], axis=1)
            for name in list(pieces[0].fields)
        }
        paths = np.concatenate([np.asarray(piece.paths) for piece in pieces], axis=1)
        return replace(self, strides=pieces[0].strides, fields=fields, paths=paths)

    def arrays(self) -> dict[str, np.ndarray]:
        books = vars(self.books) | {"samples": self.books.samples.joined()}
        return {
            **{f"books.{name}": values for name, values in books.items()},
            **{f"fields.{name}": values for name, values in self.fields.items()},
            "strides": self.strides,
            "paths": np.asarray(self.paths),
        }

    @classmethod
    def from_arrays(cls, cells: range, arrays: Mapping[str, np.ndarray]) -> Shard:
        kept = {spec.name: arrays[f"books.{spec.name}"] for spec in dataclasses.fields(Books)}
        books = Books(samples=Samples([kept.pop("samples")]), **kept)
        fields = {
            name.removeprefix("fields."): values
            for name, values in arrays.items()
            if name.startswith("fields.")
        }
        chains = range(fields["fun"].shape[1])
        return cls(cells, chains, books, arrays["strides"], fields, arrays["paths"])
