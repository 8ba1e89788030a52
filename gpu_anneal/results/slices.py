"""Slices of the objective: its values on a grid through one point."""

from collections.abc import Callable, Sequence

import numpy as np

from gpu_anneal.problem.space import SAME_PLACE, Box
from gpu_anneal.results.records import Floats, Surface

_MOST_GRID_POINTS, _MOST_LINE_POINTS = 81**2, 801
FEWEST_POINTS = 12**2


def free_variables(box: Box) -> list[int]:
    """Return the first two variables that are not fixed, or as many as there are."""
    return np.flatnonzero(box.low[0] < box.high[0])[:2].tolist()


def slice_through(
    centre: Floats,
    box: Box,
    variables: Sequence[int],
    values_at: Callable[[Floats], Floats],
    most_points: int,
) -> Surface:
    """Return the `values_at` evenly spaced points over one or two variables.

    The points span the box, or the surroundings of `centre` where that would be lost in it.
    """
    low, high = box.low[0], box.high[0]
    is_lost = np.maximum(abs(centre), 1.0) < SAME_PLACE * (high - low)
    size = np.where(abs(centre) > SAME_PLACE * box.near_zero[0], abs(centre), 1.0)
    low = np.where(is_lost, np.maximum(low, centre - size), low)
    high = np.where(is_lost, np.minimum(high, centre + size), high)

    count = min(most_points, _MOST_GRID_POINTS if len(variables) == 2 else _MOST_LINE_POINTS)
    side = int(count ** (1 / len(variables)))
    sides = [np.linspace(low[k], high[k], side) for k in variables]
    grid = np.repeat(centre[None], side ** len(sides), axis=0)
    grid[:, variables] = np.stack(np.meshgrid(*sides, indexing="ij"), -1).reshape(len(grid), -1)
    values = values_at(box.rounded(grid))
    return Surface(np.array(variables), values.reshape(side, -1).copy(), *sides)
