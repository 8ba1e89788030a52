"""The test of whether the residuals of a fit look like noise."""

import math
from collections.abc import Callable

import numpy as np

# Normal noise exceeds each of these about once in a thousand data sets: the correlation of
# neighbours in standard errors, and the largest square in variances beyond its usual size.
_TREND_SIGMAS, _SPIKE_MARGIN = 3.0, 9.0
# This bounds the memory of the residuals that are judged at once.
_MOST_ELEMENTS = 2**17


def look_like_noise(
    residuals: Callable[..., list[np.ndarray]], points: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """For a point in each cell, whether its residuals have neither a trend nor a spike."""
    verdicts, at_once = [], 1
    while len(points):
        values = residuals(points[:at_once], cells[:at_once])[0].reshape(-1, len(points[:at_once]))
        count = len(values)
        total, with_next = (values**2).sum(axis=0), (values[1:] * values[:-1]).sum(axis=0)
        has_no_trend = with_next <= _TREND_SIGMAS * total / math.sqrt(count)
        largest_expected = (2 * math.log(count) + _SPIKE_MARGIN) * total / count
        verdicts.append(has_no_trend & ((values**2).max(axis=0) <= largest_expected))
        points, cells, at_once = points[at_once:], cells[at_once:], max(1, _MOST_ELEMENTS // count)
    return np.concatenate(verdicts)
