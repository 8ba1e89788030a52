"""The coordinates in which a careful user would pose a fit: logarithms of some parameters."""

from typing import Self

import numpy as np

from .cpu_optimizers import Objective, Optimizer

Bounds = list[tuple[float, float]]

_WIDE = 100  # the ratio from which bounds span decades
_FLOOR = 1e-6  # what stands for a lower bound of zero, as a share of the upper bound


class Scale:
    """Coordinates that are the logarithms of the parameters where `is_log`, and else themselves."""

    def __init__(self, bounds: Bounds, is_log: np.ndarray):
        self.is_log = is_log
        self.low, self.high = np.array(bounds, float).T
        self.low = np.where(is_log & (self.low == 0), _FLOOR * self.high, self.low)
        for bound in (self.low, self.high):
            np.log(bound, out=bound, where=is_log)

    @classmethod
    def by_bounds(cls, bounds: Bounds) -> Self:
        """Logarithms where positive bounds span decades."""
        low, high = np.transpose(bounds)
        return cls(bounds, (low > 0) & (high >= _WIDE * low))

    @classmethod
    def logarithmic(cls, bounds: Bounds) -> Self:
        """Logarithms of all parameters that cannot be negative."""
        return cls(bounds, np.transpose(bounds)[0] >= 0)

    def parameters(self, coordinates: np.ndarray) -> np.ndarray:
        return np.exp(coordinates, out=np.array(coordinates), where=self.is_log)

    def slopes(self, parameters: np.ndarray) -> np.ndarray:
        """The derivative of each parameter by its coordinate."""
        return np.where(self.is_log, parameters, 1.0)


def scaled_by_bounds(optimizer: Optimizer) -> Optimizer:
    """`optimizer`, searching in the coordinates of `Scale.by_bounds`."""

    def search(objective: Objective, bounds: Bounds, seed: int) -> None:
        scale = Scale.by_bounds(bounds)
        box = list(zip(scale.low, scale.high, strict=True))
        optimizer(lambda point: objective(scale.parameters(point)), box, seed)

    return search
