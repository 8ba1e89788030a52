"""The residuals and errors at the best points of a search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpu_anneal.problem.space import SAME_PLACE, Box
from gpu_anneal.results.result import Result

from .covariance import BestPoints, Estimates, estimate
from .evaluation import VectorFunction
from .parts import Part
from .residuals import Misfit, unflattened


class Residuals(NamedTuple):
    """The real residuals of some `cells`, as (cell, residual), padding included."""

    cells: np.ndarray
    values: np.ndarray


def errors_at_best(
    result: Result,
    misfit: Misfit,
    parts: Sequence[Part],
    absolute_sigma: bool,
    counts: np.ndarray | None = None,
) -> tuple[Estimates, list[Residuals]]:
    """The estimates of all cells, and the residuals of those that have a best point.

    `counts` has each cell's number of real residuals, if some are padding.
    """
    size = len(result.names)
    x, on_bound = np.reshape(result.x, (-1, size)), np.reshape(result.on_bound, (-1, size))
    estimates, chunks = Estimates.unknown(len(x), size), []
    for part in parts:
        box, has_best = part.problem.box, np.isfinite(np.ravel(result.fun)[part.cells])
        function = VectorFunction(misfit.flat_residuals, part.problem, result.traced)
        for own in function.chunks(np.flatnonzero(has_best)):
            cells = part.cells[own]
            residuals, is_fixed = function.values(x[cells], own), box.low[own] == box.high[own]
            is_continuous, rows = ~(is_fixed | box.integer), residuals.shape[1]
            jacobians = function.jacobians(x[cells], own, is_continuous, rows)
            is_free = is_continuous & ~on_bound[cells]
            best = BestPoints(
                x[cells],
                residuals,
                jacobians,
                np.full(len(cells), rows) if counts is None else counts[cells],
                is_free,
                is_fixed,
                _is_scattered(result, cells, box, own),
            )
            is_constrained = part.problem.constraints is not None
            found = estimate(best, misfit.loss, absolute_sigma, is_constrained)
            for array, values in zip(estimates, found, strict=True):
                array[cells] = values
            chunks.append(Residuals(cells, residuals))
    return estimates, chunks


def _is_scattered(result: Result, cells: np.ndarray, box: Box, own: np.ndarray) -> np.ndarray:
    """As (cell, variable), where the best chains differ in more than sign. `own` indexes `box`."""
    values = result.chains.fun.reshape(np.size(result.fun), -1)[cells]
    points = result.chains.x.reshape(-1, *result.chains.x.shape[-2:])[cells]
    best = np.reshape(result.x, (-1, 1, len(result.names)))[cells]
    is_best = values <= np.ravel(result.fun + result.tolerance)[cells, None]
    distances = abs(box.places(abs(points), own) - box.places(abs(best), own))
    return (is_best[..., None] & (distances > SAME_PLACE)).any(axis=1)


def concatenated(chunks: Sequence[Residuals], counts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The first `counts` residuals of every cell, one after another; NaN where it has none."""
    row, starts = np.full(counts.sum(), np.nan, dtype), counts.cumsum() - counts
    for cells, residuals in chunks:
        values = unflattened(residuals, dtype.kind == "c")
        places = np.arange(values.shape[1])
        is_real = places < counts[cells, None]
        row[(starts[cells, None] + places)[is_real]] = values[is_real]
    return row
