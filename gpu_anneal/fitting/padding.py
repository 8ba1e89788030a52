"""The layout of data sets for a kernel, which needs the same number of points in every cell.

Data sets of like length form a *group*. The shorter ones are padded with copies of their last point
that weigh nothing, so the model never sees an x that the user did not give.
"""

from typing import Any

import numpy as np

from gpu_anneal.problem.sweep import Each

from .data_sets import DataSets
from .residuals import Model

# A group may hold this share of padding, and so many points more, which cost about as much time as
# compiling the kernels of another group would.
_SHARE_OF_PADDING, _FREE_PADDING = 0.3, 50_000
# Padding is harmless if, in so many data sets, it changes no value by this share of the largest.
_TRIED_SETS, _ROUNDING = 3, 1e-9


def length_groups(counts: np.ndarray, can_pad: bool) -> list[np.ndarray]:
    """Divide the data sets that have points into groups, those with the most members first."""
    waiting = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    groups = []
    while len(waiting):
        lengths = counts[waiting]
        allowed = _SHARE_OF_PADDING * lengths.cumsum() + _FREE_PADDING if can_pad else 0
        fits = np.logical_and.accumulate((lengths[0] - lengths).cumsum() <= allowed)
        groups.append(np.sort(waiting[fits]))
        waiting = waiting[~fits]
    return sorted(groups, key=len, reverse=True)


def arguments(sets: DataSets, group: np.ndarray) -> tuple[Any, Any, Any]:
    """The x, y and weights of a group, as `Model.residuals` takes them."""
    weights = None if sets.sigma is None else 1 / sets.sigma
    if sets.as_given is not None:
        x, y, _ = sets.as_given
        shape = (len(sets.counts), *(y.items[0] if isinstance(y, Each) else y).shape)
        if isinstance(x, Each | np.ndarray):
            x = argument(x.items if isinstance(x, Each) else x[None], sets)
        weights = None if weights is None else argument(weights.reshape(shape), sets)
        return x, argument(sets.y.reshape(shape), sets), weights

    counts = sets.counts[group, None]
    places = np.arange(counts.max())
    padded, is_real = sets.starts[group, None] + np.minimum(places, counts - 1), places < counts
    if weights is not None or not is_real.all():
        weights = argument(is_real * (1.0 if weights is None else weights[padded]), sets)
    return argument(sets.x_at(padded), sets), argument(sets.y[padded], sets), weights


def argument(by_set: np.ndarray, sets: DataSets) -> Any:
    """An argument of the objective, from an array with a row for each data set.

    If all rows are the same it is that row, which the tracer knows in full and all chains share.
    """
    if np.iscomplexobj(by_set):
        by_set = np.stack([by_set.real, by_set.imag], axis=1)
    if sets.axis is None or (by_set == by_set[0]).all():
        return by_set[0].copy()
    return Each(by_set, sets.axis.name)


def tried_sets(counts: np.ndarray) -> np.ndarray:
    """A few data sets on which to try padding, from the shortest to nearly the longest."""
    shorter = np.flatnonzero((counts > 0) & (counts < counts.max()))
    shorter = shorter[np.argsort(counts[shorter])]
    return shorter[np.linspace(0, len(shorter) - 1, min(len(shorter), _TRIED_SETS)).astype(int)]


def ignores_padding(model: Model, sets: DataSets, number: int, p: np.ndarray) -> bool:
    """Whether padding leaves the model's values as they are, as it would not `x - x.mean()`."""
    count = sets.counts[number]
    padded = np.minimum(np.arange(2 * count + 1), count - 1)
    return keeps_values(model, sets, number, p, padded, _ROUNDING)


def keeps_values(
    model: Model, sets: DataSets, number: int, p: np.ndarray, chosen: np.ndarray, tolerance: float
) -> bool:
    """Whether the model gives some points of a data set the values that they have among all.

    `tolerance` is a share of the largest value.
    """

    def values(positions: np.ndarray) -> np.ndarray:
        returned = np.ravel(model.function(sets.x_at(positions), *p))
        return np.broadcast_to(returned, positions.shape)

    positions = sets.positions(np.array([number]))
    try:
        expected = values(positions)[chosen]
    except Exception:  # the search reports it, if it matters
        return True
    try:
        found = values(positions[chosen])
    except Exception:  # such as a solver's, about times that repeat
        return False
    largest = np.max(abs(expected), where=np.isfinite(expected), initial=0)
    return np.allclose(found, expected, rtol=0, atol=tolerance * largest, equal_nan=True)
