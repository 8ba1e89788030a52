"""What a run records as it goes: samples of all chains, and the paths of a few."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpu_anneal.methods.state import Chain
from gpu_anneal.results.records import History, Progress

# The fields of a sample: three reals and then two integers, which lead the state of a chain.
SAMPLED_FIELDS = (Chain.best_fun, Chain.fun, Chain.temperature, Chain.evaluations, Chain.accepted)
SAMPLED_REALS = 3
# Chains are independent, so the first few stand for all.
SAMPLED_CHAINS = 256
_LEVELS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
# The columns of a table of samples, which has a row for each cell and time. Quantiles come last.
_CELL, _STEP, _EVALUATIONS, _BEST, _TEMPERATURE, _ACCEPTED, _PROPOSED, _QUANTILES = range(8)
_COLUMNS = _QUANTILES + len(_LEVELS)

# A path has an even number of rows between these, and all paths about so many numbers at most.
_FEWEST_ROWS, _MOST_ROWS, _MOST_NUMBERS = 8, 1024, 2**22
# The columns of a path: the step plus one, or 0 in an empty row; value; temperature; the point.
_PATH_STEP, _PATH_VALUE, _PATH_TEMPERATURE, _PATH_POINT = range(4)


class Sample(NamedTuple):
    """The values and counters of some cells' chains at one step, for stop rules and progress.

    `evaluations` and `best` are by cell, over all chains. `reals` and `counts` are the other
    `SAMPLED_FIELDS` of the first chains, as (field, cell, chain). `ranked` is the best value of
    each chain that is ranked for `Result.attainment`, as (cell, chain).
    """

    evaluations: np.ndarray
    best: np.ndarray
    reals: np.ndarray
    counts: np.ndarray
    ranked: np.ndarray

    @classmethod
    def of(cls, reals: np.ndarray, counts: np.ndarray, kept: int = SAMPLED_CHAINS) -> Sample:
        """Build a sample: totals over all chains, and individual values of the first `kept`."""
        totals = counts[0].sum(axis=1, dtype=np.int64), reals[0].min(axis=1)
        return cls(*totals, reals[1:, :, :kept], counts[:, :, :kept], reals[0])

    @classmethod
    def joined(cls, samples: Sequence[Sample]) -> Sample:
        """Merge the samples that workers took of consecutive ranges of the same cells' chains."""
        evaluations, best, reals, counts, ranked = zip(*samples, strict=True)
        totals = np.sum(evaluations, axis=0), np.array(best).min(axis=0)
        return cls(*totals, *(np.concatenate(part, axis=-1) for part in (reals, counts, ranked)))

    def table(self, cells: np.ndarray, step: int | np.ndarray) -> np.ndarray:
        """Summarise the sample in one row per cell: counters, best value and quantiles."""
        table = np.empty((len(cells), _COLUMNS))
        values, temperatures = np.sort(self.reals)
        table[:, _CELL], table[:, _STEP] = cells, step
        table[:, _EVALUATIONS], table[:, _BEST] = self.evaluations, self.best
        table[:, _TEMPERATURE] = temperatures[:, temperatures.shape[1] // 2]
        table[:, _PROPOSED], table[:, _ACCEPTED] = self.counts.sum(axis=2, dtype=np.int64)
        table[:, _QUANTILES:] = values[:, (_LEVELS * values.shape[1]).astype(int)]
        return table


def one_table(tables: list[np.ndarray]) -> np.ndarray:
    """Concatenate a list of sample tables, and replace the list's contents with the result."""
    if len(tables) != 1:
        tables[:] = [np.concatenate([np.empty((0, _COLUMNS)), *tables])]
    return tables[0]


def evaluations_to_reach(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each cell, the evaluation count of its first sample with a best value <= `values`.

    It is infinite if the cell has no such sample.
    """
    cells = table[:, _CELL].astype(int)
    reached = table[:, _BEST] <= values[cells]
    evaluations = np.full(len(values), np.inf)
    np.minimum.at(evaluations, cells[reached], table[reached, _EVALUATIONS])
    return evaluations


def by_cell_and_sample(table: np.ndarray, cell_count: int) -> np.ndarray:
    """The rows of a table as (cell, sample, column), padded with NaN.

    Its first columns are the cell, the step and the evaluations.
    """
    rows = np.argsort(table[:, _CELL], kind="stable")
    cells, evaluations = table[rows, _CELL].astype(int), table[rows, _EVALUATIONS]
    # A sample in which nothing was evaluated says nothing new.
    is_news = (np.diff(cells, prepend=-1) != 0) | (np.diff(evaluations, prepend=-1) != 0)
    counts = np.bincount(cells[is_news], minlength=cell_count)
    is_sample = np.arange(counts.max(initial=0)) < counts[:, None]
    row_of_sample = np.zeros(is_sample.shape, np.intp)
    row_of_sample[is_sample] = rows[is_news]
    padded = table.take(row_of_sample, axis=0)
    padded[~is_sample] = np.nan
    return padded


def progress(table: np.ndarray, sign: float, cell_count: int) -> Progress:
    """Convert a table of samples to `Result.progress`, with arrays of shape (cell, sample)."""
    padded = by_cell_and_sample(table, cell_count)
    accepted, proposed = (np.diff(padded[..., k], prepend=0) for k in (_ACCEPTED, _PROPOSED))
    step, nfev = (np.fmax(padded[..., k], -1).astype(np.int64) for k in (_STEP, _EVALUATIONS))
    quantiles = padded[..., _QUANTILES:]
    return Progress(
        step=step,
        nfev=nfev,
        best=sign * padded[..., _BEST],
        quantiles=quantiles.copy() if sign > 0 else -quantiles[..., ::-1],
        levels=_LEVELS,
        temperature=padded[..., _TEMPERATURE].copy(),
        acceptance=accepted / np.maximum(proposed, 1),
    )


def no_recent_samples(cell_count: int) -> np.ndarray:
    """Room for each cell's last two rows of samples, as (older or newer, cell, column)."""
    recent = np.zeros((2, cell_count, _COLUMNS))
    recent[..., _TEMPERATURE] = np.nan
    return recent


def temperature_and_acceptance(recent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What `Result.progress` will say of the newer of each cell's last two samples."""
    older, newer = recent
    accepted, proposed = (newer[:, k] - older[:, k] for k in (_ACCEPTED, _PROPOSED))
    return newer[:, _TEMPERATURE], accepted / np.maximum(proposed, 1)


def path_size(paths: int, variables: int) -> tuple[int, int]:
    """The (rows, columns) of one chain's history buffer, when `paths` chains are recorded.

    A path has a row for its start, and then one for each `stride` steps. When the rows run out,
    the stride doubles, and the later entry of each pair of rows stays.
    """
    columns = _PATH_POINT + variables
    rows = _MOST_NUMBERS // max(1, paths * columns)
    return 1 + min(_MOST_ROWS, max(_FEWEST_ROWS, rows - rows % 2)), columns


def stride_at(step: int, rows: int) -> tuple[int, int]:
    """The steps per row of a history buffer at `step`, and the step at which it next doubles."""
    stride = 2 ** ((max(step, 1) - 1) // (rows - 1)).bit_length()
    return stride, stride * (rows - 1) + 1


def thin_paths(paths: np.ndarray, strides: np.ndarray, cells: np.ndarray, stride: int) -> None:
    """Halve the recorded paths of `cells` in place until they have one row per `stride` steps."""
    while len(too_dense := cells[strides[cells] < stride]):
        earlier, later = paths[too_dense, :, 1::2], paths[too_dense, :, 2::2]
        paths[too_dense, :, 1:] = 0
        paths[too_dense, :, 1 : 1 + later.shape[2]] = np.where(later[..., :1] > 0, later, earlier)
        strides[too_dense] *= 2


def history(paths: np.ndarray, strides: np.ndarray, sign: float) -> History:
    """Convert the history buffers to `Result.history`, dropping their empty rows."""
    filled = paths[..., _PATH_STEP] != 0
    length = filled.sum(axis=-1)
    moves = np.full((*length.shape, length.max(initial=0), paths.shape[-1]), np.nan)
    moves[np.arange(moves.shape[2]) < length[..., None]] = paths[filled]
    return History(
        step=np.fmax(moves[..., _PATH_STEP], 0).astype(np.int64) - 1,
        x=moves[..., _PATH_POINT:],
        fun=sign * moves[..., _PATH_VALUE],
        temperature=moves[..., _PATH_TEMPERATURE],
        length=length,
        stride=strides.copy(),
    )
