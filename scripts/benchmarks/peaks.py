"""A fit that several parts use: a Gaussian peak on a sloping background, with noise."""

from typing import Any, NamedTuple

import numpy as np

NAMES = "height", "centre", "width", "offset", "slope"
BOUNDS = [(0.0, 100.0), (-10.0, 10.0), (0.05, 10.0), (-50.0, 50.0), (-5.0, 5.0)]
_TRUE_RANGES = [(2.0, 20.0), (-7.0, 7.0), (0.3, 2.0), (-5.0, 5.0), (-0.5, 0.5)]
_NOISE = 0.5


class DataSets(NamedTuple):
    t: np.ndarray  # (points,)
    y: np.ndarray  # (sets, points)
    truth: np.ndarray  # (sets, 5)


def residuals(p: Any, t: Any, y: Any, xp: Any = np) -> Any:
    height, centre, width, offset, slope = p
    return height * xp.exp(-0.5 * ((t - centre) / width) ** 2) + offset + slope * t - y


def curve(t: np.ndarray, *p: Any) -> Any:
    return residuals(p, t, 0.0)


def misfit(p: np.ndarray, t: np.ndarray, y: np.ndarray) -> float:
    return np.sum(residuals(p, t, y) ** 2)


def simulate(sets: int, points: int) -> DataSets:
    rng = np.random.default_rng(0)
    t = np.linspace(-10, 10, points)
    truth = rng.uniform(*np.transpose(_TRUE_RANGES), (sets, len(BOUNDS)))
    return DataSets(t, rng.normal(residuals(truth.T[..., None], t, 0.0), _NOISE), truth)
