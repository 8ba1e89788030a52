"""The record of how the chains' best values fall over a run, kept in bounded space.

A chain has reached a target once its best value is that low. So the sorted best values at some
times tell the share of successful chains for any target: the attainment function of Grunert da
Fonseca, Fonseca and Hall, "Inferential performance assessment of stochastic optimisers and the
attainment function" (2001). Only some ranks are kept, at times that grow geometrically.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpu_anneal.results.records import Attainment

from .recording import SAMPLED_CHAINS, by_cell_and_sample

# Sorting takes time, so only the first chains of each cell are ranked: so many of all cells
# together, and at most so many of one.
_RANKED_IN_ALL, _RANKED_IN_A_CELL = 2**18, 2**16
# Up to so many trials, every rank is kept.
_MOST_WITH_ALL_RANKS = 128
# Beyond, the kept ranks are this many standard errors of a count apart.
_RANK_SPACING = 0.5
# While a run doubles in length, it keeps so many samples. A large sweep keeps fewer, but at least
# one, so that they hold about so many numbers.
_MOST_SAMPLES_PER_DOUBLING, _NUMBERS_PER_DOUBLING = 8, 2**18
# The columns of a table, which has a row for each cell and time. The ranked values come last.
_CELL, _STEP, _EVALUATIONS, _VALUES = range(4)


@dataclass(frozen=True)
class Ranking:
    """Ranks the best values of the first `chains` in a run's `cells`. A group is one trial."""

    cells: int
    chains: int
    group_size: int

    @classmethod
    def of(cls, cells: int, chains: int, group_size: int) -> Ranking:
        """The ranking for a run with so many cells, and so many chains in each."""
        allowed = min(max(_RANKED_IN_ALL // cells, SAMPLED_CHAINS), _RANKED_IN_A_CELL)
        return cls(cells, min(chains, math.ceil(allowed / group_size) * group_size), group_size)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The ranks that are kept, from 1 for the best trial to the number of trials.

        They are evenly spaced in the angle `arcsin(sqrt(share))`, whose standard error is the same
        at every share. So they are dense at both ends, where a few trials matter.
        """
        trials = math.ceil(self.chains / self.group_size)
        if trials <= _MOST_WITH_ALL_RANKS:
            return np.arange(1, trials + 1)
        standard_error = 1 / (2 * math.sqrt(trials))
        angles = np.arange(0, math.pi / 2, _RANK_SPACING * standard_error)
        return np.union1d(np.ceil(trials * np.sin(angles[1:]) ** 2).astype(np.int64), [1, trials])

    @cached_property
    def samples_per_doubling(self) -> int:
        affordable = _NUMBERS_PER_DOUBLING // (self.cells * len(self.ranks))
        return min(max(affordable, 1), _MOST_SAMPLES_PER_DOUBLING)

    def is_due(self, evaluations: np.ndarray, at_last_sample: np.ndarray) -> np.ndarray:
        """For each cell, whether its evaluations have passed a mark on a geometric scale."""
        doublings = np.log2(1 + np.array([evaluations, at_last_sample]))
        now, before = np.floor(self.samples_per_doubling * doublings)
        return now > before

    def empty_table(self) -> np.ndarray:
        return np.empty((0, _VALUES + len(self.ranks)))

    def table(
        self, cells: np.ndarray, step: int, evaluations: np.ndarray, best_values: np.ndarray
    ) -> np.ndarray:
        """A row for each of some cells, from the best values of their chains as (cell, chain)."""
        if self.group_size > 1:
            firsts = np.arange(0, self.chains, self.group_size)
            best_values = np.minimum.reduceat(best_values, firsts, axis=1)
        table = np.empty((len(cells), _VALUES + len(self.ranks)))
        table[:, _CELL], table[:, _STEP], table[:, _EVALUATIONS] = cells, step, evaluations
        table[:, _VALUES:] = np.sort(best_values)[:, self.ranks - 1]
        return table

    def attainment(self, tables: list[np.ndarray], sign: float, cell_count: int) -> Attainment:
        """Convert tables to `Result.attainment`, with arrays of shape (cell, sample, ...)."""
        padded = by_cell_and_sample(np.concatenate([self.empty_table(), *tables]), cell_count)
        step, nfev = (np.fmax(padded[..., k], -1).astype(np.int64) for k in (_STEP, _EVALUATIONS))
        ranks = np.tile(self.ranks, (cell_count, 1))
        return Attainment(step, nfev, sign * padded[..., _VALUES:], ranks)
