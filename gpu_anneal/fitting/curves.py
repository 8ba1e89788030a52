"""The fitted model on a fine grid, so that a figure can be drawn without the model."""

from dataclasses import replace

import numpy as np

from gpu_anneal.engine.messages import TOO_STIFF
from gpu_anneal.problem.problem import Problem
from gpu_anneal.results.records import Curve
from gpu_anneal.results.result import Result

from .data_sets import DataSets
from .evaluation import VectorFunction
from .padding import argument, keeps_values
from .residuals import Model, unflattened

# The points of a curve: fewer in a large sweep, whose curves would outweigh its data.
_POINTS, _POINTS_IN_LARGE_SWEEP, _LARGE_SWEEP = 400, 80, 200
# Positive data that span this ratio may be drawn on either scale, so half the grid is geometric.
_WIDE_RATIO = 100
# A figure does not show a difference of this share of the values.
_INVISIBLE = 1e-3


def fitted_curve(model: Model, sets: DataSets, whole: Problem, result: Result) -> Curve | None:
    """The curve of each cell; `None` unless the model takes one real x, point by point."""
    cells = np.flatnonzero(np.isfinite(result.fun))
    if sets.x is None or len(sets.x) > 1 or sets.has_complex_x or not len(cells):
        return None
    # The model would take hours at the best point.
    if any(TOO_STIFF in message for message in np.ravel(result.message)):
        return None
    points, numbers = np.reshape(result.x, (-1, whole.size)), sets.of_cells(whole.sweep)
    longest = cells[sets.counts[numbers[cells]].argmax()]
    count = sets.counts[numbers[longest]]
    thinned = np.append(np.arange(0, count - 1, 2), count - 1)
    if not keeps_values(model, sets, numbers[longest], points[longest], thinned, _INVISIBLE):
        return None

    grids = _grids(sets, _POINTS if len(points) <= _LARGE_SWEEP else _POINTS_IN_LARGE_SWEEP)
    assert sets.layout is not None
    on_grid = replace(whole, args=(argument(sets.layout.from_rows(grids[None]), sets),))
    values = np.full((len(points), grids.shape[1]), np.nan, sets.y.dtype)
    try:
        function = VectorFunction(model.flat_values, on_grid, result.traced and len(cells) > 1)
        for chunk in function.chunks(cells):
            values[chunk] = unflattened(function.values(points[chunk], chunk), model.has_complex_y)
    except Exception:  # the model need not be defined between the data, nor for their number
        return None
    return Curve(*(array.reshape(*result.shape, -1) for array in (grids[numbers], values)))


def _grids(sets: DataSets, points: int) -> np.ndarray:
    """A grid over the range of each data set, as (data set, point)."""
    assert sets.x is not None
    low, high = np.full((2, len(sets.counts)), np.nan)
    has_points = sets.counts > 0
    low[has_points] = np.minimum.reduceat(sets.x[0], sets.starts[has_points])
    high[has_points] = np.maximum.reduceat(sets.x[0], sets.starts[has_points])
    grids = np.linspace(low, high, points, axis=1)
    is_wide = (low > 0) & (high > _WIDE_RATIO * low)
    spacings = (np.linspace, np.geomspace)
    halves = [spaced(low[is_wide], high[is_wide], points // 2, axis=1) for spaced in spacings]
    grids[is_wide] = np.sort(np.hstack(halves))
    return grids
