"""Polynomials of nodes: power series, and Chebyshev series that are fitted to a function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.graph.node import Node, constant

# Many more samples than terms average out the rounding errors of the samples.
_SAMPLES = 128
_NEGLIGIBLE = 2.5e-16


def horner(coefficients: Sequence[Any], x: Any) -> Any:
    """A polynomial, with the constant coefficient first."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x * total + coefficient
    return total


class ChebyshevSeries(NamedTuple):
    """A function on the interval from 0 to 1."""

    coefficients: tuple[float, ...]

    @classmethod
    def fit(cls, function: Callable[[np.ndarray], Any], scale: float = 0.0) -> ChebyshevSeries:
        """Approximate a smooth function to the rounding of its largest value, or of `scale`."""
        odd = 2 * np.arange(_SAMPLES) + 1
        samples = np.asarray(function(np.cos(np.pi * odd / (4 * _SAMPLES)) ** 2), float)
        # Whole turns are taken off exactly, which keeps the cosines accurate.
        multiples = np.outer(np.arange(_SAMPLES), odd) % (4 * _SAMPLES)
        mean = samples.mean()
        found = 2 * (np.cos(np.pi * multiples / (2 * _SAMPLES)) * (samples - mean)).mean(axis=1)
        found[0] = mean
        noise = abs(found[_SAMPLES // 2 :]).max()
        is_small = abs(found) <= max(2 * noise, _NEGLIGIBLE * max(abs(samples).max(), scale))
        count = 1 + int(np.flatnonzero(is_small[1:-1] & is_small[2:])[0])
        return cls(tuple(found[:count].tolist()))

    def __call__(self, u: Node) -> Node:
        """The value, by Clenshaw's recurrence."""
        twice = 4.0 * u - 2.0
        last, before = constant(self.coefficients[-1]), constant(0.0)
        for coefficient in self.coefficients[-2:0:-1]:
            last, before = twice * last + (coefficient - before), last
        if len(self.coefficients) == 1:
            return last
        return 0.5 * twice * last + (self.coefficients[0] - before)
