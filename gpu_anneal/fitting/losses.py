"""SciPy's robust losses, as functions of a squared residual.

They are written in the forms in which `graph.squares` recognises a sum of squares. For their
weights, see Triggs and others, "Bundle adjustment: a modern synthesis" (2000), section 4.3.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# Below this square, `sqrt(1 + z) - 1` loses more digits than the logarithm that stands in for it.
_SMALL_SQUARE = 1e-5


class _Shape(NamedTuple):
    """A loss rho(z), with rho' and the curvature rho' + 2 z rho'' that it gives a residual."""

    value: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    curvature: Callable[[Any], Any]


def _soft_l1(z: Any) -> Any:
    return np.where(z < _SMALL_SQUARE, 2 * np.log1p(0.5 * z), 2 * (np.sqrt(1 + z) - 1))


def _huber(z: Any) -> Any:
    # The maximum keeps the root's infinite slope at 0 out of the gradient.
    return np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1.0)) - 1)


LOSSES = {
    "linear": _Shape(np.positive, np.ones_like, np.ones_like),
    "soft_l1": _Shape(_soft_l1, lambda z: (1 + z) ** -0.5, lambda z: (1 + z) ** -1.5),
    "huber": _Shape(_huber, lambda z: np.maximum(z, 1) ** -0.5, lambda z: 1.0 * (z <= 1)),
    "cauchy": _Shape(np.log1p, lambda z: 1 / (1 + z), lambda z: (1 - z) / (1 + z) ** 2),
    "arctan": _Shape(
        np.arctan, lambda z: 1 / (1 + z**2), lambda z: (1 - 3 * z**2) / (1 + z**2) ** 2
    ),
}


@dataclass(frozen=True)
class Loss:
    """One of the `LOSSES`, which begins to discount a residual at the size `scale`."""

    name: str
    scale: float

    def __call__(self, residuals: Any) -> Any:
        """What each residual adds to the objective."""
        if self.name == "linear":
            return residuals * residuals
        scaled = residuals * (1 / self.scale)
        return self.scale**2 * LOSSES[self.name].value(scaled * scaled)

    def slopes(self, residuals: np.ndarray) -> np.ndarray:
        """Half the derivative of the objective by each residual."""
        return residuals * LOSSES[self.name].slope((residuals / self.scale) ** 2)

    def row_weights(self, residuals: np.ndarray) -> np.ndarray:
        """The factors that SciPy's `least_squares` gives the rows of the Jacobian."""
        curvature = LOSSES[self.name].curvature((residuals / self.scale) ** 2)
        return np.sqrt(np.fmax(curvature, np.finfo(float).eps))
