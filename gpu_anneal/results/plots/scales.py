"""The scales of values and of variables, and safe labels, for all panels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.ticker import LogLocator, NullLocator
from numpy.typing import ArrayLike

from gpu_anneal.problem.space import SAME_PLACE
from gpu_anneal.results.minima import result_box, sign_of
from gpu_anneal.results.records import Floats
from gpu_anneal.results.text import printable

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

# Matplotlib overflows when it pads an axis that ends near the largest float.
LARGEST_DRAWN = 1e150
# Values of a variable are lost on a linear axis that is this many times longer than their size.
LOST_IN_AXIS = 1000
MOST_LOG_TICKS = 7
# Values span decades if the largest is so many times as large as this share of them.
DECADES, FLATTENED = 100, 0.25
# Counts get a logarithmic axis from this ratio on.
WIDE_COUNTS = 10
# Values that differ by less than this share of their size are alike.
ROUNDING = 1e-14
# Settings are uneven if one lies this share of the axis from where even spacing would put it.
UNEVEN = 0.15
# About so many letters fit side by side under a panel.
LETTERS_ACROSS = 42
MINUS = "\N{MINUS SIGN}"


@dataclass(frozen=True)
class ValueScale:
    """An axis for the objective's values: linear, or logarithmic in the distance from `origin`."""

    origin: float = 0.0
    floor: float | None = None  # shorter distances are drawn here; None on a linear scale
    formula: str = "{}"  # what is drawn, in terms of the value
    is_clipped: bool = False  # whether any value lies below the floor

    @classmethod
    def for_values(cls, result: Result, values: ArrayLike, flattened: float = FLATTENED) -> Self:
        """Return a logarithmic scale if the values, or their distances from the best, span decades.

        `flattened` is as for `spans_decades`.
        """
        sign, tolerance = sign_of(result), largest_tolerance(result)
        costs = sign * drawable(values)
        costs = costs[np.isfinite(costs)]
        if not costs.size:
            return cls()
        best, word = np.fmin.reduce(sign * drawable(result.fun), axis=None), "best"
        if not costs.min() >= best - max(tolerance, ROUNDING * abs(best)):
            # Only points that break a constraint are better than the best.
            best, word = costs.min(), "highest" if result.maximize else "lowest"
        distances = costs[costs - best > max(tolerance, ROUNDING * abs(best))] - best
        if not distances.size:
            return cls()
        floor = float(10 ** np.floor(np.log10(max(tolerance, distances.min() / 2))))
        # Where they will do, the values themselves are easier to read than their distances.
        if not result.maximize and spans_decades(costs, flattened):
            floor = floor if costs.min() < min(floor, tolerance / DECADES) else costs.min()
            return cls(0.0, floor, "{}", bool(costs.min() < floor))
        if not spans_decades(distances, flattened):
            is_log = result.maximize and spans_decades(-costs, flattened)
            return cls(0.0, -costs.max()) if is_log else cls()
        if not result.maximize and abs(best) <= floor:
            return cls(0.0, floor, "{}", bool(costs.min() < floor))
        formula = f"{word} {MINUS} {{}}" if result.maximize else f"{{}} {MINUS} {word}"
        return cls(float(sign * best), floor, formula, bool(costs.min() - best < floor))

    def __call__(self, values: ArrayLike) -> Floats:
        """Return the numbers to draw; NaN where there is nothing to draw."""
        if self.floor is None:
            return drawable(values)
        return np.maximum(np.abs(drawable(values) - self.origin), self.floor)

    @property
    def name(self) -> str:
        return "linear" if self.floor is None else "log"

    def label(self, what: str = "value") -> str:
        return self.formula.format(what) + (f" (floor {self.floor:g})" if self.is_clipped else "")


def largest_tolerance(result: Result) -> float:
    return float(np.fmax.reduce(drawable(result.tolerance), axis=None, initial=0.0))


def varies(values: ArrayLike, tolerance: float = 0.0) -> bool:
    """Whether some finite values differ by more than the tolerance, and more than by rounding."""
    array = drawable(values)
    array = array[np.isfinite(array)]
    return bool(array.size and np.ptp(array) > max(tolerance, ROUNDING * abs(array).max()))


def label_positions(drawn: DrawnAxis, labels: Sequence[str], most: int) -> None:
    """Label the positions 0, 1, 2 and so on of an axis, or as many of them as have room."""
    is_across = drawn is drawn.axes.xaxis
    stride = math.ceil(len(labels) / most)
    set_labels(drawn, range(0, len(labels), stride), labels[::stride], may_slant=is_across)


def set_labels(
    drawn: DrawnAxis, places: ArrayLike, labels: Sequence[str], may_slant: bool = True
) -> None:
    """Put these ticks on an axis, and no others."""
    is_crowded = may_slant and len(labels) * (max(map(len, labels)) + 1) > LETTERS_ACROSS
    slant: dict[str, Any] = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    )
    drawn.set_ticks(places, [plain_label(label) for label in labels], **slant)
    drawn.set_minor_locator(NullLocator())


def set_even_scale(axes: Axes, values: Floats) -> None:
    """Give the x axis a scale that spaces some values evenly, by preference the linear one."""
    values = np.unique(values[np.isfinite(values)]).astype(float)
    if values.size and values[0] == 0 and _even_scale(values[1:]) == "log":
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(values[1])))
    else:
        set_x_scale(axes, _even_scale(values))


def set_x_scale(axes: Axes, name: str) -> None:
    axes.set_xscale(name)
    if name == "log":
        # Over about one decade, Matplotlib labels minor ticks, and those at 3 and 4 would collide.
        axes.xaxis.set_minor_locator(LogLocator(subs=(3,)))


def _even_scale(values: Floats) -> str:
    if len(values) < 3 or values[0] <= 0:
        return "linear"
    places = {"linear": values, "log": np.log(values)}
    if values[-1] < 1:  # such as cooling factors, which crowd towards 1
        places["logit"] = np.log(values / (1 - values))
    evenly = np.linspace(0, 1, len(values))
    errors = {name: abs((at - at[0]) / np.ptp(at) - evenly).max() for name, at in places.items()}
    return "linear" if errors["linear"] < UNEVEN else min(errors, key=errors.__getitem__)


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

    # In ordinary bounds, a best value that is merely near zero is no reason to zoom in.
    if high - low > LOST_IN_AXIS * max(best, min(largest, 1.0)):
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


def spans_decades(values: Floats, flattened: float = FLATTENED) -> bool:
    """Whether all are positive, and a linear axis would flatten that share of them to nothing."""
    values = values[np.isfinite(values)]
    if not values.size or values.min() <= 0:
        return False
    return bool(values.max() > DECADES * np.quantile(values, flattened))


def scale_name(values: Floats, flattened: float = FLATTENED) -> str:
    return "log" if spans_decades(values, flattened) else "linear"


def count_scale(counts: Floats) -> str:
    """Return the scale for numbers of steps or evaluations, of which the ratios matter."""
    counts = counts[np.isfinite(counts) & (counts > 0)]
    return "log" if counts.size and counts.max() >= WIDE_COUNTS * counts.min() else "linear"


def is_round(number: float) -> bool:
    """Whether a number has no more digits than a user would write."""
    return math.isclose(float(f"{number:.6g}"), number, rel_tol=ROUNDING)


def as_percent(share: float, _: int | None = None) -> str:
    """Return the label of a tick at a share."""
    return f"{100 * share:.6g}%"


def plain_label(text: object) -> str:
    """Return a user's text as a label that Matplotlib does not read as mathematics."""
    return printable(text).replace("$", r"\$")
