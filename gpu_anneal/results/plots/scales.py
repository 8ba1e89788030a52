"""Helpers for all panels: the scales of values and of variables, and safe labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import SubFigure
from numpy.typing import ArrayLike

from gpu_anneal.problem.space import SAME_PLACE
from gpu_anneal.results.minima import result_box
from gpu_anneal.results.records import Floats
from gpu_anneal.results.text import printable

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

# Matplotlib overflows when it pads an axis that ends near the largest float.
LARGEST_DRAWN = 1e150
# Values of a variable are lost on a linear axis that is this many times longer than their size.
LOST_IN_AXIS = 1000
MOST_LOG_TICKS = 7


@dataclass(frozen=True)
class ValueScale:
    """An axis for the objective's values: linear, or logarithmic in the distance from the best."""

    best: float = 0.0
    floor: float | None = None  # shorter distances are drawn here; None on a linear scale

    @classmethod
    def for_values(cls, result: Result, values: ArrayLike) -> Self:
        """Return the logarithmic scale if the distances span decades, or else the linear one."""
        distances = np.abs(drawable(values) - drawable(result.fun))
        distances = distances[distances > np.fmax(result.tolerance, 0.0)]
        if not spans_decades(distances):
            return cls()
        return cls(float(drawable(result.fun)), max(result.tolerance, distances.min() / 10))

    def __call__(self, values: ArrayLike) -> Floats:
        """Return the numbers to draw; NaN where there is nothing to draw."""
        if self.floor is None:
            return drawable(values)
        return np.maximum(np.abs(drawable(values) - self.best), self.floor)

    @property
    def name(self) -> str:
        return "linear" if self.floor is None else "log"

    @property
    def label(self) -> str:
        return "value" if self.floor is None else f"distance from best\n(0 at {self.floor:.0e})"

    def norm(self) -> Normalize:
        return Normalize() if self.floor is None else LogNorm()


def fit_variable_axis(
    axes: Axes, which: Literal["x", "y"], result: Result, variable: int, values: Floats
) -> None:
    """Give an axis the scale and limits on which these values of a variable can be told apart.

    It spans the variable's bounds. If those are far wider than the size of its best value, it spans
    the values, with that size as a margin, so that rounding errors do not look large. If some
    values are far larger than that size, the scale is symmetric-logarithmic.
    """
    low, high = float(result.low[variable]), float(result.high[variable])
    values = drawable(np.append(values, result.x[variable]))
    if np.isnan(values).all():
        return
    resolution = result_box(result).near_zero[0, variable]
    sizes = np.abs(values[np.abs(values) > SAME_PLACE * resolution])
    smallest, largest = (sizes.min(), sizes.max()) if sizes.size else (1.0, 1.0)
    best = float(abs(values[-1]) if abs(values[-1]) >= smallest else max(smallest, 1.0))

    if high - low > LOST_IN_AXIS * best:
        low = max(low, float(np.nanmin(values)) - best)
        high = min(high, float(np.nanmax(values)) + best)
        if largest > LOST_IN_AXIS * best:
            decades = np.log10(largest / best)
            set_scale = axes.set_xscale if which == "x" else axes.set_yscale
            # The linear part keeps a share of the axis, so that its labels do not collide.
            set_scale("symlog", linthresh=10 ** np.floor(np.log10(best)), linscale=decades / 4)
            axes.locator_params(which, numticks=MOST_LOG_TICKS)
    corners = drawable([(low, low), (high, high)])
    axes.update_datalim(corners, updatex=which == "x", updatey=which == "y")


def drawable(values: ArrayLike) -> Floats:
    """Return the values with NaN for infinity, and the rest cut to a size that can be drawn."""
    array = np.asarray(values, dtype=float)
    return np.where(np.isfinite(array), np.clip(array, -LARGEST_DRAWN, LARGEST_DRAWN), np.nan)


def spans_decades(values: Floats) -> bool:
    """Whether all are positive, and a linear axis would flatten a quarter of them to nothing."""
    values = values[np.isfinite(values)]
    return bool(values.size and values.min() > 0 and values.max() > 100 * np.quantile(values, 0.25))


def plain_label(text: object) -> str:
    """Return a user's text as a label that Matplotlib does not read as mathematics."""
    return printable(text).replace("$", r"\$")


def show_message(panel: SubFigure, text: str) -> None:
    """Fill a panel that has nothing to draw with the reason."""
    panel.text(0.5, 0.5, text, ha="center", va="center", color="dimgray")
