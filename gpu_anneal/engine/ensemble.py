"""A shard on a device, addressed by cell and by name rather than by block and slot."""

from __future__ import annotations

import math

import numpy as np

from gpu_anneal.backends import Population, on_host
from gpu_anneal.graph.interpreter import Array

from .job import Job
from .samples import SAMPLED_CHAINS, SAMPLED_FIELDS, Tally
from .shard import Shard

# Up to this many chains, one copy to the host is faster than sums on the device.
_MOST_COPIED_CHAINS = 2**15


class Ensemble:
    """Each cell has whole blocks. Chains that only pad a block run too, but are never read."""

    def __init__(self, job: Job, shard: Shard):
        self.variables = job.stepper.variables
        self.cells, self.chains = shard.cells, shard.chains
        layout, xp = job.backend.layout, job.backend.xp
        self.width = layout.width
        self.blocks_per_cell = -(-len(self.chains) // self.width)
        cells, recorded, rows, columns = shape = job.paths.shape(len(self.cells), self.chains)
        self.population = Population(
            list(self.variables.values()),
            layout,
            xp,
            cells * self.blocks_per_cell,
            (cells * recorded * rows, columns),
        )
        self.paths = self.population.path.reshape(shape)
        self.strides = shard.strides.copy()
        if shard.paths is None:
            starts = job.problem.starts[self.cells.start : self.cells.stop]
            self.write("x", starts[:, self.chains.start : self.chains.stop])
            for name in ("fun", "best_fun"):
                self.population.view(self.variables[name])[...] = math.inf
        else:
            self.paths[...] = xp.asarray(shard.paths, layout.real)
            padded = np.arange(self.blocks_per_cell * self.width).clip(max=len(self.chains) - 1)
            for name, values in shard.fields.items():
                self.write(name, values[:, padded] if len(padded) > len(self.chains) else values)
        self.write("path", 1 + rows * np.arange(cells * recorded).reshape(cells, recorded))

    def select(self, cells: np.ndarray) -> None:
        """Make these the cells of `blocks`, the table of a `Launch`, and of `tally`."""
        self.selected = cells
        within = np.arange(self.blocks_per_cell)
        table = np.empty((len(cells), len(within), 3), np.int32)
        table[..., 0] = cells[:, None] * len(within) + within
        table[..., 1] = cells[:, None] + self.cells.start
        table[..., 2] = within * self.width + self.chains.start
        self.blocks = table.reshape(-1, 3)
        few = len(cells) * len(self.chains) <= _MOST_COPIED_CHAINS
        self._copied_chains = len(self.chains) if few else min(len(self.chains), SAMPLED_CHAINS)
        copied = table[:, : -(-self._copied_chains // self.width), 0]
        self._copied_blocks = self.population.xp.asarray(copied.astype(np.intp))

    def tally(self) -> Tally:
        """The sampled fields lead the state, so one copy from the device has them all."""
        count = len(SAMPLED_FIELDS)
        head = on_host(self.population.state[self._copied_blocks, :count]).transpose(2, 0, 1, 3)
        fields = head.reshape(count, len(self.selected), -1)[..., : self._copied_chains]
        sampled = max(0, SAMPLED_CHAINS - self.chains.start)
        tally = Tally.of(fields[:3], fields[3:].view(f"i{fields.itemsize}"), sampled)
        if self._copied_chains == len(self.chains):
            return tally
        return tally._replace(
            evaluations=on_host(self.on_device("evaluations", self.selected).sum(axis=1)),
            best=on_host(self.on_device("best_fun", self.selected).min(axis=1)),
        )

    def _by_cell(self, name: str) -> Array:
        """A view as (cell, block, member, slot)."""
        variable = self.variables[name]
        shape = (len(self.cells), self.blocks_per_cell, variable.size, self.width)
        return self.population.view(variable).reshape(shape).transpose(0, 1, 3, 2)

    def on_device(self, name: str, cells: np.ndarray) -> Array:
        """A field of some cells, as (cell, chain, ...). Do not change it."""
        view = self._by_cell(name)
        view = view if len(cells) == len(self.cells) else view[cells]
        shape = (len(cells), self.blocks_per_cell * self.width, *self.variables[name].shape)
        return view.reshape(shape)[:, : len(self.chains)]

    def write(self, name: str, values: np.ndarray) -> None:
        """Set a field of the first chains of every cell, from (cell, chain, ...)."""
        if not values.size:
            return
        cells, count = values.shape[:2]
        blocks = -(-count // self.width)
        view = self._by_cell(name)[:, :blocks]
        padded = np.zeros((cells, blocks * self.width, view.shape[-1]), view.dtype)
        padded[:, :count] = values.reshape(cells, count, -1)
        view[...] = self.population.xp.asarray(padded.reshape(view.shape))
